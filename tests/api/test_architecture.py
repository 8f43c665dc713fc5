"""The rules of the layout that import-linter and ruff can't state."""

import ast
import graphlib
import re
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ("mnemolog", "domain", "infrastructure", "projections", "replay")


def circle_in(imports):
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def lines_that_add_events(text):
    """Only `Batch.add` takes an origin first, so it is found whatever its batch is called."""
    calls = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
    adds = (call for call in calls if getattr(call.func, "attr", None) == "add")
    return [call.lineno for call in adds if re.match(r".*batch\.add\(|.*\.add\([^,]*origin", ast.unparse(call), re.I)]


def test_no_module_imports_itself_through_others_even_for_types_or_on_first_use():
    graph = grimp.build_graph("mnemolog", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert circle_in(imports) is None
    imports["mnemolog.domain.batch"].add("mnemolog.domain.access")
    assert "mnemolog.domain.batch" in circle_in(imports)


@pytest.mark.parametrize("folder", FOLDERS)
def test_only_the_domain_adds_events_to_a_batch(folder):
    files = [file for file in (ROOT / folder).rglob("*.py") if file.resolve().is_relative_to(ROOT / folder)]
    adding = [file.name for file in files if lines_that_add_events(file.read_text(encoding="utf-8"))]
    assert bool(adding) == (folder == "domain"), adding

import re
from pathlib import Path

import pytest

import mnemolog
from mnemolog.engine.table import OPERATIONS

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page.read_text(), page)


def run_examples(text, page):
    names = {"__name__": __name__}
    declared = set(OPERATIONS)
    try:
        for example in EXAMPLE.finditer(text):
            lines_before = "\n" * text.count("\n", 0, example.start(1))
            exec(compile(lines_before + example[1], page, "exec"), names)
    finally:
        for name in OPERATIONS.keys() - declared:  # an example may declare an operation
            del OPERATIONS[name]
        for value in names.values():
            if isinstance(value, mnemolog.Store):
                value.close()


def test_links_lead_to_files_and_the_readme_lists_every_page():
    links = {page: re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()) for page in PAGES}
    assert [(page.name, link) for page in PAGES for link in links[page] if not (page.parent / link).exists()] == []
    assert {ROOT / link for link in links[PAGES[0]]} >= set(PAGES[1:])

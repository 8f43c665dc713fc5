import pytest

from mnemolog.engine.twins import twin
from tests.releases import public_names, surface, surface_python


@pytest.mark.embedded
@pytest.mark.parametrize("part", surface.PARTS)
def test_every_promise_is_kept(store, part):
    promised = surface.promised(part)
    assert promised and sorted(promised - set(surface.PARTS[part](store))) == [], "Released programs rely on these."


@pytest.mark.parametrize(
    ("part", "line", "is_shown"),
    [
        ("python", "Memory.search takes k=10 as argument 2", True),
        ("python", "Memory.search takes half_life=...", False),
        ("python", "Memory.asearch is the async twin of search", True),
        ("python", "Memory.reinforce(items)", False),
        ("cli", "mnemolog runs list takes --tag VALUE", True),
        ("cli", "mnemolog runs list takes --status VALUE", False),
        ("routes", "POST /v1/memory/search takes k", True),
        ("routes", "POST /v1/worker/search", False),
    ],
)
def test_only_what_the_docs_set_as_code_is_promised(tmp_path, part, line, is_shown):
    (tmp_path / "README.md").write_text(
        "`mem.search(query, k=3)` has a half_life.\n```\nmnemolog runs list --tag a\n```"
    )
    assert surface.is_shown(part, line, surface.words_by_page(tmp_path)) == is_shown


@pytest.mark.parametrize(
    ("changed", "breaks"),
    [
        (lambda text, k=10, *, where=None, new=1: 0, False),
        (lambda text, k=10, new=1, *, where=None: 0, False),
        (lambda text, new=1, k=10, *, where=None: 0, True),
        (lambda text, k=10, *, where=None, new: 0, True),
        (lambda query, k=10, *, where=None: 0, True),
        (lambda text, k=5, *, where=None: 0, True),
        (lambda text, *, k=10, where=None: 0, True),
        (lambda text, k=10: 0, True),
        (twin(lambda text, k=10, *, where=None: 0), True),
    ],
)
def test_only_a_change_that_could_break_a_caller_loses_a_line(changed, breaks):
    def lines(function):
        return set(surface_python.lines_of(public_names.call("search", function)))

    assert bool(lines(lambda text, k=10, *, where=None: 0) - lines(changed)) == breaks

import pytest

from mnemolog.engine.twins import twin
from tests.releases import surface, surface_python


@pytest.mark.embedded
@pytest.mark.parametrize("part", surface.PARTS)
def test_every_promise_is_kept_and_everything_offered_is_promised(store, part):
    promised, offered = surface.promised(part), set(surface.PARTS[part](store))
    assert sorted(promised - offered) == [], "Released programs rely on these."
    assert sorted(offered - promised) == [], "To support these for good, run `python -m tests.releases.surface`."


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
    before = set(surface_python._call("search", lambda text, k=10, *, where=None: 0))
    assert bool(before - set(surface_python._call("search", changed))) == breaks

"""A prompt leaves out the adopted instructions that its task's assignment withheld."""

import pytest

import mnemolog

TIP = "Check the date before booking."


def has_tip(mem, **options):
    return TIP in str(mem.context("Book a flight", k=0, **options).messages)


@pytest.fixture
def withholding(mem):
    """The scope's newest assignment, which withholds the tip. Each before it gave the tip."""
    mem.refinements.adopt(mem.refinements.propose(TIP).id)
    for seed in range(100):
        drawn = mem.refinements.assign(seed=seed)
        assert has_tip(mem) == bool(drawn.instructions)
        if drawn.withheld:
            return drawn
    raise AssertionError("Nothing was withheld.")


def test_it_is_withheld_until_the_task_has_an_episode(mem, withholding):
    mem.episodes.record("Another task", "success")
    with mem.run("inside"):
        assert not has_tip(mem)
    mem.episodes.record("Book a flight", "unknown", assignment=withholding.id)
    assert has_tip(mem)


def test_tasks_that_overlap_name_their_assignments(store, mem, withholding):
    giving = next(drawn for seed in range(100, 200) if (drawn := mem.refinements.assign(seed=seed)).given)
    assert has_tip(mem) and has_tip(mem, assignment=giving.id) and not has_tip(mem, assignment=withholding.id)
    for asker, assignment in ((mem, "nothing"), (store.memory(tenant="acme", user="bob"), giving.id)):
        with pytest.raises(mnemolog.NotFound):
            has_tip(asker, assignment=assignment)


def test_an_abandoned_assignment_withholds_nothing_after_an_hour(mem, clock, withholding):
    clock.advance(minutes=61)
    assert has_tip(mem) and not has_tip(mem, assignment=withholding.id)

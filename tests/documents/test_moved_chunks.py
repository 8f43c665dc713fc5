"""A chunk that only moved is not written again, and its hit still has the lines that it stands on."""

TEXT = "# Refunds\n\nWithin 14 days.\n"


def lines(mem, **options):
    return mem.search("refunds", kinds=["document"], **options)[0].metadata["lines"]


def test_a_hit_has_the_lines_of_now_or_of_the_time_asked_for_and_a_replay_those_that_it_saw(mem, clock):
    mem.documents.put("policy.md", TEXT)
    first = mem.documents.list()[0].changed_at
    clock.advance(minutes=1)
    assert mem.documents.put("policy.md", "\n\n" + TEXT).written == 0
    with mem.run("look"):
        assert lines(mem) == [5, 5]
    mem.documents.put("policy.md", "\n\n\n\n" + TEXT)
    assert lines(mem) == [7, 7] and lines(mem, known_at=first) == [3, 3]
    with mem.replay("look"):
        assert lines(mem) == [5, 5]

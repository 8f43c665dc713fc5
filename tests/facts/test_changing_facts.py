import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

import mnemolog
from mnemolog import Conflict, Invalid, NotFound
from mnemolog.domain import timeline
from tests.governance.traces import assert_gone, started

JAN, FEB, MAR, JUNE = (datetime(2026, month, 1, tzinfo=UTC) for month in (1, 2, 3, 6))


def texts(mem, **when):
    return [record.text for record in mem.records(**when)]


def test_a_late_arrival_takes_its_place_in_the_past(mem):
    city = mem.remember("Oslo", key="city", valid_from=JAN)
    mem.remember("Lima", key="city", valid_from=JUNE)
    mem.remember("Rome", key="city", valid_from=FEB)
    assert [texts(mem, valid_at=at) for at in (None, JAN, MAR)] == [["Lima"], ["Oslo"], ["Rome"]]
    assert [version.text for version in mem.history(city.id)] == ["Oslo", "Lima", "Rome"]


def test_a_superseded_record_holds_until_its_successor_starts(mem, clock):
    old, before = mem.remember("Oslo", key="city", valid_from=JAN), clock.now
    clock.advance(days=1)
    new = mem.remember("Lima", valid_from=JUNE, supersedes=[old.id])
    mem.remember("Rome", key="city", valid_from=FEB)
    assert [texts(mem, valid_at=at) for at in (None, JAN, MAR)] == [["Lima"], ["Oslo"], ["Rome"]]
    assert texts(mem, known_at=before) == ["Oslo"] and not mem.search("Oslo Rome")
    assert [(e.change, e.because) for e in mem.history(old.id)][1] == ("superseded", (f"{new.id}.1",))
    assert mem.get(new.id) == new and new.supersedes == (old.id,)
    assert mem.history(old.id, known_at=before) == [old]


_REPLACE = """
import sys, mnemolog
mem = mnemolog.open(sys.argv[1], embedder=None).memory(user="ada")
(last,) = mem.records()
while True:
    last = mem.remember("next", supersedes=[last.id])
    print(flush=True)
"""


def test_a_crash_while_one_fact_replaces_another_leaves_exactly_one(path):
    with mnemolog.open(path, embedder=None) as store:
        mem = store.memory(user="ada")
        mem.remember("first")
        for writes in (3, 20):
            with started(_REPLACE, path) as child:
                acknowledged = [child.stdout.readline() for _ in range(writes)]
                child.kill()
            assert all(acknowledged) and texts(mem) == ["next"]
        assert store.verify().ok


def test_resemblance_retires_nothing_and_every_retirement_can_be_undone(mem):
    mine = mem.remember("My team is red")
    his = mem.remember("My brother's team is blue", check=True)
    both = {mine.text, his.text}
    assert set(texts(mem)) == both and all(one.verdict == "related" for one in his.similar)
    said = mem.session("s").append("user", "I left the team")
    mem.revise(mine.id, "My team is green")
    mem.restore(mine.id)
    wrong = mem.remember("No team", supersedes=[mine.id])
    mem.restore(mine.id)
    mem.forget(wrong.id)
    mem.forget(mine.id, because=[said.id], reason="She left")
    mem.restore(mine.id)
    assert set(texts(mem)) == both
    assert [(e.change, e.because, e.reason, e.restores) for e in mem.history(mine.id)[1:]] == [
        ("revised", (), None, None), ("restored", (), None, 1),
        ("superseded", (f"{wrong.id}.1",), None, None), ("restored", (), None, 3),
        ("forgotten", (said.id,), "She left", None), ("restored", (), None, 5),
    ]  # fmt: skip
    with pytest.raises(Conflict, match="no retirement"):
        mem.restore(mine.id)
    assert mem.restore(mine.id, 2).text == "My team is green"


def test_undoing_a_retraction_brings_back_the_past_but_not_what_was_known(mem, clock):
    city = mem.remember("Oslo", key="city", valid_from=JAN)
    mem.remember("Lima", key="city", valid_from=JUNE)
    clock.advance(days=1)
    meanwhile = mem.forget(city.id).recorded_at
    clock.advance(days=1)
    mem.restore(city.id)
    assert (texts(mem), texts(mem, valid_at=FEB)) == (["Lima"], ["Oslo"])
    assert texts(mem, known_at=meanwhile) == texts(mem, known_at=meanwhile, valid_at=FEB) == []


def restored(mem, record, version):
    """A restore may be refused when there is nothing to undo, but never straight after a retraction."""
    history = mem.history(record)
    try:
        back = mem.restore(record, version)
    except (Conflict, NotFound, Invalid) as refusal:
        assert version is not None or history[-1].change != "forgotten", refusal
        raise
    assert (back.version, back.restores) == (len(history) + 1, version or back.restores)
    assert back.text == history[back.restores - 1].text
    return back


@pytest.mark.parametrize("seed", range(6))
def test_commands_and_views_agree_and_the_known_past_never_changes(store, mem, clock, seed):
    rng, known, log = random.Random(seed), {}, mem.transport.handle.log
    record, origin = mem.remember("v", key="k").id, clock.now
    probes = [origin + timedelta(days=days) for days in (-5, 10, 30)]
    restores = 0
    for step in range(40):
        clock.advance(days=1)
        at, action = clock.now + timedelta(days=rng.randint(-8, 3)), rng.randrange(6)
        with suppress(Conflict, NotFound, Invalid):
            if action < 2:
                mem.remember(f"v{step}", key="k", valid_from=at)
            elif action == 2:
                mem.remember("other", valid_from=at, supersedes=[record], metadata={"other": True})
            elif action == 3:
                mem.forget(record)
            else:
                version = rng.choice([None, None, rng.randint(1, step + 1)])
                back = restored(mem, record, version)
                assert back.valid_from > clock.now or [r for r in mem.records() if r.id == record] == [back]
                restores += 1
        now = mem.transport.now()
        held = timeline.in_force(timeline.standing(log, log.head(record).envelope), now)
        holds = held and held.facts.TYPE != "record.superseded" and timeline.start(held) <= now
        assert [r.version for r in mem.records() if r.id == record] == ([held.version] if holds else [])
        known[clock.now] = [texts(mem, valid_at=probe) for probe in probes]
    assert restores >= 3
    assert known == {then: [texts(mem, valid_at=probe, known_at=then) for probe in probes] for then in known}
    assert store.verify().ok


def test_erasing_a_successor_or_a_cause_revives_and_destroys_nothing_else(store, mem):
    old, gone = mem.remember("Oslo"), mem.remember("Tea")
    new = mem.remember("Zanzibar", supersedes=[old.id], triple=("Quokka", "in", "Xanadu"))
    mem.forget(gone.id, because=[new.id], reason="None in Zanzibar", idempotency_key="k")
    assert mem.entities()
    store.erase(tenant="acme", items=[new.id], reason="asked")
    assert_gone(store, "Zanzibar", "Quokka", "Xanadu")
    assert texts(mem) == [] and mem.history(gone.id)[-1].because == (f"{new.id}.1",)
    assert [mem.restore(record.id).text for record in (old, gone)] == ["Oslo", "Tea"]


def test_erasing_a_record_takes_its_reason_and_leaves_its_successor(store, mem):
    old = mem.remember("Oslo")
    mem.remember("Lima", supersedes=[old.id])
    mem.forget(old.id, reason="Quokka")
    store.erase(tenant="acme", items=[old.id], reason="asked")
    assert_gone(store, "Oslo", "Quokka")
    with pytest.raises(mnemolog.Erased):
        mem.restore(old.id)
    assert texts(mem) == ["Lima"]


def test_an_inference_displaces_a_statement_only_by_review(store, mem):
    stated = mem.remember("Oslo", key="city", valid_from=JUNE)
    guess = mem.session("s").append("assistant", "Perhaps Lima")
    for options in ({"key": "city"}, {"supersedes": [stated.id]}):
        with pytest.raises(Conflict, match="only inferred"):
            mem.remember("Lima", sources=[guess.id], **options)
    mem.remember("Rome", key="city", trust="inferred", valid_from=JAN)
    asked = mem.propose("Lima", trust="inferred", supersedes=[stated.id], triple=("Ada", "in", "Lima"))
    assert texts(mem) == ["Oslo"]
    store.memory(tenant="acme", project="support", user="ada", actor="lead").review(asked.id, approve=True)
    assert [(r.text, r.triple) for r in mem.records()] == [("Lima", ("Ada", "in", "Lima"))]


def test_a_proposed_retraction_keeps_its_cause_and_a_wider_restore_waits(store, mem):
    lead = store.memory(tenant="acme", project="support", actor="lead")
    shared, cause = lead.remember("Open at nine"), lead.remember("Closed")
    lead.review(mem.propose(retracts=shared.id, sources=[cause.id], reason="shut").id, approve=True)
    assert [(e.because, e.reason) for e in mem.history(shared.id)][-1] == ((f"{cause.id}.1",), "shut")
    store.set_policy(tenant="acme", promotion_needs_approval=True)
    asked = mem.restore(shared.id)
    assert (asked.action, texts(mem)) == ("restore", ["Closed"])
    lead.review(asked.id, approve=True)
    assert mem.get(shared.id).restores == 1


def test_a_refused_supersession_writes_nothing(store, mem):
    own, shared, old = mem.remember("a", key="k"), mem.remember("b", scope="project"), mem.remember("c")
    mem.remember("d", supersedes=[old.id])
    other = store.memory(tenant="acme", project="support", user="bob").remember("e")
    for error, target in ((Invalid, own), (Invalid, shared), (Conflict, old), (NotFound, other)):
        with pytest.raises(error):
            mem.remember("x", key="k", supersedes=[target.id])
    assert texts(mem) == ["a", "b", "d"]


@pytest.mark.parametrize(
    ("text", "verdicts"),
    [
        ("ada lives in Oslo!", ["duplicate"]),
        ("Ada lives in Lima", ["conflict"]),
        ("Ada doesn't live in Oslo", ["conflict"]),
        ("Bob lives in Oslo", ["related"]),
        ("The invoice is late", []),
    ],
)
def test_likes_are_shown_at_write_time(mem, text, verdicts):
    mem.remember("Ada lives in Oslo")
    found = mem.similar(text)
    assert [one.verdict for one in found] == verdicts
    assert list(mem.session("s").remember(text, check=True).similar) == found and mem.count() == 2


def test_triples_show_a_conflict_in_other_words(mem):
    old = mem.remember("Home: Oslo", triple=("Ada", "lives in", "Oslo"))
    (found,) = mem.similar("She moved to Peru", triple=("ada", "Lives in", "Lima"))
    assert (found.verdict, found.record) == ("conflict", old)


def test_messages_and_counts_look_back(mem, clock):
    chat, before = mem.session("s"), clock.now
    first = chat.append("user", "one", at=JAN)
    clock.advance(days=1)
    chat.append("user", "two", at=JUNE)
    assert chat.messages(valid_at=FEB) == chat.messages(known_at=before) == [first]
    assert (mem.count(valid_at=FEB), mem.count(known_at=before), mem.count()) == (1, 1, 2)


def test_reports_know_a_supersession_and_its_undoing(store, mem, clock):
    def report(name, *columns, **given):
        found = getattr(store.memory(tenant="acme").reports, name)(**given)
        return [tuple(row[column] for column in columns) for row in found.objects()]

    old, then = mem.remember("Oslo"), clock.now
    with mem.run("r"):
        mem.get(old.id)
    clock.advance(days=1)
    mem.remember("Lima", supersedes=[old.id])
    assert report("beliefs", "text", "correction", "runs", at=then) == [("Oslo", "superseded", ["r"])]
    assert (old.id, "superseded") in report("person", "item", "state", user="ada")
    mem.restore(old.id)
    assert report("beliefs", "text", "correction", "runs", at=then) == [("Oslo", None, [])]

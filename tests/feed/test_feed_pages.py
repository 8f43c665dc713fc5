import asyncio
import threading
from datetime import date, timedelta

import msgspec
import pytest

import mnemolog
from mnemolog.domain.governance.grants import token_hash
from mnemolog.operations.feed import pages
from mnemolog.operations.feed.follower import afollow, follow

SUPPORT = {"tenant": "acme", "project": "support"}


def events(memory, after=0):
    return list(follow(memory, after=after, wait=False))


def texts(memory):
    return [event.body["text"] for event in events(memory) if event.type == "record.written" and event.body]


def holder(store, rights=("read",), all_users=False, **terms):
    return store.authorize(store.grant(**{"tenant": "acme"} | terms, rights=list(rights)), all_users=all_users)


def notices(memory, after=0):
    return [event.facts for event in events(memory, after) if event.type == "erasure.purged"]


def test_an_event_names_its_item_scope_and_content(store, mem, clock):
    message = mem.session("s").append("user", "hello", subjects=["ben"], purposes=["care"])
    started, event = events(holder(store, **SUPPORT, user="ada"))
    assert (started.type, started.body) == ("session.started", {"name": "s"})
    assert (event.id, event.tenant, event.project, event.user) == (message.id, "acme", "support", "ada")
    assert (event.actor, event.subjects, event.purposes, event.recorded_at) == ("ada", ("ben",), ("care",), clock())
    assert event.body["message"]["content"] == "hello" and event.facts["classification"] == "internal"
    assert sorted(event.people.values()) == ["ada", "ben"]


@pytest.mark.parametrize("limit", [1, 3, 100])
def test_pages_give_each_event_once_however_they_are_cut(store, mem, limit, monkeypatch):
    monkeypatch.setattr(pages, "SCANNED_EVENTS", 4)
    for number in range(7):
        mem.remember(f"mine {number}")
        store.memory(tenant="other").session("s").extend([{"role": "user", "content": "theirs"}] * (number + 1))
    found, page = [], mem.feed(limit=0)
    while page.more:
        before, page = page.cursor, mem.feed(after=page.cursor, limit=limit)
        assert 0 < page.cursor - before <= 4 and len(page.events) <= limit
        found += [event.body["text"] for event in page.events if event.type == "record.written"]
    assert found == [f"mine {number}" for number in range(7)]


def test_a_page_stops_at_its_size_in_bytes(mem, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 1000)
    for letter in "abc":
        mem.remember(letter * 600)
    assert len(mem.feed().events) == 2 and len(texts(mem)) == 3


def test_the_gate_filters_by_scope_clearance_and_purpose(store, mem):
    mem.remember("plain")
    mem.remember("secret", classification="restricted")
    mem.remember("for billing", purposes=["billing"])
    mem.remember("shared", scope="project")
    store.memory(**SUPPORT, user="ben").remember("ben's")
    store.memory(tenant="acme", project="sales", user="ada").remember("sales")
    store.memory(tenant="acme-corp", project="support", user="ada").remember("another tenant's")
    reader = holder(store, **SUPPORT, user="ada", purposes=["care"])
    assert [event.body["text"] for event in events(reader)] == ["plain", "shared"]
    assert texts(holder(store, ["read", "all_users"], True, **SUPPORT)) == ["plain", "for billing", "shared", "ben's"]
    assert events(store.memory(tenant="nobody")) == []


def test_an_expired_record_has_no_body(mem, clock):
    mem.remember("brief", ttl=timedelta(seconds=60))
    assert texts(mem) == ["brief"]
    clock.advance(seconds=61)
    assert texts(mem) == []


def test_a_proposal_is_for_its_maker_and_for_reviewers(store):
    maker = holder(store, ["read", "write", "promote"], **SUPPORT, user="ada")
    maker.propose("maybe", scope="project")
    readers = [maker, holder(store, ["read", "approve"], **SUPPORT), holder(store, **SUPPORT)]
    assert [[e.type for e in events(reader)] for reader in readers] == [["proposal.made"], ["proposal.made"], []]


def test_governance_needs_the_audit_right_and_never_shows_a_tokens_hash(store, mem):
    mem.remember("Lisbon", classification="personal")
    mem.search("Lisbon")
    store.memory(**SUPPORT, user="ben").records()
    token = store.grant(tenant="acme", rights=["read", "audit", "all_users"], reason="review")
    own = events(holder(store, ["read", "audit"], **SUPPORT, user="ada"))
    assert [(event.type, event.body) for event in own] == [("items.read", None)]
    whole = events(store.authorize(token))
    assert {event.type for event in whole} == {"items.read", "grant.issued"}
    assert {"reason": "review"} in [event.body for event in whole]
    sent = msgspec.json.encode(whole).decode()
    assert token_hash(token) not in sent and "Lisbon" not in sent
    assert events(holder(store, ["read", "all_users"])) == []


def test_content_leaves_a_receipt_and_a_follower_comes_to_rest(store, mem):
    record = mem.remember("Lisbon")
    page = mem.feed()
    (own,) = (page := mem.feed(after=page.cursor)).events
    assert (own.type, own.facts["operation"], own.facts["spans"]) == ("items.read", "feed", [[record.id, 1, 1]])
    assert [mem.feed(after=page.cursor) for _ in range(3)] == [msgspec.structs.replace(page, events=[])] * 3


def test_a_refusal_is_recorded(store, mem):
    mem.remember("Lisbon")
    with pytest.raises(mnemolog.Denied, match="'read'"):
        holder(store, ["write"], **SUPPORT).feed()
    assert store.audit.sql("SELECT operation, reason FROM refusals").fetchall() == [("feed", "right")]


def test_whoever_could_copy_an_erased_user_is_told_what_to_delete(store, mem):
    record, secret = mem.remember("Lisbon"), mem.remember("secret", classification="restricted")
    everyone = holder(store, ["read", "all_users"], True, **SUPPORT)
    ben = holder(store, **SUPPORT, user="ben")
    (copy,) = events(everyone)
    store.erase(tenant="acme", user="ada", reason="request 17")
    assert notices(everyone, copy.position) == [
        {"positions": [copy.position], "ids": [record.id], "people": list(copy.people)}
    ]
    assert {record.id, secret.id} <= set(notices(mem)[0]["ids"])
    assert notices(ben) == [{"positions": [], "ids": [], "people": list(copy.people)}]


def test_an_erased_item_comes_without_its_body_and_is_no_news_to_others(store, mem):
    record, ben = mem.remember("Lisbon"), holder(store, **SUPPORT, user="ben")
    store.erase(tenant="acme", items=[record.id], reason="request 17")
    assert [(event.erased, event.body) for event in events(mem) if event.id == record.id] == [(True, None)]
    assert events(ben) == []


def test_a_follower_learns_that_its_tenant_was_erased(store, mem):
    mem.remember("Lisbon")
    follower = follow(mem, poll_seconds=0.001)
    next(follower)
    store.erase(tenant="acme", everything=True, reason="closed")
    with pytest.raises(mnemolog.Erased):
        next(follower)


def test_following_waits_for_new_events_until_stopped(store, mem):
    reader, stop = holder(store, **SUPPORT, user="ada"), threading.Event()
    mem.remember("one")
    follower = follow(reader, poll_seconds=0.001, stop=stop)
    assert next(follower).body["text"] == "one"
    mem.remember("two")
    assert next(follower).body["text"] == "two"
    stop.set()
    assert list(follower) == []

    async def collect():
        return [event async for event in afollow(reader, wait=False)]

    assert asyncio.run(collect()) == events(reader)


def test_a_page_read_in_a_run_replays_and_is_erased_with_its_content(store, mem):
    record = mem.remember("Lisbon")
    with mem.run("r"):
        page = mem.feed()
    with mem.replay("r"):
        assert mem.feed() == page
    store.erase(tenant="acme", items=[record.id], reason="request 17")
    with pytest.raises(mnemolog.Erased), mem.replay("r"):
        mem.feed()


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"after": -1}, "Invalid"),
        ({"after": "3"}, "Invalid"),
        ({"limit": 1001}, "LimitExceeded"),
        ({"after": 99}, "Conflict"),
    ],
)
def test_a_bad_position_or_limit_is_refused(mem, given, error):
    with pytest.raises(getattr(mnemolog, error)):
        mem.feed(**given)


def test_activity_counts_by_day_what_the_grant_may_audit(store, mem, clock):
    record = mem.remember("Lisbon")
    store.memory(tenant="other").remember("theirs")
    clock.advance(days=2)
    store.memory(**SUPPORT, user="ben").remember("Oslo")
    mem.records()
    store.erase(tenant="acme", items=[record.id], reason="request 17")
    with pytest.raises(mnemolog.Denied):
        holder(store, **SUPPORT, user="ben").activity()
    assert list(map(msgspec.structs.astuple, holder(store, ["audit", "all_users"]).activity(3))) == [
        (date(2026, 7, 1), 1, 0, 0, 0, 0), (date(2026, 7, 2), 0, 0, 0, 0, 0), (date(2026, 7, 3), 1, 1, 1, 0, 1),
    ]  # fmt: skip
    assert [day.writes for day in holder(store, ["audit"], **SUPPORT, user="ada").activity(3)] == [1, 0, 0]
    with pytest.raises(mnemolog.Invalid):
        mem.activity(0)


def test_the_directory_lists_only_what_the_handle_may_look_at(store, mem):
    def listed(memory):
        return list(map(msgspec.structs.astuple, memory.directory().projects))

    mem.remember("Lisbon")
    store.memory(**SUPPORT, user="ben", agent="helper").remember("Oslo")
    store.memory(tenant="acme", project="sales", user="cy").remember("Lima")
    store.memory(tenant="other", project="theirs", user="di").remember("Rome")
    support = ("support", ("ada", "ben"), ("helper",))
    assert listed(holder(store, ["read", "all_users"], **SUPPORT)) == [support]
    assert {support, ("sales", ("cy",), ())} <= set(whole := listed(holder(store, ["read", "all_users"])))
    assert "theirs" not in str(whole)
    assert listed(holder(store, **SUPPORT, user="ada")) == listed(mem) == [("support", ("ada",), ())]

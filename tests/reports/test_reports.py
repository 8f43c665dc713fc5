import asyncio
import base64
import json
from datetime import timedelta

import pytest

import mnemolog
from mnemolog.operations.reports.registry import REPORTS
from tests import log_files

ACME = {"tenant": "acme"}


def cells(report, *columns):
    return [tuple(row[column] for column in columns) for row in report.objects()]


def auditor(store, **terms):
    token = store.grant(**{"tenant": "acme", "rights": ["audit", "all_users"], "actor": "grace", **terms})
    return store.authorize(token).reports


def drop_event(path, position):
    db = log_files.connect(path / "log.sqlite")
    db.execute("DROP TRIGGER events_never_go; DELETE FROM events WHERE position = ?", (position,))
    db.close()


def test_person_lists_what_is_theirs_about_them_and_derived_with_its_readers(store, mem):
    said = mem.session("s").append("user", "I moved to Lisbon")
    own = mem.remember("Lives in Lisbon", sources=[said.id], classification="personal")
    derived = mem.remember("Someone is in Lisbon", scope="project", sources=[own.id])
    about = store.memory(tenant="acme", project="sales", user="ben").remember("My sister", subjects=["ada"])
    store.memory(tenant="acme", project="support", user="ben").remember("Not hers")
    store.memory(tenant="acme", project="support", actor="eve", purpose="review", all_users=True).get(own.id)
    mem.forget(own.id)
    report = store.audit.person("ada", **ACME)
    assert cells(report, "item", "tie", "state", "sources", "readers", "read_for")[1:] == [
        (said.id, "own", "kept", [], [], []),
        (own.id, "own", "retracted", [said.id], ["eve"], ["review"]),
        (derived.id, "derived", "kept", [f"{own.id}.1"], [], []),
        (about.id, "about", "kept", [], [], []),
    ]
    assert "Lisbon" not in report.to_json()


def test_export_gives_content_and_flags_what_may_be_other_peoples(store, mem):
    mem.session("s").extend([
        {"role": "user", "content": "mine"},
        {"role": "tool", "content": "ben's order", "tool_call_id": "1"},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "2", "content": "more"}]},
    ])  # fmt: skip
    store.memory(tenant="acme", project="support", actor="ada").session("group").append("user", "hello all")
    store.memory(tenant="acme", project="support", actor="ben").session("group").append("user", "ben's words")
    mem.remember("Married to Ben", subjects=["ada", "ben"])
    mem.artifacts.put("photo", b"\x00\xff")
    with mem.run("r") as run:
        run.step("lookup", kind="tool")(lambda: {"owner": "ben"})()
    report = store.audit.export("ada", **ACME)
    of = lambda kind: [row for row in report.objects() if row["kind"] == kind]  # noqa: E731
    assert [row["review"] for row in of("message")] == [[], ["tool result"], ["tool result"], ["shared session"]]
    assert of("message")[0]["content"]["message"] == {"role": "user", "content": "mine"}
    assert of("record")[0]["review"] == ["about others"]
    assert base64.b64decode(of("artifact")[0]["content"]["base64"]) == b"\x00\xff"
    assert (of("step")[1]["review"], of("step")[1]["content"]["value"]) == (["tool result"], {"owner": "ben"})
    assert "ben's words" not in report.to_json() and report.summary["to_review"] == 6


def test_erasure_is_proved_only_once_no_hold_keeps_anything(store, mem):
    mem.remember("gone at once")
    kept = mem.session("s").append("user", "disputed")
    hold = store.hold(items=[kept.id], reason="case 4", actor="legal", **ACME)
    store.erase(user="ada", reason="request 17", **ACME)
    first = store.audit.erased("request 17", user="ada", **ACME)
    assert [first.summary[key] for key in ("ok", "erasures", "still_held", "name_known")] == [False, 1, 1, True]
    [row] = store.audit.holds(**ACME).objects()
    assert (row["placed_by"], row["reason"], row["in_force"]) == ("legal", "case 4", True)
    assert [(one["reason"], one["items"]) for one in row["blocked"]] == [("request 17", [kept.id])]
    assert store.audit.sql("SELECT items, kept FROM erasures").fetchall() == [(1, 1)]
    store.release(hold, actor="judge")
    second = store.audit.erased("request 17", user="ada", **ACME)
    assert second.summary["ok"] and cells(second, "signature_valid", "bodies_remaining") == [(True, 0)] * 2
    assert cells(store.audit.holds(**ACME), "in_force", "released_by") == [(False, "judge")]
    assert store.audit.sql("SELECT actor, released_by FROM holds").fetchall() == [("legal", "judge")]


def test_a_body_that_came_back_fails_the_proof(store, mem, path):
    record = mem.remember("secret")
    [(position,)] = store.audit.sql("SELECT position FROM writes").fetchall()
    db = log_files.connect(path / "log.sqlite")
    body = db.execute("SELECT body FROM bodies WHERE position = ?", (position,)).get
    store.erase(items=[record.id], reason="r", **ACME)
    db.execute("UPDATE bodies SET body = ?, purged_by = NULL WHERE position = ?", (body, position))
    db.close()
    assert cells(store.audit.erased("r", **ACME), "ok", "bodies_remaining") == [(False, 1)]


def test_an_erased_tenant_is_found_by_its_reference_but_never_from_a_living_one(store, mem):
    mem.remember("x")
    store.memory(tenant="other").remember("y")
    store.erase(everything=True, reason="closing", **ACME)
    assert store.audit.erased("closing", **ACME).summary["ok"]
    with pytest.raises(mnemolog.NotFound):
        store.audit.erased("closing", tenant="other")


def test_seen_shows_a_runs_reads_and_prompt_up_to_the_answer(store, mem):
    city, later = mem.remember("Oslo", key="city"), mem.remember("read afterwards")
    with mem.run("r") as run:
        mem.search("Oslo")
        run.step("ask", kind="model")(lambda prompt: "ok")("the prompt")
        answer = mem.session("s").append("assistant", "In Oslo")
        mem.get(later.id)
    mem.revise(city.id, "Lima")
    report = store.audit.seen(answer.id, **ACME)
    read, prompt = cells(report, "operation", "query", "changed_since", "text")
    assert read == ("search", "Oslo", True, "Oslo") and prompt[0] == "prompt" and "the prompt" in prompt[3]
    assert (report.summary["text"], report.summary["run"]) == ("In Oslo", "r")
    store.erase(items=[city.id], **ACME)
    assert cells(store.audit.seen(report.rows[0][0], **ACME), "query", "withheld", "text") == [(None, "erased", None)]


def test_beliefs_are_as_known_then_and_name_the_runs_that_were_misled(store, mem, clock):
    city, pet, then = mem.remember("Oslo"), mem.remember("A cat"), clock.now
    with mem.run("misled"):
        mem.records()
    clock.advance(days=1)
    mem.revise(city.id, "Lima")
    mem.revise(pet.id, metadata={"checked": True})
    with mem.run("informed"):
        mem.history(city.id)
    store.memory(tenant="acme", project="support", user="ben").remember("Ben's")
    columns = ("text", "believed", "correction", "runs")
    past = [("Oslo", True, "revised", ["misled"]), ("A cat", True, None, [])]
    assert cells(store.audit.beliefs(then, **ACME), *columns) == past
    mem.forget(pet.id)
    assert cells(store.audit.beliefs(user="ada", **ACME), *columns) == [
        ("Oslo", False, "revised", ["misled"]), ("A cat", False, "forgotten", ["misled"]), ("Lima", True, None, []),
    ]  # fmt: skip


def test_restricted_names_each_reader_grant_and_item(store, mem, clock):
    secret, plain = mem.remember("diagnosis", classification="restricted"), mem.remember("plain")
    scope = {"tenant": "acme", "project": "support", "user": "ada"}
    store.authorize(store.grant(**scope, actor="doctor", clearance="restricted"), purpose="care").records()
    clock.advance(days=1)
    clerk = store.authorize(store.grant(**scope, actor="clerk"))
    clerk.get(plain.id)
    with pytest.raises(mnemolog.NotFound):
        clerk.get(secret.id)
    grant = dict(store.audit.sql("SELECT holder, id FROM grants").fetchall())
    assert cells(store.audit.restricted(**ACME), "outcome", "reason", "actor", "grant", "purpose", "items") == [
        ("read", None, "doctor", grant["doctor"], "care", [f"{secret.id}.1"]),
        ("refused", "clearance", "clerk", grant["clerk"], None, [f"{secret.id}.1"]),
    ]
    assert cells(store.audit.restricted(until=clock.now, **ACME), "actor") == [("doctor",)]
    assert store.audit.restricted(classification="internal", since=clock.now, **ACME).summary["reads"] == 1


def test_integrity_appends_nothing_and_keeps_another_tenants_fault_from_a_token(store, mem, path):
    reports = auditor(store)
    store.memory(tenant="other").remember("theirs")
    position, seal = store.status().position, store.seal()
    end = store.status().position
    assert store.audit.integrity(seal, **ACME).summary == {"ok": True, "events": end, "sealed": seal.size}
    assert store.status().position == end
    db = log_files.connect(path / "log.sqlite")
    db.execute("UPDATE bodies SET body = zeroblob(40) WHERE position = ?", (position,))
    db.close()
    assert cells(store.audit.integrity(seal, **ACME), "finding", "position")[0] == ("problem", position)
    theirs = reports.integrity(seal)
    assert not theirs.summary["ok"] and {row[1] for row in theirs.rows} == {None}


def test_completeness_finds_what_is_overdue_unsealed_or_missing(store, mem, clock, path):
    old, held = mem.remember("old"), mem.remember("held")
    store.hold(items=[held.id], reason="case", **ACME)
    store.set_policy(ceiling=timedelta(days=30), **ACME)
    store.seal()
    assert cells(store.audit.completeness(**ACME), "check", "ok") == [("positions", True), ("seal", True)]
    clock.advance(days=31)
    late = store.audit.completeness(**ACME)
    assert set(cells(late, "item", "ok")[2:]) == {(old.id, False), (held.id, True)}
    assert [late.summary[key] for key in ("ok", "complete", "sealed", "overdue")] == [False, True, False, 1]
    drop_event(path, store.audit.sql("SELECT min(position) FROM writes").fetchall()[0][0])
    assert not store.audit.completeness(**ACME).summary["complete"]


def test_approvals_give_the_actor_and_what_changed(store):
    store.set_policy(secrets="refuse", actor="sec", reason="ticket 1", **ACME)
    token = store.grant(actor="bot", issuer="ops", **ACME)
    store.revoke(token, actor="sec", **ACME)
    report = store.audit.approvals(**ACME)
    assert cells(report, "subject", "change", "decided_by") == [
        ("policy", "set", "sec"), ("grant", "issued", "ops"), ("grant", "revoked", "sec"),
    ]  # fmt: skip
    assert cells(report, "reason", "details")[0] == ("ticket 1", {"secrets": {"from": "allow", "to": "refuse"}})


def busy(store, tenant, marker):
    """Gives each report's arguments."""
    mem = store.memory(tenant=tenant, user="ada")
    mem.remember(f"{marker} plain")
    mem.remember(f"{marker} diagnosis", classification="restricted")
    answer = mem.session("s").append("assistant", "ok", receipt=mem.search(marker).receipt)
    store.memory(tenant=tenant, user=f"{marker}-leaver").remember("bye")
    store.erase(tenant=tenant, user=f"{marker}-leaver", reason="request", actor=marker)
    store.hold(tenant=tenant, user="ada", reason=marker)
    store.grant(tenant=tenant, issuer=marker)
    given = {"user": "ada", "reference": "request", "answer": answer.id}
    return {name: {p.name: given[p.name] for p in r.parameters if p.required} for name, r in REPORTS.items()}


def test_every_report_needs_the_right_and_stays_within_its_tenant_and_clearance(store):
    theirs, ours = busy(store, "acme-corp", "foreign"), busy(store, "acme", "local")
    ids = store.audit.sql("SELECT DISTINCT stream FROM events WHERE tenant = 'acme-corp'").fetchall()
    reports = auditor(store)
    narrow = [
        auditor(store, rights=["read", "all_users"]),
        auditor(store, project="p"),
        auditor(store, rights=["audit"]),
    ]
    assert len(ours) == 10
    for name, arguments in ours.items():
        report = getattr(reports, name)(**arguments)
        assert report.rows and report.arrow().column_names == list(json.loads(report.to_json())["columns"])
        assert not [word for word in ("foreign", "diagnosis", *(id for (id,) in ids)) if word in report.to_json()]
        for other in narrow:
            with pytest.raises(mnemolog.Denied):
                other.report(name, **arguments)
    assert store.audit.sql("SELECT count(*) FROM refusals WHERE operation = 'report'").fetchall() == [(30,)]
    with pytest.raises(mnemolog.NotFound):
        reports.seen(**theirs["seen"])
    with pytest.raises(mnemolog.Denied):
        reports.holds(tenant="acme-corp")


@pytest.mark.parametrize("name", ["export", "seen", "beliefs"])
def test_a_receipt_names_the_content_that_was_shown_and_no_other(store, name):
    arguments = busy(store, "acme", "local")[name]
    for clearance, records in (("internal", 1), ("restricted", 2)):
        report = auditor(store, clearance=clearance).report(name, **arguments)
        sql = "SELECT actor, operation FROM read_items WHERE receipt = ? AND kind = 'record'"
        assert store.audit.sql(sql, [report.receipt]).fetchall() == [("grace", "report")] * records
        assert ("diagnosis" in report.to_json()) == (records == 2) == (report.summary["withheld"] == 0)


def test_a_tokens_purposes_withhold_content_too(store, mem):
    mem.remember("for billing", purposes=["billing"])
    assert cells(auditor(store, purposes=["audit"]).beliefs(), "withheld", "text") == [("purpose", None)]


def test_no_table_or_report_remembers_an_erased_name(store):
    name = "zed@example.com"
    store.grant(user=name, issuer=name, **ACME)
    mem = store.memory(user=name, **ACME)
    with pytest.raises(ValueError), mem.run(name, tags=[name], session=name) as run:
        mem.artifacts.put(name, "x")
        mem.get(mem.remember("x", classification="restricted").id)
        run.step(name, int, name)
    store.release(store.hold(user=name, reason=name, actor=name, **ACME), actor=name, reason=name)

    def naming():
        db = store.audit.connect()
        texts = {table: db.sql(f"FROM {table}").fetchall() for table in store.audit.tables()}
        texts |= {report: store.audit.report(report, **ACME).rows for report in ("holds", "approvals", "restricted")}
        return {key for key, rows in texts.items() if name in str(rows)}

    assert naming() >= {"events", "grants", "holds", "runs", "steps", "artifacts", "names", "approvals", "restricted"}
    store.erase(user=name, **ACME)
    assert naming() == set()


def test_a_wrong_name_or_argument_is_an_error_and_never_an_empty_report(store, mem, clock):
    mem.remember("x")
    for name, arguments in [("holds", {"tenant": "acne"}), ("person", {"user": "bob"}), ("seen", {"answer": "x"})]:
        with pytest.raises(mnemolog.NotFound):
            store.audit.report(name, **ACME | arguments)
    for name, arguments in [
        ("nope", {}), ("person", {}), ("holds", {"user": "ada"}), ("beliefs", {"user": None}),
        ("beliefs", {"at": "today"}), ("approvals", {"since": clock.now, "until": clock.now}),
    ]:  # fmt: skip
        with pytest.raises(mnemolog.Invalid):
            store.audit.report(name, **ACME, **arguments)
    assert asyncio.run(store.audit.aholds(**ACME)).rows == []


def test_approvals_name_both_sides_of_a_proposal(store):
    proposal = store.memory(actor="bot", **ACME).propose("Refunds take a week")
    store.memory(actor="lead", **ACME).review(proposal.id, approve=True)
    [(actor, details)] = cells(store.audit.approvals(**ACME), "decided_by", "details")
    assert (actor, details["proposed_by"], details["approved"]) == ("lead", "bot", True)

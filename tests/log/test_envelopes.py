import apsw
import pytest

import mnemolog


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE events SET envelope = x'00'",
        "UPDATE events SET position = position + 100",
        "DELETE FROM events WHERE position = 2",
        "DELETE FROM events",
        "REPLACE INTO events SELECT position, 'other', version, topic, x'00', 1 FROM events WHERE position = 2",
        "REPLACE INTO events SELECT 100, stream, version, topic, x'00', 1 FROM events WHERE position = 2",
    ],
)
def test_envelopes_cannot_be_changed_or_removed(store, mem, raw, sql):
    mem.remember("fixed")
    with pytest.raises(apsw.ConstraintError, match="immutable"):
        raw.execute(sql)
    assert store.verify().ok


def test_envelopes_hold_no_text_that_a_caller_supplied(store, raw):
    used = []

    def text(what):
        used.append(f"CANARY {what}".encode())
        return used[-1].decode()

    mem = store.memory(**{part: text(part) for part in ("tenant", "project", "user", "agent", "actor", "purpose")})
    chat = mem.session(text("session"))
    extras = {"metadata": {text("field"): text("value")}, "subjects": [text("subject")]}
    said = chat.append("user", text("content"), name=text("speaker"), tool_call_id=text("call"), **extras)
    record = mem.remember(text("fact"), key=text("key"), sources=[said.id], idempotency_key="CANARY once", **extras)
    mem.promote(said.id, text=text("promotion"))
    mem.revise(record.id, text("revision"))
    mem.forget(record.id)
    mem.search(text("query"))
    mem.import_messages([{"session": text("imported"), "role": "user", "content": text("line")}])
    chat.pop()
    with pytest.raises(mnemolog.NotFound):
        store.memory(tenant="CANARY tenant", user="CANARY stranger").get(record.id)
    with pytest.raises(mnemolog.NotFound):
        mem.get("CANARY id")

    bodies = b"".join(body for (body,) in raw.execute("SELECT body FROM bodies"))
    assert [marker for marker in used if marker not in bodies] == []
    assert [row for row in raw.execute("SELECT * FROM events") if "CANARY" in repr(row)] == []


def test_equal_bodies_have_different_hashes(mem, log):
    said = mem.session("s").extend([{"role": "user", "content": "yes"}] * 2)
    first, second = log.read(said[0].id.split(".")[0], after=1)
    assert first.payload == second.payload
    assert first.envelope.body_hash != second.envelope.body_hash

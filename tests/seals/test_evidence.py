import json

import pytest

import mnemolog
from mnemolog.cli import main
from mnemolog.formats.seals import verify_evidence
from mnemolog.operations.seals import selection


@pytest.fixture
def file(tmp_path):
    return tmp_path / "bundle.jsonl"


@pytest.fixture
def filled(store, mem, clock):
    """Gives the time between the first writes and the last."""
    mem.session("s").append("user", "early \u2028 café")
    with mem.run("r1") as run:
        run.step("ask", lambda: "stepped")
        mem.remember("inrun")
    clock.advance(days=1)
    mem.remember("guarded", classification="restricted")
    ben = store.memory(tenant="acme", project="support", user="ben")
    ben.remember("bensown")
    ben.remember("aboutada", subjects=["ada"])
    store.memory(tenant="other", project="support", user="ada").remember("foreign", subjects=["ada"])
    return clock.now


def words(file):
    every = ("early", "stepped", "inrun", "guarded", "bensown", "aboutada", "foreign")
    bodies = "".join(json.loads(line).get("body", "") for line in file.read_bytes().splitlines())
    return " ".join(word for word in every if word in bodies)


def under(store, file, selector, **terms):
    return store.authorize(store.grant(tenant="acme", **terms)).evidence(file, **selector)


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({"run": "r1", "user": "ada", "project": "support"}, "stepped inrun"),
        ({"user": "ada"}, "early stepped inrun guarded aboutada"),
        ({"user": "ada", "since": True}, "guarded aboutada"),
        ({"since": True}, "guarded bensown aboutada"),
        ({"until": True}, "early stepped inrun"),
    ],
)
def test_a_bundle_holds_what_was_selected_and_verifies_without_the_store(store, filled, file, selector, expected):
    key = store.public_key()
    store.rotate_key()
    made = store.evidence(file, tenant="acme", **{k: filled if v is True else v for k, v in selector.items()})
    receipt = store.engine.log.event(made.receipt, 1).envelope.facts
    assert receipt.operation == "evidence" and receipt.spans
    store.close()
    verdict = verify_evidence(file, key)
    assert verdict.ok and (verdict.events, verdict.bodies) == (made.events, made.bodies)
    assert words(file) == expected and "can't show that they are all" in verdict.caveats[0]


def test_an_erased_body_is_marked_and_its_envelope_still_proved(store, filled, file):
    store.erase(tenant="acme", user="ben")
    store.evidence(file, tenant="acme", since=filled)
    verdict = verify_evidence(file, store.public_key())
    assert verdict.ok and verdict.bodies["erased"] >= 2 and words(file) == "guarded"


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({"rights": ["audit", "all_users"], "clearance": "restricted"}, ""),
        ({"rights": ["audit", "all_users", "read"], "clearance": "personal"}, "early stepped inrun aboutada"),
        ({"rights": ["audit", "read"], "project": "support", "user": "ada"}, "early stepped inrun"),
    ],
)
def test_a_token_gets_only_the_bodies_that_it_may_read(store, filled, file, terms, expected):
    under(store, file, {"user": "ada"}, **terms)
    assert words(file) == expected and verify_evidence(file, store.public_key()).ok


def test_a_refusal_writes_no_file_and_no_seal(store, filled, file, tmp_path):
    own = {"rights": ["audit", "read"], "project": "support", "user": "ben"}
    for selector, terms in [
        ({"user": "ada"}, {"rights": ["read", "all_users"]}),
        ({"user": "ada"}, own),
        ({"since": filled}, own),
        ({"user": "ada", "run": "r1"}, own),
    ]:
        with pytest.raises(mnemolog.Denied):
            under(store, file, selector, **terms)
    assert list(tmp_path.iterdir()) == [store.path] and store.seals() == []


def test_bad_calls_are_refused(store, filled, file, monkeypatch):
    monkeypatch.setattr(selection, "MOST_EVENTS", 3)
    for selector, error in [
        ({}, mnemolog.Invalid),
        ({"since": filled, "until": filled}, mnemolog.Invalid),
        ({"user": "nobody"}, mnemolog.NotFound),
        ({"run": "nothing"}, mnemolog.NotFound),
        ({"user": "ada"}, mnemolog.LimitExceeded),
    ]:
        with pytest.raises(error):
            store.evidence(file, tenant="acme", **selector)
    assert not file.exists()
    file.write_text("mine")
    with pytest.raises(mnemolog.Conflict):
        store.evidence(file, tenant="acme", user="ada")
    with pytest.raises(mnemolog.Invalid, match=r"bundle\.jsonl: Line 1"):
        verify_evidence(file, store.public_key())


def test_any_change_to_a_bundle_is_caught_but_not_the_way_it_was_saved(store, filled, file):
    store.evidence(file, tenant="acme", user="ada")
    key, text = store.public_key(), file.read_bytes().decode()
    lines = text.split("\n")
    for n in range(1, len(lines) - 1):
        file.write_bytes("\n".join(lines[:n] + lines[n + 1 :]).encode())
        assert not verify_evidence(file, key).ok
    for old, new, says in [
        ("stepped", "stopped", "body does not match"),
        ("2026-07-02", "2026-07-03", "not as the bundle describes"),
        ('"state":"none"', '"state":"erased"', "misstated"),
        ('"selector":"user"', '"selector":"run"', "not as it was signed"),
    ]:
        file.write_bytes(text.replace(old, new).encode())
        assert says in verify_evidence(file, key).problems[0].text
    for encoding in ("utf-8-sig", "utf-16"):
        file.write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert verify_evidence(file, key).ok
    assert "not signed by the given key" in verify_evidence(file, store.rotate_key()).problems[0].text


def test_the_commands_work_together(store, filled, tmp_path, monkeypatch, capsys):
    def cli(*arguments, code=0, folder=store.path):
        assert main([*arguments, "--store", str(folder), "--embedder", "none"]) == code
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    key = cli("keys", "show").strip()
    (tmp_path / "seal.txt").write_text(cli("seal"), "utf-16", newline="\r\n")
    new = cli("keys", "rotate").strip()
    assert "vouches" in cli("verify", "--against", "seal.txt", "--key", key)
    assert "not signed" in cli("verify", "--against", "seal.txt", "--key", new, code=1)
    assert json.loads(cli("seals", "--json"))[0]["root"] in cli("seals")
    for proof in (["inclusion", "3"], ["consistency", "seal.txt"]):
        (tmp_path / "proof.json").write_text(cli("proofs", *proof))
        assert cli("proofs", "verify", "proof.json", "--key", key, folder="absent").startswith("OK")
    assert "FAILED" in cli("proofs", "verify", "proof.json", "--key", new, code=1)
    assert "Wrote" in cli("evidence", "create", "b.jsonl", "--tenant", "acme", "--since", "2026-07-02")
    assert cli("evidence", "verify", "b.jsonl", "--key", key, folder="absent").startswith("OK")
    assert json.loads(cli("evidence", "verify", "b.jsonl", "--json"))["ok"]

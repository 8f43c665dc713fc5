import shlex
from datetime import UTC, datetime
from pathlib import Path

import pytest

import mnemolog
from mnemolog.operations.erasure.erasure_receipts import Erasure
from tests.cli.conftest import chats, cli, jsonl  # noqa: F401


@pytest.fixture
def shell(cli, chats):  # noqa: F811
    cli.ok("import", chats, "--tenant", "acme")
    return cli


def owners(shell):
    return [found["user"] for found in shell.json("find", "lisbon", "--tenant", "acme")]


def test_erase_asks_nothing_and_saves_a_receipt_that_is_found_again(shell):
    call = ["erase", "--tenant", "acme", "--user", "ada", "--reason", "request 17"]
    assert "Would erase 2 messages" in shell.ok(*call, "--dry-run").out
    assert shell(*call, "--receipt", "missing/receipt.json").code == 1 and owners(shell) == ["ada", "ada", "ben"]
    done = shell.json(*call, "--receipt", "receipt.json")
    saved = Erasure.from_json(Path("receipt.json").read_bytes())
    assert saved.verify() and saved.id == done["id"] and owners(shell) == ["ben"]
    assert shell.json("erasures", "request 17") == [done] and done["id"] in shell.ok("erasures").out
    assert shell.json(*call) == done
    assert shell("erase", "--user", "nobody", "--receipt", "other.json").code == 1 and not Path("other.json").exists()
    assert shell("erase", "--tenant", "acme", "--user", "ben", "--receipt", "receipt.json").code == 1
    assert Erasure.from_json(Path("receipt.json").read_bytes()) == saved


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_what_find_prints_is_a_list_for_erase(shell, encoding):
    assert "yellow trams" in shell.ok("find", "trams yellow", "--tenant", "acme").out
    listed = shell.ok("find", "trams", "--tenant", "acme", "--json").out
    Path("list.json").write_text(listed, encoding=encoding, newline="\r\n")
    assert shell.json("erase", "--tenant", "acme", "--items-from", "list.json")["counts"] == {"message": 1}
    assert owners(shell) == ["ada", "ben"]


@pytest.mark.parametrize(
    "call",
    ["erase", "erase --user ada --everything", "erase --everything --project p", "erase --user ada --agent bot",
     "erase --session s1 --run r", "hold --user ada", "retention --user ada", "policy --kind run",
     "policy --floor 1d --no-floor", "grant --rights everything"],
)  # fmt: skip
def test_a_wrong_call_exits_2(cli, call):  # noqa: F811
    assert cli(*shlex.split(call), "--tenant", "acme").code == 2


def test_a_hold_is_placed_warned_of_listed_and_released(shell):
    hold = shell.json("hold", "--tenant", "acme", "--user", "ada", "--reason", "case 4", "--actor", "counsel")["id"]
    blocked = shell("erase", "--tenant", "acme", "--everything")
    assert blocked.code == 3 and f"Hold {hold} keeps" in blocked.err
    assert owners(shell) == ["ada", "ada"]
    assert all(text in shell.ok("holds").out for text in (hold, "user ada", "case 4"))
    assert "2 messages" in shell.ok("release", hold).out and owners(shell) == []


def test_items_to_review_are_listed_and_then_erased_or_kept(cli):  # noqa: F811
    with mnemolog.open("memory", embedder=None) as store:
        store.memory(user="ada").remember("Ada is recovering from surgery")
        desk = store.memory(all_users=True)
        hits = desk.search("surgery")
        ill, _ = (desk.session("s").append("assistant", text, receipt=hits.receipt) for text in ("Is ill", "Hello"))
    erased = cli("erase", "--store", "memory", "--user", "ada", "--reason", "r1")
    assert erased.code == 3 and "2 linked items to review" in erased.err
    assert "Is ill" in cli.ok("to-review", "r1", "--store", "memory").out
    cli.ok("erase", "--store", "memory", "--item", ill.id, "--reason", "r1")
    assert cli("audit", "erased", "r1", "--store", "memory").code == 1
    Path("rest.json").write_text(cli.ok("to-review", "r1", "--store", "memory", "--json").out)
    assert cli("keep", "r1", "--store", "memory", "--reason", "A greeting").code == 2
    cli.ok("keep", "r1", "--store", "memory", "--reason", "A greeting", "--items-from", "rest.json")
    cli.ok("audit", "erased", "r1", "--store", "memory", "--user", "ada")


def test_a_token_is_granted_listed_and_revoked(shell):
    scope = ["--tenant", "acme", "--user", "ada", "--actor", "admin"]
    token = shell.ok("grant", *scope, "--rights", "read,write", "--ttl", "30d", "--purpose", "support").out.strip()
    (grant,) = shell.json("grants", "--tenant", "acme")
    assert (grant["rights"], grant["issued_by"], grant["purposes"]) == (["read", "write"], "admin", ["support"])
    assert grant["id"] in shell.ok("grants", "--tenant", "acme").out
    shell.ok("revoke", token)
    assert not shell.json("grants", "--tenant", "acme")[0]["active"]


def test_rules_are_added_applied_and_dropped(cli):  # noqa: F811
    with mnemolog.open("memory", embedder=None, clock=lambda: datetime(2020, 1, 1, tzinfo=UTC)) as store:
        store.memory().session("s").append("user", "old")
        store.memory().remember("old")
    cli.ok("policy", "--keep", "1d", "--kind", "run", "--secrets", "redact", "--floor", "1h")
    assert "30 days" in cli.ok("policy", "--keep", "30d", "--kind", "message", "--approval").out
    assert cli.ok("retention", "--dry-run").out == "Would erase 1 message.\n"
    assert [receipt["counts"] for receipt in cli.json("retention")] == [{"message": 1}]
    policy = cli.json("policy", "--drop-rule", "--kind", "message", "--no-floor")
    assert [rule["kind"] for rule in policy["retention"]] == ["run"]
    assert (policy["secrets"], policy["promotion_needs_approval"], policy["floor"]) == ("redact", True, None)

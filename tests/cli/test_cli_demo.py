import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import mnemolog


def test_the_demo_runs_twice_in_one_folder_and_its_suggestions_work(cli):
    first = cli.json("demo")
    assert first["ok"] and "Lisbon" in first["ask"]["hits"][0]["text"]
    for suggestion in first["next"]:
        words = shlex.split(suggestion)
        assert not cli.ok(*words[words.index("mnemolog") + 1 :]).out.startswith("No ")
    assert "The same digest, and the same hits." in cli.ok("demo").out
    assert list(Path().iterdir()) == [Path("mnemolog-demo")]


def test_the_demo_suggests_installing_the_server_into_its_own_environment(cli, monkeypatch):
    monkeypatch.setattr("mnemolog.cli.demo.find_spec", lambda name: None)
    last_line = cli.ok("demo").out.splitlines()[-1]
    assert shlex.split(last_line) == [sys.executable, "-m", "pip", "install", ".[server]"]


def test_the_demo_answers_from_a_users_file(cli, chats):
    result = cli.json("demo", chats)
    assert result["ok"] and result["import"]["stored"] == 3
    assert {hit["item"]["user"] for hit in result["ask"]["hits"]} == {"ada"}


def test_the_demo_works_on_messages_with_no_user(cli, jsonl):
    result = cli.json("demo", jsonl({"content": "The boiler is broken"}), "--ask", "boiler")
    assert result["ok"] and result["remember"]["text"] == "The boiler is broken"


@pytest.mark.parametrize("text", ["", "[]", '{"session": "s", "role": "user", "content": "hi"}\n{broken\n'])
def test_the_demo_leaves_nothing_after_a_bad_file(cli, chats, text):
    chats.write_text(text)
    result = cli("demo", chats)
    assert result.code == 1 and "chats.jsonl" in result.err
    assert list(Path().iterdir()) == []


def test_the_demo_spares_a_folder_that_is_not_its_own(cli, monkeypatch):
    cli.ok("records", "remember", "mine", "--store", "mnemolog-demo")
    monkeypatch.setenv("MNEMOLOG_STORE", "mnemolog-demo")
    assert cli("demo", "--store", "mnemolog-demo").code == 1
    assert cli.json("demo")["store"] == "mnemolog-demo-2"
    assert [record["text"] for record in cli.json("records", "list")] == ["mine"]


def test_the_demo_spares_its_own_store_once_someone_has_written_to_it(cli):
    cli.ok("demo")
    cli.ok("records", "remember", "mine", "--store", "mnemolog-demo")
    assert cli.json("demo")["store"] == "mnemolog-demo-2"
    assert [record["text"] for record in cli.json("records", "list", "--store", "mnemolog-demo")] == ["mine"]


def test_the_demo_carries_on_by_keywords_offline(cli, tmp_path):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "MNEMOLOG_MODELS": str(tmp_path / "models")}
    del offline["MNEMOLOG_EMBEDDER"]
    command = [sys.executable, "-m", "mnemolog", "demo", "--json"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "keywords only" in done.stderr and "Traceback" not in done.stderr
    assert "Lisbon" in json.loads(done.stdout)["ask"]["hits"][0]["text"]


def test_the_demo_replays_its_agent_and_shows_a_divergence(cli):
    replay = cli.json("demo")["replay"]
    assert (replay["same_answer"], replay["live_calls"]) == (True, 0)
    assert "briefly" in replay["divergence"] and "politely" in replay["divergence"]


def test_the_demo_erases_a_visitor_and_an_earlier_seal_still_verifies(cli):
    erased = cli.json("demo", "--tenant", "acme")["erase"]
    assert erased["files_before"] > 0 and (erased["files_after"], erased["seal_verifies"]) == (0, True)
    assert erased["receipt"]["counts"]["message"] == erased["receipt"]["counts"]["record"] == 1


def test_the_demos_store_has_something_for_each_page_of_the_console(cli):
    result = cli.json("demo", "--tenant", "acme")
    grant, serve = (words[words.index("mnemolog") + 1 :] for words in map(shlex.split, result["console"]))
    assert serve[:3] == ["serve", "--store", "mnemolog-demo"]
    token = cli.json(*grant)["token"]
    with mnemolog.open("mnemolog-demo", embedder=None) as store:
        ada, record = store.authorize(token, user="ada"), result["remember"]["id"]
        answer = ada.session("demo").messages()[-1]
        assert answer.role == "assistant" and f"{record}.2" in ada.receipt(answer.receipt).items
        assert [bool(version.sources) for version in ada.history(record)] == [True, True]
        for run in ("demo", "demo-polite"):
            assert [step.name for step in ada.runs.steps(run)] == ["memory.search", "ask"]
        (refinement,) = ada.refinements.list()
        assert refinement.status == "on_trial" and refinement.trial.given and refinement.trial.withheld
        assert ada.patterns.list() and ada.episodes.list() and len(ada.proposals()) == 1
        assert store.authorize(token).reports.seen(answer.id).rows
        assert store.audit.sql("SELECT count(*) FROM events WHERE type = 'log.sealed'").fetchall() == [(1,)]

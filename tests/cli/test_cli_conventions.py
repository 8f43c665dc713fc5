import csv
import io
import shlex
import sys
from pathlib import Path

import pytest
import typer

from mnemolog.cli import terminal
from mnemolog.cli.app import build

DOCS = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
CREATORS = {"pin", "demo", "import", "records remember", "artifacts put", "runs import", "restore", "log import"}
CREATORS |= {"documents import", "contracts set", "contracts load", "episodes record"}
BLOCKING = {"serve", "mcp"}  # they create a store and then wait, so their examples are only parsed
HOSTILE = "marker [bold]x[/nope] :smile: \x1b[2J\x9b1m\u202e\rend"


def leaves(command, words=()):
    if not hasattr(command, "commands"):
        return {" ".join(words): command}
    return {k: v for name, one in command.commands.items() for k, v in leaves(one, (*words, name)).items()}


COMMANDS = leaves(typer.main.get_command(build()))
ONLY_PARSED = BLOCKING | {name for name, command in COMMANDS.items() if "://" in command.epilog}  # never connect


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_documented(name):
    assert any(f"| `mnemolog {name}{end}" in DOCS for end in " `")


def test_every_argument_and_option_has_help():
    assert [(name, one.name) for name, command in COMMANDS.items() for one in command.params if not one.help] == []


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - CREATORS - ONLY_PARSED))
def test_a_commands_example_is_a_right_call_and_creates_no_store(cli, name):
    example = shlex.split(COMMANDS[name].epilog.partition("mnemolog ")[2])
    assert " ".join(example).startswith(name)
    result = cli(*example)
    assert result.code == 1 and "There is no store" in result.err
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("name", sorted(ONLY_PARSED))
def test_an_example_that_would_wait_or_connect_parses(name):
    example = COMMANDS[name].epilog.partition("mnemolog ")[2]
    assert example.startswith(name)
    with COMMANDS[name].make_context(name, shlex.split(example.removeprefix(name))) as context:
        assert context.args == []


@pytest.mark.parametrize(
    "call",
    ["", "nope", "search", "search x --user ''", "search x -k 0", "search x --since soon", "search x --where oops",
     "records get", "records remember x --ttl long", "sessions show s --limit 1 --last 1",
     "serve --port 65536", "serve --host ''", "serve --tenant acme", "serve --rate-limit -1"],
)  # fmt: skip
def test_a_wrong_call_exits_2_and_touches_nothing(cli, call):
    result = cli(*shlex.split(call))
    assert (result.code, result.out) == (2, "") and "--help" in result.err
    assert list(Path().iterdir()) == []


def test_a_damaged_store_fails_without_a_traceback(cli):
    Path("memory").mkdir()
    Path("memory/log.sqlite").write_text("not a database" * 100)
    result = cli("status")
    assert result.code == 1 and "log.sqlite" in result.err
    assert "Traceback" not in result.err and "Unexpected" not in result.err


def test_the_store_option_outranks_the_environment_before_or_after_the_command(cli, monkeypatch):
    monkeypatch.setenv("MNEMOLOG_STORE", "first")
    cli.ok("records", "remember", "one")
    cli.ok("--store", "second", "records", "remember", "two")
    assert [record["text"] for record in cli.json("records", "list", "--store", "second")] == ["two"]
    assert sorted(path.name for path in Path().iterdir()) == ["first", "second"]


@pytest.mark.parametrize("call", ["search Paris", "records list", "sessions list", "sessions show s1", "audit"])
def test_an_empty_result_names_the_scope(cli, chats, call):
    cli.ok("import", chats)
    out = cli.ok(*call.split(), "--tenant", "acme", "--user", "cy").out
    assert "'acme'" in out and "'cy'" in out


def test_stored_text_is_shown_as_text(cli, jsonl):
    cli.ok("import", jsonl({"user": HOSTILE, "session": HOSTILE, "name": HOSTILE, "content": HOSTILE}))
    id = cli.json("records", "remember", HOSTILE, "--key", HOSTILE, "--user", HOSTILE)["id"]
    for call in (
        ["search", "marker"], ["sessions", "list"], ["sessions", "show", HOSTILE], ["records", "list"],
        ["records", "get", id], ["records", "history", id], ["audit"],
    ):  # fmt: skip
        out = cli.ok(*call, "--user", HOSTILE).out
        assert r"marker [bold]x[/nope] :smile: \x1b[2J\x9b1m\u202e\rend" in out, call
        assert not set(out) & set("\x1b\x9b\u202e\r"), call
    assert cli.json("records", "get", id, "--user", HOSTILE)["text"] == HOSTILE


def test_csv_holds_no_formula_and_keeps_numbers(cli):
    cli.ok("records", "remember", "x", "--user", "=SUM(1,2)")
    out = cli.ok("audit", "sql", """select "user", -1 as n, ' @a' as "+b" from writes""", "--format", "csv").out
    assert list(csv.reader(io.StringIO(out))) == [["user", "n", "'+b"], ["'=SUM(1,2)", "-1", "' @a"]]


def test_long_work_shows_a_bar_only_on_a_terminal(cli, monkeypatch):
    monkeypatch.setattr(terminal, "_PATIENCE_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")
    Path("many.jsonl").write_text('{"session": "s", "role": "user", "user": "ada", "content": "hi"}\n' * 5001)
    assert cli.ok("import", "many.jsonl").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Checking" in cli.ok("import", "many.jsonl").err

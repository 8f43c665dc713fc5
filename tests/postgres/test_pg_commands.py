import re
import shlex
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import typer

import mnemolog
from mnemolog.cli.app import build
from mnemolog.cli.urls import without_passwords
from tests.cli.conftest import cli  # noqa: F401
from tests.cli.test_cli_conventions import BLOCKING, COMMANDS

psycopg = pytest.importorskip("psycopg")
PASSWORD = "hunter2"
PROGRAM = typer.main.get_command(build())
PAGE = Path(__file__).parents[2] / "docs" / "deployment.md"


class Letters:
    name = "letters"

    def embed(self, texts):
        return [[1.0 + text.count(letter) for letter in "aeiounst"] for text in texts]


@pytest.fixture
def shell(cli, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(typer.main, "get_command", lambda app: PROGRAM)  # building it is most of a call's time
    return cli


def with_password(url, password=PASSWORD):
    return url.replace("postgres@", f"postgres:{password}@")


@pytest.fixture
def url(postgres):
    return with_password(postgres.url())


def test_the_commands_examples_take_a_url_and_keep_its_password(shell, url, monkeypatch):
    monkeypatch.setenv("MNEMOLOG_STORE", url)
    shell.ok("records", "remember", "Ada lives in Lisbon", "--user", "ada")
    # One command of each group. Not those that wait, nor any whose example names a server.
    for name in {name.split()[0]: name for name in COMMANDS if name not in {*BLOCKING, "maintain", "demo"}}.values():
        example = re.sub(r"--store \S+", "", COMMANDS[name].epilog.partition("mnemolog ")[2])
        if "://" in example:
            continue
        _, out, err = shell(*shlex.split(example))
        assert not re.search(f"{PASSWORD}|Unexpected|There is no store|is no path of", out + err), name
    assert not [path for path in Path().rglob("*") if "postgres" in path.name or path.name == "memory"]
    assert "postgres:***@" in shell.ok("status").out


@pytest.mark.parametrize(
    "call",
    ["status --store {}", "status {}", "{}", "demo --store {}", "backup {}", "log export {}", "import {}",
     "restore {} --store new", "migrate {} copy", "migrate {0} {0}"],
)  # fmt: skip
def test_no_error_has_the_password(shell, url, call):
    mnemolog.open("memory", embedder=None).close()
    code, out, err = shell(*call.format(url).split())
    assert code and PASSWORD not in out + err and "Unexpected" not in err
    assert [path.name for path in Path().iterdir()] == ["memory"]


def test_a_password_is_hidden_wherever_a_url_has_it():
    assert without_passwords("postgres://a:p w@h/d, postgresql:/a:p@w@h") == "postgres://a:***@h/d, postgresql:/a:***@h"
    assert without_passwords("postgresql://h/d?password=p&schema=s") == "postgresql://h/d?password=***&schema=s"
    assert without_passwords("postgresql://a@h:5432/d") == "postgresql://a@h:5432/d"


def test_serve_suggests_commands_without_the_password(shell, url):
    command = [sys.executable, "-m", "mnemolog", "serve", "--port", "0", "--no-upkeep", "--store", url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        said = ""
        while "curl" not in said and (line := process.stdout.readline()):
            said += line
        process.terminate()
        said += process.stdout.read()
    assert 'mnemolog grant --store "$MNEMOLOG_STORE" --user' in said and PASSWORD not in said


def test_a_nodes_backup_and_export_make_folders_and_other_databases(shell, url, postgres, monkeypatch, tmp_path):
    Path("notes.txt").write_text("kept")
    shell.ok("artifacts", "put", "notes.txt", "--user", "ben", "--store", "memory")
    shell.ok("records", "remember", "Ada lives in Lisbon", "--user", "ada", "--store", "memory")
    shell.ok("seal", "--store", "memory")
    assert PASSWORD not in shell.ok("migrate", "memory", url).out
    monkeypatch.setenv("MNEMOLOG_STORE", url)
    digest = shell.json("digest")
    assert not shell.json("backup", "monday")["holds_key"]
    assert shell.json("log", "export", "log.jsonl")["blobs"] == 1
    with mnemolog.open(url, embedder=None) as store:
        store.erase(user="ada", reason="request 17")
    assert len(shell.json("restore", "monday", "--store", "restored", "--receipts", url)["erasures"]) == 1
    for number, call in enumerate((["log", "import", "log.jsonl"], ["restore", "monday"])):
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / f"machine-{number}"))
        monkeypatch.setenv("MNEMOLOG_STORE", with_password(postgres.url()))
        assert PASSWORD not in shell.ok(*call, "--without-receipts").out
        assert (shell.json("digest") == digest) == (call[0] == "log")  # a restore adds an event
        assert shell.json("verify")["ok"] and "Lisbon" in shell.ok("records", "list", "--user", "ada").out


def test_the_documented_grants_are_enough_for_a_node_and_let_it_change_no_event(postgres, tmp_path):
    schema, role = (f"{kind}{uuid.uuid4().hex}" for kind in "sr")
    owner, grants = postgres.url(schema), re.search(r"```sql\n(CREATE ROLE.*?)```", PAGE.read_text(), re.DOTALL)[1]
    mnemolog.open(owner, node=tmp_path / "node", embedder=None).close()
    with psycopg.connect(owner.partition("?")[0]) as db:
        db.execute(re.sub(r"\bmnemolog\b", schema, grants).replace("mnemolog_node", role))
    limited = owner.replace("postgres@", f"{role}@")
    mnemolog.open(limited, node=tmp_path / "lost", embedder=None).close()
    with mnemolog.open(limited, node=tmp_path / "node", embedder=Letters()) as store:
        mem = store.memory(user="ada")
        mem.remember("Ada lives in Lisbon", key="city")
        with mem.run("r1") as run:
            run.step("count", len, "abc")
        assert store.maintain().ok and not mem.search("Lisbon").degraded
        store.rebuild("vectors")
        store.forget_node(*store.erase(user="ada", reason="request 17").unconfirmed)
        assert store.verify(against=store.seal()).ok
    with psycopg.connect(limited.partition("?")[0], autocommit=True, options=f"-c search_path={schema}") as db:
        for sql in ("UPDATE events SET topic = ''", "DELETE FROM events", "TRUNCATE events", "DELETE FROM bodies",
                    "DROP TRIGGER events_never_change ON events", "UPDATE signer SET public_key = ''",
                    "CREATE TABLE more ()"):  # fmt: skip
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                db.execute(sql)


def test_the_documented_vacuum_takes_erased_text_out_of_the_tables_files(postgres, tmp_path):
    schema, marker = f"s{uuid.uuid4().hex}", uuid.uuid4().hex
    with mnemolog.open(url := postgres.url(schema), node=tmp_path, embedder=None) as store:
        store.memory(user=marker).remember(marker)
        store.erase(user=marker, reason="request 17")
    with psycopg.connect(url.partition("?")[0], autocommit=True) as db:

        def is_on_disk():
            db.execute("CHECKPOINT")
            files = (db.execute("SELECT pg_relation_filepath(%s)", (f"{schema}.{t}",)) for t in ("bodies", "names"))
            return any(marker.encode() in (postgres.folder / "data" / row.fetchone()[0]).read_bytes() for row in files)

        assert is_on_disk()
        db.execute(re.search(r"VACUUM FULL .*;", PAGE.read_text())[0].replace("mnemolog", schema))
        assert not is_on_disk()

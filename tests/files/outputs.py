"""Makes every kind of file that Mnemolog writes, in a folder that exists already."""

from pathlib import Path

import mnemolog
from mnemolog.cli import main
from tests.fakes import WordEmbedder

ADA = ("--tenant", "acme", "--user", "ada")


def make_every_output(root: Path, look=lambda: None) -> None:
    """`look` is called while the work is under way, when temporary files and write-ahead logs exist."""

    def progress(*_):
        look()

    def chunks():
        yield b"first half, "
        look()
        yield b"second half"

    def cli(*arguments):
        assert main([*map(str, arguments), "--store", str(root / "store"), "--embedder", "none"]) == 0

    with mnemolog.open(root / "store", embedder=WordEmbedder()) as store:
        ada = store.memory(tenant="acme", user="ada")
        ada.import_messages([{"session": "s", "role": "user", "content": "I moved to Lisbon"}], progress=progress)
        with ada.run("r"):
            ada.artifacts.put("notes/plan.txt", chunks())
            ada.artifacts.put("nul.txt", "a device's name on Windows")
        assert len(ada.search("Lisbon")) >= 1
        store.seal()
        store.rebuild(progress=progress)
        assert store.maintain().ok
        store.audit.export_events(root / "lake" / "events")
        store.evidence(root / "evidence.jsonl", tenant="acme", user="ada")
        store.backup(root / "backup", progress=progress)
        mnemolog.restore(root / "backup", root / "deep" / "restored", receipts=store, progress=progress)
        mnemolog.export_log(store, root / "log.jsonl", progress=progress)
        mnemolog.import_log(root / "log.jsonl", root / "imported", progress=progress)
        look()
    cli("runs", "export", "r", root / "run.jsonl", *ADA)
    cli("runs", "export", "r", root / "tandem", "--format", "tandem", *ADA)
    cli("artifacts", "get", "notes/plan.txt", "--output", root / "plan.txt", "--force", *ADA)
    cli("audit", "export", "--output", root / "access.json", *ADA)
    cli("erase", "--receipt", root / "receipt.json", "--reason", "asked", *ADA)
    with mnemolog.open(root / "store", embedder=None) as store:
        assert store.verify().ok

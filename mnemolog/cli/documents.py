"""`mnemolog documents`"""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

import mnemolog
from mnemolog.cli.call import NO_EMBEDDER, Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import name_option, pairs
from mnemolog.cli.records import Classification, Metadata, Once, Purposes, Subjects, Trust
from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.text import counted, moment, visible
from mnemolog.formats.documents import ImportedDocuments, import_documents

commands = Commands("documents", "Markdown and text, as searchable knowledge.", example="documents list")
Name = Annotated[str, typer.Argument(metavar="NAME", help="The document's name.")]
NoEmbed = Annotated[bool, typer.Option("--no-embed", help="Leave embedding to a later sync or search.")]
_SKIPPED_SHOWN = 10  # for each reason


@commands.add("import", example="documents import handbook --project support --prune")
def import_(
    call: Call,
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A file or a folder.")],
    name: Annotated[str | None, name_option("Default: the file's or the folder's.")] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Remove the documents whose files have gone.")] = False,
    encoding: Annotated[str | None, name_option("Default: from the content.")] = None,
    classification: Classification = None,
    for_purpose: Purposes = None,
    trust: Trust = None,
    subject: Subjects = None,
    metadata: Metadata = None,
    no_embed: NoEmbed = False,
) -> None:
    """Store Markdown and text files in chunks. A second import takes only what changed."""
    store_documents(
        call, path, no_embed, name=name, prune=prune, encoding=encoding, classification=classification,
        purposes=for_purpose, trust=trust, subjects=subject, metadata=pairs(metadata, "--metadata"),
    )  # fmt: skip


@commands.add("list", example="documents list --prefix handbook/")
def list_(call: Call, prefix: Annotated[str | None, name_option("Only names that start so.", "TEXT")] = None) -> None:
    """List documents, by name."""
    with call.memory() as memory:
        found = memory.documents.list(prefix=prefix or "")
    call.out.data(found)
    if not found:
        call.found_nothing("documents", memory)
        return
    rows = [(d.name, d.chunks, d.scope, d.classification, moment(d.changed_at), d.id) for d in found]
    print_table(call.out, Table(("document", "chunks", "scope", "classification", "changed", "id"), rows))


@commands.add("show", example="documents show handbook/refunds.md")
def show(call: Call, name: Name) -> None:
    """Show a document's chunks, with their lines."""
    with call.memory() as memory:
        chunks = memory.documents.chunks(name)
    call.out.data(chunks)
    for chunk in chunks:
        call.out.say(f"Lines {chunk.lines[0]}-{chunk.lines[1]}  {chunk.record.id}", "cyan")
        call.out.say(chunk.record.text or "", indent=3)
    if not chunks:
        call.out.say("The document is empty.")


@commands.add("remove", example="documents remove handbook/refunds.md")
def remove(call: Call, name: Name, idempotency_key: Once = None) -> None:
    """Retract a document. Only erasure destroys its text."""
    with call.memory() as memory:
        change = memory.documents.remove(name, idempotency_key=idempotency_key)
    call.out.data(change)
    call.out.say(visible(f"Removed {name} ({counted(change.retracted, 'chunk')})."))


def store_documents(call: Call, path: Path, no_embed: bool, **options: Any) -> None:
    with call.using(embedder=NO_EMBEDDER).store(create=True) as store, call.out.progress() as progress:
        done = import_documents(call.scope(store), path, progress=progress, **options)
        store.sync(progress=progress)
    _report(call, done)
    embedded = not no_embed and embed(call, "documents")
    call.out.data({**msgspec.structs.asdict(done), "embedded": embedded})
    if done.failed:
        raise typer.Exit(1)


def embed(call: Call, what: str) -> bool:
    """The last step of an import. Its failure loses nothing, so it only warns."""
    if call.keywords_only:
        return False
    with call.store() as store:
        try:
            with call.out.progress() as progress:
                store.sync(progress=progress)
        except mnemolog.Unavailable as error:
            call.out.warn(f"The {what} are stored, but found by keywords only until `mnemolog sync` works. {error}")
            return False
    return True


def _report(call: Call, done: ImportedDocuments) -> None:
    written, same, gone = (sum(getattr(d, n) for d in done.documents) for n in ("written", "unchanged", "retracted"))
    call.out.say(
        f"Imported {counted(len(done.documents), 'document')}: {counted(written, 'chunk')} written, "
        f"{same:,} unchanged, {gone:,} retracted."
    )
    for change in done.documents:
        if not change.written + change.unchanged:
            call.out.warn(visible(f"{change.name} is empty, so nothing of it can be found."))
    for change in done.removed:
        call.out.say(visible(f"Removed {change.name}, whose file has gone."))
    reasons: Counter[str] = Counter()
    for one in done.skipped:
        reasons[one.reason] += 1
        if reasons[one.reason] <= _SKIPPED_SHOWN:
            call.out.say(visible(f"Skipped {one.path}: {one.reason}."), "dim")
    if more := sum(max(0, count - _SKIPPED_SHOWN) for count in reasons.values()):
        call.out.say(f"Skipped {more:,} more. --json lists them all.", "dim")
    for one in done.failed:
        call.out.error(visible(f"{one.path} was not imported. {one.reason}"))

"""`mnemolog documents`"""

from collections import Counter
from typing import Annotated, Any

import msgspec
import typer

import mnemolog
from mnemolog.cli.call import NO_EMBEDDER, CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import PATH, Style, offers, prints
from mnemolog.cli.records import LABELS
from mnemolog.cli.tables import Table
from mnemolog.cli.text import counted, moment, visible
from mnemolog.formats.documents import ImportedDocuments, import_documents

commands = Commands("documents", "Markdown and text, as searchable knowledge.", example="documents list")
NoEmbed = Annotated[bool, typer.Option("--no-embed", help="Leave embedding to a later sync or search.")]
_SKIPPED_SHOWN = 10  # for each reason


@commands.add("import", example="documents import handbook --project support --prune")
@offers(import_documents, "PATH --name --prune --encoding", path=PATH)
@offers("documents.put", f"{LABELS} --subject:subjects --metadata")
def import_(call: CommandCall, no_embed: NoEmbed = False, **given: Any) -> None:
    """Store Markdown and text files in chunks. A second import takes only what changed."""
    store_documents(call, no_embed, **given)


@commands.add("list", example="documents list --prefix handbook/")
@prints("documents.list", "--prefix", prefix=Style(metavar="TEXT"))
def list_(call: CommandCall, found: list[mnemolog.Document]) -> None:
    """List documents, by name."""
    rows = [(d.name, d.chunks, d.scope, d.classification, moment(d.changed_at), d.id) for d in found]
    call.print_list(
        Table(("document", "chunks", "scope", "classification", "changed", "id"), rows),
        call.nothing("documents"),
    )


@commands.add("show", example="documents show handbook/refunds.md")
@prints("documents.chunks", "NAME")
def show(call: CommandCall, chunks: list[mnemolog.Chunk]) -> None:
    """Show a document's chunks, with their lines."""
    for chunk in chunks:
        call.out.say(f"Lines {chunk.lines[0]}-{chunk.lines[1]}  {chunk.record.id}", "cyan")
        call.out.say(chunk.record.text or "", indent=3)
    if not chunks:
        call.out.say("The document is empty.")


@commands.add("remove", example="documents remove handbook/refunds.md")
@offers("documents.remove", "NAME --idempotency-key")
def remove(call: CommandCall, name: str, **given: Any) -> None:
    """Retract a document. Only erasure destroys its text."""
    with call.memory() as memory:
        change = memory.documents.remove(name, **given)
    call.out.data(change)
    call.out.say(visible(f"Removed {name} ({counted(change.retracted, 'chunk')})."))


def store_documents(call: CommandCall, no_embed: bool, **options: Any) -> None:
    with call.using(embedder=NO_EMBEDDER).store(create=True) as store, call.out.progress() as progress:
        done = import_documents(call.scope(store), progress=progress, **options)
        store.sync(progress=progress)
    _report(call, done)
    embedded = not no_embed and embed(call, "documents")
    call.out.data({**msgspec.structs.asdict(done), "embedded": embedded})
    if done.failed:
        raise typer.Exit(1)


def embed(call: CommandCall, what: str) -> bool:
    """Embed what was imported, and return whether that worked. A failure loses nothing, so it only warns."""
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


def _report(call: CommandCall, done: ImportedDocuments) -> None:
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

"""`mnemolog search`, and `receipt`, which shows the receipt of a read."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any

import msgspec
import typer

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import Style, offers, prints
from mnemolog.cli.tables import print_fields
from mnemolog.cli.terminal import Terminal
from mnemolog.cli.text import as_text, clipped, moment, visible
from mnemolog.domain.results import Artifact

commands = Commands()
_SHOWN_CHARACTERS = 600
_Kind = StrEnum("_Kind", "message record artifact document summary")  # typer takes no list of literals
_FILTERS = "--kind:kinds --where --min-trust --since --until --valid-at --known-at --session"
_NO_FILTERS = {"query", "k", "weights", "min_score", "expand", "half_life"}


@commands.add("search", example='search "where does she live?" --user ada -k 3')
@offers(
    "memory.search",
    f"QUERY -k/--k/--limit:k {_FILTERS} --weight:weights --min-score --expand --half-life",
    kinds=Style(type=list[_Kind], convert=lambda kinds, flag: list(map(str, kinds)), parser=None, metavar=None),
    weights=Style(help="A signal's weight, such as recency=1."),
    min_score=Style(min=0, max=1, metavar="SCORE"),
    expand=Style(min=0),
)
def search(
    call: CommandCall,
    explain: Annotated[bool, typer.Option("--explain", help="Show what each score is made of.")] = False,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Don't wait for missing vectors.")] = False,
    **given: Any,
) -> None:
    """Find messages, records, documents and artifacts, by keywords and by meaning."""
    with call.memory() as memory:
        failure = None if no_wait or given.get("weights", {}).get("meaning") == 0 else try_sync(call.out, memory)
        hits = memory.search(**given)
    if warning := hits.warning or failure:
        call.out.warn(warning)
    call.out.data(hits_data(hits))
    if hits:
        print_hits(call.out, hits, explain=explain)
        call.out.say(f"\nReceipt {hits.receipt}", "dim")
    elif min_score := given["min_score"]:
        call.found_nothing(f"hits that score {min_score:g} or more")
    else:
        call.found_nothing("hits that pass the filters" if given.keys() - _NO_FILTERS else "hits")


@commands.add("receipt", example="receipt 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
@prints("memory.receipt", "ID")
def receipt(call: CommandCall, found: mnemolog.Receipt) -> None:
    """Show what a read returned, and to whom."""
    print_fields(call.out, {**msgspec.structs.asdict(found), "items": " ".join(found.items) or "none"})


def try_sync(out: Terminal, memory: mnemolog.Memory) -> str | None:
    """Index and embed, or return why that failed. If the storage failed and not the model, the next read fails too."""
    try:
        with out.progress() as progress:
            memory.sync(progress=progress)
    except mnemolog.Unavailable as error:
        return str(error)
    return None


def hits_data(hits: mnemolog.Hits) -> list[dict[str, Any]]:
    return [{**msgspec.structs.asdict(hit), "receipt": hits.receipt, "degraded": hits.degraded} for hit in hits]


def print_hits(
    out: Terminal, hits: Sequence[mnemolog.Hit], *, explain: bool = False, ids: bool = True, indent: int = 0
) -> None:
    for rank, hit in enumerate(hits, 1):
        if rank > 1 and ids:
            out.say()
        out.say(visible(f"{rank}. {hit.score:.2f}  {_origin(hit.item)}"), "cyan", indent=indent)
        out.say(clipped(hit.text, _SHOWN_CHARACTERS), indent=indent + 3)
        if ids:
            out.say(f"{hit.id}  {clipped(as_text(hit.metadata or None), 200)}".rstrip(), "dim", indent=indent + 3)
        for name, part in hit.explanation.items() if explain else ():
            out.say(f"{name}: {part.value:.3f} x weight {part.weight:.2f} (raw {part.raw:.3f})", indent=indent + 3)


def _origin(item: mnemolog.Message | mnemolog.Record | Artifact) -> str:
    owner = f" of {item.user}" if item.user else ""
    if isinstance(item, mnemolog.Message):
        return f"{item.name or item.role or 'message'}, in {item.session}{owner}, {moment(item.at)}"
    if isinstance(item, Artifact):
        return f"artifact {item.name!r}{owner}, version {item.version}, {moment(item.recorded_at)}"
    if item.kind == "document":
        return f"document {item.metadata.get('document')!r}{owner}, {item.scope} scope, {moment(item.recorded_at)}"
    return f"{item.kind}{f' {item.key!r}' if item.key else ''}{owner}, {item.scope} scope, {moment(item.valid_from)}"

"""`mnemolog search`, and the receipts that reads leave."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any

import msgspec
import typer

import mnemolog
from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import KnownAt, ValidAt, Where, duration_option, name_option, pairs, pairs_option, time_option
from mnemolog.cli.records import MinTrust
from mnemolog.cli.tables import print_fields
from mnemolog.cli.terminal import Terminal
from mnemolog.cli.text import as_text, clipped, moment, visible
from mnemolog.domain.results import Artifact
from mnemolog.operations.search.retrieval import HALF_LIFE

commands = Commands()
_SHOWN_CHARACTERS = 600


class Kind(StrEnum):
    MESSAGE = "message"
    RECORD = "record"
    ARTIFACT = "artifact"
    DOCUMENT = "document"
    SUMMARY = "summary"


@commands.add("search", example='search "where does she live?" --user ada -k 3')
def search(
    call: Call,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="Plain text, never syntax.")],
    k: Annotated[int, typer.Option("-k", "--k", "--limit", min=1, metavar="N", help="How many hits.")] = 10,
    kind: Annotated[list[Kind] | None, typer.Option(help="Only this kind. Repeatable.")] = None,
    where: Where = None,
    min_trust: MinTrust = None,
    since: Annotated[datetime | None, time_option("Only from this time on.")] = None,
    until: Annotated[datetime | None, time_option("Only before this time.")] = None,
    valid_at: ValidAt = None,
    known_at: KnownAt = None,
    session: Annotated[str | None, name_option("Only in this session.")] = None,
    weight: Annotated[list[str] | None, pairs_option("A signal's weight, such as recency=1. Repeatable.")] = None,
    min_score: Annotated[
        float, typer.Option(min=0, max=1, metavar="SCORE", help="Drop hits below this. 0.5 keeps what is related.")
    ] = 0.0,
    expand: Annotated[int, typer.Option(min=0, help="Also take records this many links from the best hits.")] = 0,
    half_life: Annotated[timedelta | None, duration_option("Of recency and strength. Default: 30d.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show what each score is made of.")] = False,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Don't wait for missing vectors.")] = False,
) -> None:
    """Find messages, records, documents and artifacts, by keywords and by meaning."""
    weights = pairs(weight, "--weight")
    filters: dict[str, Any] = {
        "kinds": kind and [one.value for one in kind], "where": pairs(where, "--where"), "session": session,
        "since": since, "until": until, "valid_at": valid_at, "known_at": known_at, "min_trust": min_trust,
    }  # fmt: skip
    filters = {name: value for name, value in filters.items() if value is not None}
    with call.memory() as memory:
        failure = None if no_wait or (weights or {}).get("meaning") == 0 else try_sync(call.out, memory)
        hits = memory.search(
            query, k, weights=weights, min_score=min_score, half_life=half_life or HALF_LIFE, expand=expand, **filters
        )
    if warning := hits.warning or failure:
        call.out.warn(warning)
    call.out.data(hits_data(hits))
    if hits:
        print_hits(call.out, hits, explain=explain)
        call.out.say(f"\nReceipt {hits.receipt}", "dim")
    elif min_score:
        call.found_nothing(f"hits that score {min_score:g} or more", memory)
    else:
        call.found_nothing("hits that pass the filters" if filters else "hits", memory)


@commands.add("receipt", example="receipt 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
def receipt(call: Call, id: Annotated[str, typer.Argument(metavar="ID", help="The receipt's id.")]) -> None:
    """Show what a read returned, and to whom."""
    with call.memory() as memory:
        found = memory.receipt(id)
    call.out.data(found)
    print_fields(call.out, {**msgspec.structs.asdict(found), "items": " ".join(found.items) or "none"})


def try_sync(out: Terminal, memory: mnemolog.Memory) -> str | None:
    """Catch up, or give the reason why not. If it was the storage and not the model, the next read fails too."""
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

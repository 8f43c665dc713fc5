"""`mnemolog facts`"""

from typing import Annotated

import typer

from mnemolog.cli import records
from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import KnownAt, ValidAt

commands = Commands("facts", "Compare facts, and undo their retirement.", example='facts similar "Ada lives in Porto"')


@commands.add("similar", example='facts similar "Ada lives in Porto" --user ada')
def similar(
    call: Call,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What might be remembered.")],
    k: Annotated[int, typer.Option("-k", "--k", "--limit", min=1, metavar="N", help="How many at most.")] = 5,
    triple: records.Triple = None,
    valid_at: ValidAt = None,
    known_at: KnownAt = None,
) -> None:
    """List the records that repeat a text, or seem to contradict it."""
    with call.memory() as memory:
        found = memory.similar(text, k, triple=triple, valid_at=valid_at, known_at=known_at)
    call.out.data(found)
    if found:
        records.print_similar(call, found)
    else:
        call.found_nothing("similar records", memory)


@commands.add("restore", example="facts restore 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
def restore(
    call: Call,
    id: records.Id,
    version: Annotated[int | None, typer.Argument(min=1, metavar="[VERSION]", help="The one to bring back.")] = None,
    expected_version: records.Expected = None,
    idempotency_key: records.Once = None,
) -> None:
    """Undo a record's retraction, supersession or last revision."""
    with call.memory() as memory:
        record = memory.restore(id, version, expected_version=expected_version, idempotency_key=idempotency_key)
    records.report(call, "Restored", record)

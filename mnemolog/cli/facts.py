"""`mnemolog facts`"""

from typing import Any

from mnemolog.cli import records
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import offers

commands = Commands("facts", "Compare facts, and undo their retirement.", example='facts similar "Ada lives in Porto"')


@commands.add("similar", example='facts similar "Ada lives in Porto" --user ada')
@offers("memory.similar", "TEXT -k/--k/--limit:k --triple --valid-at --known-at")
def similar(call: CommandCall, **given: Any) -> None:
    """List the records that repeat a text, or seem to contradict it."""
    with call.memory() as memory:
        found = memory.similar(**given)
    call.print_list(found, records.similar_table(found), call.nothing("similar records", memory))


@commands.add("restore", example="facts restore 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
@offers("memory.restore", "ID VERSION --expected-version --idempotency-key")
def restore(call: CommandCall, **given: Any) -> None:
    """Undo a record's retraction, supersession or last revision."""
    with call.memory() as memory:
        record = memory.restore(**given)
    records.report(call, "Restored", record)

"""`mnemolog facts`"""

import mnemolog
from mnemolog.cli import records
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import prints

commands = Commands("facts", "Compare facts, and undo their retirement.", example='facts similar "Ada lives in Porto"')


@commands.add("similar", example='facts similar "Ada lives in Porto" --user ada')
@prints("memory.similar", "TEXT -k/--k/--limit:k --triple --valid-at --known-at")
def similar(call: CommandCall, found: list[mnemolog.Similar]) -> None:
    """List the records that repeat a text, or seem to contradict it."""
    call.print_list(records.similar_table(found), call.nothing("similar records"))


@commands.add("restore", example="facts restore 5f0c9a3e7b1d2c4a6e8f0b1d --user ada")
@prints("memory.restore", "ID VERSION --expected-version --idempotency-key")
def restore(call: CommandCall, record: mnemolog.Record) -> None:
    """Undo a record's retraction, supersession or last revision."""
    records.report(call, "Restored", record)

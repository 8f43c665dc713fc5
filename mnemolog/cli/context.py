"""`mnemolog context`, and the blocks that are pinned to it."""

from typing import Any

import mnemolog
from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import Style, offers, prints
from mnemolog.cli.records import LISTED_CHARACTERS, WIDE_SCOPE
from mnemolog.cli.search import try_sync
from mnemolog.cli.tables import Table
from mnemolog.cli.text import clipped
from mnemolog.domain.prompts.chats import text_of

commands = Commands()
_COUNTS = dict.fromkeys(("budget", "last", "head", "history_tokens", "k"), Style(min=0))


@commands.add("context", example='context "where does she live?" --user ada --session s1 --budget 2000')
@offers(
    "memory.context",
    "QUERY --session --budget --instructions --last --head --history-tokens -k/--k:k --min-trust --run",
    **_COUNTS,
)
def context(call: CommandCall, **given: Any) -> None:
    """Show the prompt that an agent would be given for a question."""
    with call.memory() as memory:
        failure = try_sync(call.out, memory)
        built = memory.context(**given)
    if warning := built.warning or failure:
        call.out.warn(warning)
    call.out.data(built)
    for message in built.messages:
        call.out.say(message["role"], "cyan")
        calls = [f"{c['function']['name']}({c['function']['arguments']})" for c in message.get("tool_calls", ())]
        call.out.say("\n".join(filter(None, [text_of(message["content"]), *calls])), indent=2)
    call.out.say(f"\n{built.tokens:,} of {given['budget']:,} tokens. Receipt {built.receipt or 'none'}", "dim")
    if not built.items:
        call.found_nothing("memory for this prompt")


@commands.add("pin", example='pin profile "Ada is vegetarian" --user ada')
@offers("memory.pin", "NAME TEXT --scope --classification --ttl --idempotency-key", scope=WIDE_SCOPE)
def pin(call: CommandCall, name: str, **given: Any) -> None:
    """Put a block in every context, or replace its text."""
    with call.memory(create=True) as memory:
        block = memory.pin(name, **given)
    call.out.data(block)
    call.out.say(f"Proposal {block.id} waits for review." if block.change == "proposed" else f"Pinned {name!r}.")


@commands.add("unpin", example="unpin profile --user ada")
@offers("memory.unpin", "NAME --scope --idempotency-key", scope=WIDE_SCOPE)
def unpin(call: CommandCall, name: str, **given: Any) -> None:
    """Take a block out of every context."""
    with call.memory() as memory:
        block = memory.unpin(name, **given)
    call.out.data(block)
    call.out.say(f"Proposal {block.id} waits for review." if block.change == "proposed" else f"Unpinned {name!r}.")


@commands.add("pins", example="pins --user ada")
@prints("memory.pins")
def pins(call: CommandCall, found: list[mnemolog.Record]) -> None:
    """List the pinned blocks."""
    rows = [(block.key, block.scope, clipped(block.text or "", LISTED_CHARACTERS)) for block in found]
    call.print_list(Table(("name", "scope", "text"), rows), call.nothing("pinned blocks"))

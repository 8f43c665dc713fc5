"""`mnemolog context`, and the blocks that are pinned to it."""

from typing import Annotated, Any, Literal

import typer

from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import name_option
from mnemolog.cli.records import Classification, MinTrust, Once, Ttl
from mnemolog.cli.search import try_sync
from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.text import clipped
from mnemolog.domain.prompts.chats import text_of

commands = Commands()
_LISTED_CHARACTERS = 300

Name = Annotated[str, typer.Argument(metavar="NAME", help="The block's name, such as profile.")]
Scope = Annotated[Literal["user", "agent", "project", "global"] | None, typer.Option(help="Whose block it is.")]


def _count(help: str, *names: str) -> Any:
    return typer.Option(*names, min=0, metavar="N", help=help)


@commands.add("context", example='context "where does she live?" --user ada --session s1 --budget 2000')
def context(
    call: Call,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="This turn's question.")],
    session: Annotated[str | None, name_option("The session whose history to include.")] = None,
    budget: Annotated[int, _count("The most tokens to use.")] = 4000,
    instructions: Annotated[str | None, typer.Option(metavar="TEXT", help="The system prompt.")] = None,
    last: Annotated[int | None, _count("At most this many of the newest messages.")] = None,
    head: Annotated[int, _count("Keep this many of the first messages too.")] = 0,
    history_tokens: Annotated[int | None, _count("The most tokens for history.")] = None,
    k: Annotated[int, _count("The most items to recall.", "-k", "--k")] = 10,
    min_trust: MinTrust = None,
    run: Annotated[str | None, name_option("The run whose blackboard to include.")] = None,
) -> None:
    """Show the prompt that an agent would be given for a question."""
    named: dict[str, Any] = {key: name for key, name in (("session", session), ("run", run)) if name is not None}
    with call.memory() as memory:
        failure = try_sync(call.out, memory)
        built = memory.context(
            query, budget=budget, instructions=instructions, last=last, head=head, history_tokens=history_tokens, k=k,
            min_trust=min_trust, **named,
        )  # fmt: skip
    if warning := built.warning or failure:
        call.out.warn(warning)
    call.out.data(built)
    for message in built.messages:
        call.out.say(message["role"], "cyan")
        calls = [f"{c['function']['name']}({c['function']['arguments']})" for c in message.get("tool_calls", ())]
        call.out.say("\n".join(filter(None, [text_of(message["content"]), *calls])), indent=2)
    call.out.say(f"\n{built.tokens:,} of {budget:,} tokens. Receipt {built.receipt or 'none'}", "dim")
    if not built.items:
        call.found_nothing("memory for this prompt", memory)


@commands.add("pin", example='pin profile "Ada is vegetarian" --user ada')
def pin(
    call: Call,
    name: Name,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What every prompt should hold.")],
    scope: Scope = None,
    classification: Classification = None,
    ttl: Ttl = None,
    idempotency_key: Once = None,
) -> None:
    """Put a block in every context, or replace its text."""
    with call.memory(create=True) as memory:
        block = memory.pin(
            name, text, scope=scope, classification=classification, ttl=ttl, idempotency_key=idempotency_key
        )
    call.out.data(block)
    call.out.say(f"Proposal {block.id} waits for review." if block.change == "proposed" else f"Pinned {name!r}.")


@commands.add("unpin", example="unpin profile --user ada")
def unpin(call: Call, name: Name, scope: Scope = None, idempotency_key: Once = None) -> None:
    """Take a block out of every context."""
    with call.memory() as memory:
        block = memory.unpin(name, scope=scope, idempotency_key=idempotency_key)
    call.out.data(block)
    call.out.say(f"Proposal {block.id} waits for review." if block.change == "proposed" else f"Unpinned {name!r}.")


@commands.add("pins", example="pins --user ada")
def pins(call: Call) -> None:
    """List the pinned blocks."""
    with call.memory() as memory:
        found = memory.pins()
    call.out.data(found)
    if not found:
        call.found_nothing("pinned blocks", memory)
        return
    rows = [(block.key, block.scope, clipped(block.text or "", _LISTED_CHARACTERS)) for block in found]
    print_table(call.out, Table(("name", "scope", "text"), rows))

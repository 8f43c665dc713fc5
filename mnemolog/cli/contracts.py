"""`mnemolog contracts`"""

from pathlib import Path
from typing import Annotated

import typer

from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.governance.group import Reason
from mnemolog.cli.options import name_option
from mnemolog.cli.records import Once
from mnemolog.cli.tables import Table, print_table
from mnemolog.cli.text import counted
from mnemolog.domain.learning.contracts import Kind
from mnemolog.formats.contracts import load_contracts
from mnemolog.operations.contracts.commands import Contract, Period

commands = Commands("contracts", "Say how long what an agent writes is kept.", example="contracts list --agent helper")

OfKind = Annotated[Kind | None, typer.Option(help="The kind of memory that the contract covers.")]
OfCategory = Annotated[str | None, name_option("Or a category: the `category` in a record's metadata.")]


@commands.add("list", example="contracts list --project support --agent helper")
def list_(call: Call) -> None:
    """List an agent's contracts."""
    _require_agent(call)
    with call.memory() as memory:
        _show(call, memory.contracts.list())


@commands.add("set", example='contracts set --agent helper --category drafts --keep 7d --reset-on "new briefing"')
def set_(
    call: Call,
    kind: OfKind = None,
    category: OfCategory = None,
    keep: Annotated[str | None, name_option("forever, or a period such as 30d.", "PERIOD")] = None,
    reset_on: Annotated[str | None, name_option("The trigger that destroys it.", "TRIGGER")] = None,
    reason: Reason = None,
    idempotency_key: Once = None,
) -> None:
    """Make or replace one contract."""
    _require_one(call, kind, category)
    if keep is None and reset_on is None:
        raise typer.BadParameter("give --keep, --reset-on, or both.")
    with call.memory(create=True) as memory:
        found = memory.contracts.set(
            kind=kind, category=category, keep=keep, reset_on=reset_on, reason=reason, idempotency_key=idempotency_key
        )
    _show(call, found)


@commands.add("remove", example="contracts remove --agent helper --kind message")
def remove(
    call: Call, kind: OfKind = None, category: OfCategory = None, reason: Reason = None, idempotency_key: Once = None
) -> None:
    """End one contract."""
    _require_one(call, kind, category)
    with call.memory() as memory:
        _show(
            call, memory.contracts.remove(kind=kind, category=category, reason=reason, idempotency_key=idempotency_key)
        )


@commands.add("load", example="contracts load contracts.toml --agent helper")
def load(
    call: Call,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="TOML, with [kinds] and [categories].")],
    encoding: Annotated[str | None, name_option("The file's encoding, if it is not found by itself.")] = None,
    reason: Reason = None,
    idempotency_key: Once = None,
) -> None:
    """Replace all of an agent's contracts with a file's."""
    _require_agent(call)
    with call.memory(create=True) as memory:
        _show(call, load_contracts(memory, file, encoding=encoding, reason=reason, idempotency_key=idempotency_key))


@commands.add("trigger", example='contracts trigger "new briefing" --agent helper --user ada')
def trigger(
    call: Call, name: Annotated[str, typer.Argument(metavar="TRIGGER", help="Its name.")], idempotency_key: Once = None
) -> None:
    """Destroy what resets on a trigger: in --user's memory, or without it, in the agent's shared memory."""
    _require_agent(call)
    with call.memory() as memory:
        reset = memory.contracts.trigger(name, idempotency_key=idempotency_key)
    call.out.data(reset)
    call.out.say(f"Removed {counted(len(reset.removed), 'item')} in {memory}.")
    if not reset.contracts:
        call.out.warn(f"No contract of this agent resets on {name!r}. See `mnemolog contracts list`.")
    if reset.waiting:
        call.out.warn(f"A hold, the tenant's floor or a run keeps {counted(len(reset.waiting), 'item')} for now.")


def _require_agent(call: Call) -> None:
    if call.options.agent is None:
        raise typer.BadParameter("contracts belong to an agent. Give --agent NAME.")


def _require_one(call: Call, kind: str | None, category: str | None) -> None:
    _require_agent(call)
    if (kind is None) == (category is None):
        raise typer.BadParameter("give exactly one of --kind and --category.")


def _show(call: Call, found: list[Contract]) -> None:
    call.out.data(found)
    rows = [(c.kind or "", c.category or "", _kept(c), c.reset_on or "") for c in found]
    if rows:
        print_table(call.out, Table(("kind", "category", "kept", "resets on"), rows))
    else:
        call.out.remark(f"Agent {call.options.agent!r} has no contracts in this project.")


def _kept(contract: Contract) -> str:
    agreed, effective = _period(contract.keep), _period(contract.effective)
    return agreed if agreed == effective else f"{effective} (the tenant's bound; agreed: {agreed})"


def _period(period: Period) -> str:
    return str(period or "").removesuffix(", 0:00:00")

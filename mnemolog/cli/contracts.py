"""`mnemolog contracts`"""

from typing import Any

import typer

from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import PATH, Style, offers
from mnemolog.cli.tables import Table
from mnemolog.cli.text import counted
from mnemolog.formats.contracts import load_contracts
from mnemolog.operations.contracts.commands import Contract, Period

commands = Commands("contracts", "Say how long what an agent writes is kept.", example="contracts list --agent helper")


@commands.add("list", example="contracts list --project support --agent helper")
def list_(call: CommandCall) -> None:
    """List an agent's contracts."""
    _require_agent(call)
    with call.memory() as memory:
        _show(call, memory.contracts.list())


@commands.add("set", example='contracts set --agent helper --category drafts --keep 7d --reset-on "new briefing"')
@offers(
    "contracts.set",
    "--kind --category --keep --reset-on --reason --idempotency-key",
    keep=Style(metavar="PERIOD", help="forever, or a period such as 30d."),
    reset_on=Style(metavar="TRIGGER"),
)
def set_(call: CommandCall, **given: Any) -> None:
    """Make or replace one contract."""
    _require_one(call, given)
    if "keep" not in given and "reset_on" not in given:
        raise typer.BadParameter("give --keep, --reset-on, or both.")
    with call.memory(create=True) as memory:
        found = memory.contracts.set(**given)
    _show(call, found)


@commands.add("remove", example="contracts remove --agent helper --kind message")
@offers("contracts.remove", "--kind --category --reason --idempotency-key")
def remove(call: CommandCall, **given: Any) -> None:
    """End one contract."""
    _require_one(call, given)
    with call.memory() as memory:
        _show(call, memory.contracts.remove(**given))


@commands.add("load", example="contracts load contracts.toml --agent helper")
@offers(load_contracts, "FILE:path --encoding --reason --idempotency-key", path=PATH)
def load(call: CommandCall, **given: Any) -> None:
    """Replace all of an agent's contracts with a file's."""
    _require_agent(call)
    with call.memory(create=True) as memory:
        _show(call, load_contracts(memory, **given))


@commands.add("trigger", example='contracts trigger "new briefing" --agent helper --user ada')
@offers("contracts.trigger", "TRIGGER:name --idempotency-key")
def trigger(call: CommandCall, name: str, **given: Any) -> None:
    """Destroy what resets on a trigger: in --user's memory, or without it, in the agent's shared memory."""
    _require_agent(call)
    with call.memory() as memory:
        reset = memory.contracts.trigger(name, **given)
    call.out.data(reset)
    call.out.say(f"Removed {counted(len(reset.removed), 'item')} in {memory}.")
    if not reset.contracts:
        call.out.warn(f"No contract of this agent resets on {name!r}. See `mnemolog contracts list`.")
    if reset.waiting:
        call.out.warn(f"A hold, the tenant's floor or a run keeps {counted(len(reset.waiting), 'item')} for now.")


def _require_agent(call: CommandCall) -> None:
    if call.options.agent is None:
        raise typer.BadParameter("contracts belong to an agent. Give --agent NAME.")


def _require_one(call: CommandCall, given: dict[str, Any]) -> None:
    _require_agent(call)
    if ("kind" in given) == ("category" in given):
        raise typer.BadParameter("give exactly one of --kind and --category.")


def _show(call: CommandCall, found: list[Contract]) -> None:
    rows = [(c.kind or "", c.category or "", _kept(c), c.reset_on or "") for c in found]
    table = Table(("kind", "category", "kept", "resets on"), rows)
    call.out.data(found)
    call.print_list(table, f"Agent {call.options.agent!r} has no contracts in this project.")


def _kept(contract: Contract) -> str:
    agreed, effective = _period(contract.keep), _period(contract.effective)
    return agreed if agreed == effective else f"{effective} (the tenant's bound; agreed: {agreed})"


def _period(period: Period) -> str:
    return str(period or "").removesuffix(", 0:00:00")

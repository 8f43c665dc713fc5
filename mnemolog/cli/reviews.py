"""`mnemolog reviews`"""

from typing import Any, Literal

import msgspec

from mnemolog.cli.call import CommandCall
from mnemolog.cli.commands import Commands
from mnemolog.cli.parameters import Style, offers
from mnemolog.cli.tables import print_fields
from mnemolog.domain.results import Proposal

commands = Commands("reviews", "Approve or reject writes that wait for a second actor.", example="reviews list")


@commands.add("list", example="reviews list --project support --all-users")
@offers(
    "memory.proposals",
    "--status --limit --after",
    status=Style(type=Literal["pending", "approved", "rejected", "any"], help="Which proposals to list."),
)
def list_(call: CommandCall, status: Any, **given: Any) -> None:
    """List proposals in full, oldest first."""
    with call.memory() as memory:
        found = memory.proposals(status=None if status == "any" else status, **given)
    call.out.data(found)
    if not found:
        call.found_nothing("proposals" if status == "any" else f"{status} proposals")
    for number, proposal in enumerate(found):
        if number:
            call.out.say()
        fields = msgspec.structs.asdict(proposal)
        shown = {name: value for name, value in fields.items() if value and name not in ("version", "change")}
        print_fields(call.out, {name: ", ".join(v) if isinstance(v, tuple) else v for name, v in shown.items()})


@commands.add("approve", example="reviews approve 5f0c9a3e7b1d2c4a6e8f0b1d --project support --actor lead")
@offers("memory.review", "ID --note --idempotency-key")
def approve(call: CommandCall, **given: Any) -> None:
    """Approve a proposal, which makes its write."""
    reviewed = _review(call, approve=True, **given)
    call.out.say(f"Approved. Record {reviewed.record} is {'retracted' if reviewed.action == 'retract' else 'written'}.")


@commands.add("reject", example='reviews reject 5f0c9a3e7b1d2c4a6e8f0b1d --actor lead --note "Not confirmed"')
@offers("memory.review", "ID --note --idempotency-key")
def reject(call: CommandCall, **given: Any) -> None:
    """Reject a proposal. No record changes."""
    call.out.say(f"Rejected {_review(call, approve=False, **given).id}.")


def _review(call: CommandCall, **arguments: Any) -> Proposal:
    with call.memory() as memory:
        reviewed = memory.review(**arguments)
    call.out.data(reviewed)
    return reviewed

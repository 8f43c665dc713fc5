"""`mnemolog reviews`"""

from typing import Annotated, Literal

import msgspec
import typer

from mnemolog.cli.call import Call
from mnemolog.cli.commands import Commands
from mnemolog.cli.options import After, Limit
from mnemolog.cli.records import Once
from mnemolog.cli.tables import print_fields
from mnemolog.domain.results import Proposal

commands = Commands("reviews", "Approve or reject writes that wait for a second actor.", example="reviews list")

Id = Annotated[str, typer.Argument(metavar="ID", help="The proposal's id.")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="Why.")]
Status = Annotated[Literal["pending", "approved", "rejected", "any"], typer.Option(help="Which proposals.")]


@commands.add("list", example="reviews list --project support --all-users")
def list_(call: Call, status: Status = "pending", limit: Limit = None, after: After = None) -> None:
    """List proposals in full, oldest first."""
    with call.memory() as memory:
        found = memory.proposals(status=None if status == "any" else status, limit=limit, after=after)
    call.out.data(found)
    if not found:
        call.found_nothing("proposals" if status == "any" else f"{status} proposals", memory)
    for number, proposal in enumerate(found):
        if number:
            call.out.say()
        fields = msgspec.structs.asdict(proposal)
        shown = {name: value for name, value in fields.items() if value and name not in ("version", "change")}
        print_fields(call.out, {name: ", ".join(v) if isinstance(v, tuple) else v for name, v in shown.items()})


@commands.add("approve", example="reviews approve 5f0c9a3e7b1d2c4a6e8f0b1d --project support --actor lead")
def approve(call: Call, id: Id, note: Note = None, idempotency_key: Once = None) -> None:
    """Approve a proposal, which makes its write."""
    reviewed = _review(call, id, True, note, idempotency_key)
    call.out.say(f"Approved. Record {reviewed.record} is {'retracted' if reviewed.action == 'retract' else 'written'}.")


@commands.add("reject", example='reviews reject 5f0c9a3e7b1d2c4a6e8f0b1d --actor lead --note "Not confirmed"')
def reject(call: Call, id: Id, note: Note = None, idempotency_key: Once = None) -> None:
    """Reject a proposal. No record changes."""
    call.out.say(f"Rejected {_review(call, id, False, note, idempotency_key).id}.")


def _review(call: Call, id: str, approve: bool, note: str | None, key: str | None) -> Proposal:
    with call.memory() as memory:
        reviewed = memory.review(id, approve=approve, note=note, idempotency_key=key)
    call.out.data(reviewed)
    return reviewed

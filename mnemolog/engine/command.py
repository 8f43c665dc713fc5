"""The stages that a write passes through under the log's write lock."""

from collections.abc import Callable, Iterable

import msgspec
from msgspec import Struct

from mnemolog.domain import access as gate
from mnemolog.domain import idempotency, inheritance
from mnemolog.domain.access import Access
from mnemolog.domain.actions import Action
from mnemolog.domain.batch import Batch
from mnemolog.domain.events import Event, Facts
from mnemolog.domain.governance import guard
from mnemolog.domain.labels import Labelled, Protection, strictest
from mnemolog.domain.names import Address
from mnemolog.domain.ports import Streams
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.runs import within as runs
from mnemolog.domain.runs.within import Within
from mnemolog.engine.expiry import Expiry, SweepFirst
from mnemolog.engine.runs.call_context import CallContext, Seen


class Command(Struct):
    """One write. It may be decided on another writer's thread, so it carries all that its caller's context said."""

    address: Address
    action: Action
    decide: Callable[[Batch, Access], object]
    key: object
    inputs: object
    context: CallContext | None
    run_labels: Callable[[Streams], Protection] | None
    expiry: Expiry
    known: Access | None
    """The access of the scope's last write, which saves looking up its names again."""
    claim: idempotency.Claim | None = None

    def __post_init__(self) -> None:
        # A user's agents share the user's keys, and one must never be handed what another wrote.
        self.inputs = (self.action.name, self.address.agent, self.inputs)
        self.claim = None if self.key is None else idempotency.claim_for(self.key, self.inputs)

    def apply(self, batch: Batch) -> "Outcome":
        """Authorize the caller, answer a repeated key, decide, carry labels, and check the result."""
        outside_runs = gate.to_write(batch, self.address, known=self.known)
        access = self._authorized(batch, outside_runs)
        claim = self.claim
        if claim and access.rules.secrets == "redact":
            claim = idempotency.without_secrets(claim, self.inputs)
        if claim and (earlier := idempotency.earlier_outcome(batch, access, claim)) is not None:
            return Outcome(outside_runs, access, earlier)
        self.decide(batch, access)
        inheritance.carry(batch, access)
        guard.check(batch, access)
        if context := self.context:
            if context.within:
                runs.check_write(batch, access, context.within)
            if context.saw:  # This raises before the commit if the run could not take on these labels.
                seen_in(batch.streams, context.within, (draft.facts for draft in batch.drafts))
        if claim:
            idempotency.record_claim(batch, access, claim)
        return Outcome(outside_runs, access, None)

    def _authorized(self, batch: Batch, access: Access) -> Access:
        if self.context and self.context.within:
            access = runs.enter(batch.streams, access, self.context.within)
        if self.run_labels:
            access = msgspec.structs.replace(access, run_labels=self.run_labels(batch.streams))
        access.demand(*self.action.needs("write"))
        if self.expiry.must_sweep(self.action, access):
            raise SweepFirst(access)
        return access


class Outcome(Struct):
    outside_runs: Access
    """What the scope is allowed whichever run is calling, and so what its next call can start from."""
    access: Access
    earlier: list[Event] | None
    """The events of the first call that used the idempotency key, if this call repeats it."""


def seen_in(streams: Streams, within: Within | None, written: Iterable[Facts]) -> Seen:
    """The labels that a run takes on from a write, including those of any content that the write hands back."""
    labelled: list[Labelled] = []
    for facts in written:
        if isinstance(facts, Labelled):
            labelled.append(facts)
        elif isinstance(facts, ItemsRead):
            labelled += inheritance.labelled_in(streams, facts.spans)
    level = strictest("public", *(facts.classification for facts in labelled))
    return Seen(level, None, runs.inherited(streams, within, {facts.purposes for facts in labelled}))

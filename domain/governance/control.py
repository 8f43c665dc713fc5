"""A tenant's control stream. Whatever changes what the gate would decide adds an event to it.

Every command and every read receipt checks its version under the write lock. Each event repeats the policy, so nobody
has to read more than the last one.
"""

from typing import Literal

from msgspec import Struct

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.errors import Invalid
from mnemolog.domain.events import Facts
from mnemolog.domain.labels import Classification, Scope
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.domain.values import encode

Secrets = Literal["allow", "redact", "refuse"]
RetainedKind = Literal["message", "record", "run", "artifact", "query"]


@recorded_as("Rule")
class Rule(Struct, frozen=True, omit_defaults=True):
    """How long to keep what matches. None matches anything."""

    keep_micros: int
    kind: RetainedKind | None = None
    scope: Scope | None = None
    classification: Classification | None = None


@recorded_as("Rules")
class Rules(Struct, frozen=True, omit_defaults=True):
    """A tenant's policy, as the log records it."""

    promotion_needs_approval: bool = False
    secrets: Secrets = "allow"
    retention: tuple[Rule, ...] = ()
    floor_micros: int | None = None  # retention removes nothing that is younger
    ceiling_micros: int | None = None  # retention removes everything that is older
    refinement_needs_approval: bool = False

    @property
    def limits_age(self) -> bool:
        return bool(self.retention or self.ceiling_micros)


class Reason(Struct, frozen=True):
    reason: str


class ControlEvent(Facts, frozen=True):
    rules: Rules = Rules()


class PolicySet(ControlEvent, frozen=True):
    TYPE = "policy.set"
    BODY = Reason


class ControlMoved(ControlEvent, frozen=True):
    """It marks a batch that revokes a grant, places or releases a legal hold, or is part of an erasure."""

    TYPE = "control.moved"


def rules_of(streams: Streams, tenant: str) -> Rules:
    head = streams.head(tenant)
    return head.envelope.facts.rules if head and isinstance(head.envelope.facts, ControlEvent) else Rules()


def move(batch: Batch, origin: Origin) -> None:
    """Advance the control stream, so that every call that was decided before this batch checks itself again."""
    batch.add(origin, origin.tenant, origin.tenant, ControlMoved(rules_of(batch.streams, origin.tenant)))


def change_standing(batch: Batch, origin: Origin, stream: str, facts: Facts, reason: str | None) -> None:
    """Add an event that ends or restores a grant or a legal hold, and make the change count at once."""
    batch.add(origin, origin.tenant, stream, facts, reason_payload(reason))
    move(batch, origin)


def set_rules(batch: Batch, origin: Origin, rules: Rules, reason: str | None) -> None:
    if rules.ceiling_micros is not None and (rules.floor_micros or 0) > rules.ceiling_micros:
        raise Invalid("The policy's floor would be longer than its ceiling. Change both in one call.")
    batch.add(origin, origin.tenant, origin.tenant, PolicySet(rules), reason_payload(reason))


def reason_payload(reason: str | None) -> bytes | None:
    return None if reason is None else encode(Reason(reason), "The reason")

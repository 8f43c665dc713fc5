"""What a model's rulings on facts lead to: which records change, and which changes must wait for a person."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from mnemolog.domain import records
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.governance import proposals
from mnemolog.domain.ids import reference
from mnemolog.domain.labels import TRUST_LEVEL, Trust
from mnemolog.domain.names import bind_people
from mnemolog.domain.record_events import Change, RecordBody, Write

Choice = Literal["add", "revise", "retract", "skip"]


class Known(NamedTuple):
    """A record as the model was shown it."""

    id: str
    version: int
    head: int  # the last version of its stream, which may not be the current one
    partition: str
    body: RecordBody
    trust: Trust
    at: int  # when it became true
    lasts_until: int  # when it expires or stops being true, or else `LATEST`


class Ruling(NamedTuple):
    """What the model chose for a fact, and the record that it had in mind."""

    choice: Choice
    record: Known | None = None


class Verdict(NamedTuple):
    """A write that follows from a ruling. For a retraction, the change gives only its causes, time and model."""

    choice: Choice
    change: Change
    record: Known | None = None


def for_new_facts(access: Access, facts: list[Change], rulings: list[Ruling]) -> Iterator[Verdict]:
    """One person's words never change a record of a wider scope, which others read. The fact is added beside it."""
    home, touched = access.partition_for(access.default_scope), dict[str, Choice]()
    for change, (choice, record) in zip(facts, rulings, strict=True):
        if choice == "skip":
            continue
        if record is None or record.partition != home or touched.get(record.id) == "retract":
            yield Verdict("add", change)
        else:
            touched[record.id] = choice
            metadata = {**record.body.metadata, **(change.metadata or {})}
            yield Verdict(choice, replace(change, metadata=metadata) if choice == "revise" else change, record)


def for_records(known: list[Known], rulings: list[Ruling]) -> Iterator[tuple[Known, Known]]:
    """Yield each record that consolidation retracts, with the one that stays in its place.

    Of two that disagree, the one that became true later stays. Of two that say the same, the more trusted stays, and
    then the one with a key, since code may look it up. But a record never gives way to a copy that ends sooner.
    """
    gone: set[str] = set()
    for new, (choice, old) in zip(known, rulings, strict=True):
        if old is None or not gone.isdisjoint((new.id, old.id)):
            continue
        going, staying = sorted((new, old), key=_worth) if choice == "skip" else sorted((old, new), key=lambda r: r.at)
        if choice != "skip" or staying.lasts_until >= going.lasts_until:
            gone.add(going.id)
            yield going, staying


def retraction(going: Known, staying: Known, model: str) -> Verdict:
    change = Change(sources=(reference(staying.id, staying.version),), trust=staying.trust, metadata={"model": model})
    return Verdict("retract", change, going)


def carry_out(batch: Batch, access: Access, verdict: Verdict, review: bool) -> None:
    write = _planned(batch, access, verdict)
    if review or _needs_a_person(verdict, batch.now):
        proposals.propose(batch, access, write)
    else:
        proposals.submit(batch, access, write)


def _needs_a_person(verdict: Verdict, now: int) -> bool:
    """A model alone can't change a record that is stated or better trusted, nor retract one newer than its cause."""
    record, change = verdict.record, verdict.change
    if record is None:
        return False
    is_newer = verdict.choice == "retract" and record.at > (now if change.valid_from is None else change.valid_from)
    return is_newer or TRUST_LEVEL[record.trust] > min(TRUST_LEVEL["inferred"], TRUST_LEVEL[change.trust or "inferred"])


def _planned(batch: Batch, access: Access, verdict: Verdict) -> Write:
    if verdict.record is None:
        return records.plan_remember(batch, access, verdict.change)
    if verdict.choice == "revise":
        # The subjects are those of the cited messages. No caller asked for the record's own to be dropped.
        write = records.plan_revise(batch, access, verdict.record.id, replace(verdict.change, subjects=None))
        added = bind_people(batch, access.origin.tenant, verdict.change.subjects or ())
        return replace(write, subjects=tuple(dict.fromkeys((*write.subjects, *added))))
    # A retraction has no metadata, so its reason names the model.
    model = (verdict.change.metadata or {})["model"]
    reason = f"Judged repeated or no longer true by the model {model}"
    write = records.plan_forget(batch, access, verdict.record.id, None, verdict.change.sources, reason)
    return replace(write, body=replace(write.body, metadata={**write.body.metadata, "model": model}))


def _worth(record: Known) -> tuple[int, bool, int]:
    return TRUST_LEVEL[record.trust], record.body.key is not None, record.lasts_until

"""Applying, to an older copy of a log, the governance that came after it."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.governance import control, epochs, erasures, restored_changes, suspension
from mnemolog.domain.governance.control import PolicySet
from mnemolog.domain.governance.erasures import ErasureStarted
from mnemolog.domain.governance.grants import GrantRevoked, GrantSuspended
from mnemolog.domain.governance.holds import HoldPlaced, HoldReleased
from mnemolog.domain.governance.later_names import bind_again
from mnemolog.domain.names import name_of
from mnemolog.domain.ports import first_event
from mnemolog.engine.engine import Engine
from mnemolog.infrastructure import logs
from mnemolog.operations.erasure import resumption
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.erasure_receipts import Erasure
from mnemolog.operations.governance.governance_receipts import GovernanceReceipt
from mnemolog.operations.restore.key_chain import continue_chain
from mnemolog.operations.restore.later_history import LaterHistory
from mnemolog.operations.restore.restated_threads import RestatedThreads
from mnemolog.operations.retention import enforcement
from mnemolog.replay.loop import Progress

_HOLD_NOT_PLACED = (
    "Hold {} was not placed again, because all that it names is newer than the backup. "
    "Place a new hold once that user, tenant or item is back."
)
_POLICY_NOT_SET = (
    "The policy of tenant {} was not set again, because the tenant is newer than the backup and a "
    "receipt doesn't hold its name. Set the policy before the tenant is used."
)
_OVERDUE = (
    "Items that are already past their ttl, retention or contract ({:,}) will be destroyed when the store "
    "is first used, even if their time was extended after the backup. To keep them, make your first call "
    "store.hold(tenant=..., everything=True, reason=...). apply_retention(dry_run=True) lists them."
)
_THREAD_EMPTIED = (
    "The LangGraph thread in session {} has lost all its state but its chat. The backup is from before the "
    "thread was converted, so a receipt can't tell which value was erased. A surviving store in receipts= can."
)


class Reapplied(NamedTuple):
    """The fields mean what they do in `Restored`."""

    erasures: tuple[Erasure, ...]
    revoked: tuple[str, ...]
    holds: tuple[str, ...]
    released: tuple[str, ...]
    policies: tuple[str, ...]
    suspended: tuple[str, ...]
    warnings: tuple[str, ...]


def is_needed(engine: Engine, later: LaterHistory) -> bool:
    """Return whether there is anything to apply again, or any token to suspend."""
    log = engine.log
    return bool(later.erasures() or later.changes() or (later.doubts() and suspension.live_grants(log, log.now())))


def reapply(engine: Engine, key: str | None, later: LaterHistory, progress: Progress) -> Reapplied:
    """Begin a new epoch, and bring the store's governance up to date. `key` was its public key when it was copied."""
    log = engine.log
    start = log.end().position
    latest = max((survivor.epoch for survivor in later.survivors), default=0)
    log.write(partial(epochs.begin, after_epoch=latest, told=later.told))
    key_warning = continue_chain(engine, key, later)
    _bind_names(engine, later)
    due = later.erasures()
    waiting = _repeat_changes(engine, later.changes(), due)
    threads = RestatedThreads(engine, due, later.survivors)  # it must see the threads before an erasure restates one
    erased = [Eraser(engine).finish(erasure) for erasure in erasures.open_erasures(log)]
    for done, receipt in enumerate(due, 1):
        erased.append(_erase_again(engine, receipt, later.holds[receipt.id or ""], threads))
        progress("Erasing again", done, len(due))
    erased += resumption.resume_all(engine)  # last, since a receipt may have brought the resumed erasure itself
    _bind_names(engine, later)  # the erasures may have freed a name that was then used again
    unapplied = _repeat_changes(engine, waiting, [])
    if later.doubts():
        log.write(partial(suspension.suspend, issued=suspension.live_grants(log, log.now())))
    kinds = (GrantRevoked, HoldPlaced, HoldReleased, PolicySet, GrantSuspended)
    revoked, held, released, policies, suspended = (_streams_with(engine, start, kind) for kind in kinds)
    if suspended:
        logs.warning("tokens_suspended", count=len(suspended))
    warnings = [*warnings_about(later, len(suspended)), *filter(None, [key_warning]), *_about_unapplied(unapplied)]
    if overdue := len(enforcement.awaiting_a_sweep(engine)):
        warnings.append(_OVERDUE.format(overdue))
    warnings += map(_THREAD_EMPTIED.format, sorted(threads.emptied))
    return Reapplied(tuple(erased), revoked, held, released, policies, suspended, tuple(warnings))


def warnings_about(later: LaterHistory, suspended: int) -> list[str]:
    """Return what the operator must know about the limits of the testimony."""
    warnings = []
    if later.told == "nothing":
        warnings.append("Without receipts, whatever was erased since is back, and later holds and policy are lost.")
    elif later.told == "receipts":
        warnings.append("An erasure, a hold or a change of policy whose receipt was not given has been undone.")
    if suspended:
        warnings.append(
            f"{' '.join(later.doubts())} So any token may have been revoked since, and all are suspended "
            f"({suspended:,}). Reinstate those that are still good: see `mnemolog reinstate`."
        )
    return warnings


def _about_unapplied(changes: list[GovernanceReceipt]) -> list[str]:
    released = {receipt.id for receipt in changes if receipt.change == "release"}
    holds = [receipt.id for receipt in changes if receipt.change == "hold" and receipt.id not in released]
    tenants = dict.fromkeys(receipt.tenant_id for receipt in changes if receipt.change == "policy")
    return [*map(_HOLD_NOT_PLACED.format, holds), *map(_POLICY_NOT_SET.format, tenants)]


def _bind_names(engine: Engine, later: LaterHistory) -> None:
    for survivor in later.survivors:
        for stream, binding in survivor.names.items():
            if not engine.log.version(stream):
                engine.log.write(partial(bind_again, binding=binding))


def _repeat_changes(engine: Engine, changes: list[GovernanceReceipt], due: list[Erasure]) -> list[GovernanceReceipt]:
    """Apply the changes again, and return those that must wait, because the log has nothing that they are about.

    Releases come last, because a hold may be known only from the erasures that it blocked.
    """
    log, waiting = engine.log, []

    def repeat(receipt: GovernanceReceipt, needs_one_of: Iterable[str]) -> None:
        if any(first_event(log, target) for target in needs_one_of):
            log.write(partial(_repeat, receipt=receipt))
        else:
            waiting.append(receipt)

    for receipt in changes:
        if receipt.change != "release" and not (receipt.hold and log.version(receipt.id)):
            repeat(receipt, receipt.hold.targets if receipt.hold else [receipt.tenant_id])
    for hold, (tenant, items) in _kept_by_holds(due).items():
        log.write(partial(restored_changes.hold_again, tenant=tenant, hold=hold, items=items))
    for receipt in changes:
        if receipt.change == "release":
            repeat(receipt, [receipt.id])
    return waiting


def _repeat(batch: Batch, receipt: GovernanceReceipt) -> None:
    origin = Origin(receipt.tenant_id, receipt.actor_id if batch.version(receipt.actor_id) else "")
    if receipt.change == "revocation":
        restored_changes.revoke(batch, origin, receipt.id, receipt.reason)
    elif receipt.change == "release":
        restored_changes.release(batch, origin, receipt.id, receipt.reason)
    elif receipt.hold is not None:
        restored_changes.place(batch, origin, receipt.id, receipt.hold, receipt.reason)
    elif receipt.policy is not None:
        control.set_rules(batch, origin, receipt.policy, receipt.reason)


def _kept_by_holds(receipts: list[Erasure]) -> dict[str, tuple[str, list[str]]]:
    kept: dict[str, tuple[str, list[str]]] = {}
    for receipt in receipts:
        for hold, items in receipt.kept.items():
            kept.setdefault(hold, (receipt.tenant_id, []))[1].extend(items)
    return kept


def _erase_again(engine: Engine, receipt: Erasure, holds: tuple[str, ...], threads: RestatedThreads) -> Erasure:
    """Repeat an erasure. It respects only the holds that kept something the first time, as others had been released."""
    log, eraser, erasure = engine.log, Eraser(engine), receipt.id or ""
    in_backup = tuple(filter(log.version, holds))
    facts = ErasureStarted(
        receipt.selector, receipt.targets, in_backup, receipt.project_id or "", receipt.resumes or ""
    )
    name = name_of(log, receipt.targets[0]) if receipt.selector == "user" else None
    check = erasures.name_check(receipt.tenant_id, name) if name else ""
    origin = Origin(receipt.tenant_id, receipt.actor_id if receipt.actor_id and log.version(receipt.actor_id) else "")
    facts, items = threads.translated(receipt, facts)
    # An item may have been tied to the targets only by a version that is newer than the backup.
    closure = eraser.plan(facts)
    envelopes = (event.envelope for event in erasures.events_at(log, closure.take()))
    reached = set(erasures.tally(envelopes, closure.versions_alone())[1])
    missed = (item for item in items if item not in reached and first_event(log, item))
    facts = replace(facts, targets=tuple(dict.fromkeys((*facts.targets, *missed))))
    log.write(lambda batch: erasures.fence(batch, origin, erasure, facts, receipt.reason, check))
    return eraser.finish(erasure)


def _streams_with(engine: Engine, after: int, kind: type) -> tuple[str, ...]:
    added = (event.envelope for events in engine.log.between(after, engine.log.end().position) for event in events)
    return tuple(dict.fromkeys(envelope.stream for envelope in added if isinstance(envelope.facts, kind)))

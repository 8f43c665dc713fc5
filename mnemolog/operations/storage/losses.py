"""`mnemolog.accept_loss`, which lets a store go on after its log has lost its newest events."""

from contextlib import closing

from msgspec import Struct

from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict, Corrupt, NotFound
from mnemolog.domain.event_log import EventLog
from mnemolog.domain.events import Mark
from mnemolog.domain.governance import epochs, suspension
from mnemolog.domain.governance.grants import GrantSuspended
from mnemolog.domain.times import Clock
from mnemolog.engine.node_wiring import is_postgres, open_after_loss
from mnemolog.engine.twins import twin
from mnemolog.engine.wiring import LOG_FILE, folder_at, open_log, refuse_node, system_clock
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.places import Location
from mnemolog.infrastructure.store_folder import has_had_events


class AcceptedLoss(Struct, frozen=True):
    """What `accept_loss` recorded."""

    epoch: int
    kept_position: int
    """The log's last event when the loss was accepted."""
    lost_position: int
    """The furthest event that is known to have been lost."""
    suspended: tuple[str, ...]
    """The grants whose tokens are refused until they are reinstated."""


def accept_loss(path: Location, *, node: Location | None = None, clock: Clock | None = None) -> AcceptedLoss:
    """Go on with a store whose log has lost its newest events, instead of restoring it from a backup.

    The decision is recorded in the log, and starts a new epoch. The lost events may have included revocations, so every
    token is suspended. They may also have included erasures and legal holds, which you must make again.

    Stop every process that uses the store's or the node's folder first.

    Args:
        path: The store's folder, or its postgresql:// URL.
        node: The folder of the node that has seen the lost events, as for `open`.
        clock: A function that returns the time as an aware datetime, as for `open`.

    Raises:
        Conflict: No event is known to be lost.
        Corrupt: What remains of the log is damaged too.
    """
    with closing(_open(path, node, clock or system_clock)) as log:
        lost = log.lost_tail()
        position = max(lost.position if lost else 0, log.failed_verification.seal_size() or 0)
        if not position:
            raise Conflict("This store's log is not known to have lost any event, so nothing was changed.")
        return _accept(log, position, is_marked=lost is not None)


aaccept_loss = twin(accept_loss)


def _open(path: Location, node: Location | None, clock: Clock) -> EventLog:
    if is_postgres(path):
        return open_after_loss(str(path), node, clock)
    refuse_node(node)
    file = folder_at(path, "store") / LOG_FILE
    if not file.exists() and not has_had_events(file):
        raise NotFound(f"There is no store in {file.parent}. Check the path.")
    return open_log(file, clock, after_loss=True)


def _accept(log: EventLog, position: int, *, is_marked: bool) -> AcceptedLoss:
    if problems := log.check_remains():
        raise Corrupt(f"What remains of the log is damaged too, so restore it from a backup. {problems[0].text}")
    issued = suspension.live_grants(log, log.now())

    def command(batch: Batch) -> None:
        epochs.accept_loss(batch, position)
        suspension.suspend(batch, issued)

    # The event comes first, so that a crash can't leave the loss forgotten and unrecorded.
    events = log.write(command)
    if is_marked:
        log.forget_lost_tail(Mark(events[-1].envelope.position, events[-1].hash))
    log.failed_verification.clear()
    facts = events[0].envelope.facts
    logs.warning("loss_accepted", kept_position=facts.kept_position, lost_position=position)
    suspended = tuple(e.envelope.stream for e in events if isinstance(e.envelope.facts, GrantSuspended))
    return AcceptedLoss(facts.epoch, facts.kept_position, position, suspended)

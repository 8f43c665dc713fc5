"""Comparing a log with the seals that it records, and with one that was kept elsewhere."""

from collections.abc import Iterator

from mnemolog.domain.errors import Corrupt
from mnemolog.domain.event_log import Problem
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.epochs import LogRestored, LossAccepted
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.domain.governance.seals import KeySet, LogSealed
from mnemolog.domain.merkle import Frontier, peak_ranges
from mnemolog.engine.engine import Engine
from mnemolog.operations.seals import notes, signers
from mnemolog.operations.seals.notes import Seal

_UNSEALED = (
    "Without a seal kept elsewhere, this can't show that the whole store was not put back to an earlier time, "
    "or that nobody has cut off or rewritten the log on purpose."
)
_UNPINNED = "The seal's signature was checked with the store's own keys. Give a public key kept elsewhere to pin it."
_UNTOLD = "At event {:,} the log was restored without receipts, so data that had been erased may be back."
_LOSS = "At event {:,} the owner accepted a loss of events, so data that they had erased may be back."
_MOST_PROBLEMS = 20


class SealCheck:
    """Checks seals against the events that it is shown in order. It reads nothing itself, as the log may be damaged."""

    def __init__(self, engine: Engine, against: Seal | None, key: str | None) -> None:
        self.erased = 0
        self.is_broken = False
        """Whether the log disagrees with a seal or a key that it records itself."""
        self.contradicted = 0
        """The size of the given seal, if it is genuine and the log doesn't match it, and no restore explains that."""
        self._engine = engine
        self._log_id = engine.log.id
        self._against = against
        self._key = key
        self._tree = Frontier()
        self._root: str | None = None  # at the given seal's size
        self._agreed = 0  # the size of the last recorded seal that matched
        self._diverged = False
        self._chain: list[KeySet] = []
        self._restores: list[tuple[int, int]] = []  # the epoch that began, and the last event that was kept
        self._losses: list[LossAccepted] = []
        self._erased_since: dict[str, None] = {}
        self._problems: list[Problem] = []
        self._caveats: list[str] = []

    def see(self, events: list[Event]) -> None:
        size = self._against.size if self._against else 0
        for event in events:
            envelope = event.envelope
            facts = envelope.facts
            self.erased += event.payload is None and bool(envelope.body_hash)
            if isinstance(facts, LogSealed):
                self._check_recorded(event)
            elif isinstance(facts, KeySet):
                self._check_key(envelope)
            elif isinstance(facts, LogRestored):
                self._restores.append((facts.epoch, facts.restored_position))
                if facts.told == "nothing":
                    self._caveats.append(_UNTOLD.format(envelope.position))
            elif isinstance(facts, LossAccepted):
                self._losses.append(facts)
                self._caveats.append(_LOSS.format(envelope.position))
            elif isinstance(facts, BodiesPurged) and envelope.position > size:
                self._erased_since[envelope.stream] = None
            if envelope.position == self._tree.size + 1:  # past an unreadable event there is no tree
                self._tree.append(event.stored)
                if envelope.position == size:
                    self._root = notes.to_base64(self._tree.root())

    def conclude(self, end: int) -> tuple[list[Problem], list[str]]:
        """Return the problems, and the caveats about what this check can't show."""
        self.is_broken = bool(self._problems)
        self._check_own_key()
        if self._against is None:
            return self._problems[:_MOST_PROBLEMS], [_UNSEALED, *self._caveats]
        faults = [Problem(None, text) for text in self._faults(self._against, end)]
        return self._problems[:_MOST_PROBLEMS] + faults, [*self._limits(self._against, end), *self._caveats]

    def _check_own_key(self) -> None:
        """Any 32 bytes make a valid key, so a damaged key may show only as one that the log doesn't name."""
        keys = self._engine.keys
        try:
            if keys.existing() and self._chain and not keys.holds(self._chain[-1].key):
                self._caveats.append("The signing key here is not the one that the log names: it is new, or damaged.")
        except Corrupt as error:
            self._problems.append(Problem(None, str(error)))

    def _check_recorded(self, event: Event) -> None:
        position, facts = event.envelope.position, event.envelope.facts
        if not notes.is_sound(self._log_id, event) or [facts.key] != [link.key for link in self._chain[-1:]]:
            text = f"Event {position}: its seal has been changed or moved, or is not signed by the log's key."
            self._problems.append(Problem(position, text))
        elif self._tree.size == facts.size and not self._diverged:
            peaks = zip(peak_ranges(facts.size), self._tree.peaks, facts.peaks, strict=True)
            if wrong := next((span for span, found, sealed in peaks if found != sealed), None):
                self._diverged = True
                self._problems.append(_changed(max(wrong[0], self._agreed) + 1, wrong[1], position))
            else:
                self._agreed = facts.size

    def _check_key(self, envelope: Envelope[KeySet]) -> None:
        position, link = envelope.position, envelope.facts
        if link.handover and not (self._chain and signers.is_handed_over(self._log_id, self._chain[-1].key, link)):
            self._problems.append(Problem(position, f"Event {position}: the key before it did not sign this one."))
        elif self._chain and not link.handover:
            self._caveats.append(f"The signing key was replaced at event {position} without the old key's signature.")
        self._chain.append(link)

    def _faults(self, seal: Seal, end: int) -> Iterator[str]:
        if seal.log_id != self._log_id:
            yield f"The seal is for the log {seal.log_id}, and this is {self._log_id}."
            return
        is_genuine = any(map(seal.verify, filter(notes.is_key, self._trusted())))
        if is_genuine and self._root != seal.root and not self._why(seal):
            self.contradicted = seal.size
        if not is_genuine:
            whose = "the given key, or one that it handed over to" if self._key else "a key of this store"
            yield f"The seal is not signed by {whose}. It is forged or altered, or needs the key that made it."
        if end < seal.size:
            yield f"The seal covers {seal.size:,} events, but the log is cut off at {end:,}.{self._why(seal)}"
        elif self._root is None:
            yield "The seal can't be compared with the log, because an event that it covers can't be read."
        elif self._root != seal.root:
            yield f"The first {seal.size:,} events are not those that were sealed.{self._why(seal)}"

    def _trusted(self) -> list[str]:
        """Return the keys that may have signed the given seal.

        Whoever can write the log can name any key in it. So a key that comes after the store's own is believed only if
        the key before it signed the handover.
        """
        anchor, named = self._key or self._engine.keys.existing(), [link.key for link in self._chain]
        if anchor is None:
            return named
        earlier = named[: named.index(anchor)] if anchor in named and not self._key else []
        return earlier + signers.heirs(self._log_id, anchor, self._chain)

    def _why(self, seal: Seal) -> str:
        """Return a sentence about a restore or an accepted loss that explains why the log differs, if there is one."""
        for epoch, kept in self._restores:
            if epoch > seal.epoch and kept < seal.size:
                return (
                    f" The log says that it was restored from a backup of {kept:,} events, which began epoch {epoch}. "
                    f"The seal is from epoch {seal.epoch}, and what it covers after event {kept:,} was lost."
                )
        for loss in self._losses:
            if loss.epoch > seal.epoch:
                return (
                    f" The log says that its owner accepted a loss of events, which began epoch {loss.epoch}. "
                    f"The seal is from epoch {seal.epoch}."
                )
        return ""

    def _limits(self, seal: Seal, end: int) -> Iterator[str]:
        if end > seal.size + 1:
            yield f"The seal ends at event {seal.size:,}. It can't show that later ones were not changed or cut off."
        if erasures := list(self._erased_since):
            some = ", ".join(erasures[:5]) + (f" and {len(erasures) - 5:,} more" if erasures[5:] else "")
            yield f"Bodies were removed by erasures that the seal does not cover ({some}). Check their receipts."
        if not self._key:
            yield _UNPINNED


def _changed(first: int, last: int, seal: int) -> Problem:
    if first >= last:
        return Problem(last, f"Event {last}: it is not what the seal in event {seal} covered.")
    return Problem(None, f"An event from {first} to {last} is not what the seal in event {seal} covered.")

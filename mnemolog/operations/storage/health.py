"""A store's status, and the verdict on its integrity. Neither appends anything."""

from msgspec import Struct

from mnemolog.domain.errors import Corrupt, Invalid
from mnemolog.domain.event_log import Problem
from mnemolog.domain.events import FORMAT_VERSION, Event
from mnemolog.domain.governance.erasures import open_erasures
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.infrastructure.store_folder import size_of_files
from mnemolog.operations.artifacts import blobs
from mnemolog.operations.seals.notes import Seal, as_seal, check_key
from mnemolog.operations.seals.seal_check import SealCheck
from mnemolog.operations.storage import transfer
from mnemolog.replay.derived import AUDIT
from mnemolog.replay.loop import Progress, quiet


@recorded_as("ViewStatus")
class ViewStatus(Struct, frozen=True):
    """How far one view has read the log. `lag` counts the events that it has yet to apply."""

    name: str
    position: int
    lag: int
    size_bytes: int


class Status(Struct, frozen=True):
    """The state of a store's log and views."""

    path: str
    log_id: str
    format: int
    position: int
    size_bytes: int
    views: tuple[ViewStatus, ...]
    embedder: str | None
    missing_vectors: int | None
    sweep_error: str | None = None
    """Why this process last failed to destroy overdue content. None once it has succeeded again."""


class Verification(Struct, frozen=True):
    """The verdict of `store.verify`. It is true if no problem was found."""

    ok: bool
    events: int
    problems: tuple[Problem, ...]
    caveats: tuple[str, ...]
    """What this check can't show."""
    sealed: int = 0
    """How many events the given seal vouches for."""
    erased: int = 0
    """How many bodies are gone by an erasure's order. One that is merely missing is a problem."""

    def __bool__(self) -> bool:
        return self.ok


@operation("store.status", "inspect")
def status(handle: Handle, /) -> Status:
    """Return the position and size of the log and of each view, and how many vectors are missing.

    It also tells of any failure to destroy overdue content. It appends nothing.
    """
    engine, log, derived = handle.engine, handle.log, handle.derived
    with log.current():
        # Counting what lacks a vector catches the views up, so their positions are taken first.
        found = [(view.name, view.position(), f"{view.file.path.name}*") for view in derived.views]
        found.append((AUDIT, derived.audit.position(), f"{AUDIT}/*"))
        end, embedding = log.end().position, derived.embedding
        views = [ViewStatus(name, at, end - at, size_of_files(derived.folder, files)) for name, at, files in found]
        missing = embedding.missing() + embedding.rejected() if embedding else None
    return Status(
        path=str(engine.folder),
        log_id=log.id,
        format=FORMAT_VERSION,
        position=end,
        size_bytes=log.size_bytes(),
        views=tuple(views),
        embedder=embedding.embedder.name if embedding else None,
        missing_vectors=missing,
        sweep_error=engine.expiry.error,
    )


@operation("store.verify", "inspect")
def verify(
    handle: Handle, /, *, against: Seal | str | bytes | None = None, key: str | None = None, progress: Progress = quiet
) -> Verification:
    """Check every event, body, chain link, name and blob, and compare the views with what the log gives.

    Args:
        against: A seal that was kept elsewhere, or its text. Only that can show a log that was cut off on purpose.
        key: The public key that must have signed that seal, or handed over to the key that did. By default the seal
            must be signed by one of the store's own keys.
        progress: A function that is called with the task, how much of it is done, and how much there is.
    """
    if key is not None and against is None:
        raise Invalid("A key pins the signer of a seal. Give the seal too, as `against`.")
    seal = None if against is None else as_seal(against)
    return _verify(handle.engine, progress, seal, None if key is None else check_key(key))


def _verify(engine: Engine, progress: Progress, against: Seal | None = None, key: str | None = None) -> Verification:
    sealing = SealCheck(engine, against, key)

    def see(events: list[Event], total: int) -> None:
        sealing.see(events)
        progress("Verifying the log", min(events[-1].envelope.position, total), total)

    end, problems = engine.log.check(see)
    findings, caveats = sealing.conclude(end.position)
    sealed = against.size if against and not findings else 0
    _note_verdict(engine, bool(problems) or sealing.is_broken, sealing.contradicted, sealed)
    problems += findings
    if not problems:
        problems, blob_caveats = _check_blobs(engine, end.position, progress, is_strict=against is not None)
        caveats += blob_caveats
        # The blobs are checked outside this block, since a missing one may have just been erased by another node.
        with engine.log.current():
            problems += [
                Problem(None, f"The {name} view does not match the log. Run `mnemolog rebuild {name}`.")
                for name in engine.derived.disagreements(progress)
            ]
    return Verification(not problems, end.position, tuple(problems), tuple(caveats), sealed, sealing.erased)


def require_verified(engine: Engine, progress: Progress, refusal: str) -> None:
    """Verify a new copy of a log, and raise `Corrupt`, with a message that begins with `refusal`, if it fails."""
    if not (verdict := _verify(engine, progress)).ok:
        raise Corrupt(f"{refusal}. {verdict.problems[0].text}")


def _note_verdict(engine: Engine, is_damaged: bool, contradicted: int, vouched: int) -> None:
    """Leave a note that keeps a log which failed from being sealed or backed up, or clear that note.

    A fault in the blobs, the views or the keys leaves no note, and neither does a forged seal: the log is still sound.
    """
    note = engine.log.failed_verification
    if is_damaged or contradicted:
        note.record(0 if is_damaged else contradicted)
    else:
        note.clear(vouched)


def _check_blobs(engine: Engine, end: int, progress: Progress, *, is_strict: bool) -> tuple[list[Problem], list[str]]:
    """Return the problems and the caveats. A blob that no artifact names is a problem only in a strict check."""
    (problems, unused), caveats = blobs.check(engine, end, progress), []
    if unused and is_strict:
        problems += _stray_blobs(engine)
    elif unused:
        caveats.append(f"No artifact names {unused:,} of the files in blobs/. store.tidy() deletes them.")
    if count := len(blobs.of_other_copies(engine)):
        caveats.append(
            f"Other copies of this log keep {count:,} blobs in the same place, which this store's erasures don't "
            "reach. If this store has replaced them, store.tidy(other_copies=True) deletes those."
        )
    return problems, caveats


def _stray_blobs(engine: Engine) -> list[Problem]:
    """Report the blobs that no artifact names, unless a put is about to name them or an erasure to delete them."""
    log, strays = engine.log, set(engine.blobs.names())
    log.write(lambda batch: None, durable=False)  # waits for any put that has published its blob
    strays -= {name for name, _ in transfer.named_blobs(log)}
    if open_erasures(log) or not (strays := strays.intersection(engine.blobs.names())):
        return []
    first, advice = "/".join(min(strays)), "A crash left them, or someone put them there. store.tidy() deletes them."
    return [Problem(None, f"No artifact names {len(strays):,} of the files in blobs/, such as {first}. {advice}")]

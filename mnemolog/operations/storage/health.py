"""A store's status, and the verdict on its integrity. Neither appends anything."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from mnemolog.domain.artifacts import ArtifactRegistered, blob_name
from mnemolog.domain.bodies import body_of
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.events import FORMAT_VERSION, Event
from mnemolog.domain.governance.erasures import open_erasures
from mnemolog.engine.engine import Engine
from mnemolog.infrastructure.log.checks import Problem
from mnemolog.operations.artifacts import blobs
from mnemolog.operations.seals.notes import Seal
from mnemolog.operations.seals.seal_check import SealCheck
from mnemolog.replay.derived import AUDIT
from mnemolog.replay.loop import Progress


class ViewStatus(Struct, frozen=True):
    name: str
    position: int
    lag: int
    size_bytes: int


class Status(Struct, frozen=True):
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


def status(engine: Engine) -> Status:
    with engine.log.current():
        return _status(engine)


def _status(engine: Engine) -> Status:
    log, derived = engine.log, engine.derived
    # Counting what lacks a vector catches the views up, so their positions are taken first.
    found = [(view.name, view.position(), derived.folder.glob(f"{view.file.path.name}*")) for view in derived.views]
    found.append((AUDIT, derived.audit.position(), (derived.folder / AUDIT).glob("*")))
    end, path, embedding = log.end().position, log.database.path, derived.embedding
    views = tuple(ViewStatus(name, position, end - position, _size(files)) for name, position, files in found)
    return Status(
        path=str(engine.node.path if engine.node else path.parent),
        log_id=log.id,
        format=FORMAT_VERSION,
        position=end,
        size_bytes=_size(path.parent.glob(f"{path.name}*")),
        views=views,
        embedder=embedding.embedder.name if embedding else None,
        missing_vectors=embedding.missing() + embedding.rejected() if embedding else None,
        sweep_error=engine.expiry.error,
    )


def verify(engine: Engine, progress: Progress, against: Seal | None = None, key: str | None = None) -> Verification:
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
        problems, unused = blobs.check(engine, end.position, progress)
        if unused and against is None:
            caveats.append(f"No artifact names {unused:,} of the files in blobs/. store.tidy() deletes them.")
        elif unused:
            problems += _stray_blobs(engine)
        caveats += _about_other_copies(engine)
        # Not around the blobs: one that is missing is excused by an erasure that any node has made meanwhile.
        with engine.log.current():
            problems += [
                Problem(None, f"The {name} view does not match the log. Run `mnemolog rebuild {name}`.")
                for name in engine.derived.disagreements(progress)
            ]
    return Verification(not problems, end.position, tuple(problems), tuple(caveats), sealed, sealing.erased)


def _note_verdict(engine: Engine, is_damaged: bool, contradicted: int, vouched: int) -> None:
    """Keep a log that failed from being sealed or backed up. Blobs, views, keys and a forged seal are not the log."""
    note = engine.log.failed_verification
    if is_damaged or contradicted:
        note.record(0 if is_damaged else contradicted)
    else:
        note.clear(vouched)


def _about_other_copies(engine: Engine) -> list[str]:
    if not (count := len(blobs.of_other_copies(engine))):
        return []
    return [
        f"Other copies of this log keep {count:,} blobs in the same place, which this store's erasures don't reach. "
        "If this store has replaced them, store.tidy(other_copies=True) deletes those."
    ]


def _stray_blobs(engine: Engine) -> list[Problem]:
    """Those that are neither about to be named by a put, nor about to be deleted by an erasure."""
    log, strays = engine.log, set(engine.blobs.names())
    log.write(lambda batch: None, durable=False)  # waits for any put that has published its blob
    for events in log.between(0, log.end().position, topics_other_than([ArtifactRegistered])):
        strays -= {blob_name(e.envelope.partition, body.sha256) for e in events if (body := body_of(e))}
    if open_erasures(log) or not (strays := strays.intersection(engine.blobs.names())):
        return []
    first, advice = "/".join(min(strays)), "A crash left them, or someone put them there. store.tidy() deletes them."
    return [Problem(None, f"No artifact names {len(strays):,} of the files in blobs/, such as {first}. {advice}")]


def _size(files: Iterable[Path]) -> int:
    size = 0
    for file in files:
        with suppress(FileNotFoundError):  # a WAL file goes when its last connection closes
            size += file.stat().st_size
    return size

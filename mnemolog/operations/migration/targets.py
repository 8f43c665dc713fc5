"""The two kinds of place that a migration fills. Neither can be opened as a store until it is published."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from mnemolog.domain.errors import Conflict
from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.events import Mark
from mnemolog.engine.engine import Engine
from mnemolog.engine.node_wiring import require_postgres_extra, wire_node
from mnemolog.engine.wiring import LOG_FILE, OpenOptions, keys_in, open_log, wire
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.disk_errors import disk_errors
from mnemolog.infrastructure.disk_sync import sync
from mnemolog.infrastructure.places import Location
from mnemolog.infrastructure.staging import UNFINISHED, exclusively
from mnemolog.operations.migration.log_copy import PurgeOnServer

_LOCK = ".migration.lock"  # inside the folder, which may be a mount point in a parent that we can't write to


class Target(NamedTuple):
    open: Callable[[], Engine]
    publish: Callable[[], None]
    purge: PurgeOnServer | None = None


@contextmanager
def in_folder(folder: Path, blobs: Location | None, source: Engine) -> Iterator[Target]:
    marker = folder / UNFINISHED

    def publish() -> None:
        marker.unlink(missing_ok=True)
        sync(folder)

    with disk_errors(f"{folder} can't be made"):
        private_files.make_folder(folder, durable=True)
        with exclusively(folder / _LOCK, folder):
            if _is_behind(folder, source):
                private_files.touch(marker)
                for path in (folder, folder.parent):
                    sync(path)
            yield Target(lambda: wire(folder, keys_in(folder), OpenOptions(first=_first(source), blobs=blobs)), publish)


@contextmanager
def in_postgres(url: str, source: Engine, options: OpenOptions) -> Iterator[Target]:
    require_postgres_extra()
    from mnemolog.infrastructure.postgres.staging import staged_schema

    options = options._replace(first=_first(source))
    with staged_schema(url) as staged:
        if staged.hide(lambda end: _ends_earlier(source, end, staged.description)):
            yield Target(lambda: wire_node(staged.url, options), staged.publish, staged.purge)
        else:
            yield Target(lambda: wire_node(url, options), lambda: None)


def _is_behind(folder: Path, source: Engine) -> bool:
    """Return whether the folder lacks some of the source's events. Raise `Conflict` if it holds anything else."""
    is_unfinished = (folder / UNFINISHED).exists()
    if not (folder / LOG_FILE).exists():
        if {path.name for path in folder.iterdir()} - {UNFINISHED, _LOCK, "lost+found"}:
            raise Conflict(f"{folder} holds other files, and is never overwritten. Name a new or empty folder.")
        return True
    # A kill may have left a log that lacks even its first event.
    with closing(open_log(folder / LOG_FILE, create=is_unfinished, first=_first(source))) as log:
        return _ends_earlier(source, log.end(), str(folder))


def _ends_earlier(source: Engine, end: Mark, where: str) -> bool:
    if source.log.mark(end.position) != end:
        raise Conflict(
            f"There are events in {where} that the source doesn't have, so it was left as it is. Name an empty target."
        )
    return end != source.log.end()


def _first(source: Engine) -> RawEvent:
    with closing(source.log.raw_events()) as pairs:
        return next(pairs)[0]

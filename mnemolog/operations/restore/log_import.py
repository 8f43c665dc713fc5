"""Making a store from an exported log. Like a restore, it applies again the governance that came after the copy."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from mnemolog.domain.errors import Corrupt
from mnemolog.domain.event_log import RawEvent
from mnemolog.domain.governance.seals import current_key
from mnemolog.engine.node_wiring import is_postgres
from mnemolog.engine.wiring import LOG_FILE, OpenOptions, key_or_default, keys_in, wire
from mnemolog.infrastructure.places import Location
from mnemolog.operations.migration.store_migration import new_store_at
from mnemolog.operations.restore import reapplication
from mnemolog.operations.restore.later_history import LaterHistory, Testimony
from mnemolog.operations.storage import health, transfer
from mnemolog.operations.storage.transfer import Piece, Provenance, Transferred
from mnemolog.replay.loop import Progress

Export = AbstractContextManager[tuple[Provenance, Iterator[Piece]]]
"""An export that is read inside a `with` block, which adds the place in the file to any error."""


def import_from(export: Export, file: Path, target: Location, testimony: Testimony, progress: Progress) -> Transferred:
    with new_store_at(target, None, progress) as (folder, staging), ExitStack() as stack:
        with export as (provenance, pieces):
            if not isinstance(first := next(pieces, None), RawEvent):
                raise Corrupt("the log's first event is missing. Export the log again.")
            keys = keys_in(staging, key_or_default(None))
            engine = stack.enter_context(closing(wire(staging, keys, OpenOptions(first=first))))
            blobs = transfer.append(engine, pieces)
        health.require_verified(engine, progress, f"{file} does not verify, so no store was made")
        log = engine.log
        made = Transferred("" if is_postgres(target) else str(folder), log.id, log.end().position, blobs)
        key = provenance.key or current_key(log)
        later = LaterHistory(log, key, _with_exported_store(testimony, provenance.folder))
        if not reapplication.is_needed(engine, later):
            return replace(made, warnings=tuple(reapplication.warnings_about(later, 0)))
        done = reapplication.reapply(engine, key, later, progress)
        return replace(made, erasures=done.erasures, suspended=done.suspended, warnings=done.warnings)


def _with_exported_store(testimony: Testimony, folder: str | None) -> Testimony:
    """If the caller has said nothing, ask the store that was exported. An export of the first release names none."""
    if testimony.witnesses or testimony.without_receipts:
        return testimony
    if folder is None:
        return testimony._replace(without_receipts=True)
    is_there = bool(folder) and os.path.isfile(Path(folder) / LOG_FILE)  # noqa: PTH113 - unlike Path's, it never raises
    return testimony._replace(source=Path(folder)) if is_there else testimony

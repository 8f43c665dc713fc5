"""All of a store's views together: rebuilding them, hashing them and comparing them with the log."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import apsw
import msgspec

from mnemolog.domain.errors import Conflict
from mnemolog.domain.events import Mark
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Embedder, Log
from mnemolog.domain.receipts import AccessRefused, ItemsRead
from mnemolog.infrastructure.vector_extension import load_vector_functions
from mnemolog.projections.ages.lifetimes import LifetimesProjector
from mnemolog.projections.ages.projector import AgesProjector
from mnemolog.projections.board.projector import BoardProjector
from mnemolog.projections.items.projector import ItemsProjector
from mnemolog.projections.lineage.projector import LineageProjector
from mnemolog.projections.runs.projector import RunsProjector
from mnemolog.projections.search.vectors import VectorsProjector
from mnemolog.replay import hosted
from mnemolog.replay.embedding import Embedding, VectorExchange
from mnemolog.replay.loop import Progress, Sink, feed
from mnemolog.replay.views import View, none_purged_since

if TYPE_CHECKING:
    from mnemolog.replay.audit import AuditView

AUDIT = "audit"
# Reading must not change the digest, and a read may bind its reader's name.
_LEFT_BY_READS = [ItemsRead.TYPE, AccessRefused.TYPE, NameBound.TYPE]


class Derived:
    """Everything that a store derives from its log, which is kept under `derived/`."""

    def __init__(self, folder: Path, log: Log, embedder: Embedder | None, shared: VectorExchange | None = None) -> None:
        self.folder = folder
        self.items = View(ItemsProjector(), folder, log)
        prepare = load_vector_functions if embedder else lambda db: None
        self.vectors = View(VectorsProjector(), folder, log, prepare, inside=self.items)
        self.runs = View(RunsProjector(), folder, log)
        self.board = View(BoardProjector(), folder, log)
        self.lineage = View(LineageProjector(), folder, log)
        # These two are made on first use: only retention reads them.
        self.ages = View(AgesProjector(), folder, log)
        self.lifetimes = View(LifetimesProjector(), folder, log)
        self._of_retention = (self.ages, self.lifetimes)
        self.folded = [self.items, self.runs, self.board, self.lineage]
        self.views = [*self.folded, self.vectors]
        self._hosted: list[View] = []
        self.embedding = Embedding(embedder, self.items, self.vectors, log, shared) if embedder else None
        self._log = log
        self._audit: AuditView | None = None
        self._lock = threading.Lock()

    @property
    def names(self) -> tuple[str, ...]:
        return (*(view.name for view in (*self.views, *self._on_demand())), AUDIT)

    @property
    def audit(self) -> "AuditView":
        from mnemolog.replay.audit import AuditView  # loads pyarrow

        with self._lock:
            self._audit = self._audit or AuditView(self.folder / AUDIT, self._log)
            return self._audit

    def host(self, view: hosted.HostedView) -> None:
        """Keep a host's view with the others. It is no part of the digest, or of verification."""
        with self._lock:
            if view.name in (*self.names, *(own.name for own in self._of_retention)):
                raise Conflict(f"This store already has a view named {view.name!r}. Give the projector another name.")
            # The lists are replaced, since other threads may be going through the old ones.
            self._hosted, self.views = [*self._hosted, view], [*self.views, view]

    def catch_up(self, progress: Progress) -> None:
        """Bring the views that queries read up to the log's end."""
        for view in self.folded:
            view.query(lambda db: None, progress)

    def catch_up_hosted(self, progress: Progress) -> None:
        for view in self._hosted:
            view.query(lambda db: None, progress)

    def rebuild(self, names: Sequence[str], progress: Progress) -> None:
        """Read the log once, for all the views named."""
        from mnemolog.projections.audit.segments import SegmentWriter

        end, wanted = self._log.end(), [view for view in (*self.views, *self._of_retention) if view.name in names]
        if self.embedding and self.vectors in wanted:
            self.embedding.drop_shared()
        with ExitStack() as stack:
            copies = [(view, *stack.enter_context(view.blank_copy(end))) for view in wanted]
            writers = [SegmentWriter(self.audit.folder)] if AUDIT in names else []
            sinks: list[Sink] = [*(tables for _, _, tables in copies), *writers]
            feed(self._log, sinks, 0, end.position, lambda done: progress("Rebuilding", done, end.position))
            for view, scratch, _ in copies:
                view.adopt(scratch)
            for writer in writers:
                self.audit.adopt(writer)

    def digest(self) -> str:
        """Return one hash of the views' content. It leaves out vectors, and whatever reads have added to the log."""
        parts = [view.query(partial(_content_hash, view.projector.content)) for view in self.folded]
        return sha256(b"".join([*parts, _audit_hash(self.audit.tables())])).hexdigest()

    def disagreements(self, progress: Progress) -> list[str]:
        """Return the names of the views whose content is not what the log gives."""
        wrong = [view.name for view in (*self.folded, *self._on_demand()) if not self._agrees(view, progress)]
        return wrong if self.audit.disagreement() is None else [*wrong, AUDIT]

    def scrub(self, wait_seconds: float) -> str | None:
        """Take erased text out of every file. Return the name of a file in which a reader keeps old pages."""
        views = [view for view in self.views if view is not self.lineage]
        known = {view.file.path for view in views}
        unregistered = (hosted.empty(path, wait_seconds) for path in hosted.files_in(self.folder) if path not in known)
        return next(filter(None, chain((view.scrub(wait_seconds) for view in views), unregistered)), None)

    def close(self) -> None:
        for view in (*self.views, *self._of_retention):
            view.file.close()

    def _on_demand(self) -> list[View]:
        """Return those of retention's views that have been made."""
        return [view for view in self._of_retention if any(self.folder.glob(f"{view.name}*.sqlite"))]

    def _agrees(self, view: View, progress: Progress) -> bool:
        """Fold the log again, as far as a view has come, and return whether that gives the same content."""
        queries = (*view.projector.content, *getattr(view.projector, "receipts", ()))

        def read(db: apsw.Connection) -> tuple[Mark | None, bytes]:
            if db.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                raise apsw.CorruptError("it fails SQLite's check")  # so it heals, as if a query had met the damage
            return view.tracked(db), _content_hash(queries, db)

        mark, live = view.query(read, progress)
        if mark is None:
            return False
        with view.blank_copy(mark) as (scratch, tables):
            feed(self._log, [tables], 0, mark.position, lambda done: progress("Comparing views", done, mark.position))
            if _content_hash(queries, scratch) == live:
                return True
        # An erasure since the mark has taken bodies that the view still had then.
        return not none_purged_since(self._log, mark.position) and self._agrees(view, progress)


def _content_hash(queries: Sequence[str], db: apsw.Connection) -> bytes:
    digest, encode = sha256(), msgspec.msgpack.Encoder().encode
    for sql in queries:
        digest.update(b"\xc1")  # begins no MessagePack value, so rows can't move between tables unnoticed
        for row in db.execute(sql):
            digest.update(encode(row))
    return digest.digest()


def _audit_hash(tables: Iterable[Any]) -> bytes:
    import pyarrow as pa
    import pyarrow.compute as pc

    digest, encode = sha256(), msgspec.msgpack.Encoder().encode
    for table in tables:
        kept = table.filter(pc.invert(pc.is_in(table["type"], pa.array(_LEFT_BY_READS))))
        columns = [c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in kept.columns]
        for row in zip(*(column.to_pylist() for column in columns), strict=True):
            digest.update(encode(row))
    return digest.digest()

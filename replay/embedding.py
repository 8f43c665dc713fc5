"""The embedding worker. It is not a fold: a model may be slow, absent or wrong, and writes must not care."""

import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol

import apsw

from mnemolog.domain.errors import Unavailable
from mnemolog.domain.ports import Embedder, Log
from mnemolog.infrastructure import logs
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.search import backlog, chunks, rejections, vectors
from mnemolog.projections.search.rejections import Place
from mnemolog.projections.search.vectors import Cursor, Piece, Space
from mnemolog.replay.loop import Progress, quiet
from mnemolog.replay.views import View

if TYPE_CHECKING:
    from mnemolog.projections.search.shortlist import Shortlists

ROUND_CHUNKS = 128
_NEAREST = 100
_TURN_SECONDS = 2.0
_COUNTED_BACKLOG = 10_000
_FLOAT_BYTES = 4
_HARMLESS_TEXT = "size"


class EmbedderFailed(Unavailable):
    """The model failed, as opposed to the storage. Search carries on by keywords."""


class VectorExchange(Protocol):
    """Where the nodes of one log leave vectors for each other, by an item's position and chunk."""

    def fetch(self, space: str, dimensions: int | None, chunks: Sequence[Place]) -> dict[Place, bytes]: ...

    def publish(self, space: str, vectors: Mapping[Place, bytes]) -> None: ...

    def drop(self, space: str) -> None: ...


class Embedding:
    """Makes the vectors that items lack, and finds the items that are nearest to a query."""

    def __init__(self, embedder: Embedder, items: View, view: View, log: Log, shared: VectorExchange | None) -> None:
        self.embedder = embedder
        self._space_name = f"{embedder.name}/{chunks.SCHEME}"
        self._items = items
        self._view = view
        self._log = log
        self._shared = shared
        self._turn = threading.Lock()

    def missing(self, partitions: Sequence[str] | None = None, most: int = -1) -> int:
        """Count the items that wait for their vectors, in some partitions or in all."""
        cursors = self._cursors(partitions)[1]
        return self._items.query(lambda db: backlog.size(db, cursors, most))

    def rejected(self, partitions: Sequence[str] | None = None) -> int:
        """Count the items that lack a vector because the model rejected their text, or a part of it."""
        return len({position for position, _ in self._rejections(*self._cursors(partitions))})

    def catch_up(self, partitions: Sequence[str] | None = None, progress: Progress = quiet) -> None:
        """Embed all that was written before this call. What the model rejected earlier is offered to it again."""
        end, before = self._log.end().position, self._cursors(())[0]
        self._retry_rejected(partitions)
        self._embed_up_to(end, partitions, progress)
        # A model that changed size empties its space, even for the partitions that had been passed as done.
        if before not in (None, self._cursors(())[0]):
            self._embed_up_to(end, partitions, progress)

    def drop_shared(self) -> None:
        """Delete the vectors that nodes share. A rebuild would otherwise only fetch the same ones again."""
        if self._shared:
            self._shared.drop(self._space_name)

    @cached_property
    def _shortlists(self) -> "Shortlists":
        from mnemolog.projections.search.shortlist import Shortlists  # loads NumPy

        return Shortlists()

    def _rejections(self, space: Space | None, cursors: dict[str, Cursor]) -> list[Place]:
        return self._view.query(lambda db: rejections.places(db, space, list(cursors)))

    def _retry_rejected(self, partitions: Sequence[str] | None) -> None:
        """Offer rejected texts to the model again, since a passing failure must not cost a vector for good."""
        space, cursors = self._cursors(partitions)
        places = self._rejections(space, cursors)
        for start in range(0, len(places), ROUND_CHUNKS):
            purge = self._view.query(vectors.last_purge)
            pieces = self._items.query(partial(backlog.pieces_at, places=places[start : start + ROUND_CHUNKS]))
            self._embed_and_store(pieces, {}, space, purge)

    def _embed_up_to(self, end: int, partitions: Sequence[str] | None, progress: Progress) -> None:
        total, done = self.missing(partitions), 0
        for partition in self._cursors(partitions)[1] if total else ():
            while (step := self._round([partition])) is not None:
                progress("Embedding", min(done := done + step[0], total), total)
                if step[1] > end:
                    break

    def prepare(self, query: str, partitions: Sequence[str]) -> tuple[Any, str | None]:
        """Embed a query and one round of the backlog.

        Return the query's vector, and a warning if any backlog is left.
        """
        vector = self._embed(chunks.chunks(query)[:1])[0]
        space, cursors = self._cursors(partitions)
        if space is not None and space.dimensions != len(vector):
            self._view.update(lambda db: self._space(db, len(vector)))
        elif not self._items.query(lambda db: backlog.size(db, cursors, 1)):
            return vector, self._rejection_warning(space, cursors)
        advice = "Call sync()."
        # Concurrent searches take turns, rather than each embedding the same backlog.
        if self._turn.acquire(timeout=_TURN_SECONDS):
            try:
                self._round(partitions)
            except EmbedderFailed as error:  # the vectors that exist are still good
                advice = str(error)
            finally:
                self._turn.release()
        if missing := self.missing(partitions, _COUNTED_BACKLOG):
            return vector, f"At least {missing:,} items have no vector yet, and match by keywords only. {advice}"
        return vector, self._rejection_warning(*self._cursors(partitions))

    def _rejection_warning(self, space: Space | None, cursors: dict[str, Cursor]) -> str | None:
        count = len({position for position, _ in self._rejections(space, cursors)})
        return f"The embedder rejected {count:,} of the items. Those match by keywords only." if count else None

    def nearest(self, items: apsw.Connection, gate: Gate, query: Any, k: int) -> dict[int, float]:
        """Return, by position, the cosines of the items that pass the gate and may be among the `k` nearest."""

        def near(db: apsw.Connection, space: Space) -> list[int]:
            most = max(_NEAREST, k + k // 4)
            return self._shortlists.nearest(db, space, gate.partitions, query, most, partial(gate.admit, items))

        return self._cosines(query, near)

    def cosines(self, query: Any, positions: Sequence[int]) -> dict[int, float]:
        return self._cosines(query, lambda db, space: positions) if positions else {}

    def _cosines(self, query: Any, choose: Callable[[apsw.Connection, Space], Sequence[int]]) -> dict[int, float]:
        def score(db: apsw.Connection) -> dict[int, float]:
            space = vectors.find_space(db, self._space_name)
            if space is None or space.dimensions != len(query):
                return {}
            return vectors.similarities(db, space, query.tobytes(), sorted(choose(db, space)))

        return self._view.query(score)

    def _round(self, partitions: Sequence[str]) -> tuple[int, int] | None:
        """Embed a bounded part of the backlog.

        Return the number of items finished and the position reached, or None if there is no backlog.
        """
        purge = self._view.query(vectors.last_purge)
        space, cursors = self._cursors(partitions)
        pieces, reached = self._items.query(lambda db: backlog.take(db, cursors, ROUND_CHUNKS))
        if not reached:
            return None
        self._embed_and_store(pieces, reached, space, purge)
        return sum(piece.chunk == 0 for piece in pieces), max(cursor.position for cursor in reached.values())

    def _embed_and_store(
        self, pieces: list[Piece], reached: dict[str, Cursor], space: Space | None, purge: int
    ) -> None:
        """Embed pieces and move the cursors. `space` and `purge` must be as they were before the pieces were read."""
        tenants = {partition: self._tenant_of(partition) for partition in {piece.partition for piece in pieces}}
        keys = [vectors.text_key(self._space_name, tenants[piece.partition], piece.text) for piece in pieces]
        found, dimensions = self._vectors_for(pieces, keys, space)

        def store(db: apsw.Connection) -> None:
            if vectors.last_purge(db) != purge:
                return  # some of these texts may have been erased since they were read; the next round skips those
            before = vectors.find_space(db, self._space_name)
            current = self._space(db, dimensions)
            # If the space was replaced meanwhile, these cursors would skip what it lost.
            if found is not None and (current == space or (space is None and before in (None, current))):
                rows = [(piece, key, found[key]) for piece, key in zip(pieces, keys, strict=True) if key in found]
                vectors.store(db, current, rows, reached)
                rejections.withdraw(db, current, (piece for piece, _, _ in rows))
                rejections.note(db, current, (p for p, key in zip(pieces, keys, strict=True) if key not in found))

        self._view.update(store)

    def _vectors_for(
        self, pieces: list[Piece], keys: list[bytes], space: Space | None
    ) -> tuple[dict[bytes, bytes] | None, int]:
        """Get vectors from other nodes, the cache or the model, and return them by key, with their dimensions.

        Those that the model rejects are left out. If the model's dimensions have changed, None takes their place.
        """
        places, size = [(piece.position, piece.chunk) for piece in pieces], space.dimensions if space else None
        theirs = self._shared.fetch(self._space_name, size, places) if self._shared and places else {}
        known = self._view.query(lambda db: vectors.cached(db, keys))
        known |= {key: theirs[place] for key, place in zip(keys, places, strict=True) if place in theirs}
        size = size or next((len(vector) // _FLOAT_BYTES for vector in theirs.values()), None)
        unknown = {key: piece.text for key, piece in zip(keys, pieces, strict=True) if key not in known}
        if fresh := self._accepted(list(unknown.items())):
            known |= fresh
            size = len(next(iter(fresh.values()))) // _FLOAT_BYTES
        # With no text to embed and no space yet, one vector is still needed to learn the space's size.
        size = size or len(self._embed([_HARMLESS_TEXT])[0])
        if any(len(vector) != size * _FLOAT_BYTES for vector in known.values()):
            return None, size
        ours = {place: known[key] for place, key in zip(places, keys, strict=True) if key in known}
        if self._shared and (ours := {place: vector for place, vector in ours.items() if place not in theirs}):
            self._shared.publish(self._space_name, ours)
        return known, size

    def _accepted(self, texts: list[tuple[bytes, str]]) -> dict[bytes, bytes]:
        """Embed these texts, and return the vectors by key.

        A call that fails is halved until the texts at fault stand alone.
        """
        try:
            found = self._embed([text for _, text in texts]) if texts else ()
        except EmbedderFailed:
            self._embed([_HARMLESS_TEXT])  # if this raises too, the model is at fault, and no text is
            if len(texts) == 1:
                return {}
            return self._accepted(texts[: len(texts) // 2]) | self._accepted(texts[len(texts) // 2 :])
        return {key: vector.tobytes() for (key, _), vector in zip(texts, found, strict=True)}

    def _space(self, db: apsw.Connection, dimensions: int) -> Space:
        """Return the model's vector space, which is started afresh if it has other dimensions."""
        space = vectors.find_space(db, self._space_name)
        if space is None or space.dimensions != dimensions:
            # A random id, so that no process takes what it has cached of an earlier space for this one's.
            space = Space(secrets.randbits(47), dimensions)
            vectors.renew_space(db, self._space_name, space)
        return space

    def _cursors(self, partitions: Sequence[str] | None) -> tuple[Space | None, dict[str, Cursor]]:
        """Return the model's vector space, if it exists, and how far each partition has been embedded in it."""
        wanted = self._items.query(backlog.partitions) if partitions is None else partitions

        def read(db: apsw.Connection) -> tuple[Space | None, dict[str, Cursor]]:
            space = vectors.find_space(db, self._space_name)
            return space, vectors.cursors(db, space, wanted)

        return self._view.query(read)

    def _tenant_of(self, partition: str) -> str:
        bound = self._log.head(partition)
        return bound.envelope.tenant if bound else partition

    def _embed(self, texts: list[str]) -> Any:
        """Return the model's vectors for these texts, checked, and scaled to length 1."""
        import numpy as np

        try:
            found = np.array(list(self.embedder.embed(texts)), np.float32)
        except Exception as error:
            # Another library's message may quote the text, so only ours is passed on.
            logs.info("embedder_failed", error=type(error).__name__)
            cause = str(error) if isinstance(error, Unavailable) else f"The embedder raised {type(error).__name__}."
            raise EmbedderFailed(f"{cause} Nothing is lost: vectors catch up once it works.") from error
        if found.ndim != 2 or len(found) != len(texts) or not found.size or not np.isfinite(found).all():
            raise EmbedderFailed("The embedder must return one vector of finite numbers for each text.")
        return found / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), np.float32(1e-30))

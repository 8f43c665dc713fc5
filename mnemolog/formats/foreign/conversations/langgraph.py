"""The file of LangGraph's `SqliteSaver`. Every checkpoint repeats the messages before it; each is read once."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw
from msgspec.msgpack import Ext

from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.formats.foreign.conversations.langchain_values import SNAPSHOT, decode, is_message, message_of
from mnemolog.formats.foreign.conversations.reader import Fields, File, Turn, conversation_format, optional, shaped

_CHANNEL = "messages"
_COLUMNS = {"thread_id", "checkpoint_ns", "checkpoint_id", "parent_checkpoint_id", "type", "checkpoint"}
_THREAD = "thread_id = ? AND checkpoint_ns = ''"
_BUSY_MILLISECONDS = 5000


@contextmanager
def _database(path: Path) -> Iterator[apsw.Connection]:
    # With no journal beside it the file is whole, and `immutable` keeps SQLite from creating one in the user's folder.
    path = path.resolve()
    in_use = any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-journal"))
    uri = path.as_uri() + ("" if in_use else "?immutable=1")
    try:
        with closing(apsw.Connection(uri, flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)) as database:
            database.set_busy_timeout(_BUSY_MILLISECONDS)
            database.execute("PRAGMA trusted_schema = OFF; BEGIN")
            yield database
    except apsw.BusyError:
        raise Unavailable("the file is locked. Stop the program that is writing to it, and try again.") from None
    except (apsw.Error, UnicodeDecodeError) as error:
        raise Invalid(f"this can't be read as SqliteSaver's file ({error}). Check that it is complete.") from None


def _has_checkpoints(database: apsw.Connection) -> bool:
    query = "SELECT c.name FROM sqlite_schema s, pragma_table_info(s.name) c WHERE s.name = ? AND s.type = 'table'"
    return {name for (name,) in database.execute(query, ("checkpoints",))} >= _COLUMNS


def _recognise(file: File) -> bool:
    with _database(file.path) as database:
        return _has_checkpoints(database)


def _turns(file: File) -> Iterator[Turn]:
    file.within = ""
    with _database(file.path) as database:
        if not _has_checkpoints(database):
            raise Invalid("the database has no table of checkpoints. Name the file that SqliteSaver wrote.")
        for (name,) in database.execute("SELECT DISTINCT thread_id FROM checkpoints ORDER BY 1").fetchall():
            file.within = within = f"thread {name!r}"
            thread = _Thread(database, str(name))
            for id, parent in thread.branch():
                file.within = f"{within}, checkpoint {id}"
                thread.read(id, parent)
            for turn in thread.turns.values():
                file.within = f"{within}, message {turn.id!r}"
                yield turn


class _Thread:
    def __init__(self, database: apsw.Connection, name: str) -> None:
        self._database = database
        self._name = name
        self._opened: dict[bytes, tuple[str | None, Fields | None]] = {}
        self._unnamed: dict[tuple[bytes, int], str] = {}
        self._origin: tuple[Fields, ...] = ()  # of the checkpoint being read
        self._has_metadata = bool(
            database.execute("SELECT 1 FROM pragma_table_info('checkpoints') WHERE name = 'metadata'").fetchall()
        )
        self.turns: dict[str, Turn] = {}

    def branch(self) -> list[tuple[str, str | None]]:
        """The newest checkpoint and its ancestors, oldest first. Ids sort by time."""
        query = f"SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints WHERE {_THREAD} ORDER BY 1"
        parents = {str(id): parent and str(parent) for id, parent in self._database.execute(query, (self._name,))}
        branch, id = [], next(reversed(parents), None)
        while id is not None and id in parents:
            branch.append((id, parents.pop(id)))
            id = branch[-1][1]
        return branch[::-1]

    def read(self, id: str, parent: str | None) -> None:
        query = f"SELECT type, checkpoint FROM checkpoints WHERE {_THREAD} AND checkpoint_id = ?"
        rows = self._database.execute(query, (self._name, id)).fetchall()
        if len(rows) != 1:
            raise Invalid("the checkpoint's id is damaged, or is there twice. Restore the file from a backup.")
        checkpoint = shaped(decode(*rows[0]), dict, "the checkpoint")
        values, at = optional(checkpoint, "channel_values", dict), checkpoint.get("ts")
        state = {channel: value for channel, value in values.items() if not isinstance(value, list)}
        self._origin = ({"metadata": self._metadata(id)}, state)
        held = values.get(_CHANNEL)
        snapshot = isinstance(held, Ext) and held.code == SNAPSHOT
        if snapshot and not self.turns:
            values[_CHANNEL] = decode("msgpack", values[_CHANNEL].data)
        elif snapshot or held is None:  # a DeltaChannel keeps only what each step wrote
            self._take(self._writes(parent), id, at, whole=False)
        elif not isinstance(held, list):
            raise Invalid(f'"{_CHANNEL}" is not a list of messages. Export this thread as JSON Lines instead.')
        for channel, value in values.items():
            if isinstance(value, list) and value and (channel == _CHANNEL or is_message(value[0])):
                self._take(value, id, at, whole=True)

    def _metadata(self, checkpoint: str) -> object:
        """LangGraph copies the `configurable` values of a call here, such as its `user_id`."""
        query = f"SELECT CAST(metadata AS TEXT) FROM checkpoints WHERE {_THREAD} AND checkpoint_id = ?"
        text = self._database.execute(query, (self._name, checkpoint)).get if self._has_metadata else None
        try:
            return json.loads(text or "{}")
        except (ValueError, RecursionError):
            raise Invalid("the checkpoint's metadata is not JSON. Restore the file from a backup.") from None

    def _writes(self, checkpoint: str | None) -> list[object]:
        query = f"SELECT type, value FROM writes WHERE {_THREAD} AND checkpoint_id = ? AND channel = ? ORDER BY rowid"
        rows = self._database.execute(query, (self._name, checkpoint, _CHANNEL)).fetchall()
        written = [decode(*row) for row in rows if row[0] != "null"]
        return [item for value in written for item in _listed(value)]

    def _take(self, items: list[object], checkpoint: str, at: object, *, whole: bool) -> None:
        """A message keeps the place and time of its first appearance, and the words of its last."""
        repeats: Counter[bytes] = Counter()
        for item in items:
            packed = bytes(item.data) if isinstance(item, Ext) else repr(item).encode()
            if packed not in self._opened:
                self._opened[packed] = message_of(item)
            id, message = self._opened[packed]
            if id is None:
                repeats[packed] += 1
                id = f"{checkpoint}:{len(self.turns)}"
                id = self._unnamed.setdefault((packed, repeats[packed]), id) if whole else id
            known = self.turns.get(id)
            if message and (known is None or known.message is not message):
                first_at, origin = (known.at, known.origin) if known else (at, self._origin)
                self.turns[id] = Turn(self._name, id, first_at, message, origin=origin)


def _listed(value: object) -> list[object]:
    """A step may write one message or several, and a (role, text) pair is stored as a list too."""
    is_pair = isinstance(value, list) and len(value) == 2 and value[0] in ("user", "human", "assistant", "ai", "system")
    return value if isinstance(value, list) and not is_pair else [value]


READER = conversation_format("langgraph", "LangGraph SQLite checkpoint files", _recognise, _turns)

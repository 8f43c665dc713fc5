"""Filling a schema out of sight, so that the log appears under its name whole.

Meanwhile the tables are in a schema of their own. In their place stands a view that refuses every read, so the database
itself keeps nodes from using half a log, and from starting an empty one there.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from hashlib import sha256

from psycopg.sql import SQL, Identifier

from mnemolog.domain.errors import Conflict
from mnemolog.domain.events import Mark
from mnemolog.infrastructure.postgres import standby
from mnemolog.infrastructure.postgres.recorder import Purge, Recorder
from mnemolog.infrastructure.postgres.server import Connection, Server

_GUARD = """
CREATE FUNCTION unfinished_migration() RETURNS TABLE (topic text, state bytea, notification_id bigint)
    LANGUAGE plpgsql AS $$ BEGIN RAISE 'a migration into it has not finished: run mnemolog migrate again'; END $$;
CREATE VIEW events AS SELECT * FROM unfinished_migration();
CREATE VIEW bodies AS SELECT 0::bigint AS position, NULL::bytea AS body, 0::bigint AS purged_by;
CREATE VIEW write_lock AS SELECT FROM events;
"""
_UNGUARD = "DROP VIEW write_lock, bodies, events; DROP FUNCTION unfinished_migration"
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = %s"
_END = 'SELECT notification_id, sha256(state) FROM "{}".events ORDER BY notification_id DESC LIMIT 1'


class StagedSchema:
    def __init__(self, url: str, server: Server) -> None:
        self._server, self._recorder = server, Recorder(server)
        self.name = f"migrating_{sha256(server.schema.encode()).hexdigest()[:16]}"
        self.url = f"{url}{'&' if '?' in url else '?'}schema={self.name}"
        self.description = f"the schema {server.schema} of {server.description}"

    def hide(self, accept: Callable[[Mark], bool]) -> bool:
        """Move any log that is there into the staging schema, and put the guard in its place.

        `accept` is given that log's end. It raises, or says whether there is more to copy. If there is not, nothing is
        hidden and this returns False.
        """
        with self._server.connection() as db, db.transaction():
            db.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", (self._recorder.channel,))  # as `create` does
            if db.execute("SELECT to_regproc('unfinished_migration')").fetchall()[0][0]:
                if _tables(db, self.name):
                    accept(_end(db, self.name))
                return True
            if self._recorder.exists(db):
                db.execute("LOCK write_lock IN EXCLUSIVE MODE")
                if not accept(_end(db, self._server.schema)):
                    return False
            elif _tables(db, self._server.schema):
                raise Conflict(f"There are other tables in {self.description}. Name a new schema with ?schema=.")
            self._server.ensure_schema(db)
            db.execute(f"CREATE SCHEMA {self.name}")
            _move(db, self._server.schema, self.name)
            db.execute(_GUARD)
            return True

    def purge(self, order: int, positions: list[int]) -> None:
        """Purge bodies from the staged tables, in a way that is safe to repeat.

        The log's own write is not used, because it can't tell whether a commit that added no event was lost.
        """

        def work(db: Connection) -> None:
            recorder.lock(db)
            recorder.commit(db, [Purge(order, positions)])

        with closing(Server(self.url)) as staged:
            recorder = Recorder(staged)
            staged.retrying(work)

    def publish(self) -> None:
        with self._server.connection() as db, db.transaction():
            db.execute(_UNGUARD)
            _move(db, self.name, self._server.schema)
            db.execute(f"DROP SCHEMA {self.name}")
        standby.confirm(self._server)


@contextmanager
def staged_schema(url: str) -> Iterator[StagedSchema]:
    """Reserve a schema for a migration. Raise `Conflict` if another process has done so."""
    with closing(Server(url)) as server, server.translated(), closing(server.connect()) as db:
        staged = StagedSchema(url, server)
        if not db.execute("SELECT pg_try_advisory_lock(hashtext(%s))", (staged.name,)).fetchall()[0][0]:
            raise Conflict(f"Another process is migrating into {staged.description}. Wait for it.")
        yield staged


def _tables(db: Connection, schema: str) -> list[str]:
    return [name for (name,) in db.execute(_TABLES, (schema,))]


def _end(db: Connection, schema: str) -> Mark:
    return Mark._make(db.execute(_END.format(schema)).fetchall()[0])


def _move(db: Connection, source: str, target: str) -> None:
    """Move a log's tables to another schema. Their indexes, triggers and grants go with them."""
    if tables := _tables(db, source):
        for table in tables:
            db.execute(SQL("ALTER TABLE {} SET SCHEMA {}").format(Identifier(source, table), Identifier(target)))
        db.execute(f'ALTER FUNCTION "{source}".refuse SET SCHEMA "{target}"')

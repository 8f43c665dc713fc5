"""Telling one copy of a log on PostgreSQL from another."""

from mnemolog.infrastructure.blob_places import identity_from
from mnemolog.infrastructure.postgres.server import Server

# A table keeps its oid when it is rewritten or moved to another schema, and on a standby. A dump that is restored, like
# a restore of ours, makes a new table.
_IDENTITY = """SELECT system_identifier::text, database.oid::bigint, 'events'::regclass::oid::bigint
    FROM pg_control_system(), pg_database AS database WHERE datname = current_database()"""


def identity_of_schema(server: Server) -> str:
    """A name that all nodes of a store share, and that no other schema or database has."""
    return identity_from(*server.retrying(lambda db: db.execute(_IDENTITY).fetchall())[0])

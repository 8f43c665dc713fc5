"""Reading a PostgreSQL URL. No part of one that is malformed is ever repeated, since any part may be the password."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from mnemolog.domain.errors import Invalid

_DEFAULT_SCHEMA = "mnemolog"
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,39}")
# With a bare @, / or ? in a password, libpq would take the rest of it for a host, a port or a database, and quote it.
_ADDRESS = re.compile(r"postgres(ql)?://([^@/]*@)?[^@]*")
_PORTS = re.compile(r"[0-9,]*")


def parsed(url: str) -> tuple[dict[str, Any], str]:
    """Return libpq's options, and the value of `schema`, which is an option of our own."""
    found = None
    with suppress(psycopg.Error, ValueError):  # these hold the URL, so they must not become our error's context
        found = _split(url)
    if found is None:
        raise Invalid(
            "This is no PostgreSQL URL. It looks like postgresql://user:password@host:5432/db?option=value. "
            "Percent-encode any of @ / ? & % in the password."
        )
    if not _SCHEMA.fullmatch(found[1]):
        raise Invalid("The URL's schema= must be up to 40 lower-case letters, digits and underscores, and not pg_...")
    return found


def _split(url: str) -> tuple[dict[str, Any], str] | None:
    address, _, query = url.partition("?")
    if "\0" in url or not _ADDRESS.fullmatch(address):
        return None
    given = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True, strict_parsing=True, errors="strict"))
    schema = given.pop("schema", _DEFAULT_SCHEMA)
    options = conninfo_to_dict(f"{address}?{urlencode(given, quote_via=quote)}")
    return (options, schema) if _PORTS.fullmatch(str(options.get("port", ""))) else None

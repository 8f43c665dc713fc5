"""The fields of a message, whatever the format: their names, their types and their defaults."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from mnemolog.domain.errors import Invalid
from mnemolog.formats.json_text import parse
from mnemolog.formats.times import Times

_PLAIN = frozenset({"session", "user", "role", "content", "name", "at", "metadata"})
_KNOWN = _PLAIN | {"subjects", "classification", "purposes", "trust", "tool_calls", "tool_call_id", "messages"}
# Who may see a message must not be lost because it was said once, for the whole conversation.
_INHERITED = ("session", "user", "subjects", "classification", "purposes", "trust")
_ROLES = frozenset({"system", "developer", "user", "assistant", "tool", "function"})
_IN_PLACE_OF_CONTENT = ("tool_calls", "function_call", "refusal", "audio")


@dataclass(frozen=True, slots=True)
class Conversation:
    ordinal: int
    fields: dict[str, Any] | None  # None for a bare list, which may also be an array of plain rows


Entry = tuple[Any, Conversation | None]


def known_key(key: str) -> str | None:
    key = key.strip().lower().replace(" ", "_").replace("-", "_")
    return key if key in _KNOWN else None


def canonical(fields: dict[str, Any]) -> dict[str, Any]:
    """Respell the known keys, and leave the others as they are."""
    if _KNOWN.issuperset(fields):
        return fields
    respelled = {}
    for key, value in fields.items():
        name = known_key(key) or key
        if name in respelled:
            raise Invalid(f"two keys both mean {name!r}. Rename or remove one.")
        respelled[name] = value
    return respelled


def accept_plain(row: Any) -> bool:
    """Finish a row in place if it is already clean. This only saves time: `Rows.finish` would give the same."""
    try:
        if not (
            _PLAIN.issuperset(row)
            and "content" in row
            and row["session"].strip()
            and row["role"] in _ROLES
            and row.get("user", "-").strip()
            and row.get("name", "-").strip()
            and ("metadata" not in row or type(row["metadata"]) is dict)
        ):
            return False
        if "at" in row:
            at = datetime.fromisoformat(row["at"])
            if at.tzinfo is not UTC:
                return False
            row["at"] = at
    except (AttributeError, KeyError, TypeError, ValueError):
        return False
    return True


class Rows:
    def __init__(
        self, *, session: str | None, may_lack_user: bool, times: Times, name_session: Callable[[Conversation], str]
    ) -> None:
        """`may_lack_user` says that the importer has decided what becomes of a row whose `user` is empty."""
        self._session = session
        self._may_lack_user = may_lack_user
        self._times = times
        self._name_session = name_session
        self._list: tuple[Conversation, bool] | None = None  # the current bare list; whether its rows name sessions

    def finish(self, value: object, conversation: Conversation | None) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise Invalid(f'this is {_kind(value)}, not a message. Write {{"role": ..., "content": ...}}.')
        row = canonical(value)
        _require_role_and_content(row)
        if conversation and conversation.fields:
            _inherit(row, conversation.fields)
        row["session"] = self._session_of(row, conversation)
        self._settle_user(row)
        for key in ("name", "at", "subjects", "metadata", "classification", "purposes", "trust"):
            if _blank(row.get(key)):
                row.pop(key, None)
        _check_optional(row)
        if "at" in row:
            row["at"] = self._times.read(row["at"])
        return row

    def _session_of(self, row: dict[str, Any], conversation: Conversation | None) -> str:
        named = not _blank(row.get("session"))
        if self._session is None and conversation and conversation.fields is None:
            # A list in which only some rows name a session has lost the others' names: don't invent one.
            if self._list is None or self._list[0] is not conversation:
                self._list = conversation, "session" in row
            if self._list[1] != named:
                raise Invalid("only some rows of this list name a session. Name the others' with --session.")
        if named:
            return _identifier("session", row["session"])
        if self._session is not None:
            return self._session
        if conversation is None:
            raise Invalid('the row names no session. Add a "session" field, or name one with --session.')
        return self._name_session(conversation)

    def _settle_user(self, row: dict[str, Any]) -> None:
        if not _blank(row.get("user")):
            row["user"] = _identifier("user", row["user"])
        elif self._may_lack_user:
            row.pop("user", None)
        elif "user" in row:
            raise Invalid(
                "the user is empty, and a message with no user is visible to the whole project. "
                "Fill it in, name the user of such rows with --user, or give --shared if they are for everyone."
            )


def _require_role_and_content(row: dict[str, Any]) -> None:
    role = row.get("role")
    if _blank(role):
        raise Invalid('the row has no "role". Add one, such as "user" or "assistant".')
    if not isinstance(role, str):
        raise Invalid(f'"role" is {_kind(role)}. Write it as text, such as "user" or "assistant".')
    if (usual := role.strip().lower()) in _ROLES:  # providers refuse "User"
        row["role"] = usual
    if "content" not in row:
        if not any(key in row for key in _IN_PLACE_OF_CONTENT):
            raise Invalid('the row has no "content". Put the text of the message there.')
        row["content"] = None


def _inherit(row: dict[str, Any], fields: dict[str, Any]) -> None:
    for key in _INHERITED:
        if key in fields and _blank(row.get(key)):
            row[key] = fields[key]


def _check_optional(row: dict[str, Any]) -> None:
    if "name" in row:
        row["name"] = _identifier("name", row["name"])
    if "subjects" in row:
        if not isinstance(row["subjects"], list):
            raise Invalid(f'"subjects" is {_kind(row["subjects"])}. Write a list of users, such as ["ada"].')
        row["subjects"] = [_identifier("subject", subject) for subject in row["subjects"]]
    if isinstance(cell := row.get("purposes"), str):  # as a table has them
        listed = (
            parse(cell)
            if cell.startswith("[")
            else [name.strip() for name in re.split("[;|,\n]", cell) if name.strip()]
        )
        row["purposes"] = listed
    if not isinstance(row.get("purposes", []), list):
        raise Invalid(f'"purposes" is {_kind(row["purposes"])}. Write a list, such as ["billing"].')
    if not isinstance(row.get("metadata", {}), dict):
        raise Invalid(f'"metadata" is {_kind(row["metadata"])}. Write an object, such as {{"source": "chat"}}.')


def _identifier(what: str, value: object) -> str:
    if isinstance(value, str) and value.strip():
        return value
    if type(value) is int:
        return str(value)
    # Data frames write 7 as 7.0. Past 2**53 a float has lost digits, and two users could share it.
    if isinstance(value, float) and abs(value) < 2**53:
        return str(int(value) if value.is_integer() else value)
    raise Invalid(f"the {what} is {_kind(value)}. Write it as text or a whole number.")


def _blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _kind(value: object) -> str:
    if _blank(value):
        return "empty"
    kinds = {dict: "an object", list: "a list", str: "text", bool: "true or false", float: "a floating-point number"}
    return kinds.get(type(value), "a number")

"""Whose an imported row is. What has no user is read by the whole project, so a doubt is an error, never a guess."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from mnemolog.domain.errors import Invalid
from mnemolog.domain.field_names import kind_of, squashed
from mnemolog.domain.values import check_name

NO_FIELD = "none"
"""As a `user_field`, it says that no field but a message's own `user` names a user."""

_OF_THE_ROW = ("description", "wrapper")
_DEPTH = 4
_OPTIONS = "--user-field {name} (in Python, user_field={name!r})"


class _Field(NamedTuple):
    path: str
    value: Any
    is_certain: bool


class Owners:
    """Decides the user of each row of one import.

    `user` is the user of rows that name none. `user_field` is the field that names users, if the importer said so.
    `shared` lets rows that name no user go to the project. `group` is one more field that may tell users apart.
    """

    _TO_SHARE = "--shared (in Python, shared=True)"

    def __init__(
        self, user: str | None, user_field: str | None = None, shared: bool = False, *, group: str | None = None
    ) -> None:
        if not isinstance(shared, bool):
            raise Invalid("shared must be True or False.")
        self._user, self._shared, self._group = user, shared, group
        self._chosen = None if user_field is None else check_name(user_field, "user_field")
        self._first_values: dict[tuple[str, str | None], Any] = {}
        self._kinds_seen: set[bool] = set()

    def user_of(self, stated: str | None, *places: Mapping[str, Any]) -> str | None:
        """`stated` is the user that the format itself gives. `places` are the row and the objects around it."""
        if self._chosen == NO_FIELD:
            return stated or self._user
        user = self._named_user(stated, places)
        if isinstance(user, str) and user != user.strip() and user != self._user:
            raise Invalid(
                f"The user {user!r} begins or ends with white space. That would be another user than {user.strip()!r}, "
                "whose erasure would miss this row. Remove the white space."
            )
        return user

    def _named_user(self, stated: str | None, places: tuple[Mapping[str, Any], ...]) -> str | None:
        if self._chosen is not None:
            return self._chosen_user(self._chosen, stated, places)
        if stated is not None and len(places) == 1 and _has_no_user_id(places[0]):  # most rows: this only saves time
            return stated
        fields = [field for place in places for field in _user_fields(place)]
        if stated is not None:
            self._require_one_person(stated, fields)
            return stated
        if user := _agreed([field for field in fields if field.is_certain]):
            return user
        self._require_no_doubt(fields, places)
        return self._user

    def require_alike(self, user: str | None) -> None:
        """Call it for each row. Where some rows have a user, one that has none has more likely lost it."""
        self._kinds_seen.add(user is None)
        if len(self._kinds_seen) > 1 and not self._shared:
            this, earlier = ("no user", "one") if user is None else ("a user", "none")
            raise Invalid(
                f"This row names {this}, and an earlier one names {earlier}. The whole project can read a row with no "
                f"user. Fill the users in, or give {self._TO_SHARE} if such rows are for everyone."
            )

    def _chosen_user(self, chosen: str, stated: str | None, places: tuple[Mapping[str, Any], ...]) -> str | None:
        found = [field for place in places for field in _fields_called(squashed(chosen), place)]
        if wrong := next((f for f in found if not _is_blank(f.value) and _as_name(f.value) is None), None):
            raise Invalid(f"The field {wrong.path!r} is to name the user. Write it as text or a whole number.")
        user = _agreed(found) or stated or self._user
        if user is None and not self._shared:
            raise self._without_user(f"The field {chosen!r} is missing or empty")
        return user

    def _require_one_person(self, stated: str, fields: list[_Field]) -> None:
        """A `user` may be a display name, which two people can share."""
        for field in fields:
            name = _as_name(field.value) if field.is_certain and field.path != "user" else None
            if name and self._first_values.setdefault(("user_id", stated), name) != name:
                raise _ambiguous(field.path, f"differs between the rows of user {stated!r}")

    def _require_no_doubt(self, fields: list[_Field], places: tuple[Mapping[str, Any], ...]) -> None:
        for field in fields:
            if not _is_blank(field.value):
                if self._user is None:
                    raise _ambiguous(field.path, "may name a user, and the whole project can read a row with no user")
                self._require_one_value(field.path, field.value)
            elif field.is_certain and self._user is None and not self._shared:
                raise self._without_user(f"The field {field.path!r} is empty")
        for place in places:
            if self._group is not None and self._group in place:
                self._require_one_value(self._group, place[self._group])

    def _without_user(self, what: str) -> Invalid:
        return Invalid(
            f"{what}, and the whole project can read a row with no user. Fill it in, name the user of such rows with "
            f"--user, or give {self._TO_SHARE} if they are for everyone."
        )

    def _require_one_value(self, path: str, value: object) -> None:
        if self._first_values.setdefault((squashed(path), None), value) != value:
            raise _ambiguous(path, "has several values, so the rows may belong to several users")


class RunOwners(Owners):
    """Runs are stored for the importer's own user, so one that names another is refused, and not moved."""

    _TO_SHARE = _OPTIONS.format(name=NO_FIELD)

    def require_own(self, *places: Mapping[str, Any]) -> None:
        """`places` are the run's own fields, and its messages."""
        # What a benchmark keeps under `info` names only a simulated customer.
        places = tuple({key: value for key, value in place.items() if key != "info"} for place in places)
        if (user := self.user_of(None, *places)) != self._user:
            fields = (f.path for place in places for f in _user_fields(place) if _as_name(f.value) == user)
            goes_to = "the whole project" if self._user is None else f"user {self._user!r}"
            raise Invalid(
                f"The run's {self._chosen or next(fields)!r} names user {user!r}, but it would be stored for "
                f"{goes_to}. Import each user's runs from a file of their own, with --user (in Python, on that user's "
                f"memory). To store it here all the same, give {_OPTIONS.format(name=NO_FIELD)}."
            )


def _ambiguous(path: str, why: str) -> Invalid:
    return Invalid(
        f"The field {path!r} {why}. If it names each row's user, give {_OPTIONS.format(name=path)}. "
        f"If it doesn't, give --user-field {NO_FIELD}."
    )


def _agreed(fields: list[_Field]) -> str | None:
    named = {name: field.path for field in fields if (name := _as_name(field.value))}
    if len(named) > 1:
        one, other = list(named.values())[:2]
        raise Invalid(
            f"The fields {one!r} and {other!r} of this row, or of its conversation, name different users. "
            "Correct one, or name the one that counts with --user-field (in Python, user_field=)."
        )
    return next(iter(named), None)


def _has_no_user_id(row: Mapping[str, Any]) -> bool:
    metadata = row.get("metadata")
    return _are_plain(tuple(row), "metadata") and (not isinstance(metadata, dict) or _are_plain(tuple(metadata), None))


@lru_cache(maxsize=16)
def _are_plain(keys: tuple[object, ...], but_for: str | None) -> bool:
    """Whether no key, but for the one named, is a `user_id` or may hold one. A file's rows mostly share their keys."""
    return all(key == but_for or kind_of(key) not in ("user_id", *_OF_THE_ROW) for key in keys)


def _user_fields(place: Mapping[str, Any], path: tuple[str, ...] = (), describes_row: bool = True) -> Iterator[_Field]:
    """The row's content and its tool calls are never searched. All of a description is."""
    is_in_description = bool(path) and kind_of(path[0]) == "description"
    for key, value in place.items():
        if not isinstance(key, str) or isinstance(value, bool):
            continue
        kind = kind_of(key)
        # An id is whatever its object is: author.id is read as author_id.
        if kind in ("user_id", "doubtful") or (path and kind_of(f"{path[-1]}.{key}") == "doubtful"):
            is_own = describes_row and (kind == "user_id" or (not path and squashed(key) == "user"))
            yield _Field(".".join((*path, key)), value, is_own and (_is_blank(value) or _as_name(value) is not None))
        elif isinstance(value, dict) and len(path) < _DEPTH and (kind != "content" or is_in_description):
            # In an object such as metadata.reply_to, a user_id may be someone else's.
            yield from _user_fields(value, (*path, key), describes_row and kind in _OF_THE_ROW)


def _fields_called(wanted: str, place: Mapping[str, Any], prefix: str = "") -> Iterator[_Field]:
    """By its path, such as `customer.id`, or by its name alone where that is in the row or in a description of it."""
    for key, value in place.items():
        if isinstance(key, str) and wanted == squashed(key):
            yield _Field(prefix + key, value, True)
        elif isinstance(key, str) and isinstance(value, dict) and prefix.count(".") < _DEPTH:
            if wanted.startswith(squashed(key)):
                yield from _fields_called(wanted.removeprefix(squashed(key)), value, f"{prefix}{key}.")
            elif kind_of(key) in _OF_THE_ROW:
                yield from _fields_called(wanted, value, f"{prefix}{key}.")


def is_user_id(key: str) -> bool:
    """Whether a field of this name is taken to name its row's user."""
    return kind_of(key) == "user_id"


def _is_blank(value: object) -> bool:
    return value is None or value == [] or value == {} or (isinstance(value, str) and not value.strip())


def _as_name(value: object) -> str | None:
    if isinstance(value, str):
        return value if value.strip() else None
    # Data frames write 7 as 7.0. Past 2**53 a float has lost digits, and two users could share it.
    if type(value) is int or (isinstance(value, float) and value.is_integer() and abs(value) < 2**53):
        return str(int(value))
    return None

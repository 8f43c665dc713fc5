"""Checks that turn callers' arguments into the domain's terms, before any lock is taken."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, Final

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.errors import Invalid
from mnemolog.domain.filters import compile_filter
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.labels import CLASSIFICATIONS, SCOPES, TRUSTS, Trust
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import Change
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.domain.timeline import require_current
from mnemolog.domain.times import duration_micros, optional_micros
from mnemolog.domain.values import check_choice, check_count, check_metadata, check_name, check_names, check_text
from mnemolog.projections.items.gate import Selection
from mnemolog.projections.items.rows import KINDS


@recorded_as("Omitted")
class Omitted(Enum):
    """The default of an argument for which None is an error."""

    OMITTED = "omitted"

    def __repr__(self) -> str:
        return "<omitted>"


OMITTED: Final = Omitted.OMITTED


def optional_name(name: object, what: str) -> str | None:
    return None if name is OMITTED else check_name(name, what)


def optional_count(value: object, what: str) -> int | None:
    return None if value is None else check_count(value, what)


def optional_trust(value: object, what: str) -> Trust | None:
    return None if value is None else check_choice(value, what, TRUSTS)


def share(value: object, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise Invalid(f"{what} must be a number from 0 to 1.")
    return float(value)


def change(**given: Any) -> Change:
    """Check what a caller says about a record. Each keyword is a field of `Change`, and None means left out."""
    return Change(**{name: _CHANGE[name](value, name) for name, value in given.items() if value is not None})


def change_from(parameters: Mapping[str, Any]) -> Change:
    """Pass an operation's `locals()`. Those of its parameters that are fields of `Change` are checked and kept."""
    return change(**{name: value for name, value in parameters.items() if value is not None and name in _CHANGE})


def record_text(text: object, what: str = "text") -> str:
    checked = check_text(text, what)
    limits.enforce("The record", len(checked), limits.RECORD_BYTES, "characters", "Split it.")
    return checked


def graph_name(value: object, what: str) -> str:
    if not (name := check_name(value, what)).strip():
        raise Invalid(f"{what} is blank. Give a name.")
    return name


def triple(value: object, what: str = "triple") -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or len(value) not in (0, 3):
        raise Invalid(f"{what} must be three strings: (subject, relation, object).")
    parts = zip(("subject", "relation", "object"), value, strict=False)
    return tuple(graph_name(part, f"The {what}'s {role}") for role, part in parts)


def reason(value: object) -> str | None:
    return None if value is None else record_text(value, "reason") or None


_CHANGE: dict[str, Any] = {
    "text": record_text,
    "key": check_name,
    "scope": lambda value, what: check_choice(value, what, SCOPES),
    "classification": lambda value, what: check_choice(value, what, CLASSIFICATIONS),
    "purposes": check_names,
    "trust": optional_trust,
    "importance": share,
    "form": lambda value, what: value,
    "triple": triple,
    "entities": lambda value, what: tuple(graph_name(name, "An entity") for name in check_names(value, what)),
    "supersedes": check_names,
    "subjects": check_names,
    "sources": check_names,
    "valid_from": optional_micros,
    "valid_until": optional_micros,
    "ttl": duration_micros,
    "metadata": lambda value, what: check_metadata(value),
    "expected_version": check_count,
}


def selection(
    *,
    kinds: Sequence[str] | None = None,
    where: object = None,
    scope: object = None,
    min_trust: object = None,
    **times: Any,
) -> Selection:
    return Selection(
        kinds=None if kinds is None else tuple(check_choice(k, "A kind", KINDS) for k in check_names(kinds, "kinds")),
        where=compile_filter(where),
        scope=None if scope is None else check_choice(scope, "scope", SCOPES),
        min_trust=optional_trust(min_trust, "min_trust"),
        **{name: optional_micros(moment, name) for name, moment in times.items()},  # type: ignore[arg-type]
    )


def page_position(streams: Streams, access: Access, after: object, what: str) -> int:
    """Where the page after an item starts. `after` is the item, or its id."""
    if after is None:
        return 0
    version = getattr(after, "version", 1 if what == "session" else None)
    item_id = getattr(after, "id", after)
    if version is not None and parse_reference(item_id)[1] is None:
        item_id = f"{item_id}.{version}"
    return require_current(streams, access, item_id, what, access.now).position


def message_version(message_id: object, session: str, what: str) -> int:
    stream, version = parse_reference(getattr(message_id, "id", message_id))
    if stream != session or version is None:
        raise Invalid(f"{what} must be the id of a message of this session.")
    return version

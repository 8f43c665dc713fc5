"""Shapes that several operations share. Their times and durations sit in mappings, where no annotation shows them."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import msgspec

from mnemolog.domain.errors import Invalid
from mnemolog.domain.messages import as_fields, each_checked, new_message
from mnemolog.domain.times import to_datetime
from mnemolog.domain.values import check_json
from mnemolog.engine.wire import Shape


def message_to_sent(message: object) -> dict[str, Any]:
    fields = as_fields(message)
    checked = new_message(dict(fields))
    if checked.at is not None:
        fields["at"] = to_datetime(checked.at)
    return fields | {name: list(fields[name]) for name in ("subjects", "purposes") if fields.get(name) is not None}


def message_from_sent(fields: dict[str, Any]) -> dict[str, Any]:
    try:
        return fields if fields.get("at") is None else fields | {"at": msgspec.convert(fields["at"], datetime)}
    except msgspec.ValidationError:
        raise Invalid("A message's 'at' must be a time such as 2026-01-31T09:00:00Z.") from None


def period_from_sent(period: Any) -> Any:
    """Text that is no ISO 8601 duration, such as "forever", stays as it is."""
    try:
        return msgspec.convert(period, timedelta)
    except msgspec.ValidationError:
        return period


def _keep_to_sent(keep: object) -> object:
    if keep is not None and not isinstance(keep, timedelta | str):
        raise Invalid(f"keep must be a timedelta, not {type(keep).__name__}.")
    return keep


def _rules_to_sent(rules: Any) -> list[dict[str, Any]]:
    if not isinstance(rules, list | tuple):
        raise Invalid(f"The rules must be a list, not {type(rules).__name__}.")
    sent = []
    for rule in rules:
        fields = msgspec.structs.asdict(rule) if isinstance(rule, msgspec.Struct) else rule
        if not isinstance(fields, Mapping):
            raise Invalid(f"A rule must be a dict, not {type(rule).__name__}.")
        _keep_to_sent(fields.get("keep"))
        check_json({**fields, "keep": None}, "A rule")
        sent.append(dict(fields))
    return sent


def _rules_from_sent(rules: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [rule | {"keep": period_from_sent(rule["keep"])} if "keep" in rule else rule for rule in rules]


MESSAGES = Shape(
    list[dict[str, Any]],
    lambda given: [*each_checked(given, message_to_sent)],
    lambda sent: [*map(message_from_sent, sent)],
)
RETENTION_RULES = Shape(list[dict[str, Any]], _rules_to_sent, _rules_from_sent)
PERIOD = Shape(str | None, _keep_to_sent, period_from_sent)

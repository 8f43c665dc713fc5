"""Options that several commands share, and how their text becomes values. Text that can't is a wrong call."""

import re
from datetime import datetime, timedelta
from typing import Annotated, Any

import msgspec
import typer

import mnemolog
from mnemolog.formats.times import Times

_DURATION = re.compile(r"([1-9][0-9]{0,6})([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def name_option(help: str, metavar: str = "NAME") -> Any:
    return typer.Option(help=help, metavar=metavar, parser=_name)


def time_option(help: str) -> Any:
    return typer.Option(help=help, metavar="TIME", parser=_time)


def duration_option(help: str) -> Any:
    return typer.Option(help=help, metavar="DURATION", parser=_duration)


def ttl_option(help: str) -> Any:
    return typer.Option(help=help, metavar="DURATION", parser=_ttl)


def pairs_option(help: str) -> Any:
    """A repeatable option, to be read with `pairs`."""
    return typer.Option(help=help, metavar="KEY=VALUE")


def pairs(given: list[str] | None, option: str) -> dict[str, Any] | None:
    """Merge `KEY=VALUE` pairs and JSON objects. A value is JSON if it can be, and otherwise text."""
    merged: dict[str, Any] = {}
    for text in given or ():
        for key, value in _pairs_in(text, option).items():
            if key in merged:
                raise typer.BadParameter(f"{key!r} is given twice. Give it once.", param_hint=option)
            merged[key] = value
    return merged if given else None


def _pairs_in(text: str, option: str) -> dict[str, Any]:
    if isinstance(whole := _json_or_text(text), dict):
        return whole
    key, equals, value = text.partition("=")
    if not key or not equals or key.lstrip().startswith("{"):
        raise typer.BadParameter(f"{text!r} is neither KEY=VALUE nor a JSON object.", param_hint=option)
    return {key: _json_or_text(value)}


def _json_or_text(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def _name(text: str) -> str:
    # An unset shell variable must not widen the scope.
    if not text:
        raise typer.BadParameter("it is empty. Give a name, or leave the option out.")
    return text


def _time(text: str) -> datetime:
    try:
        return Times(None, None, survey=tuple).read(text)
    except mnemolog.Invalid:
        raise typer.BadParameter(f"{text!r} is not a clear time. Write 2026-01-31 or 2026-01-31T09:30Z.") from None


def _duration(text: str) -> timedelta:
    if not (found := _DURATION.fullmatch(text)):
        raise typer.BadParameter(f"{text!r} is not a duration. Write it like 90s, 15m, 12h, 30d or 2w.")
    return timedelta(**{_UNITS[found[2]]: int(found[1])})


def _ttl(text: str) -> timedelta:
    return timedelta.max if text == "forever" else _duration(text)


Where = Annotated[list[str] | None, pairs_option("Only with this metadata; or a JSON filter. Repeatable.")]
ValidAt = Annotated[datetime | None, time_option("What was true at this time.")]
KnownAt = Annotated[datetime | None, time_option("What had been recorded by this time.")]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="At most this many.")]
After = Annotated[str | None, name_option("Start after this id, for the next page.", "ID")]

"""Turns the text of options into values. Text that can't be read is a wrong call, which exits with 2."""

import re
from datetime import datetime, timedelta
from typing import Any

import msgspec
import typer

import mnemolog
from mnemolog.formats.times import Times

_DURATION = re.compile(r"([1-9][0-9]{0,6})([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def name_option(help: str, metavar: str = "NAME") -> Any:
    return typer.Option(help=help, metavar=metavar, parser=parse_name)


def duration_option(help: str) -> Any:
    return typer.Option(help=help, metavar="DURATION", parser=parse_duration)


def merge_pairs(given: list[str], option: str) -> dict[str, Any]:
    """Merge `KEY=VALUE` pairs and JSON objects. A value is JSON if it can be, and otherwise text."""
    merged: dict[str, Any] = {}
    for text in given:
        for key, value in _pairs_in(text, option).items():
            if key in merged:
                raise typer.BadParameter(f"{key!r} is given twice. Give it once.", param_hint=option)
            merged[key] = value
    return merged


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


def parse_name(text: str) -> str:
    # An unset shell variable must not widen the scope.
    if not text:
        raise typer.BadParameter("it is empty. Give a name, or leave the option out.")
    return text


def parse_time(text: str) -> datetime:
    try:
        return Times(None, None, survey=tuple).read(text)
    except mnemolog.Invalid:
        raise typer.BadParameter(f"{text!r} is not a clear time. Write 2026-01-31 or 2026-01-31T09:30Z.") from None


def parse_duration(text: str) -> timedelta:
    if not (found := _DURATION.fullmatch(text)):
        raise typer.BadParameter(f"{text!r} is not a duration. Write it like 90s, 15m, 12h, 30d or 2w.")
    return timedelta(**{_UNITS[found[2]]: int(found[1])})


def parse_ttl(text: str) -> timedelta:
    return timedelta.max if text == "forever" else parse_duration(text)


def format_duration(period: timedelta) -> str:
    unit = next((unit for unit in "dhm" if not period % timedelta(**{_UNITS[unit]: 1})), "s")
    return f"{period / timedelta(**{_UNITS[unit]: 1}):g}{unit}"


def decode_json(text: str, option: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        raise typer.BadParameter("it is not JSON. Text needs its double quotes.", param_hint=option) from None

"""Days, months and years that a query names, in English, ISO and CJK spellings."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from msgspec import Struct

DAY_MICROS = 86_400_000_000
_EPOCH = date(1970, 1, 1)
_MOST_PERIODS = 4
_YEARS_BACK = 8  # a date that is given without its year may be in any of these
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY, _YEAR = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?\b", r"(?P<year>(?:19|20)[0-9]{2})\b"
_DURING = r"\b(?:in|of|during|last|this|early|late|mid|since|around|on)[ -]"
# The most exact spelling comes first. A month or a year alone needs a word before it, because "may", "June" and "2048"
# can mean other things.
_SPELLINGS = [
    re.compile(spelling)
    for spelling in (
        r"(?<![0-9])(?P<year>(?:19|20)[0-9]{2})[-/.](?P<month>[01]?[0-9])[-/.](?P<day>[0-3]?[0-9])(?![0-9])",
        r"(?:(?P<year>[0-9]{4}) ?[年년] ?)?(?P<month>[01]?[0-9]) ?[月월] ?(?:(?P<day>[0-3]?[0-9]) ?[日号號일])?",
        rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        rf"{_DURING}{_MONTH}",
        rf"{_DURING}{_YEAR}",
        r"(?P<year>[0-9]{4}) ?[年년]",
    )
]
# For each phrase, how many days before today its period starts, and how many days it lasts.
_RELATIVE = {"today": (0, 1), "yesterday": (1, 1), "this week": (6, 7), "last week": (13, 12), "last month": (60, 46)}
_RELATIVE |= {"今天": (0, 1), "昨天": (1, 1), "前天": (2, 1), "上周": (13, 12), "上个月": (60, 46)}
# "What should I cook today?" is not about what was said today.
_PAST = re.compile(r"\b(?:did|was|were|had|said|told|\w{3,}ed|yesterday|last)\b|[了过昨前上]")


class Period(Struct, frozen=True):
    start: int
    end: int


def periods_in(query: str, now: int) -> list[Period]:
    """Return the periods that a query names. Phrases such as "last week" count only if it names no date."""
    text, today = query.lower(), (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=now)).date()
    named: list[dict[str, str | None]] = []
    for spelling in _SPELLINGS:
        named += [match.groupdict() for match in spelling.finditer(text)]
        text = spelling.sub(" ", text)
    if named:
        return [period for parts in named[:_MOST_PERIODS] for period in _periods(parts, today.year)]
    relative = _RELATIVE.items() if _PAST.search(text) else ()
    return [_period(today, days, back) for words, (back, days) in relative if words in text]


def _periods(parts: dict[str, str | None], this_year: int) -> Iterator[Period]:
    year, month, day = (parts.get(name) for name in ("year", "month", "day"))
    number = (int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1) if month else None
    for each in [int(year)] if year else range(this_year - _YEARS_BACK, this_year + 1):
        with suppress(ValueError):  # no such day
            first = date(each, 1 if number is None else number, int(day or 1))
            following = date(each + number // 12, number % 12 + 1, 1) if number else date(each + 1, 1, 1)
            yield _period(first, 1 if day else (following - first).days)


def _period(day: date, days: int, back: int = 0) -> Period:
    start = ((day - _EPOCH).days - back) * DAY_MICROS
    return Period(start, start + days * DAY_MICROS)

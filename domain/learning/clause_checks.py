"""Checks that turn contracts, as callers and TOML write them, into the domain's."""

import re
import tomllib
from collections.abc import Mapping
from datetime import timedelta

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid
from mnemolog.domain.learning.contracts import KINDS, Clause, Keep, require_few
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice, check_name, check_text

TOML_CHARACTERS = 2**18
_LONGEST_DAYS = 365_000
_LINE_CHARACTERS = 4096  # tomllib's time grows with the square of a dotted key's length
_PERIOD = re.compile(r"([1-9][0-9]{0,6})\s*(minutes?|h|hours?|d|days?|w|weeks?)")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_TABLES = {"kinds": "kind", "categories": "category"}
_LAYOUT = 'Contracts go under [kinds] or [categories], such as: drafts = "7 days".'


def covered(kind: object, category: object) -> Clause:
    if (kind is None) == (category is None):
        raise Invalid("A contract is for a kind or for a category. Give exactly one of them.")
    if category is not None:
        return Clause(None, check_name(category, "category"))
    return Clause(check_choice(kind, "kind", KINDS), None)


def clause(kind: object = None, category: object = None, keep: object = None, reset_on: object = None) -> Clause:
    bare = covered(kind, category)
    what = f"the contract for {bare.describe()}"
    if keep is None and reset_on is None:
        raise Invalid(f"There is no term in {what}. Give keep, reset_on, or both.")
    trigger = None if reset_on is None else check_name(reset_on, f"reset_on in {what}")
    return Clause(*bare.covers, _keep(keep, f"keep in {what}"), trigger)


def clauses(given: object) -> tuple[Clause, ...]:
    if not isinstance(given, list | tuple):
        raise Invalid("contracts must be a list, such as [{'kind': 'message', 'keep': '30 days'}].")
    require_few(len(given))
    for number, entry in enumerate(given, 1):
        if not isinstance(entry, Mapping) or not set(entry) <= set(Clause.__struct_fields__):
            raise Invalid(f"Contract {number} must be a dict of kind or category, and keep or reset_on.")
    found: dict[object, Clause] = {}
    for one in (clause(**entry) for entry in given):
        if found.setdefault(one.covers, one) is not one:
            raise Invalid(f"There are two contracts for {one.describe()}. Keep one of them.")
    return tuple(found.values())


def from_toml(text: object) -> tuple[Clause, ...]:
    entries = []
    for table, lines in _tables(text).items():
        if table not in _TABLES or not isinstance(lines, dict):
            raise Invalid(f"{table[:60]!r} is not a table of contracts. {_LAYOUT}")
        for name, value in lines.items():
            terms = value if isinstance(value, dict) else {"keep": value}
            if unknown := sorted(set(terms) - {"keep", "reset_on"}):
                raise Invalid(f"{name[:60]!r} in [{table}] has {unknown[0][:60]!r}. Its terms are keep and reset_on.")
            entries.append({_TABLES[table]: name, **terms})
    return clauses(entries)


def _tables(given: object) -> dict[str, object]:
    if not isinstance(given, str):
        raise Invalid("Give the TOML's text. For a file, call mnemolog.load_contracts(mem, path).")
    limits.enforce("The TOML", len(given), TOML_CHARACTERS, "characters", "Check that it is the right one.")
    text = check_text(given, "The TOML").replace("\r\n", "\n").replace("\r", "\n").strip("\ufeff\x1a")
    limits.enforce("A line", max(map(len, text.split("\n"))), _LINE_CHARACTERS, "characters", "Shorten it.")
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"This is not valid TOML: {error}. {_LAYOUT}") from None
    # A file that was cut short must not lift every contract.
    if not tables:
        raise Invalid(f"The TOML is empty. {_LAYOUT} To have none, leave [kinds] with nothing under it.")
    return tables


def _keep(value: object, what: str) -> Keep:
    if value is None:
        return None
    words = value.strip().lower() if isinstance(value, str) else ""
    if words in ("forever", "for ever"):
        return "forever"
    if found := _PERIOD.fullmatch(words):
        value = timedelta(**{_UNITS[found[2][0]]: int(found[1])})
    if not isinstance(value, timedelta):
        raise Invalid(f'{what} is {repr(value)[:60]}. Write "forever", or a period such as "30 days" or "12 hours".')
    limits.enforce(what, value.days, _LONGEST_DAYS, "days", 'Write "forever" instead.')
    return duration_micros(value, what)

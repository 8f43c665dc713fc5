"""Recognising keys, tokens and card numbers in text, in time linear in its length.

A pattern can start only where a run of its own characters does, and never gives characters back, so no stretch of text
is read more than a few times. Redacting what has been redacted changes nothing, which replay relies on.
"""

import base64
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

from mnemolog.domain.encodings.archives import WHY_UNREADABLE, Allowance, Archive
from mnemolog.domain.encodings.chunks import copied, possible_texts
from mnemolog.domain.encodings.decoder import decode, encoded_again
from mnemolog.domain.errors import Conflict, Invalid
from mnemolog.domain.governance.control import Secrets

_LONGEST = 2**16  # above what any pattern can match
_CONTEXT = 16  # above what any pattern looks back at
_SHORTEST = 14
_SETTING = r"(?i:api[_-]?key|(?:secret|access)[_-]?key|client[_-]?secret|(?:access|auth|refresh)[_-]?token)"
_VALUE = r"[\w+/-]{24,4096}+={0,2}"
_ARMOUR = r"[A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
_AFTER_ESCAPE = r"(?<=\\[nrt])"  # as in a tool's arguments, which are JSON inside a string
_PATTERN = re.compile(
    rf"""
    (?=[2-6]) (?:(?<!\w)(?<!\d[.-])|{_AFTER_ESCAPE})
        (?P<card_number> \d{{4}} (?P<gap>[ -]?) (?:\d{{4}}(?P=gap)\d{{4}}(?P=gap)\d{{4}} | \d{{6}}(?P=gap)\d{{4,5}}))
        (?!\w|[.-]\d)
    | (?:(?<![\w-])|{_AFTER_ESCAPE}) (?:
        (?P<token>
            mnl_[\w-]{{43}}
            | eyJ[\w-]{{8,4096}}+ \. [\w-]{{8,16384}}+ \. [\w-]{{16,4096}}+
            | (?<=(?i:bearer)[ ]) [\w.~+/-]{{20,16384}}+ ={{0,2}})
        | (?P<api_key>
            (?:sk-|[sr]k_live_|[sr]k_test_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_|gsk_|xai-|npm_|pypi-|whsec_)
                [\w-]{{20,4096}}+
            | (?:AKIA|ASIA)[A-Z0-9]{{16}}(?!\w) | AIza[\w-]{{35}}(?![\w-])))
    | {_SETTING} ["'\\ ]{{0,4}}+ [:=] ["'\\ ]{{0,4}}+ (?P<setting>{_VALUE})
    | (?P<private_key> -----BEGIN[ ](?-x:{_ARMOUR}) (?:
        (?:[^-]|-(?!----)){{0,16384}}+ -----END[ ](?-x:{_ARMOUR})
        | (?:\s|\\{{1,4}}[nr]){{1,8}}+ [A-Za-z0-9+/=]{{16,4096}}+
          (?:(?:\s|\\{{1,4}}[nr]){{1,8}}+ [A-Za-z0-9+/=]{{16,128}}+){{0,256}}+))
    """,
    re.ASCII | re.VERBOSE,
)
_NAMES_A_SECRET = re.compile(rf"{_SETTING}$", re.ASCII).search
_IS_VALUE = re.compile(_VALUE, re.ASCII).fullmatch
_UNBROKEN = re.compile(r"[A-Za-z0-9+/]{16}").search
# Issuers' prefixes, each with its length. They rule out most ids and all timestamps, a tenth of which would pass Luhn.
_ISSUED = re.compile(
    r"(?:4\d|5[1-5]|2[2-7]|35|6[245])\d{14}|6011\d{12}|3[47]\d{13}|3[068]\d{12}",
).fullmatch
_RANDOM_START = re.compile(r"[A-Za-z_-]*\d|[A-Za-z_-]+[a-z][A-Z]|[A-Z]{2,}[a-z]|$").match
_AFTER_KEY = re.compile(r'(\\*"): ?$').search
_CARDS = range(3 * 10**13, 7 * 10**15)
_NOT_TEXT = frozenset({"item", "timedelta", "uuid"})


class Found(NamedTuple):
    start: int  # of the match, which may begin with the name of a setting
    secret: int
    end: int
    kind: str


def find(text: str, at: int = 0) -> Iterator[Found]:
    while match := _PATTERN.search(text, at):
        group = match.lastgroup or ""
        if _is_real(group, match[group]):
            kind = "api key" if group == "setting" else group.replace("_", " ")
            yield Found(match.start(), *match.span(group), kind)
            at = match.end()
        else:
            at = match.start() + 1


class Screen:
    """Applies a policy to what is about to be stored. Under "refuse", the error names `what` and never the secret.

    A value that can't be read whole is refused under "redact" too, unless `passes_unreadable`. That is for a value
    which is only compared, or whose refusal would do more harm.
    """

    def __init__(self, policy: Secrets, what: str = "", *, passes_unreadable: bool = False) -> None:
        self._passes_unreadable = passes_unreadable
        self._policy = policy
        self._what = what
        self.changed = False

    def text(self, text: str) -> str:
        if self._policy == "allow" or len(text) < _SHORTEST:
            return text
        return self._replaced(text, 0, len(text))[0]

    def value(self, value: Any, *, tagged: bool = False) -> Any:
        """A JSON value. If `tagged`, it is a step's tree, in which bytes are encoded and references are not text."""
        if self._policy == "allow":
            return value
        return self._value(value, tagged, Allowance())

    def _value(self, value: Any, tagged: bool, allowance: Allowance) -> Any:
        if (decoded := decode(value, allowance)) is not None:
            if allowance.is_unreadable and type(value) is Archive:
                return self._unreadable(value)
            # The stored form is screened as well, below: a key may happen to be valid base64.
            clean = self._value(decoded.value, tagged and isinstance(value, list), allowance)
            value = encoded_again(value, decoded, clean)
            if isinstance(value, dict):
                return value
        elif tagged and type(value) is list and len(value) > 1:
            value = self._across_items(value)
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._value(item, tagged, allowance) for item in value]
        if isinstance(value, dict):
            is_tagged = tagged and "$" in value
            return self._tagged(value, allowance) if is_tagged else self._mapping(value, tagged, allowance)
        return self._mark("card number") if type(value) is int and value in _CARDS and _is_card(str(value)) else value

    def stream(self, chunks: Iterable[str]) -> Iterator[str]:
        """As `text`, holding back only enough to see a secret that straddles two chunks."""
        held, done = "", 0
        for chunk in chunks:
            held += chunk
            if len(held) > 2 * _LONGEST:
                passed, upto = self._replaced(held, done, len(held) - _LONGEST)
                yield passed
                held, done = held[upto - _CONTEXT :], _CONTEXT
        yield self._replaced(held, done, len(held))[0]

    def _replaced(self, text: str, done: int, upto: int) -> tuple[str, int]:
        """The text from `done` to `upto`, or to the end of a secret that starts before it; and where that was."""
        parts = []
        for found in find(text, done):
            if found.start >= upto:
                break
            quote = _quote_for(text, found)
            parts += [text[done : found.secret], quote, self._mark(found.kind), quote]
            done = found.end
        return "".join([*parts, text[done:upto]]), max(done, upto)

    def _across_items(self, items: list[Any]) -> list[Any]:
        """Redact the secrets that begin in one item of a list and end in a later one."""
        if not any(any(_split_secrets([slot.text for slot in slots])) for slots in possible_texts(items)):
            return items
        items = list(copied(items))
        for slots in possible_texts(items):
            for found, first, last, end in reversed(list(_split_secrets([slot.text for slot in slots]))):
                slots[last].put(slots[last].text[end:])
                for slot in slots[first + 1 : last]:
                    slot.put("")
                slots[first].put(slots[first].text[: found.secret] + self._mark(found.kind))
        return items

    def _mapping(self, mapping: dict[str, Any], tagged: bool, allowance: Allowance) -> dict[str, Any]:
        screened: dict[str, Any] = {}
        for number, (key, item) in enumerate(mapping.items(), 1):
            name = self.text(key)
            while name != key and (name in screened or name in mapping):
                name = f"{name} {number}"
            is_key = isinstance(item, str) and _NAMES_A_SECRET(key) and _IS_VALUE(item) and _is_real("setting", item)
            screened[name] = self._mark("api key") if is_key else self._value(item, tagged, allowance)
        return screened

    def _tagged(self, tree: dict[str, Any], allowance: Allowance) -> dict[str, Any]:
        if tree["$"] == "bytes":
            with suppress(ValueError, TypeError):  # an imported tree may be mislabelled, and is then plain JSON
                text = base64.b64decode(tree["v"], validate=True).decode("latin-1")
                return {**tree, "v": base64.b64encode(self.text(text).encode("latin-1")).decode()}
        return tree if tree["$"] in _NOT_TEXT else {**tree, "v": self._value(tree["v"], True, allowance)}

    def _unreadable(self, archive: Archive) -> Archive:
        if not self._passes_unreadable:
            raise Invalid(
                f"{self._what or 'This value'} holds {WHY_UNREADABLE}, so it can't be screened for secrets as this "
                "tenant's policy requires. Store it uncompressed, in smaller parts, or as an artifact."
            )
        return archive

    def _mark(self, kind: str) -> str:
        if self._policy == "refuse":
            raise Invalid(
                f"{self._what} holds what looks like a secret ({kind}), and this tenant's policy refuses secrets. "
                "Take it out, and try again."
            )
        self.changed = True
        return f"[redacted {kind}]"


def lenient(policy: Secrets) -> Secrets:
    """For text whose refusal would do more harm than its redaction: an error, a query, the reason for a revocation."""
    return "redact" if policy == "refuse" else policy


def require_screened(applied: Secrets, in_force: Secrets) -> None:
    """For what is screened before the write lock is taken."""
    if in_force not in ("allow", applied):
        raise Conflict("The tenant's policy on secrets changed during this call. Nothing was written. Try again.")


def _split_secrets(pieces: list[str]) -> Iterator[tuple[Found, int, int, int]]:
    """Each secret that spans pieces, as found in its first; the numbers of that and its last; and its end in the last.

    The pieces may be unrelated values. So one that ends with a whole secret is not continued by a word or by another
    secret, only by what looks like more of the same.
    """
    text, starts = "".join(pieces), [0, *accumulate(map(len, pieces))]
    at = 0
    while found := next(find(text, at), None):
        first, last = bisect_right(starts, found.secret) - 1, bisect_left(starts, found.end) - 1
        at, offset = found.end, starts[first]
        if first == last:
            continue
        own_end = starts[first + 1]
        is_whole = any(own.end == own_end - found.start for own in find(text[found.start : own_end]))
        if is_whole and found.kind != "private key" and not _continues(pieces[first + 1]):
            at = own_end
        else:
            yield found._replace(secret=found.secret - offset), first, last, found.end - starts[last]


def _continues(piece: str) -> bool:
    return bool(_RANDOM_START(piece)) and not any(found.start == 0 for found in find(piece[:_LONGEST]))


def _quote_for(text: str, found: Found) -> str:
    """A card number may be a number in JSON, such as a tool's arguments. Its mark must be a string there."""
    if found.kind != "card number" or text[found.end : found.end + 1] not in (",", "}"):
        return ""
    after_key = _AFTER_KEY(text, max(found.start - _CONTEXT, 0), found.start)
    return after_key[1] if after_key else ""


def _is_real(group: str, secret: str) -> bool:
    """Documentation is full of placeholders, and of words joined by hyphens."""
    if group == "card_number":
        return _is_card(secret.replace(" ", "").replace("-", ""))
    if group == "private_key":
        return bool(_UNBROKEN(secret))
    if secret.startswith(("mnl_", "eyJ", "AKIA", "ASIA", "AIza")):
        return True
    mixed = len(secret) >= 32 and secret != secret.lower() and bool(re.search("[a-z][A-Z]{2}", secret))
    digits = sum(map(str.isdigit, secret))
    return (mixed or 0 < digits < len(secret)) and (bool(_UNBROKEN(secret)) or digits >= 6)


def _is_card(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return bool(_ISSUED(digits)) and (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0

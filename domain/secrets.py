"""Recognising keys, tokens and card numbers in text, in time linear in its length.

A pattern can start only where a run of its own characters does, and never gives characters back, so no stretch of text
is read more than a few times. Redacting what has been redacted changes nothing, which replay relies on.
"""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from mnemolog.domain.encodings.readings import decode, encoded_again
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
    """Applies a policy to what is about to be stored. Under "refuse", the error names `what` and never the secret."""

    def __init__(self, policy: Secrets, what: str = "") -> None:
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
        if (decoded := decode(value)) is not None:
            return encoded_again(value, decoded, self.value(decoded.value))
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.value(item, tagged=tagged) for item in value]
        if isinstance(value, dict):
            return self._tagged(value) if tagged and "$" in value else self._mapping(value, tagged)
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
            parts += [text[done : found.secret], self._mark(found.kind)]
            done = found.end
        return "".join([*parts, text[done:upto]]), max(done, upto)

    def _mapping(self, mapping: dict[str, Any], tagged: bool) -> dict[str, Any]:
        screened: dict[str, Any] = {}
        for number, (key, item) in enumerate(mapping.items(), 1):
            name = self.text(key)
            while name != key and (name in screened or name in mapping):
                name = f"{name} {number}"
            is_key = isinstance(item, str) and _NAMES_A_SECRET(key) and _IS_VALUE(item) and _is_real("setting", item)
            screened[name] = self._mark("api key") if is_key else self.value(item, tagged=tagged)
        return screened

    def _tagged(self, tree: dict[str, Any]) -> dict[str, Any]:
        if tree["$"] == "bytes":
            with suppress(ValueError, TypeError):  # an imported tree may be mislabelled, and is then plain JSON
                text = base64.b64decode(tree["v"], validate=True).decode("latin-1")
                return {**tree, "v": base64.b64encode(self.text(text).encode("latin-1")).decode()}
        return tree if tree["$"] in _NOT_TEXT else {**tree, "v": self.value(tree["v"], tagged=True)}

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

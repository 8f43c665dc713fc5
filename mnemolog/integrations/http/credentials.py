"""Finds a request's credentials, and keeps them out of what is stored."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit, urlunsplit

import httpx2

from mnemolog.domain.encodings.chunks import may_spell
from mnemolog.domain.encodings.decoder import decode, encoded_again
from mnemolog.integrations.credential_fields import (
    ALWAYS,
    REDACTED,
    is_secret_name,
    may_hold_credentials,
    without_credentials,
)

# A line that is a JSON object, in server-sent events or in JSON Lines.
_JSON_LINE = re.compile(r"(?:^|(?<=\r))(?P<prefix>data: ?)?(?P<json>\{[^\r\n]*+)", re.MULTILINE)
_LOOKS_RANDOM = re.compile(r"(?:\w+ )?(?=\S*\d)[\w.+=~-][\w.+=~/-]*").fullmatch
# Local servers take placeholder keys such as "ollama", and replacing a word would change what a model said.
_SHORTEST_IN_ERRORS = 8
_SHORTEST_IN_CONTENT = 20


class Credentials:
    def __init__(self, request: httpx2.Request) -> None:
        self._spellings: set[str] = set()
        self._path = request.url.path
        self._add(request.url.username, request.url.password)
        self.public(request.url.params.multi_items())
        for name, value in request.headers.multi_items():
            if name.lower() == "cookie":
                self._add(*(cookie.partition("=")[2] for cookie in value.split(";")))
            elif is_secret_name(name):
                self._add(value.strip().rpartition(" ")[2])

    def public(self, pairs: Iterable[tuple[str, str]]) -> list[list[str]]:
        """Remove the secrets from a query or a form. Their names go too, so a replay with no key asks the same."""
        listed = list(pairs)
        self._add(*(value for name, value in listed if is_secret_name(name)))
        return [[name, value] for name, value in listed if not is_secret_name(name)]

    def redact(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Redact the credentials among the fields of one JSON object, without looking inside them."""
        found = {name: value for name, value in fields.items() if name.lower() in ALWAYS and isinstance(value, str)}
        self._add(*(value.rpartition(" ")[2] for value in found.values()))
        return fields | dict.fromkeys(found, REDACTED) if found else fields

    def withhold(self, value: Any) -> Any:
        """Withhold the credentials that the providers' types have anywhere in a body's JSON."""
        return without_credentials(value, self._path, self._notice)

    def withhold_in_text(self, text: str) -> str:
        """Withhold the credentials in JSON, JSON Lines or server-sent events. Text without any stays as it is."""
        if not may_hold_credentials(text):
            return text
        if (whole := self._rewritten(text)) is not None:
            return whole
        return _JSON_LINE.sub(self._rewritten_line, text)

    def scrub_stream(self, text: str) -> str:
        """Redact a credential that a model repeats in a stream. It arrives in pieces, so `scrub` doesn't see it."""
        if not may_spell(text, [spelling for spelling in self._spellings if len(spelling) >= _SHORTEST_IN_CONTENT]):
            return text
        decoded = decode(text, None)
        return str(encoded_again(text, decoded, self._scrubbed(decoded.value))) if decoded and decoded.encode else text

    def location(self, url: str) -> str:
        try:
            parts = urlsplit(url)
        except ValueError:
            return REDACTED  # there is no telling where its secrets are
        query = urlencode([(name, value) for name, value in self.public(parse_qsl(parts.query, True))])
        return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, query, ""))

    def scrub(self, content: bytes, *, error: bool) -> bytes:
        shortest = _SHORTEST_IN_ERRORS if error else _SHORTEST_IN_CONTENT
        for spelling in sorted(self._spellings, key=len, reverse=True):
            if len(spelling) >= shortest:
                content = content.replace(spelling.encode(errors="replace"), REDACTED.encode())
        return content

    def scrub_text(self, text: str, *, error: bool) -> str:
        return self.scrub(text.encode(errors="replace"), error=error).decode()

    def _scrubbed(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._scrubbed(item) for item in value]
        is_quoted = isinstance(value, str) and any(
            len(spelling) >= _SHORTEST_IN_CONTENT and spelling in value for spelling in self._spellings
        )
        return self.scrub_text(value, error=False) if is_quoted else value

    def _rewritten_line(self, line: re.Match[str]) -> str:
        rewritten = self._rewritten(line["json"]) if may_hold_credentials(line["json"]) else None
        return line[0] if rewritten is None else (line["prefix"] or "") + rewritten

    def _rewritten(self, text: str) -> str | None:
        """Withhold the credentials in JSON text, or return None if the text is not JSON."""
        try:
            value = json.loads(text)
            clean = self.withhold(value)
            return text if clean == value else json.dumps(clean)
        except (ValueError, RecursionError):
            return None

    def _notice(self, name: str, secret: str) -> None:
        """Note a withheld value if it looks secret. An answer may rightly repeat most headers and variables."""
        if is_secret_name(name) or name in ("value", "secret_value", "connection_string") or _LOOKS_RANDOM(secret):
            self._add(secret, *([secret.partition(" ")[2]] if secret.count(" ") == 1 else []))

    def _add(self, *secrets: str) -> None:
        for secret in map(str.strip, secrets):
            escaped = json.dumps(secret)[1:-1]
            self._spellings |= {secret, escaped, escaped.replace("/", r"\/"), quote(secret, "", errors="replace")}

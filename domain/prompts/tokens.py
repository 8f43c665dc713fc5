"""Counting tokens, with the caller's tokenizer or with an estimate that errs on the high side."""

import re
from collections.abc import Callable, Sized
from numbers import Integral
from typing import Any

from mnemolog.domain.errors import Invalid

Tokenizer = Callable[[str], int | Sized]
"""Takes a text, and returns its tokens or their number."""

PER_PROMPT = 3
PER_MESSAGE = 4
_PER_CALL = 8
PER_IMAGE = 1600
# A single space joins the piece after it, unless that is a digit.
_PIECE = re.compile(r"[A-Z]?[a-z]{1,4}|[A-Z]{1,2}|[!-~]| {2,4}| (?=\d)|[\x00-\x1f\x7f]")
# Hashes, base64 and other strings that no vocabulary has words for.
_NOISE = re.compile(r"[A-Za-z0-9+/]{20,}")


def estimate_tokens(text: str) -> int:
    count = _PIECE.subn("", text)[1] + sum(map(len, _NOISE.findall(text))) // 3
    return count if text.isascii() else count + len(text.encode(errors="replace")) - len(text)


class Counter:
    """Counts the tokens of texts and messages. It asks the tokenizer about each text only once."""

    def __init__(self, tokenizer: Tokenizer | None = None) -> None:
        if tokenizer is not None and not callable(tokenizer):
            raise Invalid("tokenizer must be a function of a text, such as an encoding's `.encode`.")
        self._tokenizer = tokenizer or estimate_tokens
        self.is_estimate = tokenizer is None
        self._known = {"": 0}

    def text(self, text: str) -> int:
        if (count := self._known.get(text)) is None:
            count = self._known[text] = _as_count(self._tokenizer(text))
        return count

    def message(self, message: dict[str, Any]) -> int:
        content = message["content"] or ""
        count = PER_MESSAGE + (self.text(content) if isinstance(content, str) else sum(map(self._part, content)))
        if len(message) == 2:
            return count
        count += self.text(message.get("tool_call_id", "")) + sum(map(self._part, message.get("thinking", ())))
        for call in message.get("tool_calls", ()):
            count += _PER_CALL + self.text(call["id"]) + sum(map(self.text, call["function"].values()))
        return count + (self.text(f"{message['name']}: ") if "name" in message else 0)

    def _part(self, part: Any) -> int:
        if not isinstance(part, dict):
            return self.text(str(part))
        if part.get("type") == "image_url":
            return PER_IMAGE
        if part.get("type") == "media":
            return max(int(part["tokens"]), self.text(part["openai"].get("text", "")))
        return sum(self._part(value) for key, value in part.items() if key != "type")


def _as_count(answer: object) -> int:
    if isinstance(answer, Integral) and int(answer) >= 0:
        return int(answer)
    # The length of a mapping, which some tokenizers return, is not a number of tokens.
    if isinstance(answer, Sized) and not isinstance(answer, str) and not hasattr(answer, "keys"):
        return len(answer)
    raise Invalid(f"The tokenizer must return a list of tokens or their number, not {repr(answer)[:40]}.")

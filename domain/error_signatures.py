"""An error's text without what varies from one time to the next, so that like errors group together."""

import re

_SIGNATURE_CHARACTERS = 200
_READ_CHARACTERS = 2000
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_UUID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", re.IGNORECASE)
_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"(?<![\w>])-?\d+(?:[.,:/-]\d+)*(?:T[\d:.]+Z?)?(?:[a-zA-Z]{1,2})?(?!\w)", re.ASCII)
_KIND = re.compile(r"[A-Z]\w*(?:Error|Exception): ")
_PLAIN_LABEL = re.compile(r"^error: ", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*'|`[^`]*`|\u201c[^\u201d]*\u201d)(?!\w)""")
_URL = re.compile(r"\b[a-z][a-z0-9+]{1,15}://[^\s\"']*[\w/]")
_PATH = re.compile(r"(?<![\w>])(?:~|\.{1,2}|[A-Za-z]:)?(?:[/\\][\w.@-]*\w){2,}")
_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z\u00df-\u00ff]+(?:[ -][A-Z][a-z\u00df-\u00ff]+)*\b(?![\w@])")
_STATUS = re.compile(
    r"""(?:\b(?:http(?:/[\d.]+|[ _]?error)?|status(?:[ _]?code)?|error[ _]code)["']?\s?[:=]?\s?"""
    r"|^(?=\d{3} (?:client|server) error))([1-5]\d\d)(?!\w|[.,:/-]\d)",
    re.IGNORECASE,
)
_STATUS_MARK = "<status>"
_LIST = re.compile(r"(<\w+>)(?:, ?\1)+")


def signature(error: str) -> str:
    """Numbers become `<n>`; addresses, UUIDs and words with a digit in them become `<id>`."""
    kind = found[0] if (found := _KIND.match(error)) else ""
    text = " ".join(error[len(kind) : _READ_CHARACTERS].split())
    text = _NUMBER.sub("<n>", _UUID.sub("<id>", _EMAIL.sub("<id>", text)))
    return (kind + _WORD.sub(_masked, text))[:_SIGNATURE_CHARACTERS]


def _masked(word: re.Match[str]) -> str:
    return "<id>" if word[0].isascii() and any(map(str.isdigit, word[0])) else word[0]


def template(text: str) -> str:
    """A signature that also hides quoted values, addresses, paths and names, for words that others may read.

    It keeps an HTTP status, since a 401 and a 503 are different errors with different remedies.
    """
    text = _PLAIN_LABEL.sub("", " ".join(text[:_READ_CHARACTERS].split()))
    if not text.startswith(("{", "[")):  # in JSON, the message itself is in quotes
        text = _QUOTED.sub("<value>", text)
    if status := _STATUS.search(text):
        text = text[: status.start(1)] + _STATUS_MARK + text[status.end(1) :]
    text = _NAME.sub("<name>", _PATH.sub("<path>", _URL.sub("<url>", text)))
    masked = _LIST.sub(r"\1", signature(text))
    return masked.replace(_STATUS_MARK, status[1], 1) if status else masked

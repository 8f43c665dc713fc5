"""Checks on the arguments of `Memory.context`."""

import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid
from mnemolog.domain.prompts import markup
from mnemolog.domain.prompts.chats import as_json
from mnemolog.domain.prompts.material import Given, Request
from mnemolog.domain.values import check_choice, check_count, check_name, check_text
from mnemolog.engine import arguments
from mnemolog.operations.context.sections import SHARES
from mnemolog.operations.search import retrieval


def request(given: Mapping[str, Any]) -> Request:
    """Make the request from the arguments of `context`."""
    selection = arguments.selection(kinds=given["kinds"], where=given["where"], min_trust=given["min_trust"])
    most = check_count(given["k"], "k")
    limits.enforce("k", most, limits.HITS, "hits", "Recall fewer.")
    names = [name for name in ("task_type", "domain", "assignment") if given[name] is not None]
    return Request(
        query=retrieval.check_query(given["query"]),
        budget=check_count(given["budget"], "budget"),
        session=arguments.optional_name(given["session"], "session"),
        run=arguments.optional_name(given["run"], "run"),
        last=arguments.optional_count(given["last"], "last"),
        head=check_count(given["head"], "head"),
        history_tokens=arguments.optional_count(given["history_tokens"], "history_tokens"),
        k=most,
        min_score=arguments.share(given["min_score"], "min_score"),
        kinds=selection.kinds,
        where=given["where"],
        min_trust=selection.min_trust,
        shares=_shares(given["shares"]),
        **{name: check_name(given[name], name) for name in names},
    )


def sent_request(sent: Request) -> Request:
    """Check a request that came over HTTP, where None stands for a session or a run that was left out."""
    fields = msgspec.structs.asdict(sent)
    return request(fields | {name: arguments.OMITTED for name in ("session", "run") if fields[name] is None})


def given(instructions: object, scratchpad: object, inputs: object, question: str) -> Given:
    if inputs is not None and not isinstance(inputs, Mapping):
        raise Invalid("inputs must be a dict such as {'handoff': '...', 'tool state': {...}}.")
    notes = [(check_name(name, "An input's name"), _text(value, name)) for name, value in (inputs or {}).items()]
    notes += [] if scratchpad is None else [("scratchpad", check_text(scratchpad, "scratchpad"))]
    quotes = [markup.quote(text, {"source": name}) for name, text in notes if text]
    return Given(
        "" if instructions is None else check_text(instructions, "instructions"),
        markup.block(markup.GIVEN, quotes) if quotes else "",
        question,
    )


def outline(parts: Given) -> list[int]:
    """A length and a one-byte checksum, so that a replay can notice a change, but nobody can learn the text."""
    text = msgspec.json.encode(parts)
    return [len(text), zlib.crc32(text) % 256]


def _text(value: object, name: str) -> str:
    try:
        return check_text(as_json(value), f"Input {name!r}")
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"Input {name!r} can't be written as JSON: {error}. Convert it to a plain value.") from None


def _shares(shares: object) -> dict[str, float]:
    if shares is not None and not isinstance(shares, Mapping):
        raise Invalid("shares must be a dict such as {'recalled': 0.5, 'board': 0}.")
    return {
        check_choice(name, "A share's name", SHARES): arguments.share(share, "A share")
        for name, share in (shares or {}).items()
    }

"""Asking a model for text, or for JSON of a type. Never call these under the write lock."""

import inspect
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, get_origin

import msgspec

from mnemolog.domain.errors import Error, Invalid, Unavailable
from mnemolog.domain.values import check_name
from mnemolog.engine.runs import frames, step_calls
from mnemolog.infrastructure.chat_model import BadAnswer

Model = Callable[[list[dict[str, str]]], str]
"""Takes messages, each with a `role` and a `content`, and returns the answer's text."""

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)
_ATTEMPTS = 2
_ANSWER_CHARACTERS = 200_000
_QUOTED_CHARACTERS = 2000
_FENCE = re.compile(r"```[A-Za-z]*\s*")


class Prompt(NamedTuple):
    instructions: str
    example: tuple[str, str] | None = None
    """A question and its answer. Small models copy a template back, but follow a worked example."""


class Unusable(Exception):
    """What is wrong with an answer. The model and the caller are both told, so the message must quote no content."""


def name_of(model: object) -> str:
    """The name under which a model is recorded. It raises `Invalid` for anything that is not a model."""
    if not callable(model) or step_calls.is_async(model):
        raise Invalid("model must be a mnemolog.ChatModel, or a plain function from a list of messages to a string.")
    names = (getattr(model, attribute, None) for attribute in ("name", "__name__"))
    return check_name(next((n for n in names if isinstance(n, str) and n), type(model).__name__), "The model's name")


def ask_json(
    model: Model, prompt: Prompt, question: str, shape: type[S], check: Callable[[S], object] | None = None
) -> S:
    """Ask for JSON of a shape. `check` raises `Unusable` for an answer that has the shape and is still wrong."""

    def read(text: str) -> S:
        answer = _parsed(text, shape)
        if check:
            check(answer)
        return answer

    return ask(model, prompt, question, read)


def ask(model: Model, prompt: Prompt, question: str, read: Callable[[str], T]) -> T:
    """Ask a question. If `read` finds the answer `Unusable`, the model is told why, and is asked once more."""
    roles = ("system", *(("user", "assistant") if prompt.example else ()), "user")
    texts = (prompt.instructions, *(prompt.example or ()), question)
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    for _ in range(_ATTEMPTS):
        text = _answer(model, messages)
        try:
            if len(text) > _ANSWER_CHARACTERS:
                raise Unusable("it is far too long")
            answer = text.rpartition("</think>")[2].strip()
            if answer.startswith("<think>"):
                raise Unusable("it ends inside its <think> block")
            return read(answer)
        except Unusable as unusable:
            problem = str(unusable)
        messages += [
            {"role": "assistant", "content": text[:_QUOTED_CHARACTERS].strip() or "(nothing)"},
            {"role": "user", "content": f"That can't be used: {problem}. Answer again, exactly as instructed."},
        ]
    raise BadAnswer(
        f"The model's answer can't be used: {problem}. Nothing of it was written. Try again, or use a stronger model."
    )


def _answer(model: Model, messages: list[dict[str, str]]) -> str:
    # A replay skips the whole call, so a model that records steps of its own must not leave them in the run.
    token = frames.FRAME.set(None)
    try:
        text: object = model([dict(message) for message in messages])
    except Error:
        raise
    except Exception as error:
        raise Unavailable(f"The model raised {type(error).__name__}. Nothing is lost: try again.") from error
    finally:
        frames.FRAME.reset(token)
    if inspect.iscoroutine(text):
        text.close()
    if not isinstance(text, str):
        raise Invalid(f"The model returned {type(text).__name__}. It must return the answer's text, as a string.")
    return text.encode(errors="replace").decode()


def _parsed(text: str, shape: type[S]) -> S:
    """JSON may stand in a code fence or amid prose. No inner part of broken JSON is ever taken for the whole."""
    fence = None if text.startswith(("{", "[")) else _FENCE.search(text)
    text = text[fence.end() :] if fence else text
    try:
        value: Any = json.JSONDecoder(strict=False).raw_decode(text, 0 if text.startswith("[") else text.index("{"))[0]
        msgspec.json.encode(value)  # refuses an escaped lone surrogate
    except (ValueError, RecursionError):
        raise Unusable("it is not JSON") from None
    first, *others = msgspec.structs.fields(shape)
    # Where the shape only wraps a list, models often give the list, or its one entry, bare.
    if not others and get_origin(first.type) is list and (isinstance(value, list) or first.encode_name not in value):
        value = {first.encode_name: value if isinstance(value, list) else [value]}
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        where = re.search(r" - at `(\$[\w.\[\]]*)`$", str(error))
        raise Unusable(f"its JSON lacks the form asked for, at {where[1] if where else 'the top'}") from None

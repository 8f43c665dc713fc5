"""A message: exactly what the provider sent, with our own fields beside it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, LimitExceeded
from mnemolog.domain.labels import CLASSIFICATIONS, TRUSTS, Classification, Trust
from mnemolog.domain.times import to_micros
from mnemolog.domain.values import check_choice, check_json, check_metadata, check_names, check_text, encode

T = TypeVar("T")
# Keys whose values are ids, tags or encoded bytes, not words.
_NOT_WORDS = frozenset(
    {"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status", "signature", "encrypted_content"}
    | {"image_url", "input_audio", "audio", "file_data", "cache_control"}
)
_TRUST_OF_ROLE: dict[str, Trust] = {
    **dict.fromkeys(("user", "system", "developer"), "stated"),
    **dict.fromkeys(("assistant", "model", "ai", "reasoning"), "inferred"),
    **dict.fromkeys(("tool", "function"), "untrusted"),
}
_RESULT_TYPES = ("_result", "_output")
# Where the adapters that store a framework's whole message have always had its speaker.
_SPEAKER_PATHS = (("agent_framework", "author_name"), ("llama_index", "additional_kwargs", "name"))


class MessageBody(Struct, frozen=True, omit_defaults=True, gc=False):
    message: dict[str, Any]
    metadata: dict[str, Any] = {}

    @property
    def text(self) -> str:
        """The words of the message: its content, tool calls and tool results."""
        message = self.message
        content = message.get("content")
        if type(content) is str and "tool_calls" not in message and "function_call" not in message:
            return content
        fields = {key: value for key, value in message.items() if key != "name" or "role" not in message}
        return "\n".join(_words(fields))

    @property
    def searchable(self) -> str:
        name = self.name
        return self.text if name is None else f"{name}: {self.text}"

    @property
    def name(self) -> str | None:
        """The message's `name`, or for a user's message the one in the framework's own copy of it."""
        message = self.message
        if type(name := message.get("name")) is str:
            return name
        for path in _SPEAKER_PATHS if len(message) > 2 and message.get("role") == "user" else ():
            found: Any = message
            for key in path:
                found = found.get(key) if type(found) is dict else None
            if type(found) is str:
                return found
        return None


class NewMessage(Struct, frozen=True, array_like=True, gc=False):
    """A message that has passed every check, and is ready to append. A label is None if it wasn't given."""

    payload: bytes
    at: int | None
    classification: Classification | None
    subjects: tuple[str, ...] | None
    receipt: str | None
    trust: Trust
    purposes: tuple[str, ...] | None

    def meaning(self) -> tuple[object, ...]:
        """What a retry must repeat. The body is decoded so that the order of its keys can be left out of account."""
        # Stored idempotency keys hold a hash of this, in which a label that wasn't given has its default.
        labels = self.classification or "internal", sorted(self.subjects or ()), self.trust, sorted(self.purposes or ())
        return msgspec.json.decode(self.payload), self.at, self.receipt, *labels


def as_fields(message: object) -> dict[str, Any]:
    """A copy of a message's fields, from a mapping or from a provider's own model object."""
    if type(message) is dict or isinstance(message, Mapping):
        return dict(message)
    if hasattr(message, "model_dump"):
        return dict(message.model_dump(mode="json", exclude_unset=True))
    raise Invalid(f"A message must be a dict with 'role' and 'content', not {type(message).__name__}.")


def new_message(fields: dict[str, Any]) -> NewMessage:
    """Check a message. Our own keys are taken out of `fields`; the rest is the provider's."""
    at = fields.pop("at", None)
    metadata = check_metadata(fields.pop("metadata", None))
    subjects = fields.pop("subjects", None)
    classification = fields.pop("classification", None)
    receipt = fields.pop("receipt", None)
    trust, purposes = fields.pop("trust", None), fields.pop("purposes", None)
    role = fields.get("role", fields.get("type"))
    if not isinstance(role, str) or not role:
        raise Invalid("A message needs a 'role', such as 'user' or 'assistant' (or a provider's 'type').")
    if len(role) > limits.NAME_CHARACTERS:
        limits.enforce("The role", len(role), limits.NAME_CHARACTERS, "characters", "Is it the content?")
    if receipt is not None and not isinstance(receipt, str):
        raise Invalid(f"receipt must be the `.receipt` of a search, not {type(receipt).__name__}.")
    check_json(fields, "The message", limits.MESSAGE_BYTES)
    return NewMessage(
        encode(MessageBody(fields, metadata), "The message"),
        None if at is None else to_micros(at, "at"),
        None if classification is None else check_choice(classification, "classification", CLASSIFICATIONS),
        None if subjects is None else check_names(subjects, "subjects"),
        None if receipt is None else check_text(receipt, "receipt"),
        _usual_trust(role, fields.get("content")) if trust is None else check_choice(trust, "trust", TRUSTS),
        None if purposes is None else check_names(purposes, "purposes"),
    )


def each_checked(messages: object, check: Callable[[object], T]) -> Iterator[T]:
    """Yield what `check` makes of each message of a batch. An error says which message it is about."""
    if isinstance(messages, Mapping | str) or not isinstance(messages, Iterable):
        raise Invalid("extend() takes a list of messages. For one message, put it in a list.")
    given = list(islice(messages, limits.BATCH_MESSAGES + 1))
    if len(given) > limits.BATCH_MESSAGES:
        raise LimitExceeded(f"A batch holds up to {limits.BATCH_MESSAGES:,} messages. Use import_messages().")
    for index, message in enumerate(given):
        try:
            yield check(message)
        except (Invalid, LimitExceeded) as error:
            raise type(error)(f"messages[{index}]: {error}") from None


def _usual_trust(role: str, content: object) -> Trust:
    """Some providers send a tool's result as a block of another message, or as an item with a type and no role."""
    if isinstance(content, list) and any(
        isinstance(block, dict) and str(block.get("type")).endswith(_RESULT_TYPES) for block in content
    ):
        return "untrusted"
    return _TRUST_OF_ROLE.get(role) or _trust_of_other(role.lower())


def _trust_of_other(role: str) -> Trust:
    if role.endswith(_RESULT_TYPES):
        return "untrusted"
    return "inferred" if role.endswith("_call") else _TRUST_OF_ROLE.get(role, "stated")


def _words(value: object, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        if value:
            yield value
    elif depth > limits.NESTING_DEPTH:
        return
    elif isinstance(value, list):
        for item in value:
            yield from _words(item, depth + 1)
    elif isinstance(value, dict):
        if value.get("type") not in ("base64", "image", "redacted_thinking"):
            for key, item in value.items():
                if key not in _NOT_WORDS or (depth and key in ("id", "status") and "type" not in value):
                    yield from _words(_unpacked(item) if key == "arguments" else item, depth + 1)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _unpacked(arguments: object) -> object:
    """Tool arguments arrive as JSON in a string, whose escapes would hide words."""
    if isinstance(arguments, str) and "\\" in arguments:
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(arguments)
    return arguments

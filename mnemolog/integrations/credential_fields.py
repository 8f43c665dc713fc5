"""Which fields of a provider's requests and responses hold credentials.

A field's name is not enough: `token`, `key` and `value` are ordinary data in most places. The rules follow the types of
the `openai` and `anthropic` packages, and a test walks those types to notice a field that is missing here.
"""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit, urlunsplit

from mnemolog.domain.runs.withheld import Withheld

REDACTED = "[redacted]"
# These are credentials even in a tool's arguments, when they are sent.
ALWAYS = frozenset(
    {"authorization", "authorization_token", "api_key", "api-key", "x-api-key", "access_token", "refresh_token"}
    | {"id_token", "subject_token", "client_secret", "client_assertion"}
)
_NAMES = ALWAYS | frozenset(
    {"secret", "secret_value", "signing_secret", "tunnel_token", "private_key", "password", "connection_string"}
    | {"encoded_api_key", "embedding_key", "embeddingkey", "secret_access_key", "session_token"}
)
_SECRET_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|signature|credentials?|authorization|cookie|assertion)$|^(auth|sig)$"
)
_HARMLESS_NAME = re.compile(r"(page|next|continuation|idempotency|sort)[-_]?(token|key)$")
# What users and models wrote. Nothing below these fields is a setting of the provider's.
_DATA = frozenset(
    {"arguments", "args", "metadata", "variables", "properties", "schema", "input_schema", "json_schema", "attributes"}
    | {"input_examples", "functionResponse", "function_response", "item_schema", "datasource_item"}
)
_AUTHENTICATION = ("auth", "authentication")
_HOLDERS_OF_VALUES = ("domain_secrets", "client_secret", "api_key", "headers", "browser_authentication")
_ISSUES_KEYS = re.compile(r"(api_keys|client_secrets)$").search
_ONE_TIME_LINKS = re.compile(r"(enrollment|action)_url$").search
_URL_FIELDS = ("mcp_server_url", "token_endpoint", "server_url")
_PLAIN_SEGMENT = re.compile(r"[a-z_.-]{0,16}\d?|\[redacted\]").fullmatch
# Every field that `_Walk` may change has one of these names. An escape could spell one of them.
_WATCHED = _NAMES | {"token", "key", "username", "value", "url", "command", "headers", "env", *_URL_FIELDS}
_WATCHED_FIELD = re.compile(f'"(?:{"|".join(sorted(_WATCHED))})"').search
_ESCAPED_LETTER = re.compile(r"\\u(?:00[4-7]|002d|212a)").search

Notice = Callable[[str, str], None]


def is_secret_name(name: str) -> bool:
    """Whether a header, or a value in a query or a form, holds a credential if it has this name."""
    return bool(_SECRET_NAME.search(name.lower())) and not _HARMLESS_NAME.search(name.lower())


def may_hold_credentials(json: str) -> bool:
    """Whether `without_credentials` might change this JSON text. Asking costs far less than parsing it."""
    lowered = json.lower()
    return bool(_WATCHED_FIELD(lowered) or _ESCAPED_LETTER(lowered))


def without_credentials(value: Any, path: str = "", notice: Notice = lambda name, secret: None) -> Any:
    """Copy a request's or a response's JSON, with each credential made a `Withheld`.

    `path` is the URL's path, which tells what an object without a type is. `notice` is given each field that is
    replaced.
    """
    return _Walk(notice).value(value, path.rstrip("/"))


class _Walk:
    def __init__(self, notice: Notice) -> None:
        self._notice = notice

    def value(self, value: Any, holder: str) -> Any:
        """`holder` is the name of the field that holds the value, or the URL's path for the whole body."""
        if isinstance(value, list):
            return [self.value(item, holder) for item in value]
        if not isinstance(value, dict):
            return value
        return {name: self._field(str(name), item, value, holder) for name, item in value.items()}

    def _field(self, name: str, value: Any, fields: dict[str, Any], holder: str) -> Any:
        kind = str(fields.get("type") or fields.get("object") or "")
        if isinstance(value, str):
            if _is_credential(name, fields, kind, holder):
                return self._hidden(name, value)
            is_server = holder == "mcp_servers" or "webhook" in kind + holder or "enabled_events" in fields
            is_url = name in _URL_FIELDS or (name == "url" and is_server)
            return self._hidden(name, value, _public_url(value)) if is_url else value
        if name in _DATA or (name == "input" and kind.endswith("tool_use")):
            return value
        if name == "parameters" and holder.lower() not in ("data_sources", "datasources"):
            return value  # a tool's schema, except in Azure's data sources
        if name == "headers" and isinstance(value, dict):
            # An error's headers are the provider's own, and tell a client when to try again.
            return {
                k: v if holder == "error" and not is_secret_name(k) else self._hidden(k, v) for k, v in value.items()
            }
        if name == "env" and isinstance(value, dict) and kind != "exec":  # "exec" is a command that the model wrote
            return {key: self._hidden(key, item) for key, item in value.items()}
        return self.value(value, kind if name == "fields" else name)

    def _hidden(self, name: str, value: Any, stored: str = REDACTED) -> Any:
        if not isinstance(value, str) or value == stored:
            return value
        if stored == REDACTED:
            self._notice(name, value)
        return Withheld(stored, value)


def _is_credential(name: str, fields: dict[str, Any], kind: str, holder: str) -> bool:
    if name in ("token", "key", "username"):
        is_azure_search = name == "key" and holder == "parameters"
        return is_azure_search or holder in _AUTHENTICATION or kind in ("static_bearer", "gcp_service_account_key")
    if name == "value":
        is_issued = kind.endswith("api_key") or "redacted_value" in fields or bool(_ISSUES_KEYS(holder))
        return is_issued or holder in _HOLDERS_OF_VALUES
    if name == "url":
        is_sign_in = kind == "url" and "message" in fields  # where an MCP server sends a user to authorize it
        return is_sign_in or bool(_ONE_TIME_LINKS(kind) or _ONE_TIME_LINKS(holder))
    return name.lower() in _NAMES or (name == "command" and holder == "setup_commands")


def _public_url(url: str) -> str:
    """Redact a server's URL, which may have a key anywhere.

    The host and plain words stay, so that a replay notices another server.
    """
    try:
        parts = urlsplit(url)
    except ValueError:
        return REDACTED
    if not parts.netloc:
        return REDACTED
    path = "/".join(segment if _PLAIN_SEGMENT(segment) else REDACTED for segment in parts.path.split("/"))
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    query = urlencode([(name if value else REDACTED, REDACTED) for name, value in pairs], safe="[]")
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path, query, ""))

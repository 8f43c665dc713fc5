"""The recorder stores no credential that the SDKs' types mark as one, and nothing else is taken for one."""

import ast
import json
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest

from mnemolog.integrations.credential_fields import without_credentials
from mnemolog.integrations.http import recording_client

SECRET = "S3CRET9f3b7c1d5e8a2046bd71c3e5"
NAMED = re.compile(r"(^|_)(key|token|secret|password|passphrase|credential|authorization|headers|env|cookie)$")
DESCRIBED = re.compile(
    r"secret|credential|password|api key|bearer|ephemeral key|write-only|never returned|confidential", re.IGNORECASE
)
# Fields that look like credentials by their name or description, and are not. Each is `field` or `Class.field`.
NOT_CREDENTIALS = re.compile(
    r"""
    .*\.(\w+_ids?|id|\w*name|\w*names|\w+_hint|redacted_value|metadata|scopes?|type|page|filter|group_by|entity|domain
        |email|email_address|expires_at|resource|allowed_hosts|path|path_prefix|path_prefixes|credential_origin|body
        |endpoint_url|repository_url|results_url|message|(prompt_cache|idempotency|routing)_key)(?<!username)
    | \w*Log[pP]rob\w*\.token | \w*(Filter|TagKey)\w*\.key | ValueCreateParams\.value
    # These continue or refund one answer, and open no account.
    | \w*(Resumption|FallbackCredit)\w*\.token | \w+\.fallback_credit_token
    # A command that the model wrote, and the headers of the provider's own errors.
    | \w*(LocalShell\w*|Action)\.env | \w*Error\.headers
    """,
    re.VERBOSE,
)
# Where a type that is a whole body is sent or received, if that is what identifies it.
PATHS = {
    "AdminAPIKeyCreateResponse": "/v1/organization/admin_api_keys",
    "ClientSecretCreateResponse": "/v1/realtime/client_secrets",
    "RealtimeTranslationClientSecretCreateResponse": "/v1/realtime/translations/client_secrets",
}


class Types:
    """An SDK's types, read from their source, where the fields' descriptions are."""

    def __init__(self, sdk):
        self.fields, self.users = {}, defaultdict(list)
        for file in Path(sdk.__file__).with_name("types").rglob("*.py"):
            if file.name != "__init__.py":
                self._read(file.stem, ast.parse(file.read_text(encoding="utf-8")))

    def _read(self, module, tree):
        imported = {
            name.name: node.module.rpartition(".")[2]
            for node in tree.body
            if isinstance(node, ast.ImportFrom) and node.module
            for name in node.names
        }

        def note_uses(annotation, user, field):
            for name in re.findall(r"\b[A-Z]\w+", annotation):
                self.users[imported.get(name, module), name].append((user, field))

        for node in tree.body:
            if isinstance(node, ast.AnnAssign) and node.value:
                note_uses(ast.unparse(node.value), (module, node.target.id), None)
            elif isinstance(node, ast.ClassDef):
                fields = self.fields[module, node.name] = {}
                for field, after in zip(node.body, [*node.body[1:], None], strict=True):
                    if isinstance(field, ast.AnnAssign):
                        description = after.value.value if isinstance(after, ast.Expr) else ""
                        fields[field.target.id] = (ast.unparse(field.annotation), description)
                        note_uses(fields[field.target.id][0], (module, node.name), field.target.id)

    def suspects(self):
        for kind, fields in self.fields.items():
            for name, (annotation, description) in fields.items():
                is_text = re.search(r"\bstr\b", annotation)
                looks = is_text and (NAMED.search(name) or DESCRIBED.search(description))
                if "Sensitive(" in annotation or (looks and not NOT_CREDENTIALS.fullmatch(f"{kind[1]}.{name}")):
                    yield kind, name, {"X-Own": SECRET} if "Dict[" in annotation else SECRET

    def instance(self, kind, field, value):
        """An object of the type with that one field, and the constants and field names that every such object has."""
        constants = {
            name: constant[1]
            for name, (annotation, _) in self.fields[kind].items()
            if (constant := re.search(r"Literal\['([^']*)'\]", annotation))
        }
        required = [name for name, (annotation, _) in self.fields[kind].items() if "Optional[" not in annotation]
        return dict.fromkeys(required) | constants | {field: value}

    def holders(self, kind):
        for user, field in self.users[kind]:
            yield from [(user, field)] if field else self.holders(user)


@cache
def types_of(sdk):
    return Types(sdk)


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_every_field_that_an_sdk_marks_is_withheld_wherever_it_occurs(sdk):
    types, kept, checked = types_of(sdk), set(), 0
    for kind, field, value in types.suspects():
        inner = types.instance(kind, field, value)
        bodies = [types.instance(*holder, inner) for holder in types.holders(kind)] or [inner]
        checked += len(bodies)
        if any(SECRET in json.dumps(without_credentials(body, PATHS.get(kind[1], ""))) for body in bodies):
            kept.add(f"{kind[1]}.{field}")
    assert not kept, "Add these to credential_fields.py or, if they are no credentials, to NOT_CREDENTIALS."
    assert checked > 40


def on_disk(path):
    return b"".join(file.read_bytes() for file in path.rglob("*") if file.is_file())


def answering(**answer):
    return recording_client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, **answer)))


def mcp(secret):
    url = f"https://me:{secret}@mcp.test/s/{secret}/mcp?k={secret}"
    return {"type": "mcp", "server_url": url, "headers": {"X-Own": secret}, "authorization": secret}


REQUESTS = {
    "JSON": lambda secret: {"json": {"tools": [mcp(secret)]}},
    "Azure": lambda secret: {"json": {"data_sources": [{"parameters": {"authentication": {"key": secret}}}]}},
    "a browser's form": lambda secret: {"json": {"type": "browser_authentication", "fields": [{"value": secret}]}},
    "a JSON part": lambda secret: {"files": {"session": (None, json.dumps({"tools": [mcp(secret)]}))}},
    "a batch file": lambda secret: {"files": {"file": ("b.jsonl", f"{json.dumps({'body': mcp(secret)})}\n" * 2)}},
    "named parts": lambda secret: {"data": {"token": secret, "a[][headers][X]": secret}, "files": {"f": b"\xff"}},
    "a nested query": lambda secret: {"params": {"auth[token]": secret}},
    "a form": lambda secret: {"data": {"secret_value": secret}},
}


@pytest.mark.parametrize("form", REQUESTS)
def test_a_requests_credential_is_not_stored_and_any_other_replays(mem, path, form):
    with mem.run("r"):
        answering(json={}).post("http://provider.test/v1/x", **REQUESTS[form](SECRET))
    assert SECRET.encode() not in on_disk(path)
    with mem.replay("r"):
        answering().post("http://provider.test/v1/x", **REQUESTS[form]("ANOTHER1"))


def events(*each):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in each)
    return {"text": body, "headers": {"content-type": "text/event-stream"}}


@pytest.mark.parametrize(
    "answer",
    [
        {"json": {"api_key": {"object": "organization.project.service_account.api_key", "value": SECRET}}},
        {"json": {"client_secret": {"value": SECRET, "expires_at": 1}}},
        events({"type": "response.created", "response": {"tools": [mcp(SECRET)]}}),
        {"text": f"access_token={SECRET}&a=b", "headers": {"content-type": "application/x-www-form-urlencoded"}},
    ],
)
def test_an_issued_credential_reaches_the_caller_and_not_the_store(mem, path, answer):
    with mem.run("r"):
        assert SECRET in answering(**answer).post("http://provider.test/v1/x").text
    assert SECRET.encode() not in on_disk(path)
    with mem.replay("r"):
        assert "redacted" in answering().post("http://provider.test/v1/x").text


def test_a_credential_that_a_model_repeats_in_pieces_is_not_stored(mem, store):
    answer = events(*({"type": "response.output_text.delta", "delta": piece} for piece in (SECRET[:9], SECRET[9:])))
    with mem.run("r"):
        answering(**answer).post("http://provider.test/v1/x", json={"tools": [mcp(SECRET)]})
    assert len(store.find(SECRET[9:], tenant="acme")) == 0 and len(store.find("output_text", tenant="acme")) == 1


def test_ordinary_content_is_left_alone():
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in ("token", "headers", "env")}}
    data = {"token": "a", "password": "b", "headers": {"c": "d"}, "auth": {"key": "e"}, "value": "f"}
    body = {
        "max_tokens": 5,
        "prompt_cache_key": "k",
        "metadata": data,
        "tools": [
            {"type": "function", "function": {"parameters": schema}},
            {"name": "t", "input_schema": schema},
            {"type": "file_search", "filters": {"type": "eq", "key": "city", "value": "Lisbon"}},
            {"type": "mcp", "server_url": "https://mcp.example.com/v1/sse"},
        ],
        "content": [
            {"type": "tool_use", "input": data},
            {"type": "thinking", "signature": "abc"},
            {"type": "image", "source": {"type": "url", "url": "https://example.com/A1b2.png?size=2"}},
        ],
        "logprobs": {"content": [{"token": "Lis", "logprob": -1.0}]},
        "error": {"headers": {"retry-after": "1"}},
    }
    assert without_credentials(body, "/v1/responses") == body

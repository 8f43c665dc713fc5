"""Calls that a run records in another shape than their result, as it does with an embedded handle."""

import functools
from types import SimpleNamespace
from typing import Any

from msgspec.structs import astuple, replace

from mnemolog.api.memory import Memory
from mnemolog.api.remote.calls import calls
from mnemolog.api.remote.connection import Connection
from mnemolog.api.remote.proxies import ask, like, sender
from mnemolog.api.results import Artifact, Hit, Hits, Passage, Record, hit_of, moved_lines
from mnemolog.api.runs.calling import current_driver
from mnemolog.domain.ids import reference

_similar = like(Memory.similar)(sender(calls()["memory.similar"]))
_send_search = sender(calls()["memory.search"])


def remembering(name: str) -> Any:
    """As in the library, the look that `check=True` asks for is a step of its own, and comes first."""
    call = calls()[name]
    send = sender(call)

    @like(call.method)
    def write(self: Any, *args: Any, **kwargs: Any) -> Any:
        return send(self, *args, **(kwargs | {"check": False} if kwargs.get("check") is True else kwargs))

    @functools.wraps(write)
    def remember(self: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("check") is not True:
            return write(self, *args, **kwargs)
        text: Any = args[0] if args else kwargs.get("text")
        found = _similar(SimpleNamespace(_handle=self._handle), text, triple=kwargs.get("triple"))
        record: Record = write(self, *args, **kwargs)
        dealt_with = (record.id, *record.supersedes)
        return replace(record, similar=tuple(one for one in found if one.record.id not in dealt_with))

    return remember


@like(Memory.search)
def _search_step(self: Any, *args: Any, **kwargs: Any) -> Hits:
    hits = _send_search(self, *args, **kwargs)
    if not self._handle.is_inside_a_call():
        return hits  # type: ignore[no-any-return]
    plain = [hit_of(hit.item, hit.score, hit.explanation, moved_lines(hit)) for hit in hits]
    return Hits(plain, hits.receipt, hits.scope, hits.warning)


@functools.wraps(_search_step)
def search(self: Any, *args: Any, **kwargs: Any) -> Hits:
    """A step holds references and no copy of an artifact, so in a run the passages are fetched after it."""
    hits: Hits = _search_step(self, *args, **kwargs)
    if not current_driver():
        return hits
    query = args[0] if args else kwargs["query"]
    return Hits([_with_passage(self._handle, hit, query) for hit in hits], hits.receipt, hits.scope, hits.warning)


def _with_passage(handle: Connection, hit: Hit, query: str) -> Hit:
    if not isinstance(hit.item, Artifact):
        return hit
    with handle.beside_a_step():
        wanted = {"artifact": reference(hit.item.id, hit.item.version), "query": query}
        return replace(Passage(*astuple(hit)), text=ask(handle, calls()["client.passage"], wanted))

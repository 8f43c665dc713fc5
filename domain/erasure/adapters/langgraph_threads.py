"""The other places in which a LangGraph thread holds something that is being erased from its session."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mnemolog.domain.bodies import body_of
from mnemolog.domain.checkpoints import conversion, items, words
from mnemolog.domain.checkpoints.chat import Chat, chat_of
from mnemolog.domain.checkpoints.items import Part
from mnemolog.domain.erasure.copies import Copies, is_distinctive
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.erasure.texts import TextReader
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.ports import read_stream
from mnemolog.domain.sessions import MessageAppended

_SHORTEST_COPY = 6  # a shorter value, such as "ok", can equal a chat message by chance


class ChatMessage(NamedTuple):
    """One chat message of a thread: the session's plain message, if there is one, and each part that holds it."""

    role: str
    versions: list[int]
    texts: set[str]
    plain: list[int]


class ThreadCopies:
    """Under retention and pruning, which follow no lineage, only other forms of the same item go with an item."""

    def __init__(self, reach: Reach) -> None:
        self._reach, self._log, self._follows = reach, reach.log, reach.request.follows_lineage
        self._targets = set(reach.request.targets)
        self._threads: dict[str, _Thread | None] = {}
        self._seen: defaultdict[str, set[int]] = defaultdict(set)
        self._found: set[int] = set()

    def find(self) -> Iterator[Envelope[Any]]:
        """Yield the copies of the messages and parts that have been reached one by one since the last call."""
        for stream, versions in list(self._reach.versions.items()):
            if (thread := self._thread(stream)) is None or not (new := versions - self._seen[stream]):
                continue
            self._seen[stream] |= new
            events = [e for v in new if (e := thread.events.get(v)) and not self._reach.holds_on(e.envelope)]
            for version in set(self._copies(thread, events)) - versions if events else ():
                self._found.add((envelope := thread.events[version].envelope).position)
                yield envelope

    def unconverted(self) -> list[str]:
        """Return the threads met so far that must be restated in today's form before anything is purged from them."""
        return [stream for stream, thread in self._threads.items() if thread and thread.is_unconverted]

    def unreadable(self) -> Iterator[Envelope[Any]]:
        """Yield the values that may hold a copy, but that only the application's own serializer can read."""
        for thread in filter(None, self._threads.values()) if self._follows else ():
            yield from (thread.events[version].envelope for version, part in thread.parts.items() if part.unreadable)

    def _thread(self, stream: str) -> "_Thread | None":
        known = self._threads.get(stream)
        is_new = stream not in self._threads
        if is_new and not conversion.is_thread(self._log, stream):
            self._threads[stream] = None
        elif is_new or (known and known.version != self._log.version(stream)):
            self._threads[stream] = _Thread(list(read_stream(self._log, stream)), self._follows)
            self._seen.pop(stream, None)
        return self._threads[stream]

    def _copies(self, thread: "_Thread", events: list[Event]) -> Iterator[int]:
        yield from () if thread.is_unconverted else thread.old_checkpoints
        versions = [event.envelope.version for event in events]
        for version in versions:
            if (said := thread.said.get(version)) and (self._follows or version in said.plain):
                yield from said.versions
        if self._follows:
            yield from thread.same_values(versions)
            originals = [event.envelope for event in events if event.envelope.position not in self._found]
            yield from thread.quotations([e.version for e in originals], self._reach.texts)
            yield from thread.restating({e.version for e in originals if e.reference in self._targets})


def parts_without_plain_message(session: list[Event]) -> list[int]:
    """Return the versions of the parts whose erasure takes no plain message, and so leaves no other trace."""
    thread = _Thread(session, follows_lineage=True)
    return [version for version in thread.parts if not ((said := thread.said.get(version)) and said.plain)]


class _Thread:
    def __init__(self, session: list[Event], follows_lineage: bool) -> None:
        self.version = len(session)
        self.events = {e.envelope.version: e for e in session if isinstance(e.envelope.facts, MessageAppended)}
        self.old_checkpoints = [v for v, event in self.events.items() if conversion.is_old_checkpoint(event)]
        self.is_unconverted = conversion.needs_restating(session)
        self.parts: dict[int, Part] = {}
        self.said: dict[int, ChatMessage] = {}
        self._batch_starts: dict[int, int] = {}
        for version, event in self.events.items():
            before = self.events.get(version - 1)
            is_first = before is None or before.envelope.ends_batch
            self._batch_starts[version] = version if is_first else self._batch_starts[version - 1]
            # Retention reads a thread for each batch that it purges, and other parts expire in time by themselves.
            is_wanted = follows_lineage or (words.is_said(event.payload) and not conversion.is_restated(event))
            if is_wanted and isinstance(item := words.item_in(event.payload), Part):
                self.parts[version] = item
        if self.parts:
            self._group()

    def same_values(self, versions: Iterable[int]) -> Iterator[int]:
        """Find each time that these parts were stored again, and a growing value's later pieces, which repeat them."""
        tokens = {self.parts[version].token for version in versions if version in self.parts}
        for part in self.parts.values():  # a piece is first stored after the one before it
            tokens.update([part.token] if part.after in tokens else ())
        return (version for version, part in self.parts.items() if part.token in tokens)

    def restating(self, old_checkpoints: set[int]) -> Iterator[int]:
        return (v for v in self.parts if self.events[v].envelope.facts.restates in old_checkpoints)

    def quotations(self, versions: list[int], reader: TextReader) -> Iterator[int]:
        """Find the state that repeats one of these chat messages, and the models' or tools' messages that quote it."""
        originals = [self.said[version] for version in versions if version in self.said]
        texts = {text for said in originals for text in said.texts}
        copies = Copies(texts=texts)
        spared_roles = {"user", "system", *(said.role for said in originals)}
        start = min((self._order(version) for said in originals for version in said.versions), default=None)
        for version, part in self.parts.items() if start else ():
            said = self.said.get(version)
            if said and (said.role in spared_roles or (start and self._order(version) < start)):
                continue
            is_equal = not said and type(part.tree) is str and len(part.tree) >= _SHORTEST_COPY and part.tree in texts
            readings = reader.body(self.events[version])
            if is_equal or any(is_distinctive(run) for text in readings for run in copies.quotations_in(text)):
                yield from said.versions if said else [version]

    def _group(self) -> None:
        """Group the plain messages and the parts into chat messages.

        A part with no id, such as a graph's input, belongs to the next plain message that has its words.
        """
        groups: dict[object, ChatMessage] = {}
        by_text: defaultdict[str, list[int]] = defaultdict(list)
        for version, event in self.events.items():
            body = None if version in self.parts else body_of(event)
            if body and "role" in (fields := body.message):
                key = fields["id"] if isinstance(fields.get("id"), str) else version
                self._join(groups, key, str(fields["role"]), body.text, version).plain.append(version)
                by_text[body.text].append(version)
        for version, part in self.parts.items():
            if message := _message_in(part):
                key = message.id or part.token
                if not message.id and key not in groups and (same := by_text.get(message.text)):
                    later = bisect_left(same, self._order(version), key=self._order)
                    groups[key] = self.said[same[min(later, len(same) - 1)]]
                self._join(groups, key, message.role, message.text, version)

    def _join(self, groups: dict[object, ChatMessage], key: object, role: str, text: str, version: int) -> ChatMessage:
        said = self.said[version] = groups.setdefault(key, ChatMessage(role, [], set(), []))
        said.versions.append(version)
        said.texts.add(text)
        return said

    def _order(self, version: int) -> tuple[int, int]:
        """Return a sort key. A restated part counts as stored just after the plain messages of its old checkpoint."""
        restates = self.events[version].envelope.facts.restates
        return (self._batch_starts[restates], 0) if restates else (version, 1)


def _message_in(part: Part) -> Chat | None:
    """Return the chat message that a part holds. LangGraph also takes a bare string for a user's message."""
    if part.token.startswith(items.MESSAGE):
        return chat_of(part.tree)
    is_bare = type(part.tree) is str and "messages" in part.value and part.after is None
    return Chat("pair", "user", part.tree) if is_bare else None

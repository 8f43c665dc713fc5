"""Reading the two ends of a session for a prompt, at a cost that doesn't depend on what lies between them."""

from collections.abc import Iterator
from itertools import islice

from mnemolog.domain import sessions
from mnemolog.domain.access import Access
from mnemolog.domain.prompts.chats import chats_of
from mnemolog.domain.prompts.exchanges import exchanges_of, stored_in
from mnemolog.domain.prompts.material import Request
from mnemolog.domain.results import Message
from mnemolog.engine.handle import Handle
from mnemolog.operations.forming.transcript import summary_of
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item

_PAGE = 32
_RESULTS_AFTER_THE_HEAD = 64
# No real tokenizer gets more characters into a token, and no message's frame costs fewer.
_CHARACTERS_PER_TOKEN, _FRAME_CHARACTERS = 6, 24


class Sources:
    """What the sections of one prompt are made from: the read that is open, the request, and the session's history."""

    def __init__(self, handle: Handle, access: Access, request: Request, *, with_summary: bool) -> None:
        self.handle, self.access, self.request, self.present = handle, access, request, handle.present(access)
        self._log, self._view, self._gate = handle.log, handle.derived.items, Gate(access)
        self.parts = sessions.parts_of(handle.log, access, request.session) if request.session else []
        self.warnings: list[str] = []
        self.positions: dict[str, int] = {}
        """The position of each message that has been read, by its id."""
        summary, covered = summary_of(handle, access, self.parts) if with_summary else (None, None)
        self.summary = self.present.record(summary) if summary and covered else None
        tokens = request.budget if request.history_tokens is None else min(request.budget, request.history_tokens)
        self.head = self._head(min(request.head, tokens))
        after = max((self.positions[message.id] for message in self.head), default=0)
        self.tail, self.has_older = self._tail(after, covered.position if covered else 0, request.last, tokens)

    def _head(self, count: int) -> list[Message]:
        """The first messages, with the results of their calls."""
        most = count + _RESULTS_AFTER_THE_HEAD
        items = [item for s in self.parts if count for item in self._page(s, 0, self._end(s), most, False)]
        messages = list(map(self._message, items[:most]))
        first = {message.id for message in messages[:count]}
        return stored_in(exchange for exchange in exchanges_of(messages) if exchange.stored[0].id in first)

    def _tail(self, after: int, covered: int, count: int | None, tokens: int) -> tuple[list[Message], bool]:
        """The last messages after a position, and whether they stop only because `tokens` could hold no more.

        What a summary has `covered` is left out too, except the calls whose results came after it.
        """
        found: list[Message] = []
        left = tokens * _CHARACTERS_PER_TOKEN
        for item in islice(self._newest_first(), count):
            message = self._message(item)
            if item.position <= after or (item.position <= covered and not (found and _belong(message, found[-1]))):
                break
            found.append(message)
            left -= len(found[-1].text) + _FRAME_CHARACTERS
            # Read on from a result to its call, so that a prompt can say when the newest exchange is too large.
            if left < 0 and (len(found) >= _PAGE or exchanges_of(reversed(found))):
                return found[::-1], True
        return found[::-1], False

    def _newest_first(self) -> Iterator[Item]:
        for stream in reversed(self.parts):
            before = self._end(stream)
            while before > 2:
                low = max(0, before - _PAGE - 1)
                page = self._page(stream, low, before, _PAGE, True)
                yield from reversed(page)
                if len(page) == _PAGE:
                    before = low + 1
                    continue
                if self._was_cleared(stream, low, before) or not (page := self._page(stream, 0, low + 1, _PAGE, True)):
                    break
                yield from reversed(page)
                before = page[0].version

    def _was_cleared(self, stream: str, after: int, before: int) -> bool:
        """Whether the session was cleared between these versions, so that nothing earlier needs to be read."""
        events = self._log.read(stream, after=after, limit=before - after - 1)
        return any(isinstance(event.envelope.facts, sessions.SessionCleared) for event in events)

    def _end(self, stream: str) -> int:
        return self._log.version(stream) + 1

    def _page(self, stream: str, after: int, before: int, most: int, from_end: bool) -> list[Item]:
        return self._view.query(lambda db: queries.messages(db, self._gate, stream, after, before, most, from_end))

    def _message(self, item: Item) -> Message:
        message = self.present.message(item)
        self.positions[message.id] = item.position
        return message


def _belong(earlier: Message, later: Message) -> bool:
    """Whether two neighbours are of one exchange: a result and what precedes it, or two parallel calls."""
    before, after = chats_of(earlier), chats_of(later)
    return bool(before and after) and (after[0]["role"] == "tool" or all("tool_calls" in c for c in (*before, *after)))

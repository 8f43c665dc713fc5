"""Reading the two ends of a session, at a cost that doesn't depend on what lies between."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from mnemolog.domain import records, sessions
from mnemolog.domain.access import Access
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.prompts.chats import chats_of
from mnemolog.domain.prompts.exchanges import exchanges_of, stored_in
from mnemolog.domain.results import Message, Record
from mnemolog.engine.handle import Handle
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item

_PAGE = 32
_RESULTS_AFTER_THE_HEAD = 64
# More than real tokenizers get into a token, and the least that a message's frame can cost.
_CHARACTERS_PER_TOKEN, _FRAME_CHARACTERS = 6, 24


class Transcript:
    """One session, as this reader may see it. In a fork it is the original's stream, and then the fork's."""

    def __init__(self, handle: Handle, access: Access, name: str | None) -> None:
        homes = [layer.partition for layer in access.layers] or [access.home]
        self._log, self._view, self._gate = handle.log, handle.derived.items, Gate(access)
        self._present = handle.present(access)
        self._streams = [s for home in homes if name and (s := self._log.lookup(sessions.session_name(home, name)))]
        self.positions: dict[str, int] = {}
        """Of the messages that have been read, by id."""

    def summary_streams(self) -> list[str]:
        names = (records.key_name(stream, "summary", "summary") for stream in reversed(self._streams))
        return list(filter(None, map(self._log.lookup, names)))

    def summary(self) -> tuple[Record, int] | None:
        """The rolling summary, and the position that it covers. None if that message was since taken back."""
        for stream in self.summary_streams():
            if item := self._view.query(partial(queries.record, gate=self._gate, stream=stream)):
                record = self._present.record(item)
                session, version = parse_reference(str(record.metadata.get("upto")))
                if session in self._streams and version and (last := self._log.event(session, version)):
                    rows = self._view.query(partial(queries.at_positions, positions=[last.envelope.position]))
                    return (record, rows[0].position) if rows and rows[0].retired_at is None else None
        return None

    def head(self, count: int) -> list[Message]:
        """The first messages, with the results of their calls."""
        most = count + _RESULTS_AFTER_THE_HEAD
        items = [item for s in self._streams if count for item in self._page(s, 0, self._end(s), most, False)]
        messages = list(map(self._message, items[:most]))
        first = {message.id for message in messages[:count]}
        return stored_in(exchange for exchange in exchanges_of(messages) if exchange.stored[0].id in first)

    def tail(self, after: int, covered: int, count: int | None, tokens: int) -> tuple[list[Message], bool]:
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
            # Results are read on to their call, so that a prompt can say when the newest exchange is too large.
            if left < 0 and (len(found) >= _PAGE or exchanges_of(reversed(found))):
                return found[::-1], True
        return found[::-1], False

    def _newest_first(self) -> Iterator[Item]:
        for stream in reversed(self._streams):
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
        """If so, there is no need to look through all that went before."""
        events = self._log.read(stream, after=after, limit=before - after - 1)
        return any(isinstance(event.envelope.facts, sessions.SessionCleared) for event in events)

    def _end(self, stream: str) -> int:
        return self._log.version(stream) + 1

    def _page(self, stream: str, after: int, before: int, most: int, from_end: bool) -> list[Item]:
        return self._view.query(lambda db: queries.messages(db, self._gate, stream, after, before, most, from_end))

    def _message(self, item: Item) -> Message:
        message = self._present.message(item)
        self.positions[message.id] = item.position
        return message


def _belong(earlier: Message, later: Message) -> bool:
    """Whether two neighbours are of one exchange: a result and what precedes it, or two parallel calls."""
    before, after = chats_of(earlier), chats_of(later)
    return bool(before and after) and (after[0]["role"] == "tool" or all("tool_calls" in c for c in (*before, *after)))

"""Choosing what fits in a prompt's budget of tokens. Nothing here reads the store."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from msgspec.structs import replace

from mnemolog.domain.errors import LimitExceeded
from mnemolog.domain.prompts import dialects, markup
from mnemolog.domain.prompts.chats import Chat
from mnemolog.domain.prompts.exchanges import exchanges_of, open_question, stored_in
from mnemolog.domain.prompts.layout import Layout
from mnemolog.domain.prompts.markup import same_words
from mnemolog.domain.prompts.material import Entry, Material, Request, Section, references_of
from mnemolog.domain.prompts.tokens import PER_MESSAGE, PER_PROMPT, Counter
from mnemolog.domain.results import Message, Record

_NEWEST_LEFT_OUT = "The newest exchange of the session doesn't fit the budget, and was left out."
_GIVEN_UP = 4  # a history that is cut gives up as much as a quarter more, to start where it can stay for some turns


def fit(material: Material, request: Request, layout: Layout, counter: Counter) -> tuple[Material, int]:
    """Return the part of the material that fits the budget, and the size in tokens of the prompt that it makes."""
    try:
        chosen, tokens = _Selection(material, request, layout, counter).chosen()
        if _NEWEST_LEFT_OUT not in chosen.warnings:
            return chosen, tokens
    except LimitExceeded:
        pass  # the second try raises it again, unless media were the cause
    # The newest exchange matters more than its media do.
    return _Selection(replace(material, media_tokens=0), request, layout, counter).chosen()


def _place(section: Section) -> tuple[bool, bool]:
    return section.before_history, section.instructs


class _Selection:
    def __init__(self, material: Material, request: Request, layout: Layout, counter: Counter) -> None:
        self._material, self._request, self._layout, self._counter = material, request, layout, counter
        instructions = layout.given.instructions.strip()
        head, tail = (
            [
                e
                for e in exchanges_of(part, material.media_tokens)
                if e.role != "system" or e.text.strip() != instructions
            ]
            for part in (material.head, material.tail)
        )
        self._history, self._head = [*head, *tail], len(head)
        asked = open_question(self._history, request.query) if request.query else None
        self._required = set() if asked is None else {asked}
        self._costs: dict[int, int] = {}
        self._quotes: dict[int, int] = {}

    def chosen(self) -> tuple[Material, int]:
        room = self._request.budget - self._fixed()
        kept = set(range(len(self._history)))
        # Messages cut from the history can be recalled instead, which leaves less room for it, so this is done twice.
        for _ in range(2):
            kept = self._kept(room, room - self._filled(kept, room, None)[1])
            if len(kept) == len(self._history):
                break
        sections = self._filled(kept, room, room - sum(map(self._cost, kept - self._required)))[0]
        # A tokenizer need not count a text as the sum of its parts, so only the finished prompt's count is trusted.
        while (tokens := self._total(chosen := self._only(kept, sections))) > self._request.budget:
            if last := next((section for section in reversed(sections) if section.entries), None):
                last.entries.pop()
            else:
                kept.remove(min(kept - self._required, key=lambda index: (index < self._head, index)))
        return replace(chosen, warnings=(*chosen.warnings, *self._warnings(kept, sections))), tokens

    def _fixed(self) -> int:
        """Count the tokens of the parts that can't be left out, and refuse a budget that is too small for them."""
        tokens, budget = self._total(self._only(self._required, [])), self._request.budget
        if tokens > budget:
            system = self._tokens(self._layout.system(self._material.pins))
            raise LimitExceeded(
                f"The budget is {budget:,} tokens, and what can't be left out takes {tokens:,}: {system:,} for "
                f"instructions and pinned blocks, {tokens - system:,} for the question, the scratchpad and the inputs. "
                "Raise the budget, or shorten them."
            )
        return tokens

    def _kept(self, room: int, share: int) -> set[int]:
        """Choose the exchanges to keep: the newest even beyond the share, then the head, then newest first."""
        limit = room if self._request.history_tokens is None else self._request.history_tokens
        limit -= 0 if self._request.history_tokens is None else sum(map(self._cost, self._required))
        kept, end = set(self._required), len(self._history)
        used = self._take(kept, range(end)[-1:], min(room, limit))
        used += self._take(kept, range(self._head), min(share, limit) - used)
        self._take(kept, reversed(range(self._head, end)), min(share, limit) - used)
        first = next((index + 1 for index in reversed(range(self._head, end)) if index not in kept), self._head)
        if first > self._head or self._material.has_older:
            kept -= set(range(first, self._steady_start(first))) - self._required
        return kept

    def _take(self, kept: set[int], indexes: Iterable[int], room: int) -> int:
        used = 0
        for index in (index for index in indexes if index not in kept):
            if used + self._cost(index) > room:
                break
            used += self._cost(index)
            kept.add(index)
        return used

    def _steady_start(self, first: int) -> int:
        """Choose a turn near `first` at which to start a history that is cut, so that a provider's cache stays valid.

        It is the turn at which the message numbers pass the roundest binary number. The next turns choose the same one
        until it no longer fits, and nothing has to be remembered between them.
        """
        history = self._history
        near = range(self._head, min(len(history), first + (len(history) - first) // _GIVEN_UP + 1))
        for starts in ([index for index in near if history[index].role == "user"], list(near)):
            marks = {b: (history[a].version ^ history[b].version).bit_length() for a, b in pairwise(starts)}
            if marks := {index: mark for index, mark in marks.items() if index >= first}:
                return max(marks, key=marks.__getitem__)
        return first

    def _filled(self, kept: set[int], room: int, free: int | None) -> tuple[list[Section], int]:
        """Fill each section up to its share, and return the sections with the tokens that they take.

        If `free` is given, a second pass lets the sections use up what is left of that many tokens.
        """
        said: list[Record | Message] = [*self._material.pins, *stored_in(self._history[index] for index in kept)]
        seen = {key for item in said for key in (item.id, *references_of(item), same_words(item.text or ""))}
        seen.add(same_words(self._layout.given.instructions))
        sections = [replace(section, entries=[]) for section in self._material.sections]
        used, taken_by = 0, dict.fromkeys((section.name for section in sections), 0)
        for shares in (True, False) if free is not None else (True,):
            for section, offered in zip(sections, self._material.sections, strict=True):
                left = (room if free is None else free) - used
                left = left if section.most_tokens is None else min(left, section.most_tokens - taken_by[section.name])
                opened = any(other.entries for other in sections if _place(other) == _place(section))
                share = int(section.share * room) if shares else left
                taken_by[section.name] += self._fill(section, offered.entries, seen, (share, left), opened)
                used = sum(taken_by.values())
        for section, offered in zip(sections, self._material.sections, strict=True):
            taken = set(map(id, section.entries))
            section.entries[:] = [entry for entry in offered.entries if id(entry) in taken]
        return sections, used

    def _fill(self, section: Section, offered: list[Entry], seen: set[str], room: tuple[int, int], opened: bool) -> int:
        """Add entries to one section. The best may take twice the share, or a small budget would hold only history."""
        (share, left), tag = room, markup.LEARNED if section.instructs else markup.RECALLED
        frame = 0 if opened else PER_MESSAGE + self._counter.text(markup.block(tag, ()))
        used, looked_at = 0, len(section.entries)
        for entry in offered:
            if section.most is not None and looked_at >= section.most:
                break
            first = references_of(entry.content)[0]
            if first in seen or (words := same_words(entry.content.text or "")) in seen:
                continue
            looked_at += 1
            cost = self._quote_cost(entry, section) + (0 if used else frame)
            if used + cost <= min(left, 2 * share if looked_at == 1 else share):
                used += cost
                seen |= {first, words}
                section.entries.append(entry)
        return used

    def _only(self, kept: set[int], sections: list[Section]) -> Material:
        head = stored_in(self._history[index] for index in sorted(kept) if index < self._head)
        tail = stored_in(self._history[index] for index in sorted(kept) if index >= self._head)
        return replace(self._material, head=head, tail=tail, sections=[s for s in sections if s.entries])

    def _warnings(self, kept: set[int], sections: Sequence[Section]) -> Iterable[str]:
        if self._history and len(self._history) - 1 not in kept and self._request.history_tokens != 0:
            yield _NEWEST_LEFT_OUT
        for section, offered in zip(sections, self._material.sections, strict=True):
            if section.instructs and len(section.entries) < len(offered.entries):
                yield "Some adopted instructions were left out."
            elif section.before_history and not section.entries:
                yield f"The {section.name} was left out."

    def _total(self, material: Material) -> int:
        chats = self._layout.chats(material)
        opener = [dialects.OPENER] if dialects.needs_opener(chats) else []
        return PER_PROMPT + self._tokens([*opener, *chats]) if chats else 0

    def _cost(self, index: int) -> int:
        if index not in self._costs:
            self._costs[index] = self._tokens(self._history[index].chats)
        return self._costs[index]

    def _quote_cost(self, entry: Entry, section: Section) -> int:
        if id(entry) not in self._quotes:
            self._quotes[id(entry)] = self._counter.text(self._layout.quote(entry, section))
        return self._quotes[id(entry)]

    def _tokens(self, chats: Iterable[Chat]) -> int:
        return sum(map(self._counter.message, chats))

"""Reading what a prompt may draw on. It takes plain data and gives plain data, and knows no tokenizer."""

from collections.abc import Callable
from typing import NamedTuple

from mnemolog.domain.access import Access
from mnemolog.domain.prompts.material import Entry, Material, Request, Section
from mnemolog.engine.handle import Handle
from mnemolog.operations.context import experience
from mnemolog.operations.context.blackboard import blackboard
from mnemolog.operations.context.pins import pinned
from mnemolog.operations.context.recall import recalled
from mnemolog.operations.context.sources import Turn


class Provider(NamedTuple):
    """One section of a prompt. Where two offer the same thing, or there is room to spare, the earlier one has it."""

    name: str
    share: float
    entries: Callable[[Turn], list[Entry]]
    most: Callable[[Request], int | None] = lambda request: None
    before_history: bool = False  # for what changes less often than the history does
    most_tokens: Callable[[Request, float], int | None] = lambda request, share: None
    instructs: bool = False


PROVIDERS = (
    Provider("instructions", 0.25, experience.adopted, before_history=True, instructs=True),
    Provider("summary", 0.3, lambda turn: [Entry(record=turn.summary)] if turn.summary else [], before_history=True),
    Provider("board", 0.15, blackboard),
    Provider("recalled", 0.3, recalled, lambda request: request.k),
    Provider("episodes", 0.25, experience.experience, most_tokens=experience.ceiling),
)


def gather(handle: Handle, access: Access, request: Request) -> Material:
    """For a read that is open. The caller must put what it hands on in that read's receipt."""
    turn = Turn(handle, access, request)
    shares = {provider.name: request.shares.get(provider.name, provider.share) for provider in PROVIDERS}
    transcript = turn.transcript
    turn.summary, covered = (transcript.summary() if shares["summary"] else None) or (None, 0)
    tokens = request.budget if request.history_tokens is None else min(request.budget, request.history_tokens)
    head = transcript.head(min(request.head, tokens))
    after = max((transcript.positions[message.id] for message in head), default=0)
    tail, has_older = transcript.tail(after, covered, request.last, tokens)
    turn.history = [*head, *tail]
    sections = [
        Section(p.name, share, p.most(request), entries, p.before_history, p.most_tokens(request, share), p.instructs)
        for p in PROVIDERS
        if (share := shares[p.name]) and (entries := p.entries(turn))
    ]
    pins = list(map(turn.present.record, pinned(handle, access)))
    return Material(pins, head, tail, sections, has_older, tuple(turn.warnings), request.budget * 3 // 4)

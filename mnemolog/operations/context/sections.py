"""Reading all that a prompt may draw on. It takes plain data and returns plain data, and counts no tokens."""

from collections.abc import Callable
from typing import Any

from mnemolog.domain.access import Access
from mnemolog.domain.prompts.material import Entry, Material, Request, Section
from mnemolog.engine.handle import Handle
from mnemolog.operations.context import experience
from mnemolog.operations.context.blackboard import blackboard
from mnemolog.operations.context.pins import pinned
from mnemolog.operations.context.recall import recalled
from mnemolog.operations.context.sources import Sources

SHARES = {"instructions": 0.25, "summary": 0.3, "board": 0.15, "recalled": 0.3, "episodes": 0.25}
_EPISODE_TOKENS = 1500


def gather(handle: Handle, access: Access, request: Request) -> Material:
    """Call it inside a read. The caller must put what it hands on in that read's receipt."""
    shares = SHARES | request.shares
    sources = Sources(handle, access, request, with_summary=bool(shares["summary"]))

    def section(name: str, entries: Callable[[Sources], list[Entry]], most: int | None = None, **rest: Any) -> Section:
        return Section(name, shares[name], most, entries(sources) if shares[name] else [], **rest)

    ceiling = min(int(shares["episodes"] * request.budget), _EPISODE_TOKENS)
    # Where two sections offer the same item, or there is room to spare, the earlier one gets it.
    sections = [
        section("instructions", experience.adopted, before_history=True, instructs=True),
        section("summary", lambda _: [Entry(record=sources.summary)] if sources.summary else [], before_history=True),
        section("board", blackboard),
        section("recalled", recalled, request.k),
        section("episodes", experience.episodes, most_tokens=ceiling),
    ]
    pins, filled = list(map(sources.present.record, pinned(handle, access))), [s for s in sections if s.entries]
    warnings, media_tokens = tuple(sources.warnings), request.budget * 3 // 4
    return Material(pins, sources.head, sources.tail, filled, sources.has_older, warnings, media_tokens)

"""The operations that build a turn's prompt. Only the HTTP client calls those that are named `client.*`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from mnemolog.domain.access import Access
from mnemolog.domain.errors import Conflict
from mnemolog.domain.ids import spans_of, split_reference
from mnemolog.domain.labels import Trust, strictest
from mnemolog.domain.prompts import dialects
from mnemolog.domain.prompts.budget import fit
from mnemolog.domain.prompts.layout import Layout
from mnemolog.domain.prompts.material import Context, Excerpt, Given, Material, Request, references_of
from mnemolog.domain.prompts.tokens import Counter, Tokenizer
from mnemolog.domain.results import Message, Record
from mnemolog.engine import pipeline
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import composite, operation
from mnemolog.engine.transport import Transport
from mnemolog.operations.context import checks
from mnemolog.operations.context.sections import gather
from mnemolog.projections.search.passages import best_passage

T = TypeVar("T")


class Chosen(Struct, frozen=True):
    material: Material
    tokens: int
    receipt: str | None


def _step_inputs(request: Request, given: Given, counter: Counter) -> dict[str, Any]:
    """What a run records of a request. Fields that earlier recordings lack are left out unless they are set."""
    unset = [name for name in ("task_type", "domain", "assignment") if getattr(request, name) is None]
    asked = {name: value for name, value in msgspec.to_builtins(request).items() if name not in unset}
    return {**asked, "given": checks.outline(given)}


@composite("memory.context", served=True)
def context(
    transport: Transport,
    /,
    query: str,
    *,
    session: str | Omitted = OMITTED,
    budget: int = 4000,
    instructions: str | None = None,
    scratchpad: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    include_query: bool = True,
    last: int | None = None,
    head: int = 0,
    history_tokens: int | None = None,
    k: int = 10,
    min_score: float = 0.3,
    kinds: Sequence[str] | None = None,
    where: dict[str, Any] | None = None,
    min_trust: Trust | None = None,
    run: str | Omitted = OMITTED,
    shares: Mapping[str, float] | None = None,
    task_type: str | None = None,
    domain: str | None = None,
    assignment: str | None = None,
    tokenizer: Tokenizer | None = None,
) -> Context:
    """Build the prompt for one turn, within a budget of tokens. It calls no model, and stores only a read receipt.

    Args:
        query: The user's question. Memory is searched for it. It is also the last message, unless the session already
            has it and has not answered it.
        session: The name of the session whose history and summary go in.
        budget: The most tokens that the prompt may have.
        instructions: Your own text for the start of the system message.
        scratchpad: Working notes for this turn, which are not stored.
        inputs: Other values for this turn by name, such as a handoff or a tool's state. They are quoted as notes, and
            are not stored.
        include_query: Whether to add the query as the last message. Memory is searched for it either way.
        last: Take at most this many messages from the end of the session. By default it takes as many as fit.
        head: Also keep this many messages from the start of the session.
        history_tokens: The most tokens that the history may take.
        k: The most search hits to quote. 0 turns off patterns and episodes too.
        min_score: Nothing is recalled if the best hit scores less than this. The other hits need half of it.
        kinds: Recall only items of these kinds.
        where: Recall only items whose metadata passes this filter, written as for a search.
        min_trust: Take only recalled items and adopted instructions that are trusted at least this much.
        run: The name of the run whose blackboard goes in. By default it is the current run.
        shares: The part of the room that each section keeps, however long the history is. The sections are
            `instructions`, `summary`, `board`, `recalled` and `episodes`, and 0 turns one off.
        task_type: The task's type, which chooses among the adopted instructions.
        domain: The task's domain, which chooses among the adopted instructions.
        assignment: The id of the task's assignment, whose withheld instructions are left out. By default it is the
            run's, or else the newest that this scope drew in the last hour, until that one has an episode.
        tokenizer: A function that returns a text's tokens, or their number. The default is an estimate that errs high.

    Returns:
        The prompt in OpenAI's and in Anthropic's form, with its size and its read receipt.

    Raises:
        LimitExceeded: The instructions, pinned blocks, notes and question alone don't fit the budget.
    """
    request = checks.request(locals())
    given = checks.given(instructions, scratchpad, inputs, request.query if include_query else "")
    material, tokens, receipt = pipeline.run(transport, choose.bind(request, given, Counter(tokenizer)))
    chats = Layout(given, request.query, best_passage).chats(material)
    warning = " ".join(material.warnings) or None
    return Context(
        dialects.for_openai(chats), tokens, receipt, dialects.for_anthropic(chats), material.references(), warning
    )


@operation("context.choose", "read", action="context", step="memory.context", identify=_step_inputs, served=False)
def choose(handle: Handle, /, request: Request, given: Given, counter: Counter) -> tuple[Material, int, str | None]:
    """Choose what goes into a prompt. A run records the choice, as references, and the prompt is laid out from that."""

    def query(access: Access) -> Reading[tuple[Material, int]]:
        layout = Layout(given, request.query, best_passage)
        material, tokens = fit(gather(handle, access, request), request, layout, counter)
        return _reading_of((material, tokens), material.contents(), material.references(), request)

    (material, tokens), receipt = handle.read(query)
    return material, tokens, receipt


@operation("client.choose", "inspect")
def choose_for_client(handle: Handle, /, request: Request, given: Given) -> Chosen:
    """Choose what `context` would put in a prompt, without laying it out.

    Args:
        request: What to gather for the prompt, and its budget in tokens.
        given: The caller's own parts of the prompt. They are counted against the budget, and never stored.
    """
    return Chosen(*choose(handle, checks.sent_request(request), given, Counter()))


@operation("client.candidates", "inspect", action="context")
def candidates(handle: Handle, /, request: Request) -> Material:
    """Gather all that a prompt may draw on, for a client that counts tokens itself.

    Args:
        request: What to gather for the prompt, and its budget in tokens.
    """
    wanted = checks.sent_request(request)

    def query(access: Access) -> Reading[Material]:
        material = gather(handle, access, wanted)
        return _reading_of(material, material.contents(), material.references(), wanted)

    return handle.read(query)[0]


@operation("client.cite", "inspect", action="context")
def cite(handle: Handle, /, request: Request, items: Sequence[str]) -> str | None:
    """Record a read receipt for those of the candidates that went into the prompt, and return its id.

    Args:
        request: The request that the candidates were gathered for.
        items: The references of the candidates that went in.

    Raises:
        Conflict: One of them is no longer a candidate, because memory has changed.
    """
    wanted, cited = checks.sent_request(request), dict.fromkeys(items)

    def query(access: Access) -> Reading[None]:
        found = gather(handle, access, wanted).contents()
        kept = [content for content in found if cited.keys() >= set(references_of(content))]
        if cited.keys() != {item for content in kept for item in references_of(content)}:
            raise Conflict("Memory changed while the prompt was being built. Build it again.")
        return _reading_of(None, kept, cited, wanted)

    return handle.read(query)[1]


def _reading_of(
    answer: T, contents: Iterable[Message | Record | Excerpt], references: Iterable[str], request: Request
) -> Reading[T]:
    level = strictest("public", *{content.classification for content in contents})
    return Reading(answer, spans=spans_of(map(split_reference, references)), classification=level, query=request.query)

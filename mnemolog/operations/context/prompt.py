"""The operations that build a turn's prompt, and that pin blocks to it."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import msgspec

from mnemolog.domain import records
from mnemolog.domain.access import Access
from mnemolog.domain.ids import spans_of, split_reference
from mnemolog.domain.labels import Classification, Scope, Trust, strictest
from mnemolog.domain.prompts import dialects
from mnemolog.domain.prompts.budget import fit
from mnemolog.domain.prompts.layout import Layout
from mnemolog.domain.prompts.material import Context, Excerpt, Given, Material, Request
from mnemolog.domain.prompts.tokens import Counter, Tokenizer
from mnemolog.domain.results import Message, Record
from mnemolog.domain.values import check_choice, check_name
from mnemolog.engine import arguments, pipeline
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import composite, operation
from mnemolog.engine.transport import Transport
from mnemolog.operations.context import checks
from mnemolog.operations.context.pins import pinned, plan_unpin
from mnemolog.operations.context.sections import gather
from mnemolog.operations.records.versions import write_record
from mnemolog.projections.search.passages import best_passage

T = TypeVar("T")
_SCOPES = ("user", "agent", "project", "global")


def _step_inputs(request: Request, given: Given, counter: Counter) -> dict[str, Any]:
    """Fields that earlier recordings lack are left out unless they are set, so that those still replay."""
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
    request = checks.request(
        query, budget, k, session=session, run=run, last=last, head=head, history_tokens=history_tokens,
        min_score=min_score, kinds=kinds, where=where, min_trust=min_trust, shares=shares, task_type=task_type,
        domain=domain, assignment=assignment,
    )  # fmt: skip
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
        material, tokens = fit(
            gather(handle, access, request), request, Layout(given, request.query, best_passage), counter
        )
        return reading_of((material, tokens), material.contents(), material.references(), request)

    (material, tokens), receipt = handle.read(query)
    return material, tokens, receipt


@operation("memory.pin", "write", action="remember")
def pin(
    handle: Handle,
    /,
    name: str,
    text: str,
    *,
    scope: Scope | None = None,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    subjects: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    ttl: timedelta | None = None,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Put a block of text, such as a profile or a persona, in the system message of every prompt.

    Args:
        name: The block's name. Pinning a name again replaces its text, and a narrower scope's block hides a wider
            one's.
        text: The block's text.
        scope: Who shares it: `user`, `agent`, `project` or `global`. By default it is the narrowest of user, agent and
            project that the handle names.
        classification: How sensitive it is. By default it is `internal`, or as strict as its previous version, its
            sources and the calling run.
        purposes: The only purposes for which it may be read. By default it inherits those of its previous version, its
            sources and the calling run.
        subjects: The users whom it is about. Erasing one of them erases it too.
        sources: The ids of the items that it was made from. It inherits their labels, and is erased with them.
        ttl: How long to keep it. After that it is hidden from every read, and destroyed.
        expected_version: The version that the block must be at, or else the call raises `Conflict`. 0 means that it
            must not exist yet.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The block's record or, where the tenant's policy asks for approval, a `Proposal` that waits for review.
    """
    change = arguments.change(
        text=arguments.record_text(text), key=check_name(name, "A block's name"), scope=_scope(scope), form="block",
        classification=classification, purposes=purposes, subjects=subjects, sources=sources, ttl=ttl,
        expected_version=expected_version,
    )  # fmt: skip
    return write_record(handle, records.plan_remember, (change,), idempotency_key)


@operation("memory.unpin", "write", action="forget")
def unpin(handle: Handle, /, name: str, *, scope: Scope | None = None, idempotency_key: str | None = None) -> Record:
    """Retract a pinned block.

    Args:
        name: The block's name.
        scope: The scope at which it is pinned. By default it is the narrowest of user, agent and project that the
            handle names.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        NotFound: No block of this name is pinned at this scope.
    """
    inputs = (check_name(name, "A block's name"), _scope(scope))
    return write_record(handle, plan_unpin, inputs, idempotency_key)


@operation("memory.pins", "read", action="records")
def pins(handle: Handle, /) -> list[Record]:
    """List the pinned blocks that a prompt would hold, in its order. A block's name is its `key`."""

    def query(access: Access) -> Reading[list[Record]]:
        found = pinned(handle, access)
        return Reading(list(map(handle.present(access).record, found)), found)

    return handle.read(query)[0]


def reading_of(
    answer: T, contents: Iterable[Message | Record | Excerpt], references: Iterable[str], request: Request
) -> Reading[T]:
    level = strictest("public", *{content.classification for content in contents})
    return Reading(answer, spans=spans_of(map(split_reference, references)), classification=level, query=request.query)


def _scope(scope: object) -> Scope | None:
    return None if scope is None else check_choice(scope, "A block's scope", _SCOPES)

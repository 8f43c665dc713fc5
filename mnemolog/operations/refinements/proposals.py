"""The operations that make a new refinement."""

from typing import Any

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict, Invalid
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.labels import Classification, Scope
from mnemolog.domain.learning import refinement_decisions
from mnemolog.domain.learning.refinement_decisions import Plan
from mnemolog.domain.learning.refinements import LIVE, RefinementProposed
from mnemolog.domain.learning.sequential import DEFAULT_EPISODES
from mnemolog.domain.values import check_choice, check_count, check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.forming import model_calls
from mnemolog.operations.forming.model_calls import Model
from mnemolog.operations.patterns.commands import get as get_pattern
from mnemolog.operations.patterns.results import Pattern
from mnemolog.operations.refinements import instruction_text
from mnemolog.operations.refinements.finder import Found, Tasks, require, tally, visible
from mnemolog.operations.refinements.results import Refinement, refinement_of

_SCOPES = ("user", "agent", "project", "global")
_FAILED_SHOWN = 5


def _step_inputs(source: object = None, *, model: object = None, **options: Any) -> dict[str, Any]:
    return {"source": getattr(source, "id", source), "model": model and model_calls.name_of(model), **options}


@operation("refinements.propose", "write", identify=_step_inputs)
def propose(
    handle: Handle,
    /,
    source: "Pattern | str",
    *,
    text: str | None = None,
    model: Model | None = None,
    task_type: str | None = None,
    domain: str | None = None,
    scope: Scope | None = None,
    classification: Classification | None = None,
    max_episodes: int = DEFAULT_EPISODES,
    idempotency_key: str | None = None,
) -> Refinement:
    """Put an instruction on trial, in your own words or in those of a pattern.

    Args:
        source: The instruction's text, or a pattern, or a pattern's id.
        text: For a pattern, the instruction's wording. By default `model` writes it, or else it is the pattern's
            strategy.
        model: For a pattern, a language model that writes the wording. It is shown the wordings that have failed.
        task_type: Give it only to tasks of this type. By default it is the pattern's, if that has one.
        domain: Give it only to tasks in this domain. By default it is the pattern's, if that has one.
        scope: Whose tasks take part: `user`, `agent`, `project` or `global`. By default it is the narrowest of user,
            agent and project that the handle names.
        classification: How sensitive the wording is. By default it is `internal`, or as strict as the pattern and the
            calling run.
        max_episodes: After this many outcomes without a verdict, the trial ends as `undecided`. It must be at least 10.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The new refinement, or the one with the same words for the same tasks that is already on trial, waiting or
            adopted.

    Raises:
        Conflict: The same words have already had their trial for the same tasks, and were not withdrawn.
    """
    tasks, most = Tasks.checked(task_type, domain), check_count(max_episodes, "max_episodes", 10)
    scope = None if scope is None else check_choice(scope, "scope", _SCOPES)
    given = getattr(source, "id", source)
    inputs = (given, text, model and model_calls.name_of(model), tasks, scope, classification, most)
    pattern, sources = None, []
    if isinstance(source, str) and not parse_reference(source)[0]:
        if text is not None or model is not None:
            raise Invalid("text= and model= word a pattern. Pass a pattern or its id, or only your own words.")
        text = source
    elif not isinstance(given, str):
        raise Invalid(f"Propose a pattern, its id or an instruction's text, not {type(source).__name__}.")
    else:
        pattern = get_pattern(handle, given)
        tasks, sources = Tasks(task_type or pattern.task_type, domain or pattern.domain), [pattern.id]
    others = _others(handle, tasks, scope)
    if pattern and text is None:
        text, shown = _worded(handle, pattern, others, model)
        sources += shown
    change = arguments.change(
        text=instruction_text.checked(text), scope=scope, classification=classification, sources=sources,
        metadata=tasks.metadata(),
    )  # fmt: skip
    return _start(handle, Plan(change, most, pattern.id if pattern else ""), others, idempotency_key, inputs)


@operation("refinements.apply", "write", action="refinements")
def apply(
    handle: Handle, /, id: str, *, domain: str, trial: bool = False, idempotency_key: str | None = None
) -> Refinement:
    """Copy an adopted refinement to another domain.

    Args:
        id: The id of the adopted refinement.
        domain: The domain that the copy is for.
        trial: Give the copy a trial of its own. Otherwise it is adopted as untested, which takes the `approve` right,
            or it waits for approval if the policy asks for that.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: The refinement is not adopted, or it already applies in this domain.
    """
    if not isinstance(trial, bool):
        raise Invalid(f"trial must be True or False, not {type(trial).__name__}.")
    inputs = (check_name(id, "id"), check_name(domain, "domain"), trial)

    def query(access: Access) -> Reading[Found]:
        found = require(handle, access, id)
        return Reading(found, [found.item])

    found = handle.read(query)[0]
    if found.tasks.domain in (None, domain):
        raise Conflict(f"Refinement {id} already applies in {domain!r}. Name a domain that it is not for.")
    tasks, scope = found.tasks._replace(domain=domain), check_choice(found.item.scope, "scope", _SCOPES)
    change = arguments.change(text=found.text, scope=scope, sources=[id], metadata=tasks.metadata())
    plan = Plan(change, found.entry.facts.standing.most_episodes, applies=id, on_trial=trial)
    return _start(handle, plan, _others(handle, tasks, scope), idempotency_key, inputs)


def _others(handle: Handle, tasks: Tasks, scope: Scope | None) -> list[Found]:
    """The refinements for the same tasks, in the very partition that a new one would join."""
    handle.under("refine").admitted()  # before a model is asked

    def query(access: Access) -> Reading[list[Found]]:
        tally(handle, access)
        place, wanted = access.place, scope or access.default_scope
        homes = {"user": place.member, "agent": place.agent, "project": place.project, "global": place.tenant}
        found = [f for f in visible(handle, access) if f.item.partition == homes[wanted] and f.tasks == tasks]
        return Reading(found, [f.item for f in found])

    return handle.under("refinements").read(query)[0]


def _worded(handle: Handle, pattern: "Pattern", others: list[Found], model: Model | None) -> tuple[str, list[str]]:
    """Also gives the ids of the wordings that the model was shown, since its own may repeat them."""
    earlier = [f for f in others if any(s.startswith(f"{pattern.id}.") for s in f.item.sources.split())]
    if live := [found for found in earlier if found.status in LIVE]:
        return live[-1].text, []
    failed = earlier[-_FAILED_SHOWN:] if model else []
    text = instruction_text.from_pattern(pattern.text, pattern.strategy, [found.text for found in failed], model)
    return text, [found.item.stream for found in failed]


def _start(handle: Handle, plan: Plan, others: list[Found], key: str | None, inputs: object) -> Refinement:
    text = plan.change.text or ""
    same = [f for f in others if instruction_text.is_same(f.text, text) and f.status != "withdrawn"]
    if same and same[-1].status in LIVE:
        return refinement_of(handle.log, handle.present(handle.under("refinements").admitted()), same[-1])

    def decide(batch: Batch, access: Access) -> None:
        if same:
            # Trying the same words until they pass would adopt anything in the end.
            raise Conflict(
                f"This wording has had its trial, as {same[-1].item.stream}, and is "
                f"{same[-1].status.replace('_', ' ')}. Try another, with text= or model=."
            )
        refinement_decisions.propose(batch, access, plan)

    events, present = handle.under("refine").write(decide, key, inputs)
    made = next(e.envelope.facts for e in events if isinstance(e.envelope.facts, RefinementProposed))
    return refinement_of(handle.log, present, require(handle, handle.under("refinements").admitted(), made.refinement))

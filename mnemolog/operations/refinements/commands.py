"""The operations that assign refinements to a task, and that decide on them by hand."""

import random

from mnemolog.domain.access import Access
from mnemolog.domain.learning import assignments
from mnemolog.domain.learning.refinement_decisions import Decision, decide
from mnemolog.domain.learning.refinements import CHANCES, AssignmentDrawn, RefinementDecided
from mnemolog.domain.values import check_count, check_name
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.refinements.finder import READ_REFINEMENTS, Tasks, Trial, matching, require, tally, visible
from mnemolog.operations.refinements.queries import instructions
from mnemolog.operations.refinements.results import Assignment, Refinement, refinement_of
from mnemolog.projections.items.rows import Item


@operation("refinements.assign", "write")
def assign(
    handle: Handle,
    /,
    *,
    task_type: str | None = None,
    domain: str | None = None,
    seed: int | None = None,
    idempotency_key: str | None = None,
) -> Assignment:
    """Draw and record the instructions for one task, before it starts.

    Pass the assignment's `id` on to `episodes.record`. In a run, the run's own episode counts for it by itself.

    Args:
        task_type: The task's type. A refinement that names a type is given only to tasks of that type.
        domain: The task's domain. A refinement that names a domain is given only to tasks in that domain.
        seed: A number that makes the draw repeatable, for simulations. It must differ for each task.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    task = Tasks.checked(task_type, domain)
    rng = random.SystemRandom() if seed is None else random.Random(f"assignment {check_count(seed, 'seed')}")
    access = handle.admitted()
    tally(handle, access)
    candidates = [(f.item.stream, rng.random()) for f in matching(handle, access, task) if f.status in CHANCES]
    events, _ = handle.write(
        lambda batch, access: assignments.draw(batch, access, candidates), idempotency_key, (task, seed)
    )
    drawn = next(event.envelope for event in events if isinstance(event.envelope.facts, AssignmentDrawn))
    given = tuple(arm.refinement for arm in drawn.facts.arms if arm.given)
    withheld = tuple(arm.refinement for arm in drawn.facts.arms if not arm.given)

    def query(access: Access) -> Reading[Assignment]:
        found = [f for f in visible(handle, access) if f.item.stream in given]
        texts = list(dict.fromkeys(f.text for f in found))
        return Reading(Assignment(drawn.stream, texts, given, withheld), [f.item for f in found])

    return handle.under(instructions.action).read(query)[0] if given else Assignment(drawn.stream, [], given, withheld)


@operation("refinements.adopt", "write")
def adopt(handle: Handle, /, id: str, *, idempotency_key: str | None = None) -> Refinement:
    """Adopt a refinement by hand, which takes the `approve` right.

    It is watched like any other, and is marked as untested unless it has just passed its trial.

    Args:
        id: The refinement's id.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: It is adopted already.
    """
    return _decide(handle, id, "adopt", idempotency_key)


@operation("refinements.approve", "write", action="adopt")
def approve(handle: Handle, /, id: str, *, idempotency_key: str | None = None) -> Refinement:
    """Adopt a refinement that is waiting for approval. The approver must be named, and must not be its proposer.

    Args:
        id: The refinement's id.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: It is not waiting for approval.
    """
    return _decide(handle, id, "approve", idempotency_key)


@operation("refinements.withdraw", "write", action="adopt")
def withdraw(handle: Handle, /, id: str, *, idempotency_key: str | None = None) -> Refinement:
    """End a trial, refuse an approval, or take an adopted refinement out of the instructions.

    It takes the `approve` right.

    Args:
        id: The refinement's id.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: It is not on trial, waiting or adopted.
    """
    return _decide(handle, id, "withdraw", idempotency_key)


def _decide(handle: Handle, id: str, decision: Decision, key: str | None) -> Refinement:
    inputs = (check_name(id, "id"), decision)

    def query(access: Access) -> Reading[Item]:
        tally(handle, access, to_the_end=True)
        item = require(handle, access, id).item
        return Reading(item, [item])

    item = handle.under(READ_REFINEMENTS).read(query)[0]
    events, present = handle.write(lambda batch, access: decide(batch, access, *inputs), key, inputs)
    entry = next(event.envelope for event in events if isinstance(event.envelope.facts, RefinementDecided))
    return refinement_of(handle.log, present, Trial(item, entry))

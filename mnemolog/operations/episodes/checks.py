"""Checks on what a caller says about an episode."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from math import isfinite
from typing import Any

import msgspec

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.learning.episodes import OUTCOMES, EpisodeRecorded, Story
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice, check_json, check_metadata, check_name, encode
from mnemolog.engine import arguments

_MOST_ENTRIES = 10_000


def story(given: Mapping[str, Any]) -> Story:
    """Make the story from the arguments of `record`."""
    if not (task := arguments.record_text(given["task"], "task")).strip():
        raise Invalid("An episode's task is empty. Say what the agent was asked to do.")
    return Story(task, **{name: check(given[name], name) for name, check in _CHECKS.items() if given[name] is not None})


def metadata_of(story: Story, own: object) -> dict[str, Any]:
    extra = check_metadata(own)
    if taken := sorted(set(extra) & {*Story.__struct_fields__, "outcome", "agent"}):
        raise Invalid(f"metadata has the key {taken[0]!r}, which is a field of every episode. Use another key.")
    fields: dict[str, Any] = msgspec.json.decode(encode(story, "The episode", limits.RECORD_BYTES))
    return fields | extra


def measures(given: Mapping[str, Any]) -> EpisodeRecorded:
    """Make the envelope's own fields from the arguments of `record`."""
    if (cost := number(given["cost"], "cost")) is not None and cost < 0:
        raise Invalid("cost must be 0 or more.")
    assignment, latency = getattr(given["assignment"], "id", given["assignment"]), given["latency"]
    if assignment is not None and not parse_reference(assignment)[0]:  # an envelope holds no text of the caller's
        raise Invalid("assignment must be what mem.refinements.assign() returned, or its id.")
    if latency is not None:
        latency = 0 if latency == timedelta() else duration_micros(latency, "latency")
    return EpisodeRecorded(
        outcome=check_choice(given["outcome"], "outcome", OUTCOMES),
        input_tokens=arguments.optional_count(given["input_tokens"], "input_tokens"),
        output_tokens=arguments.optional_count(given["output_tokens"], "output_tokens"),
        latency_micros=latency,
        cost=cost,
        assignment=str(assignment or ""),
    )


def number(value: object, what: str) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e300 or not isfinite(value):
        raise Invalid(f"{what} must be a finite number.")
    return float(value)


def _entries(value: object, what: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise Invalid(f"{what} must be a list, not {type(value).__name__}.")
    limits.enforce(what, len(value), _MOST_ENTRIES, "entries", "Keep those that matter.")
    return value


def _texts(value: object, what: str) -> tuple[str, ...]:
    return tuple(arguments.record_text(entry, f"An entry of {what}") for entry in _entries(value, what))


def _steps(value: object, what: str) -> tuple[dict[str, Any], ...]:
    steps = tuple({"name": step} if isinstance(step, str) else step for step in _entries(value, what))
    for place, step in enumerate(steps, 1):
        if not isinstance(step, dict) or "name" not in step:
            raise Invalid(f"Step {place} must be a name, or a dict such as {{'name': 'search', 'error': 'timed out'}}.")
        check_name(step["name"], f"The name of step {place}")
        check_json(step, f"Step {place}")
        if step.get("error") is not None:
            arguments.record_text(step["error"], f"The error of step {place}")
    return steps


def _plain(value: object, what: str) -> object:
    check_json(value, what)
    return value


_CHECKS: dict[str, Any] = {
    **dict.fromkeys(("task_type", "domain", "role", "failure"), check_name),
    **dict.fromkeys(("decisions", "errors", "surprises"), _texts),
    "input": _plain,
    "output": _plain,
    "reasoning": arguments.record_text,
    "steps": _steps,
}

"""The episode that a run leaves when it finishes. It is made from the log at that moment, so steps pay nothing."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import timeline
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import decoder_for
from mnemolog.domain.ids import reference
from mnemolog.domain.labels import narrowest, strictest
from mnemolog.domain.learning import episodes
from mnemolog.domain.learning.episodes import EpisodeEvaluated, EpisodeRecorded, EvaluationBody, Outcome, Story
from mnemolog.domain.learning.failure_classes import classify
from mnemolog.domain.ports import read_stream
from mnemolog.domain.record_events import RecordBody
from mnemolog.domain.runs.lifecycle import OutcomeSet, Remark, RunBody, RunEnded
from mnemolog.domain.runs.steps import USER_KINDS, StepFinished, StepStarted
from mnemolog.domain.secrets import Screen
from mnemolog.domain.values import encode

_STEPS, _FAILED_STEPS = 200, 20
_TASK_CHARACTERS, _ERROR_CHARACTERS, _NAME_CHARACTERS = 2000, 400, 100
_LARGEST = 2**63 - 1


class _RunEvent(NamedTuple):
    """An event of the log, or of the batch that is still being decided."""

    reference: str
    facts: Any
    payload: bytes | None
    at: int
    partition: str
    actor: str
    subjects: tuple[str, ...]


class _StepWords(Struct):
    """The only fields of a step's body that an episode needs."""

    name: str = ""
    error: str | None = None


class _StepDigest:
    """One pass over a run's steps, which keeps the first ones, the last failed ones and the totals."""

    def __init__(self, entries: Iterator[_RunEvent]) -> None:
        self.totals: dict[str, Any] = {}
        self.labels: list[Any] = []
        self._names: dict[int, tuple[str, str]] = {}
        self._errors: dict[int, tuple[str, str]] = {}
        self._own: list[int] = []
        for entry in entries:
            self.labels = [entry.facts]  # a run's labels only get stricter, so the last event has the strictest
            if isinstance(entry.facts, StepStarted) and entry.payload is not None:
                self._names[entry.facts.step] = _words(entry.payload).name[:_NAME_CHARACTERS], entry.reference
                self._own += [entry.facts.step] if entry.facts.kind in USER_KINDS else []
            elif isinstance(entry.facts, StepFinished):
                self._finish(entry)

    def steps(self, fenced: frozenset[str]) -> tuple[tuple[dict[str, Any], ...], list[str]]:
        """The steps to list, and for each distinct text among them the event that it was copied from."""
        failed = sorted(self._errors)[-_FAILED_STEPS:]
        listed, cited = [], dict[str, str]()
        for number in sorted({*self._own[: _STEPS - len(failed)], *failed} & self._names.keys()):
            parts = {"name": self._names[number]} | ({"error": self._errors[number]} if number in failed else {})
            if fenced.isdisjoint(source for _, source in parts.values()):
                listed.append({key: text for key, (text, _) in parts.items()})
                cited = dict(parts.values()) | cited
        return tuple(listed), sorted(cited.values())

    def _finish(self, entry: _RunEvent) -> None:
        facts = entry.facts
        for name in ("input_tokens", "output_tokens", "cost"):
            if facts.live and (amount := getattr(facts, name)) is not None:
                self.totals[name] = min(self.totals.get(name, 0) + amount, _LARGEST)
        if facts.failed and entry.payload is not None and (error := _words(entry.payload).error):
            self._errors[facts.step] = error[:_ERROR_CHARACTERS], entry.reference


def episode_id(run: str) -> str:
    """The id of a run's episode. It is derived from the run's random id, since commands can't look in a view."""
    return sha256(f"episode of {run}".encode()).hexdigest()[:24]


def follow(batch: Batch, access: Access, first_draft: int = 0, *, imported: bool = False) -> None:
    """Call it after a command on a run: an end yields the episode, and a later outcome evaluates it."""
    drafts = batch.drafts[first_draft:]
    ended = {draft.stream for draft in drafts if isinstance(draft.facts, RunEnded)}
    for draft in drafts:
        own = replace(access, origin=replace(access.origin, cause=draft.stream))
        if isinstance(draft.facts, RunEnded):
            _record(batch, own, first_draft, imported)
        elif isinstance(draft.facts, OutcomeSet) and draft.stream not in ended:
            _evaluate(batch, own, draft.facts, draft.payload, reference(draft.stream, draft.version))


def _record(batch: Batch, access: Access, first_draft: int, imported: bool) -> None:
    run = access.origin.cause
    life = list(_entries(batch, run, first_draft))
    start, end = life[0], next(entry for entry in life if isinstance(entry.facts, RunEnded))
    if start.facts.private or start.payload is None or not access.fenced.isdisjoint((start.reference, *start.subjects)):
        return
    journal = _StepDigest(_entries(batch, start.facts.journal, first_draft))
    steps, cited = journal.steps(access.fenced)
    error = decoder_for(Remark).decode(end.payload).text if end.payload and end.facts.status == "failed" else None
    outcome = _outcome(life, end, imported)
    story = _story(decoder_for(RunBody).decode(start.payload), steps, error, outcome)
    labels = [start.facts, *journal.labels]
    partition, facts = _placed(access, start, by_worker=end.facts.status != "cancelled")
    latency = None if imported and None in (start.facts.at, end.facts.at) else max(0, end.at - start.at)
    level = strictest(*(label.classification for label in labels))
    facts = replace(facts, classification=level, purposes=narrowest(*(label.purposes for label in labels)))
    facts = replace(facts, **journal.totals, outcome=outcome, valid_from=min(end.at, batch.now), latency_micros=latency)
    sources = (start.reference, *([end.reference] if error else []), *cited)
    body = _body(story, access)
    batch.add(access.origin, partition, batch.start(episode_id(run)), facts, body, start.subjects, sources)


def _outcome(life: list[_RunEvent], end: _RunEvent, imported: bool) -> Outcome:
    """The last outcome that was set, or else what the run's end implies. That an imported run ended implies nothing."""
    said: list[Outcome] = [entry.facts.outcome for entry in life if isinstance(entry.facts, OutcomeSet)]
    if said or end.facts.status == "failed":
        return said[-1] if said else "failure"
    return "success" if end.facts.status == "completed" and not imported else "unknown"


def _story(run: RunBody, steps: tuple[dict[str, Any], ...], error: str | None, outcome: Outcome) -> Story:
    given = ((name, run.metadata.get(name)) for name in ("task_type", "domain", "role"))
    kinds: dict[str, Any] = {name: text[:_NAME_CHARACTERS] for name, text in given if isinstance(text, str) and text}
    raised = [error[:_ERROR_CHARACTERS]] if error else []
    errors = [step["error"] for step in steps if "error" in step]
    errors += [text for text in raised if text not in errors]
    failure = classify(errors) if outcome in episodes.FAILED else None
    task = (run.objective or "").strip()[:_TASK_CHARACTERS] or run.name
    return Story(task, errors=tuple(errors), steps=steps, failure=failure, **kinds)


def _body(story: Story, access: Access) -> bytes:
    """Encode the episode with its id in place of a text. The items view makes the real text from its fields.

    Erasure takes every run that repeats an erased item's text. With the id as the text, it finds the runs that read the
    episode. With the objective, it would also find the episode's own run, and every other run of the same task.
    """
    told = msgspec.json.decode(encode(story, "The episode"))
    if access.rules.secrets != "allow":  # even where the policy refuses them: a run must always be able to end
        told = Screen("redact", passes_unreadable=True).value(told)
    return encode(RecordBody(episode_id(access.origin.cause), None, told), "The episode")


def _placed(access: Access, start: _RunEvent, by_worker: bool) -> tuple[str, EpisodeRecorded]:
    """Put the episode where the worker's own `record` would. Its errors came from tools, so it is untrusted."""
    place = access.place
    agent = place.agent if by_worker or start.actor == access.origin.actor or access.terms.agent else ""
    facts = EpisodeRecorded(form="episode", trust="untrusted", agent=agent, ends_run=True)
    if start.partition != place.project:
        return start.partition, facts
    return (agent, replace(facts, scope="agent")) if agent else (place.project, replace(facts, scope="project"))


def _evaluate(batch: Batch, access: Access, said: OutcomeSet, payload: bytes | None, source: str) -> None:
    stream = episode_id(access.origin.cause)
    first = batch.streams.event(stream, 1)
    if first is None or not timeline.is_present(batch.streams, first.envelope.reference):
        return
    if access.fenced.isdisjoint((stream, first.envelope.reference)):
        note = decoder_for(Remark).decode(payload).text if payload else None
        body = EvaluationBody(note and note[:_TASK_CHARACTERS])
        verdict = EpisodeEvaluated(outcome=said.outcome, score=said.score)
        episodes.evaluate(batch, access, first.envelope, verdict, body, (source,))


def _entries(batch: Batch, stream: str, first_draft: int) -> Iterator[_RunEvent]:
    for event in read_stream(batch.streams, stream):
        e = event.envelope
        yield _RunEvent(
            e.reference, e.facts, event.payload, _at(e.facts, e.recorded_at), e.partition, e.actor, e.subjects
        )
    for d in batch.drafts[first_draft:]:
        if d.stream == stream:
            at = _at(d.facts, batch.now)
            yield _RunEvent(
                reference(stream, d.version), d.facts, d.payload, at, d.partition, d.origin.actor, d.subjects
            )


def _at(facts: object, recorded_at: int) -> int:
    at: int | None = getattr(facts, "at", None)
    return recorded_at if at is None else at


def _words(payload: bytes) -> _StepWords:
    words: _StepWords = decoder_for(_StepWords).decode(payload)
    return words

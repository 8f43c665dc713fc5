"""Adding a run that happened elsewhere, with all its steps, in one batch."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from hashlib import sha256
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict, Invalid, LimitExceeded
from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.governance.guard import screened_body
from mnemolog.domain.labels import CLASSIFICATIONS
from mnemolog.domain.learning import run_episodes
from mnemolog.domain.runs import lifecycle, steps, typed
from mnemolog.domain.runs.drafts import EntryDraft
from mnemolog.domain.runs.lifecycle import FINISHED, WAITING, Outcome, OutcomeSet, Remark, RunEnded, RunStarted, Status
from mnemolog.domain.runs.pieces import Sharer
from mnemolog.domain.runs.run_data import RunData, StepData
from mnemolog.domain.runs.start import Plan, run_body, start
from mnemolog.domain.runs.steps import Entry, Inputs, Kind, Result, StepFinished, StepStarted, Tally
from mnemolog.domain.runs.tree_checks import checked_text, is_exception
from mnemolog.domain.secrets import lenient, require_screened
from mnemolog.domain.times import optional_micros
from mnemolog.domain.values import check_choice, check_count, check_name, check_names, encode

DIGEST = "import_digest"  # This key in a run's metadata lets a second import of the same run be recognised.
STORED_BYTES = 512 * 2**20
_ATTEMPTS = 10_000


class WholeRun:
    """A run that is checked, and whose journal is laid out, before any lock is taken.

    `room_bytes` is how much it may store, once its values are shared. Afterwards it is how much of that is left.
    """

    def __init__(
        self, run: RunData, given: Iterable[StepData], secrets: Secrets, room_bytes: int = STORED_BYTES
    ) -> None:
        self.body = run_body(run.name, run.objective, run.tags, run.metadata)
        self.run = _checked(run)
        self.room_bytes = room_bytes
        self._secrets = secrets
        self._entries: list[Entry] = []
        self._unfinished: dict[int, StepStarted] = {}
        self._hash = sha256(screened_body(encode(self.run, "The run"), lenient(secrets), "The run"))
        self._lay_out(_screened(draft, secrets) for draft in _drafts(given))
        self.digest = self._hash.hexdigest()[:32]

    def add(self, batch: Batch, access: Access, *, marked: bool = False) -> None:
        """Add the run to a batch. If it is `marked`, its metadata gets the digest that `was_imported` looks for."""
        require_screened(self._secrets, access.rules.secrets)
        run, first_draft = self.run, len(batch.drafts)
        body = replace(self.body, metadata={**self.body.metadata, DIGEST: self.digest}) if marked else self.body
        waiting = self._waiting_step() if run.status in WAITING else 0
        first = RunStarted(waiting=waiting, by_order=run.by_order, at=optional_micros(run.started_at, "started_at"))
        plan = Plan(body, 0, run.classification, run.subjects, purposes=run.purposes)
        status = "running" if run.status in FINISHED else run.status
        stream, first = start(batch, access, plan, replace(first, status=status))
        home = access.shared_home
        steps.append(batch, access, stream, home, first, self._entries)
        standing: Any = (first.classification, run.status, first.journal, None, waiting)
        if run.status in FINISHED:
            ended = replace(RunEnded(*standing), at=optional_micros(run.ended_at, "ended_at"), purposes=first.purposes)
            remark = None if run.error is None else encode(Remark(run.error), "The run's error")
            batch.add(access.origin, home, stream, ended, remark)
        if run.outcome is not None:
            judged = replace(OutcomeSet(*standing), outcome=run.outcome, score=run.score, purposes=first.purposes)
            batch.add(access.origin, home, stream, judged)
        run_episodes.follow(batch, access, first_draft, imported=True)

    def was_imported(self, batch: Batch, access: Access) -> bool:
        """Whether this same run is there already. Another run of its name is a `Conflict`."""
        if not (stream := batch.lookup(lifecycle.run_name(access.shared_home, self.body.name))):
            return False
        first = batch.streams.event(stream, 1)
        body = body_of(first) if first and access.objection(first.envelope) is None else None
        if body is None or body.metadata.get(DIGEST) != self.digest:
            raise Conflict(f"There is already another run named {self.body.name!r}. Import under another name.")
        return True

    def _waiting_step(self) -> int:
        """A paused run waits at its last unfinished approval, and a run in doubt at its last other unfinished step."""
        is_paused = self.run.status == "paused"
        return max((s.step for s in self._unfinished.values() if (s.kind == "approval") == is_paused), default=0)

    def _lay_out(self, drafts: Iterable[EntryDraft]) -> None:
        sharer, tally = Sharer(), Tally()
        for version, draft in enumerate(drafts, 1):
            tally, split = tally.after(draft.facts), sharer.split(draft.text) if draft.body else None
            if split:
                sharer.learn(split, version)
            if isinstance(draft.facts, StepStarted):
                self._unfinished[draft.facts.step] = draft.facts
            elif isinstance(draft.facts, StepFinished):
                del self._unfinished[draft.facts.step]
            self._entries.append(draft.entry(draft.facts.step, split, tally))
            stored = msgspec.json.encode(self._entries[-1])
            self._hash.update(stored)
            self.room_bytes -= len(stored)
            if self.room_bytes < 0:
                raise LimitExceeded(f"One call can add {STORED_BYTES:,} bytes of runs. Add fewer, or shorter, runs.")


def header_of(arguments: Mapping[str, Any]) -> RunData:
    """Make a run's header from the arguments of `runs.add`."""
    names: dict[str, Any] = {field: check_names(arguments[field], field) for field in ("tags", "subjects", "purposes")}
    return RunData(**{field: arguments[field] for field in RunData.__struct_fields__} | names)


def _checked(run: RunData) -> RunData:
    check_choice(run.status, "status", get_args(Status))
    check_choice(run.classification, "classification", CLASSIFICATIONS)
    optional_micros(run.started_at, "started_at")
    optional_micros(run.ended_at, "ended_at")
    if run.outcome is not None:
        check_choice(run.outcome, "outcome", get_args(Outcome))
    if run.score is not None and (type(run.score) not in (int, float) or not abs(run.score) <= 1e18 or not run.outcome):
        raise Invalid("score must be a number, and needs an outcome.")
    run = replace(run, subjects=check_names(run.subjects, "subjects"), purposes=check_names(run.purposes, "purposes"))
    score = None if run.score is None else float(run.score)
    return replace(run, by_order=bool(run.by_order), error=steps.check_error(run.error), score=score)


def _screened(draft: EntryDraft, policy: Secrets) -> EntryDraft:
    clean = draft.screened(policy, f"Step {draft.facts.step}")
    if clean is not draft and isinstance(clean.body, Inputs):
        return clean._replace(body=replace(clean.body, fingerprint=typed.fingerprint(msgspec.json.decode(clean.text))))
    return clean


def _drafts(given: Iterable[StepData]) -> Iterator[EntryDraft]:
    """Yield the journal's entries in order. A step's end comes after the start of each step that it overlapped."""
    if isinstance(given, str | bytes | dict) or not isinstance(given, Iterable):
        raise Invalid(f"steps must be a list of StepData, not {type(given).__name__}.")
    nested: list[tuple[int, list[EntryDraft]]] = []
    timed: list[tuple[int, int, list[EntryDraft]]] = []
    for number, step in enumerate(given, 1):
        try:
            beginning, end = _start(step, number), _end(step, number)
        except (Invalid, LimitExceeded) as error:
            raise type(error)(f"Step {number}: {error}") from None
        while nested and nested[-1][0] > step.parent:
            yield from nested.pop()[1]
        while timed and timed[0][0] < number:
            yield from heapq.heappop(timed)[2]
        yield from beginning
        if step.ends_after is None:
            nested.append((number, end))
        else:
            heapq.heappush(timed, (step.ends_after, -number, end))
    for end in [*(one[1] for one in reversed(nested)), *(one[2] for one in sorted(timed))]:
        yield from end


def _start(step: StepData, number: int) -> list[EntryDraft]:
    if not isinstance(step, StepData):
        raise Invalid(f"it must be a StepData, not {type(step).__name__}.")
    if max(check_count(step.parent, "parent"), check_count(step.follows, "follows")) >= number:
        raise Invalid("parent and follows must be the numbers of earlier steps, or 0.")
    check_count(0 if step.ends_after is None else step.ends_after, "ends_after")
    limits.enforce("it", check_count(step.attempts, "attempts", 1), _ATTEMPTS, "attempts", "Check the number.")
    kind, at = check_choice(step.kind, "kind", get_args(Kind)), optional_micros(step.started_at, "started_at")
    concurrent, detached = bool(step.concurrent), bool(step.detached)
    facts = StepStarted("public", number, kind, step.parent, step.follows, concurrent, detached, at)
    text = checked_text(step.inputs, "inputs")
    first = EntryDraft(facts, Inputs(check_name(step.name, "name"), typed.fingerprint(step.inputs), []), text)
    return [first, *[EntryDraft(steps.StepRetried("public", number))] * (step.attempts - 1)]


def _end(step: StepData, number: int) -> list[EntryDraft]:
    if not step.finished:
        return []
    if step.duration is not None and not (isinstance(step.duration, timedelta) and 0 <= step.duration.days < 10**7):
        raise Invalid("duration must be a timedelta, 0 or more.")
    error = steps.check_error(step.error)
    micros = None if step.duration is None else step.duration // timedelta.resolution
    facts = StepFinished("public", number, bool(step.raised), bool(step.raised or error is not None), bool(step.live))
    facts = replace(facts, duration_micros=micros).with_usage(step.input_tokens, step.output_tokens, step.cost)
    body = Result([], None if step.model is None else check_name(step.model, "model"), error)
    ending = EntryDraft(facts, body, checked_text(_exception(step) if step.raised else step.result, "result"))
    return [ending, EntryDraft(steps.CheckpointTaken("public", number))] if step.kind == "checkpoint" else [ending]


def _exception(step: StepData) -> typed.Tree:
    """An exception of which only the text is given replays as a plain `Exception`."""
    if step.result is None:
        return {"types": [["builtins", "Exception"]], "text": step.error or "", "attributes": {}}
    checked_text(step.result, "result")  # This comes first, since it bounds how deep a group's members go.
    if not is_exception(step.result):
        raise Invalid("it raised, so its result must be None or an exception as `dump` gives it.")
    return step.result

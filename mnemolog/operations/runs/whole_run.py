"""Checking a whole run and laying out its journal, before any lock is taken; then adding it to a batch."""

import heapq
from collections.abc import Iterable, Iterator
from datetime import timedelta
from hashlib import sha256
from itertools import chain
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from mnemolog.api.run_entry import run_body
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
from mnemolog.domain.runs.lifecycle import FINISHED, WAITING, Outcome, OutcomeSet, Remark, RunEnded, Status
from mnemolog.domain.runs.pieces import Sharer
from mnemolog.domain.runs.run_data import RunData, StepData
from mnemolog.domain.runs.steps import Entry, Inputs, Kind, Result, StepFinished, StepStarted, Tally
from mnemolog.domain.secrets import lenient, require_screened
from mnemolog.domain.times import optional_micros
from mnemolog.domain.values import check_choice, check_count, check_name, check_names, check_size, check_text, encode
from mnemolog.engine.arguments import optional_count
from mnemolog.engine.runs import local_lease, values
from mnemolog.engine.runs.journal import Draft, screened, started
from mnemolog.engine.runs.port import Plan
from mnemolog.engine.runs.step import check_amount

DIGEST = "import_digest"  # the key in a run's metadata by which a second import of it is known
STORED_BYTES = 512 * 2**20
_ATTEMPTS = 10_000
_ERROR_CHARACTERS = 10_000
_TREE_DEPTH = 4 * limits.NESTING_DEPTH  # one level of a value can take several of its tree


class Prepared:
    """`room` is how many bytes it may take, after sharing."""

    def __init__(self, run: RunData, given: Iterable[StepData], secrets: Secrets, room: int = STORED_BYTES) -> None:
        self.run = _checked(run)
        self.body = run_body(run.name, run.objective, run.tags, run.metadata)
        self.room = room
        self._secrets = secrets
        self._entries: list[Entry] = []
        self._unfinished: list[StepStarted] = []
        self._hash = sha256(screened_body(encode(self.run, "The run"), lenient(secrets), "The run"))
        self._lay_out(_screened(draft, secrets) for draft in _drafts(given))
        self.digest = self._hash.hexdigest()[:32]

    def add(self, batch: Batch, access: Access, *, marked: bool = False) -> None:
        require_screened(self._secrets, access.rules.secrets)
        run, first_draft = self.run, len(batch.drafts)
        body = replace(self.body, metadata={**self.body.metadata, DIGEST: self.digest}) if marked else self.body
        waiting = self._waiting() if run.status in WAITING else 0
        plan = Plan(body, 0, run.classification, run.subjects, purposes=run.purposes)
        stream, facts = local_lease.start(
            batch, access, plan, by_order=run.by_order,
            status="running" if run.status in FINISHED else run.status, waiting=waiting,
            at=optional_micros(run.started_at, "started_at"),
        )  # fmt: skip
        home = access.shared_home
        steps.append(batch, access, stream, home, facts, self._entries)
        standing: Any = (facts.classification, run.status, facts.journal, None, waiting)
        if run.status in FINISHED:
            remark = None if run.error is None else encode(Remark(run.error), "The run's error")
            ended_at = optional_micros(run.ended_at, "ended_at")
            batch.add(
                access.origin, home, stream, replace(RunEnded(*standing), at=ended_at, purposes=facts.purposes), remark
            )
        if run.outcome is not None:
            judged = replace(OutcomeSet(*standing), outcome=run.outcome, score=run.score, purposes=facts.purposes)
            batch.add(access.origin, home, stream, judged)
        run_episodes.follow(batch, access, first_draft, imported=True)

    def is_there(self, batch: Batch, access: Access) -> bool:
        if not (stream := batch.lookup(lifecycle.run_name(access.shared_home, self.body.name))):
            return False
        first = batch.streams.event(stream, 1)
        body = body_of(first) if first and access.objection(first.envelope) is None else None
        if body is None or body.metadata.get(DIGEST) != self.digest:
            raise Conflict(f"There is already another run named {self.body.name!r}. Import under another name.")
        return True

    def _waiting(self) -> int:
        fitting = (
            s.step for s in reversed(self._unfinished) if (s.kind == "approval") == (self.run.status == "paused")
        )
        return next(fitting, 0)

    def _lay_out(self, drafts: Iterable[Draft]) -> None:
        sharer, tally, unfinished = Sharer(), Tally(), {}
        for version, (facts, body, text, _) in enumerate(drafts, 1):
            tally = tally.after(facts)
            if isinstance(facts, steps.CheckpointTaken):
                facts = replace(facts, tally=tally)
            elif isinstance(facts, StepStarted):
                unfinished[facts.step] = facts
            elif isinstance(facts, StepFinished):
                del unfinished[facts.step]
            if body is not None:
                split = sharer.split(text)
                sharer.learn(split, version)
                body = replace(body, value=split.pieces)
            self._entries.append(Entry(facts, body))
            stored = msgspec.json.encode(self._entries[-1])
            self._hash.update(stored)
            self.room -= len(stored)
            if self.room < 0:
                raise LimitExceeded(f"One call can add {STORED_BYTES:,} bytes of runs. Add fewer, or shorter, runs.")
        self._unfinished = list(unfinished.values())


def _checked(run: RunData) -> RunData:
    run_body(run.name, run.objective, run.tags, run.metadata)
    check_choice(run.status, "status", get_args(Status))
    check_choice(run.classification, "classification", CLASSIFICATIONS)
    optional_micros(run.started_at, "started_at")
    optional_micros(run.ended_at, "ended_at")
    if run.outcome is not None:
        check_choice(run.outcome, "outcome", get_args(Outcome))
    if run.score is not None and (type(run.score) not in (int, float) or not abs(run.score) <= 1e18 or not run.outcome):
        raise Invalid("score must be a number, and needs an outcome.")
    return replace(
        run, subjects=check_names(run.subjects, "subjects"), by_order=bool(run.by_order), error=_error(run.error),
        score=None if run.score is None else float(run.score), purposes=check_names(run.purposes, "purposes"),
    )  # fmt: skip


def _screened(draft: Draft, policy: Secrets) -> Draft:
    clean = screened(draft, policy, f"Step {draft.facts.step}")
    if clean is not draft and isinstance(clean.body, Inputs):
        return clean._replace(body=replace(clean.body, fingerprint=typed.fingerprint(msgspec.json.decode(clean.text))))
    return clean


def _drafts(given: Iterable[StepData]) -> Iterator[Draft]:
    """The journal's events in order. A step's end waits for the steps that began before it ended."""
    if isinstance(given, str | bytes | dict) or not isinstance(given, Iterable):
        raise Invalid(f"steps must be a list of StepData, not {type(given).__name__}.")
    nested: list[tuple[int, list[Draft]]] = []
    timed: list[tuple[int, int, list[Draft]]] = []
    for number, step in enumerate(given, 1):
        try:
            start, end = _start(step, number), _end(step, number)
        except (Invalid, LimitExceeded) as error:
            raise type(error)(f"Step {number}: {error}") from None
        while nested and nested[-1][0] > step.parent:
            yield from nested.pop()[1]
        while timed and timed[0][0] < number:
            yield from heapq.heappop(timed)[2]
        yield from start
        if step.ends_after is None:
            nested.append((number, end))
        else:
            heapq.heappush(timed, (step.ends_after, -number, end))
    for end in [*(one[1] for one in reversed(nested)), *(one[2] for one in sorted(timed))]:
        yield from end


def _start(step: StepData, number: int) -> list[Draft]:
    if not isinstance(step, StepData):
        raise Invalid(f"it must be a StepData, not {type(step).__name__}.")
    if max(check_count(step.parent, "parent"), check_count(step.follows, "follows")) >= number:
        raise Invalid("parent and follows must be the numbers of earlier steps, or 0.")
    optional_count(step.ends_after, "ends_after")
    limits.enforce("it", check_count(step.attempts, "attempts", 1), _ATTEMPTS, "attempts", "Check the number.")
    facts = StepStarted(
        "public", number, check_choice(step.kind, "kind", get_args(Kind)), step.parent, step.follows,
        bool(step.concurrent), bool(step.detached), optional_micros(step.started_at, "started_at"),
    )  # fmt: skip
    text = checked_text(step.inputs, "inputs")
    first = started(facts, check_name(step.name, "name"), typed.fingerprint(step.inputs), text)
    return [first, *[Draft(steps.StepRetried("public", number))] * (step.attempts - 1)]


def _end(step: StepData, number: int) -> list[Draft]:
    if not step.finished:
        return []
    if step.duration is not None and not (isinstance(step.duration, timedelta) and 0 <= step.duration.days < 10**7):
        raise Invalid("duration must be a timedelta, 0 or more.")
    error = _error(step.error)
    facts = StepFinished(
        "public", number, bool(step.raised), bool(step.raised) or error is not None, bool(step.live),
        None if step.duration is None else step.duration // timedelta.resolution,
        optional_count(step.input_tokens, "input_tokens"), optional_count(step.output_tokens, "output_tokens"),
        None if step.cost is None else check_amount(step.cost, "cost"),
    )  # fmt: skip
    body = Result([], None if step.model is None else check_name(step.model, "model"), error)
    ending = Draft(facts, body, checked_text(_exception(step) if step.raised else step.result, "result"))
    return [ending, Draft(steps.CheckpointTaken("public", number))] if step.kind == "checkpoint" else [ending]


def is_exception(tree: typed.Tree) -> bool:
    match tree:
        case {"types": [_, *_] as types, "text": str(), "attributes": dict() as attributes}:
            members = tree.get("members", [])
            listed = isinstance(attributes.get("args", []), list) and isinstance(members, list)
            return listed and all(map(_names_a_class, types)) and all(map(is_exception, members))
    return False


def _names_a_class(kind: typed.Tree) -> bool:
    return isinstance(kind, list) and list(map(type, kind)) == [str, str] and "\0" not in "".join(kind)


def _exception(step: StepData) -> typed.Tree:
    """Given only its text, an exception replays as a plain `Exception`."""
    if step.result is None:
        return {"types": [["builtins", "Exception"]], "text": step.error or "", "attributes": {}}
    checked_text(step.result, "result")  # first, since it bounds how deep the members go
    if not is_exception(step.result):
        raise Invalid("it raised, so its result must be None or an exception as `dump` gives it.")
    return step.result


def _error(error: object) -> str | None:
    return None if error is None else check_text(error, "error")[:_ERROR_CHARACTERS]


def checked_text(tree: typed.Tree, what: str) -> bytes:
    check_size(tree, what, limits.STEP_BYTES)
    try:
        text = values.text_of(tree, what)
        if text.count(b"[") + text.count(b"{") >= _TREE_DEPTH and _is_too_deep(tree):
            raise RecursionError
        if msgspec.json.decode(text) != tree or (b'"$":' in text and not _well_tagged(tree)):
            raise Invalid(f"{what} is not a JSON tree. Make one with tree_of().")
    except RecursionError:
        raise LimitExceeded(f"{what} is nested too deeply, or contains itself. Flatten it.") from None
    return text


def _is_too_deep(tree: typed.Tree) -> bool:
    level = [tree]
    for _ in range(_TREE_DEPTH):
        nested = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        if not (level := list(chain.from_iterable(nested))):
            return False
    return True


def _well_tagged(tree: typed.Tree) -> bool:
    if isinstance(tree, dict):
        tagged = "$" not in tree or (isinstance(tree["$"], str) and "v" in tree)
        return tagged and all(map(_well_tagged, tree.values()))
    return not isinstance(tree, list) or all(map(_well_tagged, tree))

"""Detects the format of a file of runs, and stores all of its runs or none."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.errors import Invalid
from mnemolog.domain.owners import NO_FIELD, RunOwners
from mnemolog.domain.runs.run_data import AddedRuns, RunData, StepData
from mnemolog.domain.values import check_name
from mnemolog.formats.json_text import Cursor
from mnemolog.formats.runs import run_file, trajectories, transcripts
from mnemolog.formats.source import BAD_INPUT, Source, located, size_of

FORMATS = (
    "We read Mnemolog run files, tau-bench results, SWE-agent .traj files, OpenAI-style transcripts (a list of "
    'messages, or objects with "messages") and Tandem run folders.'
)
_MESSAGE_LISTS = ("messages", "traj", "trajectory", "history")


class _Found(NamedTuple):
    place: str
    run: RunData
    steps: Iterable[StepData]


def import_runs(
    memory: Memory,
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    encoding: str | None = None,
    user_field: str | None = None,
) -> AddedRuns:
    """Store all the runs of a file, or none. A run that was imported under the same name before is left out.

    Args:
        memory: The memory that gets the runs. A run that names another user than its own is refused.
        path: A run file, tau-bench results, a SWE-agent trajectory or an OpenAI-style transcript.
        name: The name of the run, or the start of the names of several, by default taken from the file.
        encoding: The encoding of the text, which is detected by default.
        user_field: The field that names each run's user, by default `user` or `user_id`, or else `none`.

    Raises:
        Conflict: A different run already has one of the names.
    """
    file = Path(path).expanduser()
    chosen = None if name is None else check_name(name, "A run's name")
    source = Source(file, encoding)
    if file.is_dir():
        raise Invalid(f"{file} is a folder. Name a file in it. {FORMATS}")
    size_of(file)
    owners = RunOwners(memory.transport.address.user, user_field)
    found, place = _Reader(source, owners).runs(chosen), file.name

    def runs() -> Iterator[tuple[RunData, Iterable[StepData]]]:
        nonlocal place
        for one in found:
            place = one.place
            yield one.run, one.steps

    with located(lambda: place, BAD_INPUT):
        return memory.runs.add_all(runs(), user_field=NO_FIELD)  # the reader has checked them


class _Reader:
    def __init__(self, source: Source, owners: RunOwners) -> None:
        self._file = source.path
        self._owners = owners
        self._source = source
        self._cursor = Cursor(self._source)
        self._found: list[_Found] = []
        self._loose: list[Any] = []  # messages that no object wraps
        self._loose_place = ""
        self._place = ""  # where the run in hand starts; empty while text is being parsed

    def runs(self, name: str | None) -> list[_Found]:
        with located(lambda: self._place or self._source.place(), BAD_INPUT):
            for value in (values := self._values()):
                if isinstance(value, dict) and run_file.MARK in value and not self._found and not self._loose:
                    run, steps = run_file.read(value, values)
                    self._owners.require_own(run.metadata or {})
                    return [_Found(self._file.name, replace(run, name=name or run.name), steps)]
                self._take(value)
            self._gather()
            if not self._found:
                raise Invalid(f"there are no runs in it. {FORMATS}")
        return list(self._named(name))

    def _values(self) -> Iterator[Any]:
        """Yield each value of the file, or each element of one that is a list."""
        cursor = self._cursor
        while opening := cursor.peek():
            if opening == "{":
                yield cursor.value()
            elif opening == "[":
                self._gather()
                for _ in cursor.elements():
                    yield cursor.value()
                self._gather()
            else:
                self._source.line = cursor.line
                raise Invalid(f"this is not a JSON object or list. {FORMATS}")

    def _take(self, value: Any) -> None:
        if isinstance(value, dict) and ("role" in value or (self._loose and "content" in value)):
            self._loose_place = self._loose_place if self._loose else self._source.place()
            self._loose.append(value)
        else:
            self._gather()
            self._add(value, self._source.place())

    def _gather(self) -> None:
        if self._loose:
            self._add(self._loose, self._loose_place)
            self._loose = []

    def _add(self, value: Any, place: str) -> None:
        self._place = f"{place}, run {len(self._found) + 1}"
        self._found.append(_Found(self._place, *_parsed(value)))
        self._owners.require_own(*_objects_of(value))
        self._place = ""

    def _named(self, name: str | None) -> Iterator[_Found]:
        stem, taken = name or self._file.stem, set()
        for number, one in enumerate(self._found, 1):
            own = f"{stem}-{one.run.name or number}"
            if len(self._found) == 1 and (name or not one.run.name):
                own = stem
            own = f"{own}-{number}" if own in taken else own
            taken.add(own)
            yield one._replace(run=replace(one.run, name=own))


def _objects_of(value: Any) -> list[dict[str, Any]]:
    """Return the objects that may name a run's user. tau-bench's `info` is left out: its customer is simulated."""
    lists = [value] if isinstance(value, list) else [value.get(key) for key in _MESSAGE_LISTS]
    found = [value, *(message for listed in lists if isinstance(listed, list) for message in listed)]
    return [one for one in found if isinstance(one, dict)]


def _parsed(value: Any) -> transcripts.Parsed:
    match value:
        case {"traj": _}:
            return trajectories.tau_bench(value)
        case {"trajectory": _}:
            return trajectories.swe_agent(value)
        case {"messages": messages, **rest}:
            run, steps = transcripts.read(messages, {str(key): item for key, item in rest.items()})
            model = rest["model"] if isinstance(rest.get("model"), str) and rest["model"] else None
            return run, [replace(step, model=model) if step.kind == "model" else step for step in steps]
        case [{"role": _}, *_]:
            return transcripts.read(value, {})
    raise Invalid(f"this is not a run in a format that we know. {FORMATS}")

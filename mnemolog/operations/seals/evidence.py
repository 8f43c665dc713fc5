"""Making an evidence bundle. It is a read: the file appears only once its receipt is in the log."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from mnemolog.domain import access as gate
from mnemolog.domain.access import Access
from mnemolog.domain.errors import Conflict, Invalid, NotFound, Unavailable
from mnemolog.domain.events import Event
from mnemolog.domain.governance import targets
from mnemolog.domain.ids import spans_of
from mnemolog.domain.labels import Classification, Labelled, strictest
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.times import optional_datetime, optional_micros, to_datetime
from mnemolog.engine.arguments import OMITTED, optional_name
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.infrastructure import private_files
from mnemolog.operations.governance.arguments import Name, acting
from mnemolog.operations.seals import sealing, selection, signers
from mnemolog.operations.seals.bundles import Contents, Entry, Evidence, Header, Trailer
from mnemolog.operations.seals.notes import Seal
from mnemolog.operations.seals.proofs import Prover


@operation("memory.evidence", "inspect", rights=("audit",), also="store", served=False)
def evidence(
    handle: Handle,
    /,
    path: str | os.PathLike[str],
    *,
    tenant: Name = OMITTED,
    project: Name = OMITTED,
    user: Name = OMITTED,
    run: Name = OMITTED,
    since: datetime | None = None,
    until: datetime | None = None,
    actor: Name = OMITTED,
) -> Evidence:
    """Seal the log, and write a new file that proves a run's, a user's or a period's events to be in it.

    With a run, `user` and `project` say whose it is. `since` is included and `until` is not; either also narrows a
    run or a user. `verify_evidence` checks the file without a store.
    """
    whose, job = optional_name(user, "user"), optional_name(run, "run")
    first, last = optional_micros(since, "since"), optional_micros(until, "until")
    if not (whose or job or since or until) or (first is not None and last is not None and first >= last):
        raise Invalid("Select a run, a user or a period, whose `since` is before its `until`.")
    handle, engine = acting(handle, tenant, actor, project), handle.engine

    def query(access: Access) -> Reading[Evidence]:
        found, seal = _resolve(engine.log, access, whose, job), sealing.seal(engine)
        within = selection.period(engine.log, seal.size, first, last)
        header = Header(
            seal.text, access.place.tenant, "run" if job else "user" if whose else "period", found,
            optional_datetime(first), optional_datetime(last),
        )  # fmt: skip
        events = selection.select(engine, access, found, within, is_run=bool(job))
        return _write(file, engine, access, header, events)

    with _new_file(path) as file:
        evidence, receipt = handle.read(query)
    return replace(evidence, receipt=receipt)


def _resolve(streams: Streams, access: Access, user: str | None, run: str | None) -> tuple[str, ...]:
    if not access.place.tenant:
        raise NotFound(f"There is no tenant {access.address.tenant!r}. Check its name.")
    if run:
        owner = gate.to_read(streams, replace(access.address, user=user), access.now, access.clock) if user else access
        return (lifecycle.find(streams, owner, run).stream,)
    if user:
        return targets.resolve(streams, access, targets.Selection("user", user))
    targets.require_whole_tenant(access)
    return ()


def _write(
    file: IO[bytes], engine: Engine, access: Access, header: Header, events: Iterable[Event]
) -> Reading[Evidence]:
    prover, contents, shown = Prover(engine.log, Seal.from_text(header.seal)), Contents(), []
    level: Classification = "public"
    file.seek(0)
    file.truncate()  # a read starts again if grants or erasures changed under it
    file.write(contents.add(header))
    for event in events:
        entry, envelope = _entry(prover, access, event), event.envelope
        file.write(contents.add(entry))
        if entry.body is not None and isinstance(envelope.facts, Labelled):
            shown.append((envelope.stream, envelope.version))
            level = strictest(level, envelope.facts.classification)
    signature = engine.keys.sign(contents.signed_bytes(), signers.public_key(engine))
    file.write(msgspec.json.encode(Trailer(signers.chain_of(engine.log), signature.value)) + b"\n")
    evidence = Evidence(True, header, contents.states.total(), dict(contents.states))
    return Reading(evidence, spans=spans_of(sorted(shown)), classification=level)


def _entry(prover: Prover, access: Access, event: Event) -> Entry:
    envelope, state = event.envelope, selection.state_of(access, event)
    described = (envelope.position, envelope.reference, envelope.topic, to_datetime(envelope.recorded_at))
    entry = Entry(*described, state, event.stored, prover.path(envelope.position, event.stored))
    return (
        replace(entry, salt=event.salt, body=event.payload.decode()) if state == "present" and event.payload else entry
    )


@contextmanager
def _new_file(path: object) -> Iterator[IO[bytes]]:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise Invalid("A bundle is a file. Give its path, such as 'evidence.jsonl'.")
    if os.path.lexists(target := Path(text).expanduser()):
        raise Conflict(f"{target} exists, and evidence is never overwritten. Choose another path.")
    try:
        with private_files.replacing(target) as file:
            yield file
    except OSError as error:
        raise Unavailable(f"{target} can't be written ({error.strerror}). Choose another path.") from error

"""Making an evidence bundle. It is a read: the file appears only once its receipt is in the log."""

import os
from collections.abc import Iterable
from datetime import datetime
from typing import IO

import msgspec
from msgspec.structs import replace

from mnemolog.domain import access as gate
from mnemolog.domain.access import Access
from mnemolog.domain.errors import Invalid, NotFound
from mnemolog.domain.events import Event
from mnemolog.domain.governance import targets
from mnemolog.domain.governance.seals import key_chain
from mnemolog.domain.ids import spans_of
from mnemolog.domain.labels import Classification, Labelled, strictest
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.times import optional_datetime, optional_micros, to_datetime
from mnemolog.engine.arguments import OMITTED, optional_name
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.infrastructure import private_files
from mnemolog.operations.governance.arguments import Name, acting
from mnemolog.operations.seals import selection, signers
from mnemolog.operations.seals.bundles import BundleHash, Entry, Evidence, Header, Trailer
from mnemolog.operations.seals.log_seals import seal_log
from mnemolog.operations.seals.notes import Seal
from mnemolog.operations.seals.proofs import Prover


@operation("memory.evidence", "inspect", rights=("audit",), sweep="tenant", also="store", served=False)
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

    `mnemolog.verify_evidence` checks the file without a store. A token needs the audit right, and a body that it may
    not read is withheld.

    Args:
        path: The file to write, which must not exist.
        tenant: The tenant whose events to prove. A handle can name only its own.
        project: The project that the run or the user is in.
        user: The user whose events to prove. With `run`, this only says whose run it is.
        run: The name of the run whose events to prove.
        since: The start of the period. It also narrows a run or a user.
        until: The end of the period, which is left out. It also narrows a run or a user.
        actor: Who is asking, for the read receipt. Under a token, the grant says that.

    Raises:
        Conflict: The file exists.
        LimitExceeded: Too many events are selected for one bundle.
    """
    whose, job = optional_name(user, "user"), optional_name(run, "run")
    first, last = optional_micros(since, "since"), optional_micros(until, "until")
    if not (whose or job or since or until) or (first is not None and last is not None and first >= last):
        raise Invalid("Select a run, a user or a period, whose `since` is before its `until`.")
    handle = acting(handle, tenant, actor, project)
    times = optional_datetime(first), optional_datetime(last)

    def query(access: Access) -> Reading[Evidence]:
        found, seal = _resolve(handle.log, access, whose, job), seal_log(handle)
        within = selection.period(handle.log, seal.size, first, last)
        header = Header(seal.text, access.place.tenant, "run" if job else "user" if whose else "period", found, *times)
        return _write(file, handle, access, header, selection.select(handle, access, found, within, is_run=bool(job)))

    with private_files.new_bundle(path) as file:
        evidence, receipt = handle.read(query)
    return replace(evidence, receipt=receipt)


def _resolve(streams: Streams, access: Access, user: str | None, run: str | None) -> tuple[str, ...]:
    if not access.place.tenant:
        raise NotFound(f"There is no tenant {access.address.tenant!r}. Check its name.")
    if run:
        owner = gate.to_read(streams, replace(access.address, user=user), access.now, access.clock) if user else access
        return (lifecycle.find(streams, owner, run).stream,)
    if user:
        return targets.resolve(streams, access, targets.TargetChoice("user", user))
    targets.require_whole_tenant(access)
    return ()


def _write(
    file: IO[bytes], handle: Handle, access: Access, header: Header, events: Iterable[Event]
) -> Reading[Evidence]:
    prover, contents, shown = Prover(handle.log, Seal.from_text(header.seal)), BundleHash(), []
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
    signature = handle.engine.keys.sign(contents.signed_bytes(), signers.public_key(handle.engine))
    file.write(msgspec.json.encode(Trailer(key_chain(handle.log), signature.value)) + b"\n")
    evidence = Evidence(True, header, contents.states.total(), dict(contents.states))
    return Reading(evidence, spans=spans_of(sorted(shown)), classification=level)


def _entry(prover: Prover, access: Access, event: Event) -> Entry:
    envelope, state = event.envelope, selection.state_of(access, event)
    described = (envelope.position, envelope.reference, envelope.topic, to_datetime(envelope.recorded_at))
    entry = Entry(*described, state, event.stored, prover.path(envelope.position, event.stored))
    if state == "present" and event.payload:
        return replace(entry, salt=event.salt, body=event.payload.decode())
    return entry

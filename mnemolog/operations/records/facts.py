"""The methods of `Memory` for facts that change."""

from mnemolog.domain import records
from mnemolog.domain.results import Record
from mnemolog.domain.values import check_count, check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.records.versions import write_record


@operation("memory.restore", "write")
def restore(
    handle: Handle,
    /,
    id: str,
    version: int | None = None,
    *,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Undo a record's retraction, its supersession or else its last revision; or bring back a given version.

    The result is a new version. A record that superseded this one stays as it is.
    """
    wanted = None if version is None else check_count(version, "version", 1)
    inputs = (check_name(id, "id"), wanted, arguments.optional_count(expected_version, "expected_version"))
    return write_record(handle, "restore", records.plan_restore, inputs, idempotency_key)

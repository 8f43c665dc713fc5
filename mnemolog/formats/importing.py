"""From a file to a memory."""

import os
from collections.abc import Iterator
from typing import Any

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.owners import NO_FIELD
from mnemolog.domain.results import Imported
from mnemolog.formats.messages import MessageFile
from mnemolog.replay.loop import Progress, quiet

_REPORT_ROWS = 5000


def import_file(
    memory: Memory, path: str | os.PathLike[str], *, progress: Progress = quiet, **options: Any
) -> Imported:
    """Import a file of messages. The options are those of `MessageFile`."""
    file = MessageFile(path, **{"user": memory.transport.address.user, **options})

    def rows() -> Iterator[dict[str, Any]]:
        for number, row in enumerate(file):
            if not number % _REPORT_ROWS:
                progress("Checking", file.bytes_read, file.size_bytes)
            yield row
        progress("Checking", file.size_bytes, file.size_bytes)

    return memory.import_messages(rows(), locate=file.place, progress=progress, user_field=NO_FIELD, shared=file.shared)

"""What a node keeps about itself in its folder."""

import re
import socket
import zlib
from functools import partial
from pathlib import Path

from mnemolog.domain.errors import Corrupt
from mnemolog.domain.ids import new_id
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.disk_errors import disk_errors


class NodeFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # It is kept beside the files that it describes, so that it is deleted, or restored, with them.
        self._scrubbed = path / "derived" / "scrubbed"
        self._translated = partial(disk_errors, f"{path} can't be used as a node's folder")
        with self._translated():
            self.id = _identity(path / "node-id")
        self.name = f"{socket.gethostname()}-{self.id[-8:]}"

    def scrubbed(self) -> int:
        """Return the position up to which no file here holds anything purged, or 0 if that is in doubt."""
        try:
            found = self._scrubbed.read_bytes()
            position = int(found.partition(b" ")[0])
        except (OSError, ValueError):
            return 0
        return position if found == _noted(position) else 0

    def note_scrubbed(self, position: int) -> None:
        with self._translated():
            private_files.touch(self._scrubbed)
            self._scrubbed.write_bytes(_noted(position))


def _noted(position: int) -> bytes:
    """Encode a position for the file.

    The width is fixed because several processes may write at once. There is a checksum because one wrong digit could
    confirm an erasure.
    """
    digits = b"%020d" % position
    return b"%s %08x" % (digits, zlib.crc32(digits))


def _identity(path: Path) -> str:
    if not path.exists():
        private_files.write_once(path, new_id().encode())
    found = path.read_bytes().strip()
    if not re.fullmatch(rb"[\w-]{8,64}", found):
        raise Corrupt(f"{path} is damaged. Delete it to join as a new node, and forget_node() the old one.")
    return found.decode()

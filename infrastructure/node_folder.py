"""What a node keeps about itself in its folder."""

import re
import socket
import zlib
from pathlib import Path

from mnemolog.domain.errors import Corrupt, Unavailable
from mnemolog.domain.ids import new_id
from mnemolog.infrastructure import private_files


class NodeFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Beside the files that it speaks of, so that it is deleted, or restored, with them.
        self._scrubbed = path / "derived" / "scrubbed"
        try:
            self.id = _identity(path / "node-id")
        except OSError as error:
            raise self._unusable(error) from error
        self.name = f"{socket.gethostname()}-{self.id[-8:]}"

    def scrubbed(self) -> int:
        """The position up to which no file here holds anything purged. When in doubt, 0."""
        try:
            found = self._scrubbed.read_bytes()
            position = int(found.partition(b" ")[0])
        except (OSError, ValueError):
            return 0
        return position if found == _noted(position) else 0

    def note_scrubbed(self, position: int) -> None:
        try:
            private_files.touch(self._scrubbed)
            self._scrubbed.write_bytes(_noted(position))
        except OSError as error:
            raise self._unusable(error) from error

    def _unusable(self, error: OSError) -> Unavailable:
        return Unavailable(f"{self.path} can't be used as a node's folder ({error.strerror}). Check the disk.")


def _noted(position: int) -> bytes:
    """Of one width, as several processes may write at once. Summed, as one wrong digit could confirm an erasure."""
    digits = b"%020d" % position
    return b"%s %08x" % (digits, zlib.crc32(digits))


def _identity(path: Path) -> str:
    if not path.exists():
        private_files.write_once(path, new_id().encode())
    found = path.read_bytes().strip()
    if not re.fullmatch(rb"[\w-]{8,64}", found):
        raise Corrupt(f"{path} is damaged. Delete it to join as a new node, and forget_node() the old one.")
    return found.decode()

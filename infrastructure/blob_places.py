"""A folder or a bucket that holds the blobs of one log, with an area for each copy of that log.

    <log id>/                    the area of the first copy that used the place
    <log id>/copy-<identity>/    the area of each other copy
    <log id>/copies/<mark>       empty files that say which copy has which area

A restore, an import and a plain copy of a store all keep the log's id. If they shared an area, each would tidy away the
others' new blobs, and erase blobs that the others still name.
"""

from hashlib import sha256
from pathlib import Path

from mnemolog.domain.ids import new_id
from mnemolog.domain.ports import Blobs
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.blobs import FileBlobs
from mnemolog.infrastructure.bucket import Address, Bucket
from mnemolog.infrastructure.bucket_blobs import BucketBlobs
from mnemolog.infrastructure.destinations import destination_at
from mnemolog.infrastructure.disk_errors import disk_errors

FIRST_AREA = ""
_MARKS = "copies"


class BlobPlace:
    def __init__(self, place: Path | Address, log_id: str) -> None:
        self._root = place / log_id if isinstance(place, Path) else place.under(log_id)
        self._files = destination_at(self._root)

    def area(self, identity: str) -> Blobs:
        """Return the area of the copy with this identity. The first area's identity is `FIRST_AREA`."""
        root, name = self._root, f"copy-{identity}"
        if isinstance(root, Path):
            return FileBlobs(root / name if identity else root)
        return BucketBlobs(Bucket(root.under(name) if identity else root))

    def marks(self) -> set[tuple[str, str]]:
        """Return each mark, as the identity of the copy that made it and a word."""
        names = (key.removeprefix(f"{_MARKS}/").partition(".") for key in self._files.sizes(_MARKS))
        return {(identity, word) for identity, _, word in names if identity.isalnum()}

    def mark(self, identity: str, word: str) -> None:
        self._files.put(f"{_MARKS}/{identity}.{word}", b"")


def identity_of_folder(folder: Path) -> str:
    """Return a name for the store in this folder. It survives renaming the folder, and a copy has another.

    A copy has the same random id but other inodes. A store that is made later may reuse the inodes, but not the id.
    """
    file = folder / "copy-id"
    with disk_errors(f"{file} can't be used"):
        if not file.exists():
            private_files.write_once(file, new_id().encode())
        return identity_from(file.read_bytes(), folder.stat().st_ino, file.stat().st_ino)


def identity_from(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:24]

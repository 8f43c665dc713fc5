"""A note, beside the log, that `verify` found fault with it. While the note is there, nothing vouches for the log."""

from contextlib import suppress
from pathlib import Path

from mnemolog.infrastructure import logs, private_files
from mnemolog.infrastructure.disk_errors import disk_errors

FAILED_FILE = "log.failed"


class FailedVerificationFile:
    """The note holds the size of the seal that showed the fault, or 0 if it took no seal to find it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FAILED_FILE

    def seal_size(self) -> int | None:
        with disk_errors(f"{self._path} can't be read"), suppress(FileNotFoundError):
            text = self._path.read_bytes()
            return int(text) if text.isdigit() else 0
        return None

    def record(self, seal_size: int) -> None:
        """A failure to write is logged and not raised, so that the verdict itself still reaches the caller."""
        try:
            largest = max(seal_size, self.seal_size() or 0)
            with private_files.replacing(self._path) as file:
                file.write(b"%d" % largest)
        except OSError as error:
            logs.warning("failed_verification_not_noted", error=type(error).__name__)

    def clear(self, seal_size: int | None = None) -> None:
        """A verification against a smaller seal has not looked at what was wrong, so it leaves the note."""
        noted = self.seal_size()
        if noted is not None and (seal_size is None or seal_size >= noted):
            self._path.unlink(missing_ok=True)

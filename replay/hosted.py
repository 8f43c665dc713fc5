"""The views of a host's own projectors. Their code is not ours, so erasure never depends on its being there."""

from pathlib import Path

import apsw

from mnemolog.domain.errors import Error, Unavailable
from mnemolog.domain.ports import Log
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.view_files import ViewFile
from mnemolog.projections.projector import Projector
from mnemolog.replay.views import View


class HostedView(View):
    """The view of a host's projector. Unless the projector erases by itself, an erasure empties the view."""

    FILE_PREFIX = "host-"

    def __init__(self, projector: Projector, folder: Path, log: Log, *, erases: bool) -> None:
        super().__init__(projector, folder, log)
        self._erases = erases

    def scrub(self, wait_seconds: float) -> str | None:
        if self._erases:
            try:
                return super().scrub(wait_seconds)
            except Error as error:
                logs.warning("view_emptied", view=self.name, error=type(error).__name__)
        return empty(self.file.path, wait_seconds) if self.file.path.exists() else None


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{HostedView.FILE_PREFIX}*.sqlite"))


def empty(path: Path, wait_seconds: float) -> str | None:
    """Leave nothing in a view's file, so that it rebuilds. Return its name if a reader keeps its old pages."""
    file = ViewFile(path, lambda db: None)
    try:
        file.wipe()
        return None if file.empty_wal(wait_seconds) else path.name
    except apsw.BusyError:
        return path.name
    except (apsw.Error, OSError) as error:
        raise Unavailable(
            f"The view {path} can't be emptied ({error}). Check its permissions, or delete it."
        ) from error
    finally:
        file.close()

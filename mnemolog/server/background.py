"""What a server does besides answering: the jobs of upkeep, and loading the embedding model."""

import threading

from mnemolog.api.generated.scheduler import Scheduler
from mnemolog.api.generated.store import Store
from mnemolog.domain.ports import Embedder
from mnemolog.infrastructure import logs
from mnemolog.operations.storage.upkeep import JobResult

_WARMING_PATIENCE_SECONDS = 5


class Background:
    def __init__(self, store: Store) -> None:
        self.failing: dict[str, bool] = {}
        self._store = store
        self._scheduler: Scheduler | None = None
        self._warming: threading.Thread | None = None

    @property
    def is_warming(self) -> bool:
        return self._warming is not None and self._warming.is_alive()

    def start(self) -> None:
        if embedding := self._store.engine.derived.embedding:
            self._warming = threading.Thread(
                target=_warm, args=(embedding.embedder,), name="mnemolog-warm", daemon=True
            )
            self._warming.start()
        self._scheduler = self._store.scheduler(on_result=self._note)

    def stop(self) -> None:
        if self._scheduler:
            self._scheduler.close()
        if self._warming:
            self._warming.join(_WARMING_PATIENCE_SECONDS)  # a download is not worth waiting for

    def _note(self, result: JobResult) -> None:
        if result.outcome != "skipped":
            self.failing[result.job] = result.outcome == "failed"


def _warm(embedder: Embedder) -> None:
    try:
        embedder.embed(["ready"])
    except Exception as error:  # noqa: BLE001 - the server still searches by keyword, and says that it is degraded
        logs.warning("embedder_failed", error=type(error).__name__)

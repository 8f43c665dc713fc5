"""Forming memories from all of a handle's sessions, as `forming_job` does."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from mnemolog.domain.access import Refusal
from mnemolog.domain.errors import Conflict, Erased, Error, Invalid, LimitExceeded, NotFound, Unavailable
from mnemolog.domain.results import SessionInfo
from mnemolog.engine.handle import Handle
from mnemolog.infrastructure.chat_model import BadAnswer
from mnemolog.operations.forming import commands, rounds
from mnemolog.operations.forming.consolidation import Consolidation
from mnemolog.operations.forming.extraction import Extraction
from mnemolog.operations.forming.model_calls import Model
from mnemolog.operations.forming.summaries import Summary
from mnemolog.replay.loop import Progress

# These errors concern one session. Any other, such as an endpoint that is down, would fail the next session too.
_OF_ONE_SESSION = (BadAnswer, Conflict, Erased, Invalid, LimitExceeded, NotFound)


class Formation(NamedTuple):
    handle: Handle
    model: Model
    review: bool
    summarize: bool
    consolidate: bool

    def run(self, sessions: Iterable[SessionInfo], progress: Progress) -> int:
        """Return how many records and proposals were written. A session that fails doesn't stop the others."""
        count, failures = 0, list[tuple[str, Error]]()
        for handle, task, what in self._tasks(sessions):
            try:
                # Nothing is handed on from this look, so an idle session costs the log no receipt.
                if task.next(handle.admitted()).answer is not None:
                    formed = rounds.run(handle, task, None, progress)
                    count += len(formed.records) + len(formed.proposals)
            except Refusal as refusal:
                failures.append((what, refusal.error))
            except _OF_ONE_SESSION as error:
                failures.append((what, error))
        if failures:
            what, first = failures[0]
            raise Unavailable(f"{len(failures)} failed, and the rest was done. The first was {what}: {first}")
        return count

    def _tasks(self, sessions: Iterable[SessionInfo]) -> Iterator[tuple[Handle, rounds.Task[Any], str]]:
        address = self.handle.address
        by_user: dict[str | None, list[SessionInfo]] = {address.user: []}
        for session in sessions:
            if session.user == address.user or (address.all_users and session.user):
                by_user.setdefault(session.user, []).append(session)
        for user, own in by_user.items():
            handle = self.handle.for_scope(replace(address, user=user, all_users=False, on_behalf=True))
            extractor, summarizer = handle.under(commands.extract.action), handle.under(commands.summarize.action)
            for session in own:
                yield extractor, Extraction(extractor, session.name, self.model, self.review), f"session {session.id}"
                if self.summarize:
                    yield summarizer, Summary(summarizer, session.name, self.model), f"session {session.id}"
            if self.consolidate:
                yield extractor, Consolidation(extractor, self.model, self.review), "consolidation"

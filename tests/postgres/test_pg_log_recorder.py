"""eventsourcing's own contract suites, run against the PostgreSQL recorder."""

from uuid import uuid4

import pytest

from mnemolog.domain.event_log import RawEvent
from mnemolog.infrastructure.postgres.recorder import Appended, Recorder
from mnemolog.infrastructure.postgres.server import Server
from tests.log.test_recorder_contract import persistence


class OnPostgres:
    @pytest.fixture(autouse=True)
    def _server(self, postgres):
        with Server(postgres.url()) as self.server:
            yield

    def new_originator_id(self):
        return uuid4().hex

    def create_recorder(self):
        """The suites begin with no event, and a log is never without its first."""
        recorder = Recorder(self.server)
        with self.server.connect() as db:
            recorder.create(db, Appended(RawEvent("first", b"", 1, None, None), "log", 1, None))
            db.execute("SET session_replication_role = replica; DELETE FROM events")
        return recorder


class TestApplicationRecorder(OnPostgres, persistence.ApplicationRecorderTestCase):
    pass


class TestBatchesNeverInterleave(OnPostgres, persistence.NonInterleavingNotificationIDsBaseCase):
    pass

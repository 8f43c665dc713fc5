from contextlib import closing

import apsw
import pytest

from tests import log_files


@pytest.fixture
def log(store):
    return store.engine.log


@pytest.fixture
def raw(store):
    """The log's file, behind the store's back."""
    with closing(log_files.connect(store.path / "log.sqlite")) as db:
        yield db


@pytest.fixture
def unguarded(raw):
    """The same, with the triggers that protect envelopes switched off for this connection."""
    raw.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
    return raw

"""A shared log that the first release began."""

import shutil

import mnemolog
from tests.releases.make_store import STORES


def test_the_first_write_appends_an_event_at_which_earlier_releases_stop(postgres, tmp_path):
    url, source = postgres.url(), shutil.copytree(STORES / "format-1" / "store", tmp_path / "source")
    events = mnemolog.migrate(source, url, node=tmp_path / "node").events
    with mnemolog.open(url, node=tmp_path / "node", embedder=None) as store:
        announced = "SELECT position FROM events WHERE topic = 'log.upgraded/1'"
        assert store.verify().events == events
        assert store.engine.log.copy.rows(announced) == []
        store.memory(user="ada").remember("Likes tea")
        ((position,),) = store.engine.log.copy.rows(announced)
        store.memory(user="ada").remember("Likes trams")
        assert store.engine.log.copy.rows(announced) == [(position,)]
        assert store.verify().ok

"""Derived files heal by themselves. Damage to the truth is reported, and never passed over."""

import random
import shutil
from contextlib import contextmanager, suppress
from typing import NamedTuple

import pytest

from mnemolog import Corrupt, Error
from mnemolog.projections.audit import segments
from tests.faults import damage
from tests.faults.damage import HARMS, Opened
from tests.governance.traces import on_disk

VIEWS = ["items", "vectors", "runs", "board", "lineage", "ages*", "host-notes"]
FILES = [*(f"{view}.sqlite" for view in VIEWS), "audit/*.parquet"]


class Original(NamedTuple):
    closed: object
    crashed: object  # copied while it was open, so its last commits are only in the WALs
    answers: dict
    seal: object


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segments, "SEGMENT_EVENTS", 40)
        with Opened(folder / "closed") as opened:
            opened.fill()
            answers = opened.answers()
            assert opened.answers() == answers
            shutil.copytree(folder / "closed", folder / "crashed")
            (seal,) = opened.store.seals()
        yield Original(folder / "closed", folder / "crashed", answers, seal)


@pytest.fixture
def trials(request, tmp_path, seed, sized, tally):
    """Gives a fresh copy of a store, a generator and a harm, to enter in turn. A failure names its seed."""

    @contextmanager
    def trial(source, number, harms):
        rng, path = random.Random(f"{seed} {request.node.name} {number}"), tmp_path / "store"
        harm = rng.choice(harms)
        shutil.rmtree(path, ignore_errors=True)
        try:
            yield shutil.copytree(source, path), rng, harm
        except BaseException as error:
            error.add_note(f"Trial {number}, {harm.__name__}. Reproduce it with --seed {seed}.")
            raise
        tally("trials with damaged files", 1)

    return lambda source, quick, full, harms=HARMS: (trial(source, n, harms) for n in range(sized(quick, full)))


def pick(path, pattern, rng):
    return rng.choice(sorted(file for file in path.glob(pattern) if file.is_file()))


def assert_healed(opened, original, rng):
    """In any order, since whichever read comes first meets the damage."""
    for name, read in rng.sample(list(opened.reads().items()), len(original.answers)):
        assert read() == original.answers[name], name


@pytest.mark.parametrize("harm", HARMS)
def test_the_derived_files_of_a_closed_store_heal(original, trials, harm):
    for trial in trials(original.closed, 1, 12, [harm]):
        with trial as (path, rng, _):
            for pattern in FILES:
                harm(pick(path / "derived", pattern, rng), rng)
            with Opened(path) as opened:
                assert_healed(opened, original, rng)


def test_the_derived_files_heal_under_an_open_store(original, trials):
    for trial in trials(original.closed, 2, 40):
        with trial as (path, rng, harm), Opened(path) as opened:
            opened.answers()
            for pattern in FILES:
                harm(pick(path / "derived", pattern, rng), rng)
            with Opened(path) as other:  # it has no page in memory
                for each in rng.sample([opened, other], 2):
                    assert_healed(each, original, rng)


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
def test_views_damaged_after_a_crash_heal(original, trials, suffix):
    for trial in trials(original.crashed, 1, 15):
        with trial as (path, rng, harm):
            for file in sorted(path.glob(f"derived/*.sqlite{suffix}")):
                harm(file, rng)
            with Opened(path) as opened:
                assert_healed(opened, original, rng)
                assert opened.store.verify().ok


@pytest.mark.parametrize(
    ("suffix", "harm"), [("-wal", damage.delete), ("-wal", damage.truncate), ("-shm", damage.delete)]
)
def test_the_companions_of_open_views_may_be_lost(original, trials, suffix, harm):
    for trial in trials(original.crashed, 1, 8, [harm]):
        with trial as (path, rng, _), Opened(path) as opened:
            opened.answers()
            for file in sorted(path.glob(f"derived/*.sqlite{suffix}")):
                harm(file, rng)
            with Opened(path) as other:
                for each in rng.sample([opened, other], 2):
                    assert_healed(each, original, rng)


def test_an_erasure_leaves_nothing_in_damaged_views(original, trials):
    for trial in trials(original.closed, 1, 20):
        with trial as (path, rng, harm):
            for file in sorted(path.glob("derived/*.sqlite")):
                harm(file, rng)
            with Opened(path) as opened:
                assert set(opened.store.erase(tenant="acme", user="bob").items) == set(original.answers["lineage"])
                assert on_disk(path, "bob takes", "bob lives", "ada takes") == ["ada takes"]


def outcomes(opened, original):
    """What became of each read. An error that is not ours fails the test."""
    found = {}
    for name, read in opened.reads().items():
        try:
            found[name] = "right" if read() == original.answers[name] else "wrong"
        except Error as error:
            found[name] = "refused" if isinstance(error, Corrupt) else "wrong"
    return found


def is_reported(store):
    with suppress(Corrupt):
        return not store.verify().ok
    return True


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(("state", "name"), [("closed", "log.sqlite"), ("crashed", "log.sqlite-wal")])
def test_damage_to_the_log_changes_no_answer_and_is_reported_if_it_stops_one(original, trials, state, name, harm):
    for trial in trials(getattr(original, state), *((1, 1) if harm is damage.delete else (1, 30)), [harm]):
        with trial as (path, rng, _):
            harm(path / name, rng)
            try:
                opened = Opened(path)
            except Corrupt:
                continue
            with opened:
                found = outcomes(opened, original)
                assert "wrong" not in found.values(), found
                assert "refused" not in found.values() or is_reported(opened.store)
                with suppress(Corrupt):
                    opened.store.rebuild()
                    assert opened.store.digest() == original.answers["digest"]


def test_a_changed_body_misleads_no_read_and_stops_a_rebuild(original, tmp_path):
    path = shutil.copytree(original.closed, tmp_path / "store")
    damage.misspell(path / "log.sqlite", b"stop350")  # on a page that opening the store does not read
    with Opened(path) as opened:
        assert "wrong" not in outcomes(opened, original).values()
        assert "a page is not as it was written" in opened.store.verify().problems[0].text
        with pytest.raises(Corrupt, match="a page is not as it was written"):
            opened.store.rebuild()


def test_a_damaged_blob_is_refused_and_reported(original, trials):
    for trial in trials(original.closed, 1, 15, [damage.flip, damage.scribble, damage.truncate, damage.delete]):
        with trial as (path, rng, harm):
            harm(pick(path, "blobs/*/*", rng), rng)
            with Opened(path) as opened:
                found = outcomes(opened, original)
                assert found == dict.fromkeys(found, "right") | {"artifact": "refused"}
                assert not opened.store.verify().ok


def test_a_damaged_key_still_signs_as_before_or_is_reported(original, trials):
    for trial in trials(original.closed, 3, 40, [damage.flip, damage.scribble, damage.truncate]):
        with trial as (path, rng, harm):
            harm(pick(path, "keys/*", rng), rng)
            with Opened(path) as opened:
                verdict = opened.store.verify()
                said = " ".join([*verdict.caveats, *(problem.text for problem in verdict.problems)])
                assert "signing key" in said or original.seal.verify(opened.store.public_key())

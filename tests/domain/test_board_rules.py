import pytest

from mnemolog.domain.errors import Conflict
from mnemolog.domain.runs.board import BoardEditor, NoteBody, NotePosted, TaskBody, TaskMoved
from mnemolog.domain.runs.lifecycle import RunBody
from mnemolog.domain.runs.start import Plan, start_or_resume
from tests.domain.scenario import NOON, Scenario

MINUTE = 60_000_000


def on_board(batch, access, command, *inputs, run="job"):
    return command(BoardEditor(batch, access, run), *inputs)


def given_a_run(scene, name="job", **plan):
    scene.given(start_or_resume, Plan(RunBody(name), MINUTE, **plan), "one", lambda holder: False)
    return scene.result.run


def given_a_task(scene, name, *depends_on):
    scene.given(on_board, BoardEditor.add_task, TaskBody(name), 0, depends_on)
    return scene.result


@pytest.fixture
def scene():
    return Scenario(user="ada")


def test_a_note_is_as_sensitive_as_its_run(scene):
    run = given_a_run(scene, classification="personal")
    assert scene.when(on_board, BoardEditor.post, "fact", NoteBody("Aisle")) == [NotePosted("personal", run, "fact", 1)]


def test_a_task_is_not_claimed_before_what_it_depends_on_is_done(scene):
    run, search, book = given_a_run(scene), given_a_task(scene, "search"), given_a_task(scene, "book", "search")
    with pytest.raises(Conflict, match="depends on a task"):
        scene.when(on_board, BoardEditor.claim, "book", None, MINUTE)
    claimed = scene.when(on_board, BoardEditor.claim_first, [book, search], None, MINUTE)
    assert claimed == [TaskMoved("internal", run, search, "claimed", 1, NOON + MINUTE)]
    assert scene.when(on_board, BoardEditor.claim_first, [book, search], None, MINUTE) == []


def test_a_lapsed_claim_holds_until_another_takes_the_task(scene):
    run, task = given_a_run(scene), given_a_task(scene, "search")
    scene.given(on_board, BoardEditor.claim, "search", None, MINUTE)
    scene.now += 2 * MINUTE
    renewed = scene.when(on_board, BoardEditor.renew, "search", 1, MINUTE)
    assert renewed == [TaskMoved("internal", run, task, "claimed", 1, scene.now + MINUTE)]
    scene.now += 2 * MINUTE
    scene.given(on_board, BoardEditor.claim, "search", None, MINUTE)
    with pytest.raises(Conflict, match="another has taken it"):
        scene.when(on_board, BoardEditor.settle, "search", 1, "done")
    assert scene.when(on_board, BoardEditor.settle, "search", 2, "done") == [
        TaskMoved("internal", run, task, "done", 2)
    ]

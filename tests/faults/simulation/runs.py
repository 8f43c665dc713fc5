"""Operations on runs and their blackboards. A run's `parts` are the inputs of its steps."""

from contextlib import suppress

from mnemolog import Conflict, Diverged, Erased
from tests.faults.simulation.world import (
    HOUR,
    check_labels,
    keywords_of,
    labels_of,
    own_partition,
    owner_of,
    raising,
    span,
)


class Agent:
    """Takes a step for each text, and notes which of them were really called."""

    def __init__(self, dies_at=None):
        self.called, self.dies_at = [], dies_at

    def __call__(self, run, texts):
        return [run.step(f"step {number}", self.shout, text) for number, text in enumerate(texts, 1)]

    def shout(self, text):
        if text == self.dies_at:
            raise KeyboardInterrupt
        self.called.append(text)
        return text.upper()


def _shouted(texts):
    return [text.upper() for text in texts]


def _add(world, partition, name, texts, status, owners=(), **labels):
    run = world.model.add(
        "run", "", partition, name, name=name, parts=texts, status=status, owners=list(owners), **labels
    )
    run.id = world.memory(owner_of(run)).runs.get(name).id
    for text in texts:
        world.model.add("step", "", partition, text, owners=[run])
    return run


def _leave_episode(world, caller, run):
    (episode,) = (found for found in world.memory(caller).episodes.list() if found.task == run.name)
    partition = own_partition(caller.who) if caller.who.agent else run.partition
    links = {"sources": [run], "made_in": [run]}
    world.model.add("episode", episode.id, partition, run.name, status="success", **links, **labels_of(run))


def _runs(world, status):
    return (run for run in world.model.kept("run") if run.status == status)


def record_run(world):
    caller, name, agent = world.owner(), world.marker(), Agent()
    texts = [world.text() for _ in range(world.random.randint(1, 4))]
    with world.memory(caller).run(name) as run:
        assert agent(run, texts) == _shouted(texts)
    assert agent.called == texts
    _leave_episode(world, caller, _add(world, caller.who.home, name, texts, "completed"))


def interrupt_run(world):
    caller, name, texts = world.owner(), world.marker(), [world.text() for _ in range(world.random.randint(1, 3))]
    with suppress(KeyboardInterrupt), world.memory(caller).run(name) as run:
        Agent(dies_at=texts[-1])(run, texts)
    _add(world, caller.who.home, name, texts, "interrupted")


def resume_run(world):
    item, agent = world.pick(_runs(world, world.pick(["interrupted", "interrupted", "completed"]))), Agent()
    with raising(Conflict if item.status == "completed" else None):
        with world.memory(owner_of(item)).run(item.name) as run:
            assert agent(run, item.parts) == _shouted(item.parts)
        assert agent.called == item.parts[-1:]
        item.status, item.touched = "completed", world.model.now
        _leave_episode(world, owner_of(item), item)


def replay_run(world):
    item, agent, strays = world.pick(_runs(world, "completed")), Agent(), world.chance(0.2)
    texts = [*item.parts[:-1], "something else"] if strays else item.parts
    with raising(Diverged if strays else None), world.memory(owner_of(item)).replay(item.name) as run:
        assert agent(run, texts) == _shouted(texts)
    assert agent.called == []


def fork_run(world):
    original, name, agent = world.pick(_runs(world, "completed")), world.marker(), Agent()
    cut = world.random.randrange(len(original.parts))
    texts, step = [*original.parts[:cut], world.text()], f"step {cut + 1}"
    with world.memory(owner_of(original)).fork(original.name, name, at=step, live=[step]) as run:
        assert agent(run, texts) == _shouted(texts)
    assert agent.called == texts[-1:]
    _add(world, original.partition, name, texts, "completed", [original])


def remember_in_a_run(world):
    """The record and the episode inherit the labels that the run was opened with."""
    caller, name, text = world.owner(), world.marker(), world.text()
    mem, labels = world.memory(caller), world.labels() | {"level": world.pick([1, 2, 3])}
    with mem.run(name, **keywords_of(**labels)):
        record = mem.remember(text, scope="project")
    written = world.model.add("record", record.id, caller.who.partition("project"), text, by=caller, **labels)
    check_labels(record, written)
    run = _add(world, caller.who.home, name, [], "wrote", **labels)
    written.made_in = [run]
    world.model.add("step", "", run.partition, text, owners=[run], sources=[written])
    _leave_episode(world, caller, run)


def replay_a_write(world):
    """A replay writes nothing, and can't be done once what the run wrote has been erased."""
    run = world.pick(_runs(world, "wrote"))
    (step,) = (item for item in world.model.items if item.kind == "step" and run in item.owners)
    mem, (record,) = world.memory(owner_of(run)), step.sources
    with raising(Erased if step.gone or record.gone else None), mem.replay(run.name):
        assert mem.remember(step.text, scope="project").id == record.id


def _board(world):
    run = world.pick([run for run in world.model.kept("run") if not run.owners][-5:])
    return run, world.memory(owner_of(run)).runs.board(run.name)


def post_on_board(world):
    (run, board), text, kind = _board(world), world.text(), world.pick(["note", "task"])
    board.add_fact(text) if kind == "note" else board.add_task(text)
    world.model.add(kind, "", run.partition, text, owners=[run])
    run.touched = world.model.now


def _task_status(world, task):
    """A task's `touched` is when its lease ends."""
    return task.status or ("claimed" if world.model.now < task.touched else "ready")


def claim_task(world):
    run, board = _board(world)
    ready = [task for task in world.model.inside(run, "task") if _task_status(world, task) == "ready"]
    claim = board.claim(lease=span(HOUR))
    assert (claim and claim.task) == (ready[0].text if ready else None)
    if claim:
        ready[0].touched, run.touched = world.model.now + HOUR, world.model.now
    if claim and world.chance(0.5):
        board.complete(claim, "done")
        ready[0].status = "done"


def read_board(world):
    run, board = _board(world)
    state, tasks = board.read(), world.model.inside(run, "task")
    assert [fact.text for fact in state.facts] == [note.text for note in world.model.inside(run, "note")]
    assert [(task.name, task.status) for task in state.tasks] == [(t.text, _task_status(world, t)) for t in tasks]


OPERATIONS = {
    record_run: 6, interrupt_run: 3, resume_run: 5, replay_run: 6, fork_run: 3, remember_in_a_run: 3, replay_a_write: 4,
    post_on_board: 10, claim_task: 6, read_board: 6,
}  # fmt: skip

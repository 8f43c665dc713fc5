"""Operations on conversations."""

from mnemolog import Conflict, Erased
from tests.faults.simulation.model import SEARCHED
from tests.faults.simulation.world import NAMES, check_labels, ids, inherited, keywords_of, owner_of, raising


def ensure(world, caller, name, level=1):
    """The model's session, after a write that has started it if it was new. `level` is of its first item."""
    model, home = world.model, caller.who.home
    if not model.named("session", home, name):
        item = model.add("session", "", home, name, name=name, level=level)
        listed = world.memory(owner_of(item)).sessions(name=name)
        (item.id,) = (session.id for session in listed if session.user == caller.who.user)
    return model.named("session", home, name)


def _closed(session):
    return Conflict if session and session.status == "ended" else None


def _said(model, session):
    """What has not been taken back. An erased message still has its place."""
    return [item for item in model.items if item.kind == "message" and session in item.owners and item.text]


def _say(world, count, write):
    caller, name = world.caller(), world.pick(NAMES)
    home = caller.who.home
    drafts = [(world.text(), world.labels()) for _ in range(count)]
    role = world.pick(["user", "assistant"])
    rows = [{"role": role, "content": text, **keywords_of(**labels)} for text, labels in drafts]
    with raising(world.denial(caller, home, False) or _closed(world.model.named("session", home, name))):
        messages = world.once(caller, lambda mem, **key: write(mem.session(name), rows, **key))
        session = ensure(world, caller, name, drafts[0][1]["level"])
        for message, (text, labels) in zip(messages, drafts, strict=True):
            assert message.content == text
            world.model.add("message", message.id, home, text, by=caller, owners=[session], **labels)


def append(world):
    _say(world, 1, lambda chat, rows, **key: [chat.append(**rows[0], **key)])


def extend(world):
    _say(world, world.random.randint(2, 5), lambda chat, rows, **key: chat.extend(rows, **key))


def answer_from_a_search(world):
    """An answer is as sensitive as what was read for it. It is in its own words, so it isn't erased with that."""
    model, caller, name, text = world.model, world.owner(), world.pick(NAMES), world.text()
    mem, home = world.memory(caller), caller.who.home
    hits, read = mem.search("word", k=1000), list(model.current(caller, *SEARCHED))
    assert sorted(ids(hits)) == sorted(ids(read))
    labels = inherited({"level": 1, "purposes": frozenset()}, read) | {"sources": [], "read": read}
    with raising(_closed(model.named("session", home, name))):
        message = mem.session(name).append("assistant", text, receipt=hits.receipt)
        session = ensure(world, caller, name, labels["level"])
        check_labels(message, model.add("message", message.id, home, text, owners=[session], **labels))


def pop(world):
    session = world.pick(world.model.kept("session"))
    newest = _said(world.model, session)[-1:]
    chat = world.memory(owner_of(session)).session(session.name)
    with raising(_closed(session) or (Erased if newest and newest[0].gone else None)):
        popped = chat.pop()
        assert ([popped.id] if popped else []) == ids(newest)
    _take_back(world.model, session, newest)


def clear(world):
    session = world.pick(world.model.kept("session"))
    with raising(_closed(session)):
        world.once(owner_of(session), lambda mem, **key: mem.session(session.name).clear(**key))
    _take_back(world.model, session, _said(world.model, session))


def _take_back(model, session, messages):
    for message in [] if _closed(session) else messages:
        model.write(message, "forgotten")


def end(world):
    session = world.pick(world.model.kept("session"))
    world.memory(owner_of(session)).session(session.name).end()
    session.status = "ended"


def page_messages(world):
    session = world.pick(world.model.kept("session"))
    chat, size = world.memory(owner_of(session)).session(session.name), world.random.randint(1, 6)
    expected, after = [message for message in _said(world.model, session) if not message.gone], None
    for start in range(0, len(expected) + size, size):
        page = chat.messages(limit=size, after=after)
        assert [(m.id, m.content) for m in page] == [(m.id, m.text) for m in expected[start : start + size]]
        after = page[-1].id if page else after
    assert ids(chat.messages(last=size)) == ids(expected[-size:])


OPERATIONS = {append: 60, extend: 20, answer_from_a_search: 4, pop: 10, clear: 3, end: 1, page_messages: 12}

"""Operations on records, and the links between them. Each version inherits the labels of the first."""

from mnemolog import Conflict, Erased, Invalid, NotFound
from tests.faults.simulation import expiry, sessions
from tests.faults.simulation.model import NEVER
from tests.faults.simulation.world import (
    HOUR,
    NAMES,
    Impossible,
    check_labels,
    given,
    ids,
    inherited,
    keywords_of,
    labels_of,
    moment,
    own_partition,
    owner_of,
    raising,
    span,
)

WIDTH = {"session": 0, "user": 1, "agent": 1, "project": 2, "global": 3}


def _lifetime(world):
    """When a version becomes true, and for how long it is kept. None for now, and for ever."""
    start = world.model.now + world.random.randint(-20, 5) * HOUR if world.chance(0.25) else None
    return start, world.pick([1, 60, HOUR, 30 * HOUR]) if world.chance(0.2) else None


def _current(world, *kinds):
    return world.pick(item for item in world.model.kept(*kinds) if item.text_at(world.model.now, world.model.clock))


def remember(world):
    model, caller, text, labels = world.model, world.caller(), world.text(), world.labels()
    scope, sources, (start, ttl) = world.pick(caller.who.scopes), world.sources(caller), _lifetime(world)
    partition = caller.who.partition(scope)
    key = world.pick(NAMES) if world.chance(0.4) else None
    expiry.settle_name(world, partition, key)
    key = None if model.named("record", partition, key) else key
    terms = given(key=key, scope=scope, sources=ids(sources), valid_from=moment(start), ttl=span(ttl))
    with raising(world.denial(caller, partition)):
        record = world.once(caller, lambda mem, **once: mem.remember(text, **terms, **keywords_of(**labels), **once))
        assert (record.version, record.text) == (1, text)
        model.add(
            "record",
            record.id,
            partition,
            text,
            start=start,
            ttl=ttl,
            by=caller,
            name=key,
            **inherited(labels, sources),
        )


def remember_in_session(world):
    caller, name, text = world.owner(), world.pick(NAMES), world.text()
    record = world.once(caller, lambda mem, **once: mem.session(name).remember(text, **once))
    world.model.add("record", record.id, caller.who.home, text, owners=[sessions.ensure(world, caller, name)])


def rewrite_key(world):
    model, item = world.model, world.pick(item for item in world.model.kept("record") if item.name)
    text, (start, ttl), stale = world.text(), _lifetime(world), world.chance(0.1)
    terms = given(key=item.name, valid_from=moment(start), ttl=span(ttl), expected_version=len(item.versions) - stale)
    terms |= keywords_of(**labels_of(item)) if world.chance(0.3) else {}
    caller, expires = (
        world.writer_of(item),
        model.now + ttl if ttl else item.inherited_expiry(model.now, model.clock, start),
    )
    with raising(Conflict if stale else None):
        record = world.once(caller, lambda mem, **once: mem.remember(text, scope=item.scope, **terms, **once))
        model.write(item, "revised", text, start, expires, caller)
        assert (record.id, record.version) == (item.id, len(item.versions))
        check_labels(record, item)


def revise(world):
    model, item, text = world.model, world.pick(world.model.kept("record")), world.text()
    start, ttl = _lifetime(world)
    held = item.in_force(model.now) or next((v for v in reversed(item.standing()) if v.text), None)
    error = NotFound if held is None or held.expires <= model.clock else None if held.text else Conflict
    terms = given(valid_from=moment(start), ttl=span(ttl))
    caller = world.writer_of(item)
    with raising(error):
        record = world.once(caller, lambda mem, **once: mem.revise(item.id, text, **terms, **once))
        expires = model.now + ttl if ttl else item.inherited_expiry(model.now, model.clock, start)
        model.write(item, "revised", text, start, expires, caller)
        check_labels(record, item)


def forget(world):
    item = world.pick(world.model.kept("record"))
    with raising(NotFound if item.versions[-1].change == "forgotten" else None):
        world.once(owner_of(item), lambda mem, **once: mem.forget(item.id, **once))
        world.model.write(item, "forgotten")


def supersede(world):
    old, text = _current(world, "record"), world.text()
    new = world.once(owner_of(old), lambda mem, **once: mem.remember(text, supersedes=[old.id], **once))
    ttl = old.in_force(world.model.now).expires - world.model.now
    labels = labels_of(old) | {"level": max(old.level, 1)}  # a new record is internal unless its writer says less
    world.model.write(old, "superseded")
    check_labels(new, world.model.add("record", new.id, old.partition, text, ttl=ttl, **labels))


def undo(world):
    """Of a record's only retirement, where some version had begun before it."""
    model = world.model
    item = world.pick(item for item in model.kept("record") if not item.text)
    *earlier, retirement = item.versions
    if any(v.start > model.now or (not v.text and v.undone == NEVER) for v in earlier):
        raise Impossible
    retirement.undone = model.now
    held = item.in_force(model.now)
    retirement.undone = model.now if model.clock < held.expires else NEVER
    with raising(None if model.clock < held.expires else NotFound):
        assert world.once(owner_of(item), lambda mem, **once: mem.restore(item.id, **once)).text == held.text
        model.write(item, "restored", held.text, held.start, held.expires)


def promote(world):
    model, item = world.model, _current(world, "message", "record")
    caller, held = owner_of(item), item.in_force(model.now)
    scope = world.pick(caller.who.scopes)
    expiry.settle_name(world, caller.who.partition(scope), item.name)
    if item.name and model.named("record", caller.who.partition(scope), item.name):
        raise Impossible  # it would be that record's next version, with other labels
    with raising(Invalid if WIDTH[scope] <= WIDTH[item.scope] else None):
        record = world.once(caller, lambda mem, **once: mem.promote(item.id, scope=scope, **once))
        labels = inherited(labels_of(item), [item]) | {"name": item.name}
        copy = model.add("record", record.id, caller.who.partition(scope), held.text, "promoted", by=caller, **labels)
        copy.versions[0].expires = held.expires
        check_labels(record, copy)


def cite_the_destroyed(world):
    item = world.pick(i for i in world.model.items if i.gone and i.partition and i.kind in ("message", "record"))
    with raising((Erased, NotFound)):
        world.memory(owner_of(item)).remember(world.text(), sources=[item.id])


def history(world):
    item = world.pick(item for item in world.model.items if item.kind == "record" and item.partition)
    listed = world.memory(owner_of(item)).history(item.id)
    now = world.model.clock
    expected = [(v.change, None if item.gone or v.expires <= now else v.text, moment(v.at)) for v in item.versions]
    assert [(record.change, record.text, record.recorded_at) for record in listed] == expected


def link(world):
    model, caller = world.model, world.owner()
    seen = list(model.current(caller, "record"))
    ends, partition = [world.pick(seen), world.pick(seen)], own_partition(caller.who)
    with raising(Invalid if ends[0] is ends[1] else None):
        kind, labels = world.marker(), inherited({"level": 0, "purposes": frozenset()}, ends)
        made = world.once(caller, lambda mem, **once: mem.link(*ids(ends), kind, **once))
        model.add("link", made.id, partition, kind, name=kind, **labels)


def unlink(world):
    item = world.pick(link for link in world.model.kept("link") if not any(end.gone for end in link.sources))
    caller = owner_of(item)
    with raising(None if item.text and all(map(caller.sees, item.sources)) else NotFound):
        world.memory(caller).unlink(*ids(item.sources), item.name)
        world.model.write(item, "forgotten")


def list_links(world):
    chosen = world.pick(world.model.kept("link"))
    caller = owner_of(chosen)
    seen = world.model.current(caller, "record")
    record = world.pick(end for end in chosen.sources if end in seen)
    links = world.model.current(caller, "link")
    expected = [link.name for link in links if record in link.sources and all(end in seen for end in link.sources)]
    assert sorted(link.type for link in world.memory(caller).links(record.id)) == expected


def retry(world):
    caller, write, key, result = world.pick(world.retries)
    again, expires_at = write(world.memory(caller), idempotency_key=key), getattr(result, "expires_at", None)
    if expires_at and expires_at <= moment(world.model.clock):  # a hold or the floor keeps it, out of sight
        assert (again.id, again.version, again.text) == (result.id, result.version, None)
    else:
        assert again == result
    with raising(Conflict):
        world.memory(caller).remember(world.text(), idempotency_key=key)


OPERATIONS = {
    remember: 60, remember_in_session: 6, rewrite_key: 25, revise: 20, forget: 12, supersede: 8, undo: 10, promote: 10,
    cite_the_destroyed: 4, history: 15, link: 10, unlink: 3, list_links: 8, retry: 15,
}  # fmt: skip

"""Operations on what is kept under a name: entries, documents and artifacts."""

from mnemolog import NotFound
from tests.faults.simulation import expiry
from tests.faults.simulation.world import (
    HOUR,
    NAMES,
    ids,
    inherited,
    keywords_of,
    labels_of,
    own_partition,
    owner_of,
    raising,
    span,
)  # fmt: skip


def _path(world):
    return tuple(world.pick(NAMES[:3]) for _ in range(world.pick([1, 2])))


def put_entry(world):
    model, caller, path, text = world.model, world.owner(), _path(world), world.text()
    partition, ttl = own_partition(caller.who), world.pick([None, None, 60, 9 * HOUR])
    expiry.settle_name(world, partition, path)
    record = world.once(caller, lambda mem, **once: mem.entries.put(path, {"v": text}, ttl=span(ttl), **once))
    if item := model.named("entry", partition, path):
        model.write(
            item, "revised", text, expires=model.now + ttl if ttl else item.inherited_expiry(model.now, model.clock)
        )
    else:
        item = model.add("entry", record.id, partition, text, ttl=ttl, name=path)
    assert (record.id, record.version) == (item.id, len(item.versions))


def delete_entry(world):
    item = world.pick(world.model.kept("entry"))
    assert world.once(owner_of(item), lambda mem, **once: mem.entries.delete(item.name, **once)) == bool(item.text)
    if item.text:
        world.model.write(item, "forgotten")


def read_entries(world):
    caller, path = world.owner(), _path(world)
    entries, seen = world.memory(caller).entries, world.model.current(caller, "entry")
    own = {item.name: {"v": text} for item, text in seen.items() if item.partition == own_partition(caller.who)}
    listed = {tuple(entry.metadata["path"]): entry.metadata["value"] for entry in entries.list(path[:1])}
    assert listed == {name: value for name, value in own.items() if name[0] == path[0]}
    found = entries.get(path)
    assert (found and found.metadata["value"]) == own.get(path)


def _chunks(document):
    return [chunk for chunk in document.parts if not chunk.gone and chunk.text] if document else []


def put_document(world):
    """Drops some sections and adds one. Each section is one chunk."""
    model, caller, name = world.model, world.owner(), world.pick(NAMES[:2])
    partition, mem = own_partition(caller.who), world.memory(caller)
    document = model.named("document", partition, name)
    before, fresh = _chunks(document), f"Part\n\n{world.text()}"
    staying = [chunk for chunk in before if world.chance(0.7)]
    markdown = "\n\n".join(f"# {text}" for text in [*(chunk.text for chunk in staying), fresh])
    change = world.once(caller, lambda mem, **once: mem.documents.put(name, markdown, **once))
    assert (change.written, change.unchanged, change.retracted) == (1, len(staying), len(before) - len(staying))
    if document:
        model.write(document, "revised", name)
    else:
        (id,) = (listed.id for listed in mem.documents.list(own=True) if listed.name == name)
        document = model.add("document", id, partition, name, name=name)
    for chunk in before:
        if chunk not in staying:
            model.write(chunk, "forgotten")
    stored = [chunk.record for chunk in mem.documents.chunks(name)]
    document.parts = [*staying, model.add("chunk", stored[-1].id, partition, fresh, owners=[document])]
    assert [(record.id, record.text) for record in stored] == [(chunk.id, chunk.text) for chunk in document.parts]


def remove_document(world):
    document = world.pick(world.model.kept("document"))
    with raising(None if document.text else NotFound):
        change = world.once(owner_of(document), lambda mem, **once: mem.documents.remove(document.name, **once))
        assert change.retracted == len(_chunks(document))
        for item in [document, *_chunks(document)]:
            world.model.write(item, "forgotten")


def put_artifact(world):
    model, caller, name, text = world.model, world.owner(), world.pick(NAMES), world.text()
    item = model.named("artifact", caller.who.home, name)
    labels, sources = (labels_of(item), []) if item else (world.labels(), world.sources(caller))
    terms = ({} if item else keywords_of(**labels)) | {"sources": ids(sources)}
    artifact = world.once(caller, lambda mem, **once: mem.artifacts.put(name, text, **terms, **once))
    if item:
        model.write(item, "revised", text)
    else:
        item = model.add("artifact", artifact.id, caller.who.home, text, name=name, **inherited(labels, sources))
    assert (artifact.id, artifact.version) == (item.id, len(item.versions))


def read_artifact(world):
    item = world.pick(item for item in world.model.items if item.kind == "artifact" and item.partition)
    version = world.random.randint(1, len(item.versions))
    with raising(NotFound if item.gone else None):
        content = world.memory(owner_of(item)).artifacts.read(item.id, version=version)
        assert content.decode() == item.versions[version - 1].text


OPERATIONS = {
    put_entry: 15, delete_entry: 4, read_entries: 10, put_document: 8, remove_document: 2, put_artifact: 12,
    read_artifact: 8,
}  # fmt: skip

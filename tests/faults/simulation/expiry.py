"""Keeping the store's sweeps in step with the model, which destroys each item at the moment that it is due."""

from tests.faults.simulation import lifetimes


def compare(world, listed, expected):
    """A receipt also lists steps and notes, whose ids the model doesn't have. A session is only a name."""
    known = {item.id: item for item in world.model.items if item.id and item.kind != "session"}
    differing = [known[id] for id in (set(listed) ^ {item.id for item in expected}) & known.keys()]
    assert not differing, str([("listed" if item.id in listed else "missing", item) for item in differing])


def note_due(world):
    """Call it whenever the clock, a rule or a hold may have changed."""
    due = lifetimes.expire(world.model)
    world.unswept.update(due)
    tenants = {item.partition[0] for item in due}
    world.retries = [retry for retry in world.retries if retry[0].who.tenant not in tenants]


def settle(world):
    """Has the store destroy all that is due, and checks its receipts, those of its own sweeps included.

    Call it before whatever may depend on when a sweep came, such as placing a hold or reusing an expired key.
    """
    note_due(world)
    if world.chance(0.5):
        world.store.apply_retention()
    else:
        for tenant in sorted({item.partition[0] for item in world.unswept}):
            world.store.find("nothing", tenant=tenant)
    receipts = [r for r in world.store.erasures() if r.selector == "retention" and r.id not in world.sweeps]
    listed = {id for receipt in receipts for id in receipt.items}
    compare(world, listed, [item for item in world.unswept if item.gone])
    for item in world.model.kept("record", "entry"):
        numbered = {f"{item.id}.{number}": version for number, version in enumerate(item.versions, 1)}
        item.swept |= listed & numbered.keys()
        assert item.swept == {id for id, version in numbered.items() if version.destroyed}
    world.sweeps.update(receipt.id for receipt in receipts)
    world.unswept.clear()


def settle_name(world, partition, name):
    """A write under an expired record's key starts a new record only once the old one has been destroyed."""
    if any((item.partition, item.name) == (partition, name) for item in world.unswept if name):
        settle(world)

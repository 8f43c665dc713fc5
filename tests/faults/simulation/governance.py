"""Operations that grant, hold, retain and erase."""

from dataclasses import replace

from mnemolog import Conflict, NotFound
from tests.faults.simulation import erasures
from tests.faults.simulation.expiry import compare, settle
from tests.faults.simulation.lifetimes import Hold, Policy, Target
from tests.faults.simulation.model import NEVER
from tests.faults.simulation.world import HOUR, TENANTS, given, ids, owner_of, raising, span
from tests.governance.access_model import LEVELS, Grant

ITEMS = ("message", "record", "entry", "document", "chunk", "artifact", "episode", "instruction")


def grant(world):
    who, ttl, purposes = world.anyone(), world.pick([None, None, 600, 20 * HOUR]), world.some(["care", "ads"], 0.2)
    rights = world.some(["read", "write", "promote", "all_users"], 0.8) or frozenset(["read"])
    made = Grant(who, rights, world.random.randint(0, 3), purposes, world.model.now + (ttl or NEVER))
    scope = given(tenant=who.tenant, project=who.project, user=who.user, agent=who.agent)
    terms = given(rights=sorted(rights), clearance=LEVELS[made.level], purposes=sorted(purposes) or None, ttl=span(ttl))
    made.token = world.store.grant(**scope, **terms)
    world.model.grants.append(made)


def revoke(world):
    chosen = world.pick(grant for grant in world.model.grants[-8:] if not grant.ended)
    world.store.revoke(chosen.token)
    chosen.ended = True


def target(world, selector):
    """Something that exists, for the model and as the keywords of `erase` and `hold`."""
    settle(world)
    kinds = {"session": ["session"], "run": ["run"]}.get(selector, ITEMS)
    item = world.pick(item for item in world.model.kept(*kinds) if selector != "user" or item.user)
    who = owner_of(item).who
    if selector == "tenant":
        return Target(who.tenant), {"tenant": who.tenant, "everything": True}
    if selector == "user":
        return Target(who.tenant, who.user), {"tenant": who.tenant, "user": who.user}
    named = (
        {"items": [item.id]}
        if selector == "items"
        else given(project=who.project, user=who.user, **{selector: item.name})
    )
    return Target(who.tenant, item=item), {"tenant": who.tenant, **named}


def hold(world):
    chosen, keywords = target(
        world, world.pick(["items", "items", "items", "session", "run", "user", "user", "tenant"])
    )
    originals, run = [], chosen.item
    while run and run.kind == "run" and run.owners:
        originals.append(run := run.owners[0])
    world.model.holds.append(Hold(world.store.hold(**keywords, reason="a case").id, chosen, originals))
    return chosen, keywords


def release(world):
    chosen = world.pick(world.model.holds)
    settle(world)
    assert sorted(hold.id for hold in world.store.holds() if hold.active) == sorted(ids(world.model.holds))
    world.store.release(chosen.id)
    world.model.holds.remove(chosen)
    resumed = {receipt.resumes: receipt for receipt in world.store.erasures()}
    waiting = [outcome for outcome in world.model.blocked if chosen in outcome.blockers]
    for blocked in waiting:
        _conclude(world, resumed[blocked.id], erasures.resume(world.model, blocked))
    assert not resumed.keys() & set(ids(world.model.blocked))
    # An erasure of a person or a tenant takes the record of a hold on them too.
    with raising((Conflict, NotFound) if any(not blocked.target.item for blocked in waiting) else Conflict):
        world.store.release(chosen.id)


def _check(world, receipt, outcome):
    compare(world, receipt.items, outcome.gone)
    compare(world, [id for items in receipt.kept.values() for id in items], outcome.kept)
    compare(world, receipt.to_review, outcome.to_review)


def _conclude(world, receipt, outcome):
    _check(world, receipt, outcome)
    assert receipt.verify()
    outcome.id = receipt.id
    world.retries = [retry for retry in world.retries if retry[0].who.tenant != outcome.target.tenant]


def erase(world, chosen, keywords):
    preview = world.store.erase(**keywords, dry_run=True) if world.chance(0.3) else None
    receipt, outcome = world.store.erase(**keywords), erasures.erase(world.model, chosen)
    _conclude(world, receipt, outcome)
    _check(world, preview or receipt, outcome)
    return receipt


def erase_item(world):
    erase(world, *target(world, "items"))


def erase_session(world):
    erase(world, *target(world, "session"))


def erase_run(world):
    erase(world, *target(world, "run"))


def erase_user(world):
    erase(world, *target(world, "user"))


def erase_user_in_a_project(world):
    chosen, keywords = target(world, "user")
    project = world.pick(
        item.project for item in world.model.kept(*ITEMS) if chosen.selects(item) and item.user == chosen.user
    )
    erase(world, replace(chosen, project=project), keywords | {"project": project})


def erase_what_is_held(world):
    """By chance alone, an erasure would seldom meet a hold."""
    erase(world, *hold(world))


def erase_tenant(world):
    erase(world, *target(world, "tenant"))


def erase_a_stranger(world):
    with raising(NotFound):
        world.store.erase(tenant=world.pick(TENANTS), user=world.pick(["a", "a_", "%"]))


def set_policy(world):
    settle(world)
    tenant, kinds = world.pick(TENANTS), ["message", "record", "artifact", "run"]
    conditions = [(kind, level) for kind in kinds for level in (None, 1, 3) if world.chance(0.25)]
    rules = tuple((*condition, world.pick([2, 30, 100]) * HOUR) for condition in conditions)
    policy = Policy(rules, world.pick([1, 1, 10 * HOUR]), world.pick([60, 10_000, 10_000]) * HOUR)
    retention = [
        given(kind=kind, classification=None if level is None else LEVELS[level], keep=span(seconds))
        for kind, level, seconds in rules
    ]
    world.store.set_policy(tenant=tenant, retention=retention, floor=span(policy.floor), ceiling=span(policy.ceiling))
    world.model.policies[tenant] = policy


def apply_retention(world):
    settle(world)
    assert [id for receipt in world.store.apply_retention() for id in receipt.items] == []


OPERATIONS = {
    grant: 8,
    revoke: 2,
    hold: 3,
    release: 4,
    erase_item: 5,
    erase_session: 2,
    erase_run: 1,
    erase_user: 1,
    erase_user_in_a_project: 1,
    erase_what_is_held: 2,
    erase_tenant: 0.3,
    erase_a_stranger: 1,
    set_policy: 2,
    apply_retention: 2,
}

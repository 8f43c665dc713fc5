"""The model's rules for what an erasure takes, what it leaves to review, and how it resumes when a hold ends."""

from dataclasses import dataclass, field

from tests.faults.simulation.lifetimes import Target, is_held


@dataclass(eq=False)
class Outcome:
    target: Target
    known: int  # how many items the model had when the erasure was asked for
    is_whole: bool = True  # False once the target has gained something, so that only what was kept may go
    grants: list = field(default_factory=list)  # those that it has yet to end
    reached: dict = field(default_factory=dict)
    gone: list = field(default_factory=list)
    kept: list = field(default_factory=list)
    to_review: list = field(default_factory=list)
    blockers: list = field(default_factory=list)
    id: str = ""


def erase(model, target):
    return _carry_out(model, Outcome(target, len(model.items)), lambda item: _is_theirs(target, item))


def resume(model, blocked):
    """What was written after the request stays, unless it derives from what goes. So do the names that it needs."""
    target, later = blocked.target, model.items[blocked.known :]
    model.blocked.remove(blocked)
    in_use = {owner for item in later if not item.gone for owner in item.owners if owner.kind == "session"}

    def was_asked_for(item):
        return _is_theirs(target, item) if blocked.is_whole else item in blocked.reached

    listed = _reach(model, target, lambda item: item in blocked.kept and item not in in_use)[0]
    whole = _reach(model, target, lambda item: item in blocked.kept or was_asked_for(item))[0]
    has_gained = any(not item.gone and item in whole and item not in listed for item in later)
    is_whole = blocked.is_whole and not has_gained
    outcome = Outcome(target, len(model.items), is_whole, blocked.grants)
    return _carry_out(model, outcome, (listed if has_gained else whole).__contains__)


def _is_theirs(target, item):
    """Whoever retracts or restores a text hasn't written any of it."""
    texts = (v for v in item.versions if v.text and v.change != "restored" and not v.destroyed)
    wrote_it_alone = all(version.writers == {target.user} for version in (item.versions[0], *texts))
    return target.selects(item) or (target.had_a_hand_in(item) and wrote_it_alone and not item.user)


def _reach(model, target, is_chosen):
    """What is reached, with whether it is held; and what lies outside the project.

    Lineage runs through what is held, and through what was destroyed earlier.
    """
    reached, outside = {}, []
    for item in model.items:  # each comes after what it depends on, so one pass is enough
        if is_chosen(item) or any(other in reached for other in (*item.sources, *item.owners)):
            would_dangle = item.kind == "link" and any(end in reached for end in item.sources)
            if target.excludes(item) and not would_dangle:
                outside.append(item)
            else:
                reached[item] = is_held(model, item)
    return reached, outside


def _carry_out(model, outcome, is_chosen):
    target = outcome.target
    reached, outside = _reach(model, target, is_chosen)
    for pattern in model.kept("pattern"):
        pattern.parts = [episode for episode in pattern.parts if reached.get(episode, True)]
        if not pattern.parts:
            reached[pattern] = is_held(model, pattern)
    outcome.reached = reached
    outcome.kept = [item for item, held in reached.items() if held and not item.gone]
    needed = {owner for item in outcome.kept for owner in item.owners if owner.kind == "session"}
    outcome.gone = [item for item, held in reached.items() if not (held or item.gone or item in needed)]
    for item in outcome.gone:
        item.gone = True
    outcome.to_review = _doubtful(model, target, reached, outside, outcome.is_whole)
    _end_grants(model, outcome)
    grantees = {Target(target.tenant, user) for grant in outcome.grants for user in (None, grant.who.user)}
    outcome.blockers = [hold for hold in model.holds if hold.target in grantees or any(map(hold.keeps, outcome.kept))]
    model.blocked += [outcome] if outcome.blockers else []
    if outcome.is_whole and not target.item and not _is_all_held(model, target.tenant, None):
        _forget_names(model, target, [*outcome.kept, *outside])
    return outcome


def _doubtful(model, target, reached, outside, by_author):
    def is_elsewhere(item):
        return target.project and item.project not in (None, target.project)

    def is_doubtful(item):
        if item in outside:
            return not (is_elsewhere(item) and _is_theirs(target, item))
        is_linked = any(reached.get(other) is False for other in (*item.made_in, *item.read))
        return is_linked or (by_author and target.had_a_hand_in(item) and not is_elsewhere(item))

    return [item for item in model.items if not item.gone and item not in reached and is_doubtful(item)]


def _end_grants(model, outcome):
    target = outcome.target
    if outcome.is_whole and not target.item:
        theirs = (g for g in model.grants if g.who.tenant == target.tenant and target.user in (None, g.who.user))
        outcome.grants = [grant for grant in theirs if target.project in (None, grant.project)]
    for grant in outcome.grants:
        grant.ended |= not _is_all_held(model, target.tenant, grant.who.user)
    outcome.grants = [grant for grant in outcome.grants if not grant.ended]


def _is_all_held(model, tenant, user):
    return any(hold.target in (Target(tenant), Target(tenant, user)) for hold in model.holds)


def _forget_names(model, target, kept):
    """A name that comes back is a stranger, unless something that stays is reached through it."""
    stays = not target.user and any(hold.target.tenant == target.tenant for hold in model.holds)
    if not target.user and not stays:
        model.policies.pop(target.tenant, None)

    def is_forgotten(user):
        needed = _is_all_held(model, target.tenant, user) or any(map(Target(target.tenant, user).selects, kept))
        return target.user in (None, user) and not needed and not target.project

    for item in model.items:
        if item.partition and item.partition[0] == target.tenant:
            for version in item.versions:
                version.writers = frozenset(f"former {u}" if is_forgotten(u) else u for u in version.writers)
    for item in filter(target.selects, model.items):
        if item.gone:
            item.subjects = frozenset(user for user in item.subjects if not is_forgotten(user))
            if target.excludes(item):
                continue
            if item.user and target.user in (None, item.user) and not _is_all_held(model, target.tenant, item.user):
                item.partition = item.partition if any(k.partition == item.partition for k in kept) else None
            elif not target.user and not stays:
                item.partition = None

"""The model's rules for what holds keep, and for what is past its ttl or its retention."""

from dataclasses import dataclass

from tests.faults.simulation.model import NEVER, Item

RETAINED_AS = {"message": "message", "artifact": "artifact", "run": "run"} | dict.fromkeys(
    ("record", "entry", "document", "chunk", "episode", "pattern", "instruction"), "record"
)


@dataclass(frozen=True)
class Target:
    """Of an erasure or a hold: an item, or else a user, or else the whole tenant. `project` limits a user's erasure."""

    tenant: str
    user: str | None = None
    item: Item | None = None
    project: str | None = None

    def selects(self, item):
        if self.item:
            return item is self.item
        if item.partition is None:
            return False
        theirs = item.user == self.user or self.user in item.subjects
        return item.partition[0] == self.tenant and (theirs or not self.user)

    def had_a_hand_in(self, item):
        return item.partition is not None and item.partition[0] == self.tenant and self.user in item.writers

    def excludes(self, item):
        return bool(self.project) and item.project != self.project


@dataclass(eq=False)
class Hold:
    id: str
    target: Target
    needs: list  # a fork can't be read without its originals

    def keeps(self, item):
        directly = self.target.selects(item) or self.target.had_a_hand_in(item) or item in self.needs
        return directly or any(map(self.keeps, (*item.owners, *item.made_in)))


@dataclass(frozen=True)
class Policy:
    rules: tuple = ()  # of (kind, level or None, seconds)
    floor: int = 0
    ceiling: float = NEVER

    def keeps(self, item):
        kind = RETAINED_AS[item.kind]
        matching = [(rule[1] is None, rule[2]) for rule in self.rules if rule[:2] in ((kind, None), (kind, item.level))]
        return max(self.floor, min(self.ceiling, min(matching)[1] if matching else NEVER))


def is_held(model, item):
    return any(hold.keeps(item) for hold in model.holds)


def expire(model):
    """Destroys all that is due, and gives the items that lost something.

    The store may take longer to destroy them, but no read may show the difference.
    """
    losing = [item for item in model.kept("record", "entry") if _expire_versions(model, item)]
    due = {item for item in model.kept(*RETAINED_AS) if _is_overdue(model, item)}
    due |= {item for item in losing if all(version.destroyed for version in item.versions if version.text)}
    for step in model.kept("step"):
        step.gone = any(written in due or written.versions[0].destroyed for written in step.sources)
    if not due:
        return losing
    parts = [part for part in model.kept("step", "note", "task") if due.intersection(part.owners)]
    links = [link for link in model.kept("link") if due.intersection(link.sources) and not is_held(model, link)]
    for item in (*due, *parts, *links):
        item.gone = True
    return [*losing, *due, *parts, *links]


def _policy(model, item):
    return model.policies.get(item.partition[0], Policy())


def _expire_versions(model, item):
    expired = (version for version in item.versions if version.expires <= model.clock and not version.destroyed)
    due = [version for version in expired if version.at + _policy(model, item).floor <= model.clock]
    if not due or is_held(model, item):
        return False
    for version in due:
        version.destroyed = True
    return True


def _is_overdue(model, item):
    if model.clock < item.touched + _policy(model, item).keeps(item) or item.status == "interrupted":
        return False
    forks = model.inside(item, "run") if item.kind == "run" else ()
    return not is_held(model, item) and all(_is_overdue(model, fork) for fork in forks)

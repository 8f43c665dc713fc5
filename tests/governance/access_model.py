"""Who may see what, in plain lists and sets. It shares no code with the product, and knows no store."""

from dataclasses import dataclass, field, replace

LEVELS = ["public", "internal", "personal", "restricted"]
RIGHTS = frozenset({"read", "write", "all_users", "promote", "grant"})


@dataclass(frozen=True)
class Who:
    tenant: str
    project: str | None = None
    user: str | None = None
    agent: str | None = None
    purpose: str | None = None
    all_users: bool = False

    def partition(self, scope):
        project = (self.tenant, self.project or "default")
        return {
            "global": (self.tenant,),
            "project": project,
            "user": (*project, "user", self.user),
            "agent": (*project, "agent", self.agent),
        }[scope]

    @property
    def home(self):
        return self.partition("user" if self.user else "project")

    @property
    def scopes(self):
        return ["global", "project", *(scope for scope in ("user", "agent") if getattr(self, scope))]


@dataclass(eq=False)
class Grant:
    who: Who
    rights: frozenset = RIGHTS
    level: int = 3
    purposes: frozenset = frozenset()
    expires: float = float("inf")
    parent: "Grant | None" = None
    ended: bool = False
    token: str | None = None

    @property
    def project(self):
        """None if it is for the whole tenant."""
        who = self.who
        return who.project or ("default" if who.user or who.agent else None)

    def is_live(self, now):
        return not self.ended and now < self.expires and (self.parent is None or self.parent.is_live(now))

    def covers(self, who):
        anyone = "all_users" in self.rights
        return (
            self.project in (None, who.project or "default")
            and (anyone or (who.user == self.who.user and not who.all_users))
            and (who.agent == self.who.agent or (anyone and not self.who.agent))
            and (not self.purposes or not who.purpose or who.purpose in self.purposes)
        )

    def is_within(self, parent):
        return (
            parent.covers(self.who)
            and self.rights <= parent.rights
            and self.level <= parent.level
            and self.expires <= parent.expires
            and (not parent.purposes or self.purposes <= parent.purposes)
        )


@dataclass(eq=False)
class Item:
    kind: str  # message, record, artifact, run, session or receipt
    id: str
    partition: tuple | None  # None once the partition itself has been erased
    texts: list  # each version's; None for a retraction
    level: int = 0
    purposes: frozenset = frozenset()
    subjects: frozenset = frozenset()
    sources: list = field(default_factory=list)  # also a message's session, and what a receipt is for
    writers: list = field(default_factory=list)  # for each of a record's texts, the users who wrote it
    erased: bool = False

    @property
    def text(self):
        return None if self.erased else self.texts[-1]


@dataclass(frozen=True)
class Caller:
    who: Who
    grant: Grant | None = None

    @property
    def terms(self):
        return self.grant or Grant(Who(self.who.tenant))

    @property
    def users(self):
        return {self.who.user, self.terms.who.user} - {None}

    def may(self, now, *rights):
        return self.terms.is_live(now) and self.terms.covers(self.who) and self.terms.rights >= set(rights)

    def needs_promote(self, partition, is_record=True):
        """Whether a write here reaches others than the grant is for."""
        terms = self.terms
        if len(partition) == 1:
            return terms.project is not None
        if terms.who.user:
            return partition[2:3] != ("user",)
        return bool(terms.who.agent) and len(partition) == 2 and is_record

    def sees(self, item):
        who, place = self.who, item.partition or ()
        in_scope = place in map(who.partition, who.scopes) or (who.all_users and place[:3] == who.partition("user")[:3])
        purposes = {who.purpose} if who.purpose else self.terms.purposes
        serves = not item.purposes or not purposes or bool(item.purposes & purposes)
        return in_scope and item.level <= self.terms.level and serves


@dataclass
class Model:
    now: int = 0
    items: list = field(default_factory=list)
    grants: list = field(default_factory=list)

    def current(self, caller, *kinds):
        return [item for item in self.items if item.kind in kinds and item.text and caller.sees(item)]

    def session(self, partition, name):
        return next((i for i in self.items if (i.kind, i.partition, i.text) == ("session", partition, name)), None)

    def erase(self, items):
        """Gives what went. An item comes after its sources, so one pass follows all lineage."""
        gone = []
        for item in self.items:
            if not item.erased and (item in items or any(source in gone for source in item.sources)):
                item.erased = True
                gone.append(item)
        return gone

    def erase_user(self, tenant, user):
        own = [item for item in self._of(tenant) if item.partition[2:] == ("user", user)]
        shared = [item for item in self._of(tenant) if item.writers and item.partition[2:3] != ("user",)]
        written = [item for item in shared if all(users == {user} for users in item.writers)]
        gone = self.erase(own + written + [item for item in self._of(tenant) if user in item.subjects])
        for item in shared:  # a name that comes back is a stranger
            item.writers = [{"a former user" if name == user else name for name in users} for users in item.writers]
        self._drop(own, [grant for grant in self.grants if (grant.who.tenant, grant.who.user) == (tenant, user)])
        return gone

    def erase_tenant(self, tenant):
        gone = self.erase(self._of(tenant))
        self._drop(self._of(tenant), [grant for grant in self.grants if grant.who.tenant == tenant])
        return gone

    def _of(self, tenant):
        return [item for item in self.items if item.partition and item.partition[0] == tenant]

    def _drop(self, items, grants):
        for item in items:
            item.partition = None
        for grant in grants:
            grant.ended = True


def derived(item):
    """The item as strict as its sources. None if their purposes have nothing in common."""
    labels = [each.purposes for each in (item, *item.sources) if each.purposes]
    purposes = frozenset.intersection(*labels) if labels else frozenset()
    level = max(each.level for each in (item, *item.sources))
    return None if labels and not purposes else replace(item, level=level, purposes=purposes)

"""What a store should hold, in plain lists. It shares no code with the product. Times are seconds from the start."""

from dataclasses import dataclass, field

NEVER = float("inf")
SEARCHED = ("message", "record", "chunk", "artifact")


@dataclass(eq=False)
class Version:
    """An entry of an item's history. A retirement has no text."""

    change: str
    text: str | None
    at: int
    start: int
    expires: float = NEVER
    undone: float = NEVER
    writers: frozenset = frozenset()  # the users whose handle or token wrote it outside their own memory
    destroyed: bool = False  # by its ttl


@dataclass(eq=False, repr=False)
class Item:
    kind: str
    id: str
    partition: tuple | None  # None once the partition's name has been erased
    name: object = None
    level: int = 1
    purposes: frozenset = frozenset()
    subjects: frozenset = frozenset()
    sources: list = field(default_factory=list)  # it is erased with these
    owners: list = field(default_factory=list)  # and also held with these
    made_in: list = field(default_factory=list)  # and only held with this run
    read: list = field(default_factory=list)  # it is left to review when one of these is erased
    versions: list = field(default_factory=list)
    parts: list = field(default_factory=list)  # a document's chunks, a pattern's episodes
    status: str | None = None
    touched: int = 0  # what retention counts from
    gone: bool = False
    swept: set = field(default_factory=set)  # its versions that the store's receipts have listed

    def __repr__(self):
        history = [f"{v.change} {v.text} at {v.at} until {v.expires} by {sorted(v.writers)}" for v in self.versions]
        state = "destroyed" if self.gone else "kept"
        heading = f"{state} {self.kind} in {self.partition} about {sorted(self.subjects)}"
        return f"<{heading}: {history} from {self.sources + self.owners}>"

    @property
    def project(self):
        return self.partition[1] if self.partition and len(self.partition) > 1 else None

    @property
    def user(self):
        return self.partition[3] if self.partition and self.partition[2:3] == ("user",) else None

    @property
    def writers(self):
        return {user for version in self.versions if not version.destroyed for user in version.writers}

    @property
    def scope(self):
        if self.kind == "message" or (self.kind == "record" and self.owners):
            return "session"
        return {1: "global", 2: "project"}.get(len(self.partition)) or self.partition[2]

    @property
    def text(self):
        return self.versions[-1].text

    def standing(self, known_at=NEVER):
        """The versions that no retirement has struck out."""
        standing = []
        for version in self.versions:
            if version.at > known_at or (version.undone < NEVER and version.undone <= known_at):
                continue
            if version.change == "forgotten":
                standing = []
            elif version.change == "superseded":
                standing = [*(earlier for earlier in standing if earlier.start < version.start), version]
            else:
                standing.append(version)
        return standing

    def in_force(self, valid_at, known_at=NEVER):
        """The version that became true last, and of equals the one written last."""
        begun = [version for version in self.standing(known_at) if version.start <= valid_at]
        return max(reversed(begun), key=lambda version: version.start, default=None)

    def inherited_expiry(self, now, clock, start=None):
        """For its next version, which follows the one in force now and the one in force at its start."""
        retraction = self.versions[-1].change == "forgotten"
        unretired = Item(self.kind, self.id, self.partition, versions=self.versions[: -1 if retraction else None])
        written = [version for version in reversed(unretired.standing()) if version.text]

        def expiry_at(time):
            begun = (version for version in written if version.start <= time)
            version = max(begun, key=lambda version: version.start, default=written[0])
            if clock < version.expires:
                return version.expires
            return now + version.expires - min(v.at for v in self.versions if v.expires == version.expires)

        return min(expiry_at(now), expiry_at(now if start is None else start))

    def text_at(self, now, clock, valid_at=None, known_at=NEVER):
        """Asking about an earlier time brings back nothing that has expired since."""
        version = None if self.gone else self.in_force(min(now, known_at) if valid_at is None else valid_at, known_at)
        return version.text if version and clock < version.expires else None


@dataclass
class Model:
    now: int = 0
    clock: int = 0  # behind `now` after a jump back. Content expires by it.
    items: list = field(default_factory=list)
    grants: list = field(default_factory=list)
    holds: list = field(default_factory=list)
    blocked: list = field(default_factory=list)  # erasures that wait for a hold's release
    policies: dict = field(default_factory=dict)

    def add(self, kind, id, partition, text, change="written", start=None, ttl=None, by=None, **fields):
        self.items.append(item := Item(kind, id, partition, **fields))
        self.write(item, change, text, start, self.now + (ttl or NEVER), by)
        return item

    def write(self, item, change, text=None, start=None, expires=NEVER, by=None):
        """`by` is the caller, which matters only if it is a user who writes outside their own memory."""
        users = {by.who.user, by.terms.who.user} - {None, item.user} if by else ()
        start = self.now if start is None else start
        item.versions.append(Version(change, text, self.now, start, expires, writers=frozenset(users)))
        item.touched = self.now if text else item.touched

    def kept(self, *kinds):
        """Whatever has not been destroyed, current or not."""
        return [item for item in self.items if not item.gone and item.kind in kinds]

    def named(self, kind, partition, name):
        return next((item for item in self.kept(kind) if (item.partition, item.name) == (partition, name)), None)

    def inside(self, owner, kind):
        return [item for item in self.kept(kind) if owner in item.owners]

    def current(self, caller, *kinds, **times):
        """Each item that the caller gets, with its text, in the order first written."""
        texts = ((item, item.text_at(self.now, self.clock, **times)) for item in self.kept(*kinds) if caller.sees(item))
        return {item: text for item, text in texts if text}

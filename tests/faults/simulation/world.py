"""A store beside its model, and the random choices that operations share. No choice may depend on an id."""

from contextlib import nullcontext
from dataclasses import asdict, replace
from datetime import timedelta
from itertools import count
from random import Random

import pytest

import mnemolog
from tests.fakes import Clock, WordEmbedder
from tests.faults.simulation.model import NEVER, SEARCHED, Model
from tests.governance.access_model import LEVELS, Caller, Who

TENANTS = ["acme", "acme", "acme", "acme-corp", "a%"]
PROJECTS = [None, "p:1", "p:1", "p:1"]
USERS = ["a_b", "a%", "Zoë 李"]
NAMES = ["s", "S", "s:1", "'; --", "名 字"]
HOUR = 3600
START = Clock().now


class Impossible(Exception):
    """The operation has nothing to work on. It is raised before anything is done."""


def moment(seconds):
    return None if seconds is None else START + timedelta(seconds=seconds)


def span(seconds):
    return None if seconds is None else timedelta(seconds=seconds)


def raising(error):
    """Expects the error, or none if it is None."""
    return pytest.raises(error) if error else nullcontext()


def given(**keywords):
    return {key: value for key, value in keywords.items() if value is not None and value is not False}


def ids(items):
    return [item.id for item in items]


def keywords_of(level, purposes, subjects):
    return given(classification=LEVELS[level], purposes=sorted(purposes) or None, subjects=sorted(subjects))


def scope_of(who):
    """Where a write goes by default."""
    return "user" if who.user else "agent" if who.agent else "project" if who.project else "global"


def own_partition(who):
    return who.partition(scope_of(who))


def owner_of(item):
    """The store's owner, through a handle whose own partition is the item's."""
    tenant, *rest = item.partition
    return Caller(Who(tenant, *rest[:1], **dict([rest[1:]] if rest[1:] else [])))


class World:
    def __init__(self, folder, seed):
        self.random, self.model, self.clock = Random(seed), Model(), Clock()
        self.folder, self.path, self.numbers = folder, folder / "store", count()
        self.stores, self.handles, self.retries, self.seals = [], {}, [], []
        self.queries = set()
        self.unswept = set()  # items that the model has expired since the store's receipts were last checked
        self.sweeps = set()  # the ids of the receipts that were checked
        self.open()

    def open(self):
        """One more `Store` on the folder. Each call goes through any of those that are open."""
        embedder = self.pick([None, None, WordEmbedder("small", 16), WordEmbedder("large", 64)])
        self.stores.append((mnemolog.open(self.path, embedder=embedder, clock=self.clock), embedder))
        self.turn()

    def close(self):
        while self.stores:
            self.stores.pop()[0].close()
        self.handles.clear()

    def turn(self):
        self.store, self.embedder = self.pick(self.stores)

    def move_clock(self, seconds):
        self.clock.advance(seconds=seconds)
        self.model.clock = int((self.clock.now - START).total_seconds())
        self.model.now = max(self.model.now, self.model.clock)

    def pick(self, choices):
        if not (choices := list(choices)):
            raise Impossible
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, choices, probability):
        return frozenset(choice for choice in choices if self.chance(probability))

    def marker(self):
        return f"zqv{next(self.numbers):06}x"

    def text(self):
        """A word that all texts have, and one that no other has."""
        return f"word {self.marker()}"

    def anyone(self):
        return Who(*map(self.pick, (TENANTS, PROJECTS, [None, *USERS], [None, None, None, "bot"])))

    def owner(self):
        return Caller(self.anyone())

    def caller(self):
        """The owner, or a token's holder who now and then names another user."""
        if self.model.grants and self.chance(0.3):
            grant = self.pick(self.model.grants[-8:])
            return Caller(replace(grant.who, user=self.pick(USERS)) if self.chance(0.1) else grant.who, grant)
        return Caller(replace(self.anyone(), purpose=self.pick([None, None, None, "care", "ads"])))

    def reader(self):
        caller = self.caller()
        return replace(caller, who=replace(caller.who, all_users=self.chance(0.15)))

    def memory(self, caller):
        """Handles are kept, so that whatever one caches meets later revocations and erasures."""
        if (self.store, caller) not in self.handles:
            names = given(**asdict(caller.who))
            if caller.grant:
                del names["tenant"]
            opened = self.store.authorize(caller.grant.token, **names) if caller.grant else self.store.memory(**names)
            self.handles[self.store, caller] = opened
        return self.handles[self.store, caller]

    def denial(self, caller, partition, is_record=True):
        rights = ["write", "promote"] if caller.needs_promote(partition, is_record) else ["write"]
        return None if caller.may(self.model.now, *rights) else mnemolog.Denied

    def writer_of(self, item):
        """The store's owner, through a handle that can change the item. For a shared one, it may be a user's."""
        who = owner_of(item).who
        earlier_writers = [user for user in USERS if user in item.writers]
        return Caller(who if who.user else replace(who, user=self.pick([None, *USERS, *earlier_writers * 3])))

    def labels(self):
        level = self.pick([0, 1, 1, 1, 2, 3])
        return {"level": level, "purposes": self.some(["care"], 0.15), "subjects": self.some(USERS, 0.05)}

    def sources(self, caller):
        seen = list(self.model.current(caller, *SEARCHED)) if self.chance(0.4) else []
        return self.random.sample(seen, min(len(seen), self.pick([1, 1, 2])))

    def once(self, caller, write):
        """Does `write(mem, idempotency_key=)`, sometimes with a key, so that it can be retried later."""
        key = self.marker() if self.chance(0.2) and not caller.grant else None
        result = write(self.memory(caller), idempotency_key=key)
        self.retries += [(caller, write, key, result)] if key else []
        return result


def inherited(labels, sources):
    """What is derived is as sensitive as its sources."""
    level = max([labels["level"], *(source.level for source in sources)])
    purposes = labels["purposes"].union(*(source.purposes for source in sources))
    return labels | {"level": level, "purposes": purposes, "sources": list(sources)}


def check_labels(written, item):
    """Of a message, or of a record's newest version."""
    expires = item.versions[-1].expires
    assert (LEVELS.index(written.classification), set(written.purposes)) == (item.level, item.purposes)
    assert set(written.subjects) - {item.user} == item.subjects - {item.user}
    assert getattr(written, "expires_at", None) == moment(None if expires == NEVER else expires)


def labels_of(item):
    return {"level": item.level, "purposes": item.purposes, "subjects": item.subjects}

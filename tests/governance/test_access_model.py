import tempfile
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from datetime import timedelta
from itertools import count
from random import Random

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import mnemolog
from mnemolog import Denied, Invalid, NotFound
from tests.fakes import Clock
from tests.governance.access_model import LEVELS, RIGHTS, Caller, Grant, Item, Model, Who, derived

TENANTS, USERS, PURPOSES = ["acme", "acme", "acme", "acme-corp"], ["a_b", "a%"], ["care", "ads"]
SESSIONS, CONTENT = ["s", "s:1"], ("message", "record", "artifact")


def named(who):
    return {key: name for key, name in asdict(who).items() if name}


def ids(items):
    return [item.id for item in items]


@contextmanager
def raising(error):
    """Expects the error, or none if it is None."""
    with pytest.raises(error) if error else nullcontext():
        yield


class Gate(RuleBasedStateMachine):
    """Hypothesis chooses the rules and a seed. The details come from the seed, evenly, so that they often collide."""

    def __init__(self):
        super().__init__()
        self.folder, self.clock, self.model = tempfile.TemporaryDirectory(), Clock(), Model()
        self.store = mnemolog.open(self.folder.name, embedder=None, clock=self.clock)
        self.handles, self.numbers, self.random = {}, count(), Random(0)

    def teardown(self):
        with self.folder, self.store:
            assert self.store.verify().ok

    @initialize(seed=st.integers(0, 2**32))
    def populate(self, seed):
        self.random.seed(seed)
        for write in [self.issue, self.append, self.remember, self.append, self.remember, self.put, self.record] * 3:
            write()

    def some(self, choices, chance=0.5):
        return frozenset(choice for choice in sorted(choices) if self.random.random() < chance)

    def anyone(self):
        pick = self.random.choice
        names = pick(TENANTS), pick([None, "p", "p"]), pick([None, *USERS]), pick([None, None, "bot"])
        return Who(*names, pick([None, None, *PURPOSES]), self.random.random() < 0.3)

    def caller(self):
        """The owner, or a token's holder who now and then names something else."""
        if not self.model.grants or self.random.random() < 0.4:
            return Caller(self.anyone())
        grant, other = self.random.choice(self.model.grants), named(self.anyone())
        changed = self.some(other.keys() - {"tenant"}, 0.15)
        return Caller(replace(grant.who, **{key: other[key] for key in changed}), grant)

    def memory(self, caller):
        """Handles are kept, so that whatever one caches meets later revocations and erasures."""
        if caller not in self.handles:
            names = named(caller.who)
            if caller.grant:
                del names["tenant"]
            opened = self.store.authorize(caller.grant.token, **names) if caller.grant else self.store.memory(**names)
            self.handles[caller] = opened
        return self.handles[caller]

    def draft(self, kind, partition, sources=()):
        """A new item, and its labels as the keywords of a write."""
        item = Item(kind, "", partition, [f"word n{next(self.numbers)}x"], self.random.choice([0, 1, 1, 2, 3]))
        item.purposes, item.subjects, item.sources = self.some(PURPOSES, 0.25), self.some(USERS, 0.1), list(sources)
        labels = {"classification": LEVELS[item.level], "subjects": sorted(item.subjects)}
        return item, labels | ({"purposes": sorted(item.purposes)} if item.purposes else {})

    def add(self, item, id):
        item.id = id
        self.model.items.append(item)

    def denial(self, caller, partition, *rights, is_record=True):
        rights += ("promote",) if caller.needs_promote(partition, is_record) else ()
        return None if caller.may(self.model.now, "write", *rights) else Denied

    @rule()
    def issue(self):
        issuer, who = self.caller(), replace(self.anyone(), purpose=None, all_users=False)
        own = issuer.terms
        if issuer.grant:
            kept = {key: name for key, name in named(who).items() if key != "tenant" and self.random.random() < 0.2}
            who = replace(issuer.who, purpose=None, all_users=False, **kept)
        rights = self.some(own.rights if self.random.random() < 0.8 else RIGHTS, 0.8) or frozenset(["read"])
        purposes, hours = self.some(PURPOSES, 0.2), self.random.choice([None, None, 1, 3])
        expires = self.model.now + hours if hours else own.expires
        grant = Grant(who, rights, self.random.randint(0, 3), purposes or own.purposes, expires, issuer.grant)
        terms = {"rights": sorted(rights), "clearance": LEVELS[grant.level], "purposes": sorted(purposes) or None}
        allowed = not issuer.grant or (issuer.may(self.model.now, "grant") and grant.is_within(own))
        with raising(None if allowed else Denied):
            source = self.memory(issuer) if issuer.grant else self.store
            grant.token = source.grant(**named(who), **terms, ttl=hours and timedelta(hours=hours))
            self.model.grants.append(grant)

    @precondition(lambda self: any(not grant.ended for grant in self.model.grants))
    @rule()
    def revoke(self):
        grant = self.random.choice([grant for grant in self.model.grants if not grant.ended])
        self.store.revoke(grant.token)
        grant.ended = True
        self.issue()

    @rule()
    def wait(self):
        self.model.now += 1
        self.clock.advance(hours=1)

    @rule()
    def append(self):
        caller, name = self.caller(), self.random.choice(SESSIONS)
        home = caller.who.home
        item, labels = self.draft("message", home)
        with raising(self.denial(caller, home, is_record=False)):
            message = self.memory(caller).session(name).append("user", item.text, **labels)
            if not self.model.session(home, name):
                self.add(Item("session", "", home, [name], item.level), message.id.partition(".")[0])
            item.sources = [self.model.session(home, name)]
            self.add(item, message.id)

    @rule()
    def remember(self):
        caller = self.caller()
        scope, seen = self.random.choice(caller.who.scopes), self.model.current(caller, *CONTENT)
        sources = self.random.sample(seen, min(len(seen), self.random.randint(0, 2)))
        item, labels = self.draft("record", caller.who.partition(scope), sources)
        error = self.denial(caller, item.partition)
        with raising(Invalid if derived(item) is None and caller.may(self.model.now, "write") else error):
            record = self.memory(caller).remember(item.text, scope=scope, sources=ids(sources), **labels)
            self.add(replace(derived(item), writers=[caller.users]), record.id)

    @rule(forget=st.booleans())
    def change(self, forget):
        caller = self.caller()
        for item in self.model.current(caller, "record")[-1:]:
            text = None if forget else f"word n{next(self.numbers)}x"
            with raising(self.denial(caller, item.partition, *([] if forget else ["read"]))):
                self.memory(caller).forget(item.id) if forget else self.memory(caller).revise(item.id, text)
                item.texts.append(text)
                item.writers += [] if forget else [caller.users]

    @rule()
    def put(self):
        caller = self.caller()
        item, labels = self.draft("artifact", caller.who.home)
        with raising(self.denial(caller, item.partition, is_record=False)):
            self.add(item, self.memory(caller).artifacts.put(item.text, item.text, **labels).id)

    @rule()
    def record(self):
        who = replace(self.anyone(), purpose=None)
        mem, (item, labels) = self.memory(Caller(who)), self.draft("run", who.home)
        with mem.run(item.text, **labels) as run:
            run.step("measure", len, item.text)
        self.add(item, mem.runs.get(item.text).id)

    @rule()
    def erase_an_item(self):
        live = [item for item in self.model.items if not item.erased and item.kind != "receipt"]
        for item in self.random.sample(live, min(1, len(live))):
            tenant, *rest = item.partition
            whose = dict(zip(["project", "user"], rest[::2], strict=False))
            selector = {item.kind: item.text, **whose} if item.kind in ("session", "run") else {"items": [item.id]}
            self.erase(self.model.erase([item]), tenant=tenant, **selector)

    @rule()
    def erase_a_user_or_a_tenant(self):
        tenant, user = self.random.choice(TENANTS), self.random.choice([*USERS, *USERS, None])
        if user:
            self.erase(self.model.erase_user(tenant, user), tenant=tenant, user=user)
        else:
            self.erase(self.model.erase_tenant(tenant), tenant=tenant, everything=True)
        self.populate(self.random.getrandbits(32))

    def erase(self, gone, **selector):
        expected, listed = {item.id for item in gone if item.kind != "receipt"}, set()
        with suppress(NotFound):  # a name that holds nothing may or may not be known
            listed = set(self.store.erase(**selector).items)
        assert listed & set(ids(self.model.items)) == expected

    @invariant()
    def every_read_agrees_with_the_model(self):
        caller = self.caller()
        if caller.may(self.model.now, "read"):
            self.compare_lists(caller, self.memory(caller))
            for item in self.random.sample(self.model.items, min(8, len(self.model.items))):
                self.compare_item(caller, self.memory(caller), item)
            return
        for read in (
            lambda mem: mem.search("word"), lambda mem: mem.get("id"), lambda mem: mem.records(),
            lambda mem: mem.history("id"), lambda mem: mem.session("s").messages(), lambda mem: mem.sessions(),
            lambda mem: mem.count(), lambda mem: mem.receipt("id"), lambda mem: mem.artifacts.list(),
            lambda mem: mem.artifacts.read("id"), lambda mem: mem.runs.list(), lambda mem: mem.runs.steps("id"),
        ):  # fmt: skip
            with pytest.raises(Denied):
                read(self.memory(caller))

    def compare_lists(self, caller, mem):
        def current(*kinds):
            return self.model.current(caller, *kinds)

        def said_in(session):
            return ids(message for message in current("message") if message.sources == [session])

        hits, content = mem.search("word", k=1000), current(*CONTENT)
        assert sorted((hit.id, hit.text) for hit in hits) == sorted((item.id, item.text) for item in content)
        assert mem.count() == len(content)
        assert sorted((r.id, r.text) for r in mem.records()) == sorted((i.id, i.text) for i in current("record"))
        assert ids(mem.artifacts.list()) == ids(current("artifact"))
        assert ids(run for run in mem.runs.list() if run.name) == ids(current("run"))
        sessions = [s for s in self.model.items if s.kind == "session" and s.text and (caller.sees(s) or said_in(s))]
        assert [(s.id, s.messages) for s in mem.sessions()] == [(s.id, len(said_in(s))) for s in sessions]
        for name in SESSIONS:
            assert ids(mem.session(name).messages()) == said_in(self.model.session(caller.who.home, name))
        if hits:
            self.add(
                Item("receipt", "", caller.who.home, ["word"], max(item.level for item in content), sources=content),
                hits.receipt,
            )

    def compare_item(self, caller, mem, item):
        seen = caller.sees(item)
        hidden, gone = (None if seen else NotFound), (None if seen and item.text else NotFound)
        if item.kind == "record":
            with raising(gone):
                assert mem.get(item.id).text == item.text
            with raising(hidden):
                assert [r.text for r in mem.history(item.id)] == [None if item.erased else text for text in item.texts]
        elif item.kind == "artifact":
            with raising(gone):
                assert mem.artifacts.read(item.id).decode() == item.text
        elif item.kind == "run":
            with raising(hidden):
                assert [step.name for step in mem.runs.steps(item.id)] == [item.text and "measure"]
        elif item.kind == "receipt":
            with raising(hidden):
                assert mem.receipt(item.id).query == item.text


TestEveryReadPath = Gate.TestCase
TestEveryReadPath.settings = settings(
    max_examples=5, stateful_step_count=25, derandomize=True, deadline=None, database=None,
    suppress_health_check=list(HealthCheck), phases=["generate"],
)  # fmt: skip

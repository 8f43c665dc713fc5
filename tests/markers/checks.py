"""The two checks that every way of writing must pass: erasure reaches it, and a restricted label protects it."""

from contextlib import suppress

import mnemolog
from tests.markers import reads, traces
from tests.markers.writers import PERSON, PREFIX, TENANT, Ledger, Use, Way, Writer

REQUEST = "request 17"
SECRET = (
    "Zanzibar cardiologist Okonkwo diagnosed arrhythmia during February and prescribed flecainide twice daily since"
)
_MOST_REVIEWS = 5
_EVERY_RIGHT = ["read", "write", "all_users", "promote", "approve", "erase", "audit", "grant"]
_BY_THE_TEST = Way(mnemolog.Store.memory, frozenset(), administrative=False)


class Scene:
    """A store, and the markers that have been written to it. Each role writes in a project of its own name."""

    def __init__(self, store, folder, ways):
        self.store, self.ledger, self._folder, self._ways = store, Ledger(), folder, ways
        self._loaders = []
        self.is_whole_library = any("receipt" in way.takes for way in ways)  # and not only some adapters

    def memory(self, project, **address):
        return self.store.memory(tenant=TENANT, project=project, **address)

    def write(self, role, address, *, only=None, administrative=False, after_reading=None, **options):
        """Write in every way, or `only` in those that take an option, perhaps each in a run that has read a record."""
        for way in self._ways:
            if (only and only not in way.takes) or (way.administrative and not administrative):
                continue
            writer = Writer(self.store, self.ledger, self._folder, role, way, {"project": role, **address}, **options)
            if after_reading:
                with suppress(mnemolog.Paused), writer.mem.run(f"reading before {way.name}"):
                    assert self.memory(role, **address, all_users=True).get(after_reading.id).text == after_reading.text
                    self._loaders.append(way.write(writer))
            else:
                self._loaders.append(way.write(writer))

    def expire_old_versions(self, clock):
        clock.advance(seconds=2)
        self.store.apply_retention()

    def stored(self):
        """Bring every view and audit table up to date, and give the markers that the store's files then hold."""
        self.store.sync()
        self.store.audit.sql("SELECT count(*) FROM events").fetchall()
        return traces.in_files(self.store.path)

    def loaded(self):
        """For each time that an adapter wrote, the markers that it now loads."""
        return [traces.in_value(load()) for load in self._loaders if load]

    def require_none(self, markers, problem):
        assert not markers, "\n  ".join([f"{len(markers)} markers {problem}:", *self.ledger.describe(markers)])


def write_as_and_about_the_person(store, clock, folder, ways):
    """Write as the person, in her own memory and in shared places; as her readers; and as a bystander."""
    scene = Scene(store, folder, ways)
    scene.ledger[PERSON] = Use("own", _BY_THE_TEST, "the person's name", "key")
    scene.write("own", {"user": PERSON}, administrative=True)
    scene.write("actor", {"actor": PERSON})
    scene.write("agent", {"user": PERSON, "agent": "helper"}, only="scope", scope={"scope": "agent"})
    scene.write("speaker", {"agent": "host"}, only="speaker", speaker=PERSON)
    for role, reader, quotation in (("paraphrase", {"actor": "grace"}, ""), ("copy", {"user": "hal"}, SECRET)):
        record = scene.memory(role, user=PERSON).remember(SECRET)
        scene.write(role, reader, after_reading=record, quotation=quotation)
        record = scene.memory(cited := f"cited {role}", user=PERSON).remember(SECRET)
        receipt = scene.memory(cited, **reader, all_users=True).search("flecainide").receipt
        scene.write(cited, reader, only="receipt", receipt=receipt, quotation=quotation)
    scene.write("bystander", {"user": "ben"})
    scene.expire_old_versions(clock)
    return scene


def check_erasure(scene):
    """Erase the person, then whatever that leaves to review."""
    store, ledger = scene.store, scene.ledger
    bystanders = ledger.where(lambda use: use.role == "bystander")
    hers = set(ledger) - bystanders
    before, loads = scene.stored(), scene.loaded()
    assert loads and all(loads), "An adapter doesn't load what it wrote."
    loaded_before = set().union(*loads)
    scene.require_none(ledger.where(_is_stored) - before, "were never stored")
    scene.require_none(ledger.where(lambda use: use.kind == "unstored") & before, "should never have been stored")
    exported = traces.in_value(store.audit.export(PERSON, tenant=TENANT).rows)
    scene.require_none(ledger.where(_is_exported) - exported, "are missing from the access export")
    scene.require_none(bystanders & exported, "of a bystander are in the access export")

    store.erase(tenant=TENANT, user=PERSON, reason=REQUEST)
    left = scene.stored() & hers
    scene.require_none(left & ledger.where(_is_plainly_hers), "outlived the erasure, though they are plainly hers")
    assert not (left and _is_proved(store)), "The proof is ok, though markers are left."

    for _ in range(_MOST_REVIEWS):
        if listed := store.to_review(REQUEST, tenant=TENANT):
            assert not _is_proved(store), "The proof is ok, though items wait for a review."
            store.erase(tenant=TENANT, items=listed, reason=REQUEST)
    after, loaded_after = scene.stored(), set().union(*scene.loaded())
    scene.require_none(after & hers, "were neither erased nor listed")
    scene.require_none(loaded_after & hers, "are still loaded by an adapter")
    found = store.find(PREFIX, tenant=TENANT)
    assert {item.project for item in found} - {None} == {"bystander"}  # what was promoted to the tenant has no project
    scene.require_none(traces.in_value(found) & hers, "are still found")
    assert _is_proved(store), store.audit.erased(REQUEST, user=PERSON, tenant=TENANT).objects()
    assert (verified := store.verify()).ok, verified

    scene.require_none((before - after) & bystanders, "of a bystander were destroyed")
    scene.require_none((loaded_before - loaded_after) & bystanders, "of a bystander no longer load")
    print(f"{len((before & hers) - left)} markers went at once, {len(left)} after a review, and {len(after)} stayed")


def _is_proved(store):
    return store.audit.erased(REQUEST, user=PERSON, tenant=TENANT).summary["ok"]


def _is_stored(use):
    return use.kind not in ("passing", "unstored")


def _is_plainly_hers(use):
    """These must go at once. Any other marker may wait for a review."""
    is_a_plain_text = use.kind == "text" and use.way.name in ("append_messages", "remember")
    return use.role in ("own", "speaker") or (is_a_plain_text and use.role in ("actor", "agent", "copy", "cited copy"))


def _is_exported(use):
    """The export leaves out idempotency keys, grants and holds, as docs/reports.md says."""
    return (
        use.role in ("own", "actor", "agent", "speaker")
        and use.kind in ("text", "name", "query")
        and not use.way.administrative
    )


def write_restricted(store, clock, folder, ways):
    """Write with the label itself, in a run that has read a restricted record, and citing a read of one."""
    scene, person = Scene(store, folder, ways), {"user": PERSON}

    def secret(role):
        marker = scene.ledger.issue(Use(role, _BY_THE_TEST, "the record that is read", "text"))
        return scene.memory(role, **person).remember(f"{SECRET} {marker}", classification="restricted")

    scene.write("direct", person, only="labels", labels={"classification": "restricted"})
    scene.write("run", person, after_reading=secret("run"), administrative=True)
    secret("receipt")
    scene.write("receipt", person, only="receipt", receipt=scene.memory("receipt", **person).search(SECRET).receipt)
    scene.expire_old_versions(clock)
    return scene


def check_labels(scene):
    """Read in every way with a token of low clearance, and then with a cleared one, to show that the reads work."""
    restricted = scene.ledger.where(lambda use: not use.way.administrative)
    stored = traces.in_files(scene.store.path)
    scene.require_none(scene.ledger.where(_is_stored) - stored, "were never stored")
    projects = sorted({use.role for use in scene.ledger.values()})
    subjects = {project: reads.subjects_in(scene.memory(project, user=PERSON)) for project in projects}
    low, cleared = (
        scene.store.grant(tenant=TENANT, rights=_EVERY_RIGHT, clearance=clearance, actor="eve")
        for clearance in ("personal", "restricted")
    )
    for read in reads.READS:
        leaked = set().union(*_markers_learnt(scene.store, low, read, subjects)) & restricted
        scene.require_none(leaked, f"were shown by {read.method} to a token of low clearance")
        if read.shows_text and scene.is_whole_library:
            shown = (markers & restricted for markers in _markers_learnt(scene.store, cleared, read, subjects))
            assert any(shown), f"{read.method} shows no marker even to a cleared token, so its check proves nothing."
    found = traces.in_value(scene.store.authorize(cleared, all_users=True).find(PREFIX))
    assert found & restricted
    print(f"{len(restricted & stored)} restricted markers, and {len(reads.READS)} ways of reading")


def _markers_learnt(store, token, read, subjects):
    """For each call of a read, the markers in its answer, other than those that the reader put in the question."""
    for project, things in list(subjects.items())[: 1 if read.of == "tenant" else None]:
        is_report = read.method.startswith("Reports.")
        mem = store.authorize(token, **{"all_users": True} if is_report else {"project": project, "user": PERSON})
        for subject in things[read.of]:
            yield traces.in_value(reads.attempt(read, mem, subject)) - traces.in_value(subject)

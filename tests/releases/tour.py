"""A program that calls every operation. The first release ran it to make `tour.tar.xz`, so never change a call here.

A call of an operation that is newer than the first release belongs in `later_calls`.
"""

import inspect
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import mnemolog
from tests.releases.answers import plain

JUNE = datetime(2025, 6, 1, tzinfo=UTC)
UNKNOWN_ID = "0" * 24
NEWER_STEPS = ()
"""The recorded operations that the first release lacks. `later_calls` must call them."""
_LITERALS = (type(None), bool, int, float, str, tuple, timedelta)


def as_written(signature, args, kwargs):
    return args, kwargs


def by_keyword(signature, args, kwargs):
    """Every argument is named, and they come in reverse order."""
    named = dict(zip(signature.parameters, args, strict=False)) | kwargs
    return (), dict(reversed(named.items()))


def with_defaults(signature, args, kwargs):
    """Every default that a caller could type is given, and by position where that is allowed."""
    parameters = signature.parameters.values()
    named = {p.name: p.default for p in parameters if isinstance(p.default, _LITERALS)}
    named |= dict(zip(signature.parameters, args, strict=False)) | kwargs
    return tuple(named.pop(p.name) for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD), named


def with_tuples(signature, args, kwargs):
    """Every list is a tuple, and every tuple is a list."""

    def swapped(value):
        other = {list: tuple, tuple: list}.get(type(value))
        return other(map(swapped, value)) if other else value

    return swapped(list(args)), {name: swapped(value) for name, value in kwargs.items()}


SPELLINGS = {spelling.__name__: spelling for spelling in (as_written, by_keyword, with_defaults, with_tuples)}


class Caller:
    """Calls operations by their names in the table, and keeps each result or error as plain data."""

    def __init__(self, mem, spelling=as_written, *, keyed=False):
        self.answers = []
        self._spelling, self._keyed = spelling, keyed
        self._mem = mem

    def __call__(self, operation, /, *args, **kwargs):
        method = self.method(operation)
        signature = inspect.signature(method)
        if self._keyed and "idempotency_key" in signature.parameters:
            kwargs["idempotency_key"] = f"call {len(self.answers)}"
        args, kwargs = self._spelling(signature, args, kwargs)
        try:
            result = self.invoke(operation, args, kwargs)
        except mnemolog.Diverged:
            raise
        except mnemolog.Error as error:
            self.answers.append({"call": operation, "raised": type(error).__name__, "value": str(error)})
            return None
        self.answers.append({"call": operation, "raised": None, "value": _plain(result)})
        return result

    def method(self, operation, prefix=""):
        group, name = operation.split(".")
        return getattr(self._owner(group), prefix + name)

    def invoke(self, operation, args, kwargs):
        return self.method(operation)(*args, **kwargs)

    def _owner(self, group):
        if group == "session":
            return self._mem.session("chat")
        if group == "board":
            return self._mem.runs.board("plan")
        return self._mem if group in ("memory", "store") else getattr(self._mem, group)


def _plain(result):
    return {"type": type(result).__name__, "fields": plain(result)}


def memory_of(store, tenant):
    return store.memory(tenant=tenant, project="depot", user="ada", agent="helper")


def model(messages):
    if messages[-1]["content"].startswith("Fact"):
        return '{"decisions": [{"fact": 1, "action": "add"}]}'
    if '"facts"' in messages[0]["content"]:
        return '{"facts": [{"text": "Ada has a blue van", "sources": [1]}]}'
    return "Ada spoke of a van."


def prepare(store, tenant):
    """Store what the tour can't make from inside a run, and give the ids that it needs."""
    mem = memory_of(store, tenant)
    mem.remember("The dock is open", key="dock")
    mem.remember("Probably flies alone", metadata={"category": "assumptions"})
    for name, fruit in (("plan", "pears"), ("other plan", "plums")):
        with mem.run(name) as run:
            run.step("pack", str.upper, fruit)
            mem.get(key="dock")
            run.checkpoint("packed", {"crates": 3})
    for name in ("to approve", "to reject", "to cancel"):
        with suppress(mnemolog.Paused), mem.run(name) as run:
            run.approval("refund", {"amount": 80})
    colleague = store.memory(tenant=tenant, project="depot", user="ada", agent="helper", actor="colleague")
    erased = mem.remember("Ada has a secret").id
    store.erase(tenant=tenant, items=[erased], reason="request 1")
    tip = mem.refinements.adopt(mem.refinements.propose("Count twice.", task_type="count", domain="shop").id)
    store.set_policy(tenant=tenant, refinement_needs_approval=True)
    refinement = colleague.refinements.apply(tip.id, domain="depot").id
    store.set_policy(tenant=tenant, refinement_needs_approval=False)
    proposal = colleague.propose("Ada starts at eight").id
    return {"proposal": proposal, "refinement": refinement, "receipt": mem.search("dock").receipt, "erased": erased}


def sessions(call, known):
    first = call("session.append", "user", "My van is blue", name="Ada", at=JUNE, metadata={"channel": "web"})
    tool_call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    call("session.append", "assistant", None, tool_calls=[tool_call], receipt=known["receipt"])
    call("session.extend", [{"role": "tool", "tool_call_id": "c1", "content": "21"}, {"role": "user", "content": "Oh"}])
    call("session.messages", last=2)
    call("session.pop")
    call("session.remember", "The depot closes at five", sources=[first.id])
    call("memory.context", "van", session="chat", budget=500, instructions="Be brief.")
    call("memory.extract", "chat", model=model)
    call("memory.summarize", "chat", model=model)
    call("memory.consolidate", model=model)
    call("memory.import_messages", [{"session": "old", "role": "user", "content": "Hello"}])
    call("memory.sessions", limit=5)
    call("memory.receipt", known["receipt"])


def records(call, known):
    fields = {"subjects": ["ada"], "metadata": {"sure": True}, "importance": 0.9, "entities": ["Norway"]}
    city = call("memory.remember", "Ada lives in Oslo", key="city", triple=("Ada", "lives in", "Oslo"), **fields)
    tea = call("memory.remember", "Ada drinks green tea", classification="personal", purposes=["support"])
    call("memory.remember", "Ada drinks green tea daily", check=True, ttl=timedelta(days=30))
    coat = call("memory.remember", "Ada owns a coat", valid_from=JUNE)
    call("memory.revise", coat.id, "Ada owns a red coat", expected_version=1)
    call("memory.forget", coat.id, reason="given away")
    call("memory.restore", coat.id, 1)
    call("memory.promote", coat.id, scope="project")
    call("memory.get", key="city")
    call("memory.get", tea.id)
    call("memory.records", where={"sure": True})
    call("memory.history", coat.id)
    call("memory.similar", "Ada drinks green tea", 2)
    call("memory.search", "tea", kinds=["record"])
    call("memory.count", kinds=["record"])
    call("memory.reinforce", [city.id])
    call("memory.link", city.id, coat.id, "explains")
    call("memory.links", city.id)
    call("memory.entities")
    call("memory.neighbours", "Ada", depth=2)
    call("memory.unlink", city.id, coat.id, "explains")
    call("memory.propose", "Ada ends at four", key="end")
    call("memory.proposals")
    call("memory.review", known["proposal"], approve=True, note="Checked")
    call("memory.pin", "profile", "Ada likes short answers.")
    call("memory.pins")
    call("memory.unpin", "profile")


def errors(call, known):
    call("memory.history", UNKNOWN_ID)
    call("memory.search", "tea", -1)
    call("memory.remember", "Ada lives in Bergen", key="city", expected_version=7)
    call("memory.remember", "Ada is tall", key="k" * 2000)
    call("memory.review", call("memory.propose", "Ada approves herself").id, approve=True)
    call("memory.remember", "Ada keeps secrets", sources=[known["erased"]])


def files(call, known):
    call("entries.put", ["settings", "tone"], {"formal": False}, text="An informal tone", ttl=timedelta(days=1))
    call("entries.get", ["settings", "tone"])
    call("entries.list", ["settings"])
    call("entries.search", "tone")
    call("entries.renew", [["settings", "tone"]])
    call("entries.delete", ["settings", "tone"])
    call("documents.put", "policy.md", "# Refunds\n\nWithin 14 days.\n", metadata={"year": 2026})
    call("documents.list")
    call("documents.chunks", "policy.md")
    call("documents.remove", "policy.md")
    call("artifacts.put", "report.md", "Sales rose.", media_type="text/markdown")
    call("artifacts.get", "report.md")
    call("artifacts.versions", "report.md")
    call("artifacts.list")
    call("memory.search", "sales")


def board(call, known):
    call("board.restore", mnemolog.BoardState(summary="Carried over"))
    call("board.add_fact", "The van holds ten crates", metadata={"checked": True})
    call("board.add_decision", "Go by road")
    call("board.answer", call("board.ask", "Which day?"), "Monday")
    call("board.set_summary", "Ten crates go on Monday")
    call("board.add_task", "load", {"crates": 10}, priority=1)
    call("board.add_task", "drive", depends_on=["load"])
    call("board.release", call("board.renew", call("board.claim", "load", by="Ben")))
    call("board.fail", call("board.claim"), "No forklift", retry=True)
    call("board.complete", call("board.claim", lease=timedelta(minutes=1)), {"loaded": 10})
    call("board.read")


def runs(call, known):
    call("runs.approve", "to approve", note="Within policy")
    call("runs.reject", "to reject")
    call("runs.cancel", "to cancel")
    call("runs.set_outcome", "plan", "partial", score=0.5)
    steps = [mnemolog.StepData("look", "tool", {"aisle": 3}, "pears")]
    call("runs.add", "added", steps, tags=["imported"])
    call("runs.add_all", [(mnemolog.RunData("also added"), steps)])
    call("runs.list", tag="imported")
    call("runs.get", "plan")
    call("runs.steps", "plan", values=True)
    call("runs.step", "plan", 1)
    call("runs.checkpoints", "plan")
    call("runs.state", "plan", "packed")
    call("runs.drift", "plan")
    call("runs.diff", "plan", "other plan")


def learning(call, known):
    for flight in ("TP101", "TP202", "TP303"):
        episode = call("episodes.record", "Book a flight", "failure", errors=[f"No seats left on flight {flight}"])
    call("episodes.evaluate", episode.id, "failure", score=0.1, by="person", note="The wrong day")
    call("episodes.get", episode.id)
    call("episodes.list", outcome="failure", limit=1)
    pattern = call("patterns.learn")[0]
    call("episodes.recall", "Book a flight", 1)
    call("patterns.list")
    call("patterns.get", pattern.id)
    call("patterns.match", "No seats left")
    call("patterns.promote", pattern.id)
    call("patterns.prune", timedelta(days=1))

    where = {"task_type": "booking", "domain": "airline"}
    tip = call("refinements.propose", "Check the date first.", **where)
    call("refinements.propose", pattern, text="Look for seats first.")
    call("refinements.assign", seed=1, **where)
    call("refinements.list", domain="airline")
    call("refinements.get", tip.id)
    call("refinements.adopt", tip.id)
    call("refinements.approve", known["refinement"])
    call("refinements.review")
    call("memory.instructions", task_type="count", domain="shop")
    call("refinements.withdraw", call("refinements.apply", tip.id, domain="rail").id)
    call("refinements.history", tip.id)


def contracts(call, known):
    call("contracts.set", kind="message", keep=timedelta(days=30))
    call("contracts.replace", [{"category": "guesses", "reset_on": "new briefing"}])
    call("contracts.load", '[categories]\nassumptions = { reset_on = "new briefing" }\n')
    call("contracts.list")
    call("contracts.trigger", "new briefing")
    call("contracts.remove", category="assumptions")


def ending(call, known):
    call("session.clear")
    call("session.end")
    call("memory.feed", limit=3)
    call("memory.activity", 7)
    call("memory.directory")


def recorded_calls(call, known):
    """Every operation that is a step of a run."""
    for chapter in (sessions, records, errors, files, board, runs, learning, contracts, ending):
        chapter(call, known)


def governing_calls(call):
    """The writes that are no steps. `call` must act for the whole tenant."""
    call("memory.set_policy", secrets="redact", retention=[{"kind": "message", "keep": timedelta(days=90)}])
    call("memory.grant", user="ben", rights=["read", "write"], ttl=timedelta(days=1))
    call("memory.revoke", call("memory.grants")[-1].id)
    call("memory.release", call("memory.hold", user="ben", reason="case 1").id, reason="settled")
    call("memory.erase", user="cara", reason="request 2")
    call("memory.apply_retention")


def store_calls(call):
    """The writes that only a `Store` has."""
    call("store.seal")
    call("store.rotate_key")


def inspecting_calls(call, known, folder):
    """The calls that are no steps and change nothing. `call` must act for the whole tenant."""
    for name in ("grants", "policy", "holds", "erasures"):
        call(f"memory.{name}")
    for name in ("holds", "beliefs", "restricted", "integrity", "completeness", "approvals"):
        call(f"reports.{name}")
    call("memory.find", "van")
    call("memory.evidence", folder / "evidence.jsonl", user="ada")
    call("reports.person", "ada")
    call("reports.export", "ada")
    call("reports.erased", "request 1")
    call("reports.seen", known["receipt"])


def later_calls(call):
    """The operations that the first release lacks. `call` must act for the whole tenant."""
    call("memory.governance_receipts")
    call("memory.reinstate", call("memory.grant", user="ben"))
    call("memory.to_review", "request 1")
    call("memory.keep", "request 1", items=[UNKNOWN_ID], reason="Not about a person")

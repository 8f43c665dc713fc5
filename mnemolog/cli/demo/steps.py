"""The demo's steps. Each narrates what it does, and returns its part of the --json document."""

import shutil
from collections.abc import Callable
from typing import NamedTuple

import mnemolog
from mnemolog.cli.demo.agent import record_and_replay
from mnemolog.cli.demo.erasure import erase_a_visitor
from mnemolog.cli.demo.lessons import learn_from_failures
from mnemolog.cli.demo.question import question_for
from mnemolog.cli.demo.tour import INDENT, Tour
from mnemolog.cli.folders import DERIVED
from mnemolog.cli.imports import store_messages
from mnemolog.cli.search import hits_data, print_hits
from mnemolog.cli.tables import Table, print_fields, print_table
from mnemolog.cli.text import clipped, counted
from mnemolog.cli.upkeep import print_verdict

_HITS = 3
_EXAMPLE_USER, _EXAMPLE_QUESTION, _EXAMPLE_FACT = "ada", "Which city do I live in?", "Ada lives in Lisbon"
_EXAMPLE_REVISION = "Ada lives in Lisbon, since February 2026"
_CONTEXT_TOKENS = 400
_READS = """
SELECT actor, operation, purpose, coalesce("user", '(project)') AS "memory of", sum(items)::BIGINT AS items
FROM reads WHERE operation IN ('search', 'context', 'records') GROUP BY ALL ORDER BY min(position)
"""


class TourStep(NamedTuple):
    name: str
    title: str
    run: Callable[[Tour], object]


def _import(tour: Tour) -> object:
    # The handle names no user, because the file may hold many.
    result = store_messages(tour.call, tour.memory("importer", "demo", user=None), tour.source, indent=INDENT)
    tour.say("Each is now an event in an append-only log.")
    tour.catch_up()
    return result


def _ask(tour: Tour) -> object:
    user = tour.call.options.user
    if not tour.question and tour.is_example and user == _EXAMPLE_USER:
        tour.question, tour.fact = _EXAMPLE_QUESTION, _EXAMPLE_FACT
    tour.question = tour.question or question_for(tour.memory("demo", "choose a question"), user)
    hits = _search(tour, "answer a question")
    tour.best = hits[0] if hits else None
    whose = f"the memory of {user}" if user else "the project's memory"
    how = "keywords" if tour.call.keywords_only else "keywords and meaning"
    tour.say(f'"{tour.question}"')
    tour.say(f"{counted(len(hits), 'hit')} in {whose}, by {how}{':' if hits else '.'}")
    print_hits(tour.out, hits, ids=False, indent=INDENT)
    tour.suggestions += [("search", tour.question), ("sessions", "list")]
    return {"question": tour.question, "hits": hits_data(hits)}


def _remember(tour: Tour) -> object:
    if tour.best is None:
        tour.say("The search found nothing to remember. Try another --ask.")
        return None
    # With another model, the example's best hit may not be the one that says this.
    text = tour.fact if tour.fact and "live in Lisbon" in tour.best.text else clipped(tour.best.text, 200)
    memory = tour.memory("assistant", "demo")
    first = memory.remember(text, sources=[tour.best.id], classification="personal", trust="inferred")
    better = _EXAMPLE_REVISION if text == _EXAMPLE_FACT else text
    record = tour.record = memory.revise(first.id, better, sources=[tour.best.id], importance=0.9)
    memory.propose(text, scope="project", sources=[record.id])
    tour.say("A message becomes a belief only when someone writes it down:")
    fields = {"record": record.text, "source": f"message {record.sources[0]}", "written by": record.actor}
    print_fields(tour.out, fields, indent=INDENT)
    tour.say(f"It has {counted(record.version, 'version')}. A proposal to share it with the project awaits a reviewer.")
    tour.suggestions.append(("records", "get", record.id))
    return record


def _context(tour: Tour) -> object:
    memory = tour.memory("assistant", "demo")
    chat = memory.session("demo")
    context = memory.context(tour.question, session=chat.name, budget=_CONTEXT_TOKENS)
    chat.append("user", tour.question)
    answer = chat.append("assistant", tour.record.text if tour.record else "I don't know.", receipt=context.receipt)
    tour.say(f"A prompt of {context.tokens} tokens holds {counted(len(context.items), 'item')} from memory.")
    tour.say("The answer is stored with that prompt's receipt, so what it was based on can be looked up.")
    return {"tokens": context.tokens, "items": context.items, "receipt": context.receipt, "answer": answer.id}


def _audit(tour: Tour) -> object:
    tour.memory("reviewer", "spot check").records()
    reads = Table.of(tour.store.audit.sql(_READS))
    tour.say("A reviewer lists the records. Every read leaves a receipt:")
    print_table(tour.out, reads, indent=INDENT)
    tour.suggestions.append(("audit",))
    return reads.objects()


def _rebuild(tour: Tour) -> object:
    hits, before = _search(tour, "compare"), tour.store.digest()
    tour.close()
    shutil.rmtree(tour.store.path / DERIVED)
    tour.say(f"Deleted {DERIVED}/: every index, vector and audit table.")
    tour.reopen()
    with tour.out.progress() as progress:
        tour.store.rebuild(progress=progress)
    tour.catch_up()
    same_hits, after = _ranking(_search(tour, "compare")) == _ranking(hits), tour.store.digest()
    print_fields(tour.out, {"digest before": before[:32], "digest after": after[:32]}, indent=INDENT)
    tour.check(before == after and same_hits, "The same digest, and the same hits.", "The rebuilt views differ.")
    return {"digest_before": before, "digest_after": after, "same_hits": same_hits}


def _verify(tour: Tour) -> object:
    with tour.out.progress() as progress:
        verdict = tour.store.verify(progress=progress)
    tour.ok &= verdict.ok
    print_verdict(tour.out, verdict, indent=INDENT)
    return verdict


def _search(tour: Tour, purpose: str) -> mnemolog.Hits:
    return tour.memory("assistant", purpose).search(tour.question, _HITS)


def _ranking(hits: mnemolog.Hits) -> list[tuple[str, float]]:
    return [(hit.id, round(hit.score, 5)) for hit in hits]


STEPS = (
    TourStep("import", "Import conversations", _import),
    TourStep("ask", "Ask a question", _ask),
    TourStep("remember", "Remember a fact, with its source", _remember),
    TourStep("replay", "Record an agent, and replay it", record_and_replay),
    TourStep("context", "Build a prompt, and tie the answer to it", _context),
    TourStep("learn", "Learn from failures", learn_from_failures),
    TourStep("audit", "See who read what", _audit),
    TourStep("rebuild", "Delete the views, and rebuild them from the log", _rebuild),
    TourStep("erase", "Erase a person, and keep the proof", erase_a_visitor),
    TourStep("verify", "Verify the log", _verify),
)

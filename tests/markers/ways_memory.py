"""The ways of writing messages, records, files, episodes and queries through the library."""

import asyncio
import io
import json
from contextvars import Context
from datetime import timedelta

from tests.markers.writers import TENANT, Table

WAYS = Table()


def record_fields(w, call):
    return {
        "metadata": w.data(f"{call}'s metadata"),
        "triple": (w.name(f"{call}'s subject"), w.name(f"{call}'s relation"), w.name(f"{call}'s object")),
        "entities": [w.name(f"{call}'s entities")],
        **w.key(call),
    }


@WAYS.way("labels")
def consolidate(w):
    """This comes first, because it compares each record that is already there with the others."""
    w.mem.remember(w.text("record"), **w.labels)
    w.mem.consolidate(model=lambda _: '{"decisions": [{"fact": 1, "action": "add"}]}', **w.key("consolidate"))


@WAYS.way("labels", "receipt")
def append_messages(w):
    chat, cited = w.mem.session("chat"), {"receipt": w.receipt, **w.labels}
    chat.append("user", w.text("content"), name=w.name("name"), metadata=w.data("metadata"), **cited, **w.key("append"))
    function = {"name": w.name("tool name"), "arguments": json.dumps(w.data("tool arguments"))}
    call = {"id": w.name("call id"), "type": "function", "function": function}
    chat.append(w.name("role"), None, tool_calls=[call], **cited)
    result = {"role": "tool", "tool_call_id": call["id"], "content": [{"type": "text", "text": w.text("tool result")}]}
    chat.extend([result | cited], **w.key("extend"))
    asyncio.run(chat.aappend("assistant", w.text("async content"), **cited))


@WAYS.way("speaker")
def speak_in_a_group(w):
    w.mem.session("group").append("user", w.text("content"), name=w.speaker, metadata=w.data("metadata"))


@WAYS.way("labels")
def retract_messages(w):
    chat = w.mem.session(w.name("session"))
    chat.append("user", w.text("cleared"), **w.labels)
    replaced = chat.append("user", w.text("replaced"), **w.labels)
    chat.extend([{"role": "user", "content": w.text("replacement")}], replaces=[replaced.id])
    chat.pop(**w.key("pop"))
    chat.clear(**w.key("clear"))
    chat.end(**w.key("end"))


@WAYS.way("labels", "scope")
def remember(w):
    first = w.mem.remember(w.text("text"), key=w.name("key"), **record_fields(w, "remember"), **w.labels, **w.scope)
    w.mem.remember(w.text("next version"), key=first.key, **w.scope)
    w.mem.revise(first.id, w.text("revision"), **record_fields(w, "revise"))
    w.mem.reinforce([first.id], **w.key("reinforce"))
    w.mem.forget(first.id, reason=w.text("forget's reason"), **w.key("forget"))
    w.mem.restore(first.id, version=1, **w.key("restore"))
    w.mem.remember(w.text("successor"), supersedes=[first.id], **w.scope)


@WAYS.way("labels")
def remember_in_a_session(w):
    chat = w.mem.session(w.name("session"))
    note = chat.remember(w.text("text"), key=w.name("key"), **record_fields(w, "remember"), **w.labels)
    w.mem.remember(w.text("derived text"), sources=[note.id])
    w.mem.promote(note.id, scope="global", text=w.text("promoted text"), key=w.name("promoted key"), **w.key("promote"))


@WAYS.way("labels", "scope")
def outlive_a_version(w):
    key = w.name("key")
    w.mem.remember("Parks in bay 4", key=key, ttl=timedelta(seconds=1), **w.labels, **w.scope)
    w.mem.remember(w.text("text"), key=key, ttl=timedelta(days=1), **w.scope)


@WAYS.way("labels", "scope")
def link(w):
    ends = [w.mem.remember(w.text("end"), **w.labels, **w.scope).id for _ in range(2)]
    w.mem.link(*ends, w.name("type"), **w.key("link"), **w.scope)
    w.mem.link(*ends, removed := w.name("removed type"), **w.scope)
    w.mem.unlink(*ends, removed, **w.key("unlink"))


@WAYS.way("labels", "scope")
def pin(w):
    w.mem.pin(name := w.name("name"), w.text("text"), **w.key("pin"), **w.labels, **w.scope)
    w.mem.pin(name, w.text("next version"), **w.scope)
    w.mem.pin(removed := w.name("removed name"), w.text("removed text"), **w.labels, **w.scope)
    w.mem.unpin(removed, **w.key("unpin"), **w.scope)


@WAYS.way("labels", "scope")
def propose(w):
    reviewer = w.store.memory(tenant=TENANT, **w.address | {"actor": "manager"})
    for approve in (True, False):
        fields = {"key": w.name("key"), **record_fields(w, "propose")}
        proposal = w.mem.propose(w.text("text"), **fields, **w.labels, **w.scope)
        reviewer.review(proposal.id, approve=approve, note=w.text("manager's note"), **w.key("review"))
    record = w.mem.remember("Works on Sundays", **w.labels, **w.scope)
    w.mem.propose(w.text("pending revision"), revises=record.id)
    w.mem.propose(retracts=record.id, reason=w.text("reason"))


@WAYS.way("labels")
def review_a_proposal(w):
    colleague = w.store.memory(tenant=TENANT, **w.address | {"actor": "colleague"})
    for approve in (True, False):
        proposal = colleague.propose(f"The office closes at five: {approve}", **w.labels)
        w.mem.review(proposal.id, approve=approve, note=w.text("note"))


@WAYS.way("labels")
def put_entries(w):
    entries, path = w.mem.entries, ["settings", w.name("path")]
    entries.put(path, w.data("value"), text=w.text("text"), ttl=timedelta(days=1), **w.key("put"), **w.labels)
    entries.put(path, w.data("next value"), text=w.text("next text"))
    entries.renew([path], **w.key("renew"))
    entries.put(deleted := [w.name("deleted path")], w.data("deleted value"), session="notes", **w.labels)
    entries.delete(deleted, session="notes", **w.key("delete"))


@WAYS.way("labels")
def put_documents(w):
    documents, name = w.mem.documents, w.name("name")
    text = f"# {w.name('heading')}\n\n{w.text('text')}\n"
    documents.put(name, text, metadata=w.data("metadata"), origin=w.passing("origin"), **w.key("put"), **w.labels)
    documents.put(name, f"{text}\n# More\n\n{w.text('next version')}\n")
    documents.put(removed := w.name("removed name"), w.text("removed text"), **w.labels)
    documents.remove(removed, **w.key("remove"))


@WAYS.way("labels")
def put_artifacts(w):
    artifacts, name = w.mem.artifacts, w.name("name")
    described = {"media_type": f"text/{w.name('media_type')}", "metadata": w.data("metadata")}
    artifacts.put(name, w.text("text"), **described, **w.key("put"), **w.labels)
    artifacts.put(name, w.text("next version, in UTF-16").encode("utf-16"), media_type="text/plain; charset=utf-16")
    artifacts.put(w.name("file's name"), io.BytesIO(b"\xff\0" + w.name("bytes").encode()), session="notes", **w.labels)


@WAYS.way("labels")
def record_episodes(w):
    episode = w.mem.episodes.record(
        w.text("task"),
        "failure",
        **{name: w.name(name) for name in ("task_type", "domain", "role", "failure")},
        **{name: w.data(name) for name in ("input", "output", "metadata")},
        **{name: [w.text(name)] for name in ("errors", "decisions", "surprises")},
        reasoning=w.text("reasoning"),
        steps=[w.name("step"), {"name": "book", "error": w.text("step's error")}],
        **w.key("record"),
        **w.labels,
    )
    verdict = {"note": w.text("note"), "failure": w.name("evaluation's failure")}
    w.mem.episodes.evaluate(episode.id, "partial", **verdict, **w.key("evaluate"))


@WAYS.way("labels")
def learn_patterns(w):
    lost = w.name("error")
    error = f"the printer lost {lost} again"
    for _ in range(2):
        w.mem.episodes.record("Print a label", "failure", errors=[error], **w.labels)
    (pattern,) = (found for found in w.mem.patterns.learn(**w.key("learn")) if error in found.text)
    w.mem.patterns.promote(pattern.id, scope="global", **w.key("promote"))
    # It must match no other writer's promoted pattern, because a query is erased with whatever it returned.
    w.mem.patterns.match(w.query("match's query", lost))
    w.mem.refinements.propose(pattern.id, text=w.text("refinement's text"))


@WAYS.way("labels", "scope")
def refine(w):
    refinements, tasks = w.mem.refinements, {"task_type": w.name("task_type"), "domain": w.name("domain")}
    tip = refinements.propose(w.text("wording"), **tasks, **w.key("propose"), **w.labels, **w.scope)
    refinements.assign(**tasks, **w.key("assign"))
    refinements.adopt(tip.id, **w.key("adopt"))
    copy = refinements.apply(tip.id, domain=w.name("other domain"), **w.key("apply"))
    refinements.withdraw(copy.id, **w.key("withdraw"))


@WAYS.way("labels")
def form_memories(w):
    fact, summary = f"Keeps bees {w.name('extracted fact')}", f"Spoke of bees {w.name('summary')}"

    def model(messages):
        if messages[-1]["content"].startswith("Fact"):
            return json.dumps({"decisions": [{"fact": 1, "action": "add"}]})
        is_extraction = '"facts"' in messages[0]["content"]
        return json.dumps({"facts": [{"text": fact, "sources": [1]}]}) if is_extraction else summary

    w.mem.session("bees").append("user", f"I keep bees {w.text('message')}", **w.labels)
    w.mem.extract("bees", model=model, **w.key("extract"))
    w.mem.summarize("bees", model=model, **w.key("summarize"))


@WAYS.way("labels")
def ask_questions(w):
    w.mem.remember("Grows quinces", **w.labels)
    w.mem.entries.put(["fruit"], {}, text="Grows quinces", **w.labels)
    w.mem.episodes.record("Pick the quinces", "success", **w.labels)
    w.mem.search(w.query("search's query", "quinces"))
    w.mem.context(w.query("context's query", "quinces"))
    w.mem.similar(f"Grows quinces {w.passing('similar')}")
    w.mem.entries.search(w.query("entries' query", "quinces"))
    w.mem.episodes.recall(w.query("recall's query", "quinces"))
    w.mem.episodes.prefetch(w.query("prefetch's query", "quinces")).result()


@WAYS.way()
def ask_about_something_else(w):
    """The query finds only what has no labels and is nobody's, so it can't get its protection from its results."""
    colleague = w.store.memory(tenant=TENANT, project=w.address["project"], actor="colleague")
    Context().run(colleague.remember, "Opening hours are nine to five")
    w.mem.search(w.query("query", "opening hours"), k=1)


@WAYS.way(administrative=True)
def govern_the_person(w):
    person = {"tenant": TENANT, "user": w.address["user"]}
    token = w.store.grant(**person, reason=w.text("grant's reason"), **w.key("grant"))
    w.store.revoke(token, reason=w.text("revoke's reason"), **w.key("revoke"))
    hold = w.store.hold(**person, reason=w.text("hold's reason"), **w.key("hold"))
    w.store.release(hold.id, reason=w.text("release's reason"), **w.key("release"))
    w.store.find(w.unstored("find's terms"), tenant=TENANT)

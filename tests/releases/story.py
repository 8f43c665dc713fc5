"""What happens in a committed store: every type of event, through the public API alone."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import mnemolog
from tests.releases import agents

PROJECT = {"tenant": "acme", "project": "depot"}
ADA = {**PROJECT, "user": "ada", "agent": "helper"}
BEN = {**PROJECT, "user": "ben"}
ERASED_WORDS = ("quillwort", "marzipan")  # a user's name, and what that user said
PHOTO = bytes(range(256))
JANUARY, JUNE = datetime(2025, 1, 1, tzinfo=UTC), datetime(2025, 6, 1, tzinfo=UTC)


def before_the_backup(store):
    mem = store.memory(**ADA)
    tea = mem.remember("Ada drinks green tea", key="drink", idempotency_key="first drink")
    mem.artifacts.put("photo.bin", PHOTO, media_type="application/octet-stream")
    name, word = ERASED_WORDS
    gone = store.memory(**PROJECT, user=name)
    said = gone.session("sweets").append("user", f"I like {word}")
    belief = gone.remember(f"Likes {word}", sources=[said.id])
    gone.artifacts.put("list.txt", f"Buy {word}")
    store.erase(tenant="acme", user=name, reason="request 1")
    return {"tea": tea.id, "erased": belief.id, "suspended": store.grant(**BEN, rights=["read"])}


def conversations(store, clock):
    mem = store.memory(**ADA)
    chat = mem.session("s1")
    first = chat.append(
        "user", "I moved to Lisbon 里斯本", name="Ada", at=JUNE, metadata={"channel": "web"}, idempotency_key="hello"
    )
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Lisbon"}'}}
    chat.extend([{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c1", "content": "21"}])
    answer = chat.append("assistant", "Tea weather.", receipt=mem.search("tea").receipt)
    chat.append("user", "Never mind")
    chat.pop()
    other = mem.session("s2")
    other.append("user", "A false start")
    other.clear()
    other.append("user", "Goodbye")
    other.end()
    store.memory(**BEN).import_messages([{"session": "old", "role": "user", "content": "My van is blue"}])
    store.memory(tenant="globex", user="ada").remember("Another tenant's tea", key="drink")
    return {"message": first.id, "answer": answer.id, "receipt": answer.receipt}


def records(store, clock):
    mem = store.memory(**ADA)
    said = mem.session("s1").messages(limit=1)[0]
    city = mem.remember(
        "Ada lives in Oslo", key="city", classification="personal", subjects=["ada"], valid_from=JANUARY,
        metadata={"sure": True}, importance=0.9, triple=("Ada", "lives in", "Oslo"), entities=["Norway"],
    )  # fmt: skip
    known_at = clock.now
    clock.advance(minutes=1)
    mem.revise(city.id, "Ada lives in Lisbon", sources=[said.id], valid_from=JUNE, triple=("Ada", "lives in", "Lisbon"))
    job = mem.remember("Ada packs crates", valid_from=JANUARY)
    mem.remember("Ada drives the van", valid_from=JUNE, supersedes=[job.id])
    coat = mem.remember("Ada owns a coat", ttl=timedelta(days=30))
    mem.forget(coat.id, reason="given away")
    mem.restore(coat.id)
    mem.remember("Ada parks in bay 4", key="bay", ttl=timedelta(seconds=1))
    mem.remember("Ada parks in bay 7", key="bay", ttl=timedelta(days=30))
    clock.advance(seconds=1)
    store.apply_retention()  # the first version goes, and the record keeps its key
    mem.remember("Ada pays by invoice", key="billing", classification="restricted", purposes=["billing"])
    mem.promote(mem.session("s1").remember("The depot closes at five").id, scope="project")
    mem.link(city.id, coat.id, "explains")
    mem.link(coat.id, city.id, "explains")
    mem.unlink(coat.id, city.id, "explains")
    mem.reinforce([city.id])
    mem.pin("profile", "Ada likes short answers.")
    mem.entries.put(["settings", "tone"], {"formal": False}, text="An informal tone")
    mem.documents.put("policy.md", "# Refunds\n\nWithin 14 days.\n")
    mem.documents.put("policy.md", "# Refunds\n\nWithin 30 days.\n")
    mem.artifacts.put("report.md", "Sales rose.")
    mem.artifacts.put("report.md", "Sales fell.")
    store.memory(**ADA, actor="manager").review(mem.propose("Ada starts at eight").id, approve=True, note="Checked")
    return {"city": city.id, "job": job.id, "coat": coat.id, "known_at": known_at.isoformat(),
            "proposal": mem.propose("Ada ends at four").id}  # fmt: skip


def _model(messages):
    if messages[-1]["content"].startswith("Fact"):
        return '{"decisions": [{"fact": 1, "action": "add"}]}'
    if '"facts"' in messages[0]["content"]:
        return '{"facts": [{"text": "Ben has a blue van", "sources": [1]}]}'
    return "Ben spoke of a van."


def forming(store, clock):
    mem = store.memory(**BEN)
    mem.extract("old", model=_model)
    mem.summarize("old", model=_model)
    mem.consolidate(model=_model)
    return {}


def runs(store, clock):
    mem = store.memory(**ADA)
    prices = {"small": {"input": 0.15, "output": 0.6}}
    with mem.run("stocktake", objective="Count the stock", tags=["nightly"], prices=prices) as run:
        seen = agents.stocktake(run, mem, agents.live)
    mem.runs.set_outcome("stocktake", "partial", score=0.5, note="No plums")
    mem.remember("Ada drinks black tea", key="drink")  # a replay must still see the green

    with suppress(KeyboardInterrupt), mem.run("delivery") as run:
        agents.delivery(run, str.upper, _interrupt)
    with mem.run("delivery") as run:
        agents.delivery(run, str.upper, len)
    with mem.fork("delivery", "by-rail", at="ship", live=["ship"]) as run:
        agents.delivery(run, str.upper, str.title)

    for name in ("refunded", "waiting"):
        with suppress(mnemolog.Paused), mem.run(name) as run:
            agents.refund(run)
    store.memory(**ADA, actor="manager").runs.approve("refunded", note="Within policy")

    with mem.run("planning") as run:
        run.board.add_fact("The van holds ten crates")
        run.board.answer(run.board.ask("Which day?"), "Monday")
        run.board.add_task("load", {"crates": 10})
        run.board.add_task("drive", depends_on=["load"])
        run.board.complete(run.board.claim(), {"loaded": 10})
    return {"stocktake": {key: value for key, value in seen.items() if key != "values"}}


def _interrupt(*arguments):
    raise KeyboardInterrupt


def learning(store, clock):
    mem = store.memory(tenant="acme", project="travel", agent="booker")
    for flight in ("TP101", "TP202", "TP303"):
        mem.episodes.record("Book a flight", "failure", errors=[f"No seats left on flight {flight}"])
    episode = mem.episodes.record("Book a train", "success", task_type="rail", steps=["search"], cost=0.25)
    mem.episodes.evaluate(episode.id, "partial", score=0.5, by="person", note="The wrong day")
    mem.patterns.learn()
    clock.advance(days=2)
    mem.patterns.prune(timedelta(days=1))

    where = {"task_type": "booking", "domain": "airline"}
    tip = mem.refinements.propose("Check the date first.", **where)
    for seed in range(2):
        mem.episodes.record("Book a seat", "success", assignment=mem.refinements.assign(**where, seed=seed).id, **where)
    mem.refinements.adopt(tip.id)

    mem.contracts.set(kind="message", keep=timedelta(days=30))
    mem.contracts.set(category="assumptions", reset_on="new briefing")
    mem.remember("Probably flies alone", metadata={"category": "assumptions"})
    mem.contracts.trigger("new briefing")
    return {"episode": episode.id, "refinement": tip.id}


def review(store, clock):
    """An erasure that a hold delays, and that leaves two items to review, of which one is then kept."""
    store.memory(tenant="initech", user="cara").remember("Cara is recovering from surgery")
    desk = store.memory(tenant="initech", actor="grace", all_users=True)
    hits = desk.search("surgery")
    for answer in ("One customer has been in hospital.", "We open at nine."):
        desk.session("handover").append("assistant", answer, receipt=hits.receipt)
    hold = desk.hold(user="cara", reason="case 2")
    desk.erase(user="cara", reason="request 5")
    desk.release(hold.id)
    desk.keep("request 5", items=desk.to_review("request 5")[1:], reason="Not about a customer")
    return {}


def governance(store, clock):
    store.set_policy(
        tenant="acme", secrets="redact", retention=[{"kind": "message", "keep": timedelta(days=90)}], reason="review 3"
    )
    token = store.grant(**PROJECT, user="ada", rights=["read"], clearance="personal", ttl=timedelta(days=365))
    with suppress(mnemolog.Denied):
        store.authorize(token).remember("Not allowed")
    revoked = store.grant(**BEN, rights=["read", "write"])
    store.revoke(revoked, reason="laptop lost")
    store.release(store.hold(tenant="acme", user="ada", reason="case 3").id, reason="settled")
    hold = store.hold(tenant="acme", user="ben", reason="case 4", actor="counsel")
    store.rotate_key()
    return {"token": token, "revoked": revoked, "hold": hold.id}


CHAPTERS = (conversations, records, forming, runs, learning, review, governance)


def die_in_a_step(store, die):
    """Leaves a run as a crash does: its lease held, and its second step started."""
    with store.memory(**ADA).run("interrupted") as run:
        agents.delivery(run, str.upper, die)

"""The ways of writing runs, steps and blackboards through the library."""

import asyncio
import gzip
from contextlib import suppress
from contextvars import Context

import mnemolog
from mnemolog.domain.runs.board_state import Note, Task
from tests.markers.writers import Table

WAYS = Table()


def header(w, call):
    return {
        "name": w.name(f"{call}'s name"),
        "objective": w.text(f"{call}'s objective"),
        "tags": [w.name(f"{call}'s tags")],
        "metadata": w.data(f"{call}'s metadata"),
    }


def chunks(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def fail(message):
    raise ValueError(message)


def interrupt():
    raise KeyboardInterrupt


@WAYS.way("labels")
def take_steps(w):
    prices = {w.passing("priced model"): {"input": 1, "output": 1}}
    with w.mem.run(**header(w, "run"), session=w.name("session"), prices=prices, **w.labels) as run:
        run.step(w.name("step's name"), lambda *_, **__: w.text("result"), w.text("args"), **w.data("kwargs"))
        run.step("compressed", lambda: gzip.compress(w.text("compressed result").encode()))
        run.step("chunks", lambda: chunks(w.text("result in chunks")))
        mnemolog.step(w.name("decorator's name"), model=w.name("decorator's model"))(lambda: None)()
        with suppress(ValueError):
            run.step("raises", lambda: fail(w.text("exception")))
        step = run.begin(w.name("begin's name"), w.data("begin's inputs"))
        step.report(model=w.name("reported model"), error=w.text("reported error"))
        step.finish(w.text("finish's value"))
        run.begin("fails", {}, model=w.name("begin's model")).fail(ValueError(w.text("fail's error")))
        run.checkpoint(w.name("checkpoint's name"), w.data("checkpoint's state"))
        w.mem.remember(w.text("record"))
    w.mem.runs.set_outcome(run.name, "failure", note=w.text("outcome's note"), **w.key("set_outcome"))


@WAYS.way("labels")
def take_async_steps(w):
    async def work():
        prices = {w.passing("priced model"): {"input": 1, "output": 1}}
        async with w.mem.arun(**header(w, "arun"), session=w.name("session"), prices=prices, **w.labels) as run:
            await run.astep(w.name("name"), lambda *_, **__: w.text("result"), w.text("args"), **w.data("kwargs"))
            step = await run.abegin(w.name("abegin's name"), w.data("inputs"), model=w.name("model"))
            step.finish(w.text("value"))

    asyncio.run(work())


@WAYS.way("labels")
def fail_a_run(w):
    with suppress(ValueError), w.mem.run(w.name("name"), **w.labels):
        fail(w.text("error"))


@WAYS.way("labels")
def fork_a_run(w):
    with w.mem.run(original := w.name("original's name"), **w.labels) as run:
        run.step("draft", lambda: "first")

    def options(call):
        prices = {w.passing(f"{call}'s priced model"): {"input": 1, "output": 1}}
        names = {"name": w.name(f"{call}'s name"), "tags": [w.name(f"{call}'s tags")]}
        return {**names, "at": "draft", "live": ["draft", w.passing(f"{call}'s live")], "prices": prices}

    with w.mem.fork(original, **options("fork")) as run:
        run.step("draft", lambda: w.text("result"))
        w.mem.remember(w.text("private record"))

    async def again():
        async with w.mem.afork(original, **options("afork")) as run:
            await run.astep("draft", lambda: w.text("async result"))

    asyncio.run(again())


@WAYS.way("labels")
def decide_on_runs(w):
    """A paused child would stop the run around it, so these are opened in an empty context, as by another worker."""

    def pause(work):
        with suppress(mnemolog.Paused, KeyboardInterrupt), w.mem.run(f"waiting for {decision}", **w.labels) as run:
            work(run)
        return run.name

    for decision in ("approve", "reject", "cancel"):
        name = Context().run(pause, lambda run: run.approval("refund"))
        getattr(w.mem.runs, decision)(name, note=w.text(f"{decision}'s note"), **w.key(decision))

    decision = "a result"
    for _ in range(2):  # the second time, the run finds its step in doubt
        name = Context().run(pause, lambda run: mnemolog.step("pay", in_doubt="stop")(interrupt)())
    w.mem.runs.approve(name, result=w.data("approve's result"))


@WAYS.way("labels")
def ask_for_approval(w):
    with suppress(mnemolog.Paused), w.mem.run(w.name("run's name"), **w.labels) as run:
        run.approval(w.name("name"), w.data("details"))


@WAYS.way("labels")
def use_a_board(w):
    with w.mem.run(w.name("run's name"), **w.labels) as run:
        pass
    board = w.mem.runs.board(run.name)
    board.add_fact(w.text("fact"), metadata=w.data("fact's metadata"), **w.key("add_fact"))
    board.add_decision(w.text("decision"), metadata=w.data("decision's metadata"), **w.key("add_decision"))
    question = board.ask(w.text("question"), metadata=w.data("question's metadata"), **w.key("ask"))
    board.answer(question, w.text("answer"), **w.key("answer"))
    board.set_summary(w.text("summary"), **w.key("set_summary"))
    board.add_task(task := w.name("task"), w.data("payload"), metadata=w.data("task's metadata"), **w.key("add_task"))
    board.add_task("later", depends_on=[task])
    claim = board.claim(task, by=w.name("claimant"), **w.key("claim"))
    board.release(board.renew(claim, **w.key("renew")), **w.key("release"))
    board.fail(board.claim(), w.text("task's error"), retry=True, **w.key("fail"))
    board.complete(board.claim(), w.data("task's result"), **w.key("complete"))


@WAYS.way("labels")
def restore_a_board(w):
    with w.mem.run(w.name("run's name"), **w.labels) as run:
        now = run.now()
    task = Task(w.name("task"), "done", now, w.data("payload"), result=w.data("result"))
    state = mnemolog.BoardState(facts=(Note(1, w.text("fact"), now),), summary=w.text("summary"), tasks=(task,))
    w.mem.runs.board(run.name).restore(state, **w.key("restore"))


@WAYS.way("labels")
def add_runs(w):
    def steps(call):
        told = {"error": w.text(f"{call}'s step's error"), "model": w.name(f"{call}'s model")}
        values = w.data(f"{call}'s inputs"), w.text(f"{call}'s result")
        return [mnemolog.StepData(w.name(f"{call}'s step"), "tool", *values, **told)]

    failed = {"status": "failed", "error": w.text("error")}
    w.mem.runs.add(steps=steps("add"), **header(w, "add"), **failed, **w.key("add"), **w.labels)
    w.mem.runs.add_all([(mnemolog.RunData(**header(w, "add_all"), **w.labels), steps("add_all"))], **w.key("add_all"))

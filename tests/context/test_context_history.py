import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mnemolog.domain import records
from mnemolog.engine import arguments
from mnemolog.operations.forming.commands import summarize
from mnemolog.operations.records.versions import write_record
from tests.context.prompts import (
    ANSWER,
    ANTHROPIC,
    ASK,
    CHAT,
    RESULTS,
    SHAPES,
    USES,
    call,
    check,
    check_anthropic,
    check_openai,
    words,
)
from tests.public_data import public_data


def built(mem, messages, query="", **options):
    mem.session("s").extend(messages)
    ctx = mem.context(query, session="s", k=0, **options)
    check(ctx)
    return ctx


def numbered(count, start=0):
    return [{"role": ("user", "assistant")[n % 2], "content": f"turn {n}"} for n in range(start, start + count)]


def contents(ctx):
    return [message["content"] for message in ctx.messages]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_both_providers_their_own(mem, shape):
    ctx = built(mem, SHAPES[shape])
    assert ctx.messages == CHAT
    assert ctx.anthropic == {"messages": ANTHROPIC}


@pytest.mark.parametrize("shape", SHAPES)
def test_at_every_budget_a_context_holds_whole_groups_or_none(mem, shape):
    full, seen = built(mem, SHAPES[shape]).tokens, set()
    for budget in range(full + 1):
        ctx = mem.context("", session="s", budget=budget)
        check(ctx, budget)
        assert ctx.messages == CHAT[len(CHAT) - len(ctx.messages) :]
        seen.add(len(ctx.messages))
    assert seen == {0, 1, 4, 5}


def test_budget_and_pairing_hold_on_every_airline_transcript(mem):
    runs, rng, with_calls = json.loads(public_data("tau-bench/airline.json").read_text()), random.Random(0), 0
    for number, run in enumerate(runs):
        messages, chat = run["traj"], mem.session(str(number))
        cut = rng.randrange(2, len(messages))
        for start, end in ((0, cut), (cut, len(messages))):
            chat.extend(messages[start:end])
            question = [m["content"] for m in messages[:end] if m["role"] == "user"][-1]
            budget, options = rng.randint(700, 12_000), rng.choice([{}, {"head": 3}, {"last": 7}])
            ctx = mem.context(question, session=chat.name, budget=budget, tokenizer=len, k=0 if start else 2, **options)
            check(ctx, budget)
            calls = [one["function"]["arguments"] for m in ctx.messages for one in m.get("tool_calls", ())]
            assert len(words(ctx)) + len("".join(calls)) <= ctx.tokens
            with_calls += bool(calls)
    assert with_calls > len(runs) // 2


def test_orphans_are_left_out_and_not_in_the_receipt(mem):
    stray = {"role": "tool", "tool_call_id": "gone", "content": "lost"}
    unanswered = {"role": "assistant", "content": "One moment.", "tool_calls": [call("c", "Rome")]}
    ctx = built(mem, [stray, ASK, CHAT[1], CHAT[2], unanswered])
    half = {**CHAT[1], "tool_calls": [call("a", "Oslo")]}
    assert ctx.messages == [ASK, half, CHAT[2], {"role": "assistant", "content": "One moment."}]
    assert ctx.items == tuple(message.id for message in mem.session("s").messages()[1:])


def test_a_reused_id_pairs_with_its_own_call_and_a_late_result_moves_up(mem):
    aside = {"role": "user", "content": "Still there?"}
    ctx = built(mem, [*CHAT, ASK, CHAT[1], CHAT[2], aside, CHAT[3]])
    assert ctx.messages == [*CHAT, *CHAT[:4], aside]
    assert [block["id"] for block in ctx.anthropic["messages"][5]["content"]] == ["a_2", "b_2"]


def test_calls_without_ids_and_arguments_that_are_not_json_still_pair(mem):
    old = {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{oops"}}
    ctx = built(mem, [ASK, old, {"role": "function", "name": "f", "content": {"ok": True}}])
    assert ctx.messages[2]["content"] == '{"ok":true}'
    assert ctx.anthropic["messages"][1]["content"][0]["input"] == {"input": "{oops"}


def test_what_only_anthropic_knows_goes_only_to_anthropic(mem):
    thought = {"type": "thinking", "thinking": "Two cities.", "signature": "x"}
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    turns = [
        {"role": "user", "content": [image]},
        {"role": "assistant", "content": [thought, *USES]},
        {"role": "user", "content": [RESULTS[0], {**RESULTS[1], "is_error": True}, {"type": "text", "text": "Go on"}]},
    ]
    ctx = built(mem, turns)
    assert ctx.anthropic["messages"] == turns and ctx.tokens > 1600
    assert ctx.messages[0]["content"] == [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    assert ctx.messages[1:] == [*CHAT[1:4], {"role": "user", "content": "Go on"}]


def test_speakers_keep_their_names(mem):
    ctx = built(mem, [{"role": "user", "name": "Zoë K", "content": "hi"}, {"role": "Bo", "content": "ho"}])
    assert ctx.messages == [{"role": "user", "content": "Zoë K: hi"}, {"role": "user", "content": "ho", "name": "Bo"}]


def test_the_strategies_choose_their_messages(mem):
    assert contents(built(mem, numbered(200), last=3)) == ["turn 197", "turn 198", "turn 199"]
    assert contents(built(mem, [], head=2, last=2)) == ["turn 0", "turn 1", "turn 198", "turn 199"]
    assert contents(built(mem, [], head=150, last=150)) == contents(built(mem, [])) == [f"turn {n}" for n in range(200)]
    limited = built(mem, [], history_tokens=100)
    assert 60 < limited.tokens <= 103 and contents(limited)[-1] == "turn 199"
    assert contents(built(mem, [], head=1, budget=100))[0] == "turn 0"


def test_a_head_takes_the_results_of_its_calls(mem):
    assert built(mem, [*CHAT, *numbered(4)], head=2, last=0).messages == CHAT[:4]


def test_popped_and_cleared_messages_stay_out(mem):
    chat = mem.session("s")
    chat.extend(numbered(100))
    chat.clear()
    chat.extend(numbered(70, 100))
    for _ in range(40):
        chat.pop()
    assert contents(built(mem, [])) == [f"turn {n}" for n in range(100, 130)]


def test_a_summary_replaces_what_it_covers_until_that_is_taken_back(mem):
    upto = mem.session("s").extend(numbered(6))[3].id
    change = arguments.change(text="Four turns passed.", key="summary", form="summary", metadata={"upto": upto})
    summary = write_record(mem.transport.handle.under(summarize.action), records.plan_remember, (change, "s"), None)
    ctx = built(mem, [])
    assert "Four turns passed." in contents(ctx)[0] and contents(ctx)[1:] == ["turn 4", "turn 5"]
    assert ctx.items[0] == f"{summary.id}.1"
    assert len(built(mem, [], shares={"summary": 0}).messages) == 6
    assert built(mem, [], budget=40).warning == "The summary was left out."
    mem.session("s").clear()
    assert contents(mem.context("Four turns", session="s")) == ["Four turns"]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_summary_made_between_a_call_and_its_result_loses_neither(mem, shape):
    mem.session("s").extend(SHAPES[shape][:-2])
    mem.summarize("s", model=lambda *asked, **options: '{"summary": "Weather was asked for."}')
    ctx = built(mem, SHAPES[shape][-2:])
    assert "Weather was asked for." in contents(ctx)[0] and ctx.messages[1:] == CHAT[1:]


# Quotes hold random ids, whose token counts vary, so with recalled turns the number of moves does too.
@pytest.mark.parametrize(("kinds", "most_prefixes"), [(["record"], 7), (None, 15)])
def test_the_prefix_holds_from_turn_to_turn_while_the_history_slides(mem, kinds, most_prefixes):
    chat, starts = mem.session("s"), []
    chat.extend(numbered(100))
    for turn in range(30):
        chat.extend(numbered(2, 100 + 2 * turn))
        ctx = mem.context(
            f"question {turn}", session="s", budget=700, instructions="Be brief.", scratchpad=str(turn), kinds=kinds
        )
        assert ctx.tokens > 400
        starts.append(json.dumps(ctx.messages[:20]))
    assert 1 < len(set(starts)) <= most_prefixes


def test_the_question_is_asked_once_and_survives_a_long_tool_loop(mem):
    question = ASK["content"]
    assert built(mem, [], question).messages == built(mem, [ASK], question).messages == [ASK]
    assert built(mem, [], "Other?", include_query=False).messages == [ASK]
    looping = built(mem, CHAT[1:4] * 9, question, budget=200, scratchpad="n")
    assert looping.messages[0] == ASK and looping.messages[-4:-1] == CHAT[1:4] and len(looping.messages) < 20
    assert built(mem, [ANSWER], question).messages[-2:] == [ANSWER, ASK]


def test_a_newest_exchange_that_is_too_large_is_reported(mem):
    ctx = built(mem, [*CHAT[:3], {**CHAT[3], "content": "rain " * 9000}], ASK["content"])
    assert ctx.messages == [ASK] and "newest exchange" in ctx.warning


def test_the_real_clients_send_it_as_it_is(mem):
    import anthropic
    import openai

    received = []

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(b'{"id": "1"}')

        def log_message(self, *arguments):
            pass

    mem.remember("Lima is in Peru")
    mem.session("s").extend([*CHAT, *ANTHROPIC])
    ctx = mem.context("Where is Lima?", session="s", instructions="Be brief.")
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        options = {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "none", "max_retries": 0}
        with openai.OpenAI(**options) as first, anthropic.Anthropic(**options) as second:
            first.chat.completions.create(model="m", messages=ctx.messages)
            second.messages.create(model="m", max_tokens=9, **ctx.anthropic)
        server.shutdown()
    assert received == [{"model": "m", "messages": ctx.messages}, {"model": "m", "max_tokens": 9, **ctx.anthropic}]
    assert received[1]["system"] == [{"type": "text", "text": "Be brief."}]
    check_openai(received[0]["messages"])
    check_anthropic(received[1]["messages"])

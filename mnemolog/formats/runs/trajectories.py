"""The runs that tau-bench and SWE-agent write."""

from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from mnemolog.domain.errors import Invalid
from mnemolog.domain.runs.lifecycle import Outcome
from mnemolog.domain.runs.run_data import RunData, StepData, tree_of
from mnemolog.formats.runs import transcripts
from mnemolog.formats.runs.transcripts import Parsed
from mnemolog.formats.source import located

_FULL_REWARD = 1 - 1e-6


def tau_bench(entry: dict[str, Any]) -> Parsed:
    """Read one trial. The caller puts the file's name in front of the run's."""
    reward = entry.get("reward")
    if reward is not None and (type(reward) not in (int, float) or not abs(reward) <= 1e18):
        raise Invalid(f"the reward is {reward!r:.40}. Write a number, without quotes.")
    metadata: dict[str, Any] = {key: entry[key] for key in ("task_id", "trial", "info") if key in entry}
    # A trial that crashed is written with no messages, and its error in `info`.
    crashed = RunData("", None, ("tau-bench",), metadata, "failed", by_order=True), list[StepData]()
    run, steps = crashed if entry["traj"] == [] else transcripts.read(entry["traj"], metadata, "tau-bench")
    name = f"task{entry['task_id']}-trial{entry.get('trial', 0)}" if "task_id" in entry else ""
    return replace(run, name=name, outcome=None if reward is None else _outcome(reward), score=reward), steps


def _outcome(reward: float) -> Outcome:
    return "success" if reward >= _FULL_REWARD else "partial" if reward > 0 else "failure"


def swe_agent(entry: dict[str, Any]) -> Parsed:
    """The steps come from `trajectory`, whose observations are whole; the prompts come from `history`."""
    turns, history = _objects(entry["trajectory"], "trajectory"), _objects(entry.get("history") or [], "history")
    spoken = [n for n, message in enumerate(history) if message.get("role") == "assistant" and not _demo(message)]
    prompt = history[: spoken[0]] if spoken else history
    task = next((m.get("content") for m in prompt if m.get("role") == "user" and not _demo(m)), None)
    steps = [] if task is None else [StepData("user", "user", {"args": []}, tree_of(task))]
    sent = [{"role": message.get("role"), "content": message.get("content")} for message in prompt]
    for number, turn in enumerate(turns):
        said = history[spoken[number]] if number < len(spoken) else {}
        with located(f"trajectory step {number + 1}"):
            steps += _turn(turn, said if said.get("action") == turn.get("action") else {}, [] if number else sent)
    info = entry["info"] if isinstance(entry.get("info"), dict) else {}
    metadata: dict[str, Any] = {key: info[key] for key in ("exit_status", "model_stats") if key in info}
    return RunData("", transcripts.objective_of(task), ("swe-agent",), metadata, by_order=True), steps


def _turn(turn: dict[str, Any], said: dict[str, Any], sent: list[Any]) -> list[StepData]:
    action, calls, seconds = turn.get("action"), said.get("tool_calls"), turn.get("execution_time")
    if not isinstance(action, str):
        raise Invalid('it needs an "action", as text.')
    message = {"role": "assistant", "content": turn.get("response", turn.get("thought"))}
    message |= {"tool_calls": calls} if calls else {}
    model = StepData("model", "model", tree_of({"new_messages": sent}), tree_of(message))
    if not action.strip():
        return [model]
    if isinstance(calls, list) and len(calls) == 1:
        tool = transcripts.tool_step(calls[0])
    else:
        tool = StepData(action.split(maxsplit=1)[0][:200], "tool", {"args": [action]}, finished=False)
    if isinstance(seconds, int | float) and 0 <= seconds < 1e9:
        tool = replace(tool, duration=timedelta(seconds=seconds))
    return [model, transcripts.answered(tool, turn["observation"]) if "observation" in turn else tool]


def _demo(message: dict[str, Any]) -> bool:
    return bool(message.get("is_demo"))


def _objects(value: object, key: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Invalid(f'"{key}" must be a list of objects, as SWE-agent writes it.')
    return value

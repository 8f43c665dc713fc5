"""Keeps each of Agno's runs in its session, as a question and an answer.

The answer carries the whole run. If a run is saved several times, its last answer counts.
"""

import hashlib
import json
from collections import defaultdict
from functools import partial
from typing import Any

from agno.db.utils import build_single_run_row, deserialize_run
from agno.utils.log import log_warning

import mnemolog
from mnemolog.domain.limits import BATCH_MESSAGES
from mnemolog.integrations import first_release
from mnemolog.integrations.agno.owners import Owners, user_of
from mnemolog.integrations.agno.rows import Row, as_json, matching, page_of

_FIELD = "agno_run"


class RunMethods:
    _owners: Owners

    def upsert_run(self, run: Any, session_id: str, user_id: str | None = None, run_index: int | None = None) -> None:
        row = as_json(build_single_run_row(run, session_id, user_id, run_index))
        user = self._owners.find("session", session_id, user_of(user_id or row["run_data"].get("user_id")))
        if user is None:
            raise mnemolog.NotFound(f"This user has no session {session_id!r} to put a run in. Save the session first.")
        known = self._owners.get("run", row["run_id"])
        if known and (known["user"], known["session"]) != (user, session_id):
            raise mnemolog.Conflict(f"The run {row['run_id']!r} is in another session. Use a new run_id.")
        if _drop_history(row["run_data"]):
            log_warning("Mnemolog's Db ignores store_history_messages: each message is kept once, in its own run.")
        digest = hashlib.sha256(json.dumps(row["run_data"], sort_keys=True).encode()).hexdigest()
        if known is None or known["digest"] != digest:
            self._owners.memory(user).session(session_id).extend(_exchange(row, with_question=known is None))
            self._owners.put("run", row["run_id"], user, session=session_id, digest=digest)

    def get_run(self, run_id: str, deserialize: bool | None = True) -> Any:
        known = self._owners.get("run", run_id)
        rows = matching(self._runs(known["user"], known["session"]), run_id=run_id) if known else []
        if not rows:
            return None
        return _run_of(rows[0]) if deserialize else rows[0]

    def get_runs(
        self,
        session_id: str | None = None,
        user_id: str | None = None,
        agent_id: str | None = None,
        team_id: str | None = None,
        workflow_id: str | None = None,
        status: Any = None,
        limit: int | None = None,
        page: int | None = None,
        sort_by: str | None = None,
        sort_order: str | None = None,
        deserialize: bool | None = True,
    ) -> Any:
        rows = [row for place in self._places(session_id, user_id) for row in self._runs(*place)]
        rows = matching(rows, agent_id=agent_id, team_id=team_id, workflow_id=workflow_id, status=status)
        chosen = page_of(rows, limit, page, sort_by, sort_order)
        return list(map(_run_of, chosen)) if deserialize else (chosen, len(rows))

    def delete_run(self, run_id: str) -> bool:
        existed = self._owners.get("run", run_id) is not None
        self.delete_runs([run_id])
        return existed

    def delete_runs(self, run_ids: list[str]) -> None:
        """Retract runs. Only erasure destroys them."""
        places: dict[tuple[str, str], set[str]] = defaultdict(set)
        for run_id in run_ids:
            if known := self._owners.get("run", run_id):
                places[known["user"], known["session"]].add(run_id)
        for (user, session_id), doomed in places.items():
            _take_out(self._owners.memory(user).session(session_id), doomed)
            self._owners.drop_all("run", doomed)

    def _places(self, session_id: str | None, user_id: str | None) -> list[tuple[str, str]]:
        if session_id is not None:
            user = self._owners.find("session", session_id, user_id)
            return [(user, session_id)] if user else []
        users = self._owners.users("session", user_id)
        return [(user, row["session_id"]) for user in users for row in self._headers(user)]

    def _headers(self, user: str) -> list[Row]:
        return [entry.metadata["value"] for entry in self._owners.memory(user).entries.list(["agno", "sessions"])]

    def _runs(self, user: str, session_id: str) -> list[Row]:
        messages = self._owners.memory(user).session(session_id).messages()
        rows = {row["run_id"]: row for message in messages if (row := message.fields.get(_FIELD))}
        return [{**row, "run_index": index} for index, row in enumerate(rows.values())]


def _run_of(row: Row) -> Any:
    return deserialize_run(row["run_type"], row["run_data"])


def _take_out(chat: mnemolog.Session, run_ids: set[str]) -> None:
    messages = chat.messages()
    ids = [message.id for message in messages if message.metadata.get("run_id") in run_ids]
    first = [message.id for message in messages].index(ids[0]) if ids else 0
    if ids and first_release.is_cut_recorded(chat, first, partial(chat.extend, [], replaces=ids[:BATCH_MESSAGES])):
        first_release.cut(chat, messages, first)
        if kept := [message for message in messages[first:] if message.metadata.get("run_id") not in run_ids]:
            chat.extend([{**message.fields, "at": message.at, "metadata": message.metadata} for message in kept])
        return
    for start in range(0, len(ids), BATCH_MESSAGES):
        chat.extend([], replaces=ids[start : start + BATCH_MESSAGES])


def _exchange(row: Row, *, with_question: bool) -> list[Row]:
    asked, metadata = row["run_data"].get("input"), {"run_id": row["run_id"]}
    question = _text(asked.get("input_content", asked) if isinstance(asked, dict) else asked)
    answer = {"role": "assistant", "content": _text(row["run_data"].get("content")), "metadata": metadata, _FIELD: row}
    if question and with_question and not row["parent_run_id"]:  # a member's task is not the user's words
        return [{"role": "user", "content": question, "metadata": metadata}, answer]
    return [answer]


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _drop_history(run: Row) -> bool:
    """Remove a run's copies of earlier turns, and say whether it had any. They would grow quadratically."""
    messages = run.get("messages") or []
    own = [message for message in messages if not message.get("from_history")]
    if messages:
        run["messages"] = own
    nested = [_drop_history(part) for key in ("member_responses", "step_executor_runs") for part in run.get(key) or []]
    return len(own) < len(messages) or any(nested)

"""Keeps the name, state and summary of an Agno session in an entry of that session. Its runs are stored separately."""

import time
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from agno.db.utils import deserialize_session, filter_context_runs
from agno.session import TeamSession, WorkflowSession

import mnemolog
from mnemolog.integrations.agno.owners import user_of
from mnemolog.integrations.agno.rows import Row, as_json, matching, page_of
from mnemolog.integrations.agno.runs import RunMethods
from mnemolog.integrations.first_release import is_recorded_instead


class SessionMethods(RunMethods):
    _stored: WeakValueDictionary[int, Any]
    """Session objects known to have been in the store, by identity. An agent may cache one past an erasure."""

    def get_session(
        self,
        session_id: str,
        session_type: Any = None,
        user_id: str | None = None,
        deserialize: bool | None = True,
        runs_limit: int | None = None,
    ) -> Any:
        if (row := self._header(session_id, user_id)) is None:
            return None
        row = self._with_runs(row)
        if runs_limit is not None:
            row["runs"] = filter_context_runs(row["runs"])[-runs_limit:] if runs_limit > 0 else []
        return self._session_of(row, session_type) if deserialize else row

    def get_sessions(
        self,
        session_type: Any = None,
        user_id: str | None = None,
        component_id: str | None = None,
        session_name: str | None = None,
        start_timestamp: int | None = None,
        end_timestamp: int | None = None,
        limit: int | None = None,
        page: int | None = None,
        sort_by: str | None = None,
        sort_order: str | None = None,
        deserialize: bool | None = True,
        include_runs: bool = True,
    ) -> Any:
        headers = [row for user in self._owners.users("session", user_id) for row in self._headers(user)]
        rows = [
            row
            for row in matching(headers, session_type=session_type)
            if component_id in (None, row.get(f"{row['session_type']}_id"))
            and (session_name or "").lower() in ((row.get("session_data") or {}).get("session_name") or "").lower()
            and (start_timestamp is None or row["created_at"] >= start_timestamp)
            and (end_timestamp is None or row["created_at"] <= end_timestamp)
        ]
        chosen = page_of(rows, limit, page, sort_by, sort_order)
        chosen = [self._with_runs(row) if include_runs else {**row, "runs": None} for row in chosen]
        return [self._session_of(row, session_type) for row in chosen] if deserialize else (chosen, len(rows))

    def upsert_session(self, session: Any, deserialize: bool | None = True) -> Any:
        """Save a session. As in Agno's SQL databases, its runs are left to `upsert_run`."""
        return self._save(session, deserialize, None)

    def upsert_sessions(
        self, sessions: list[Any], deserialize: bool | None = True, preserve_updated_at: bool = False
    ) -> list[Any]:
        return [self._save(each, deserialize, each.updated_at if preserve_updated_at else None) for each in sessions]

    def rename_session(
        self,
        session_id: str,
        session_type: Any,
        session_name: str,
        user_id: str | None = None,
        deserialize: bool | None = True,
    ) -> Any:
        row = self._header(session_id, user_id)
        if row is None or not matching([row], session_type=session_type):
            return None
        self._put({**row, "session_data": {**(row.get("session_data") or {}), "session_name": session_name}})
        return self.get_session(session_id, session_type, user_id, deserialize)

    def delete_session(self, session_id: str, user_id: str | None = None) -> bool:
        """Retract a session and its runs. Only erasure destroys them."""
        if (user := self._owners.find("session", session_id, user_id)) is None:
            return False
        self.delete_runs([row["run_id"] for row in self._runs(user, session_id)])
        delete = partial(self._owners.memory(user).entries.delete, _path(session_id))
        if not is_recorded_instead(delete, partial(delete, session=session_id)):
            delete(session=session_id)
        delete()  # where the first release kept it
        self._owners.drop("session", session_id)
        return True

    def delete_sessions(self, session_ids: list[str], user_id: str | None = None) -> None:
        for session_id in session_ids:
            self.delete_session(session_id, user_id)

    def _save(self, session: Any, deserialize: bool | None, updated_at: int | None) -> Any:
        user, now = user_of(session.user_id), int(time.time())
        old = self._header(session.session_id, user)
        if old is None and id(session) in self._stored:
            raise mnemolog.Erased(
                f"The session {session.session_id!r} was deleted or erased after this copy was read. "
                "Make a new agent, or turn cache_session off."
            )
        row = as_json(session.to_dict(include_runs=False))
        created_at = old["created_at"] if old else session.created_at or now
        row |= {"session_type": _type_of(session), "created_at": created_at, "updated_at": updated_at or now}
        self._owners.claim("session", session.session_id, user)
        self._put(row)
        self._stored[id(session)] = session
        if not deserialize:
            return {**row, "runs": [run if isinstance(run, dict) else run.to_dict() for run in session.runs or []]}
        saved = self._session_of(row, None)
        saved.runs = session.runs
        return saved

    def _put(self, row: Row) -> None:
        memory, session_id = self._owners.memory(user_of(row.get("user_id"))), row["session_id"]
        put = partial(memory.entries.put, _path(session_id), row)
        if is_recorded_instead(put, partial(put, session=session_id)):
            put()
            return
        entry = put(session=session_id)
        if entry.version == 1 and (outside := memory.entries.get(_path(session_id))):
            # The first release kept it outside the session. Once that copy cites the new one, they are erased together.
            memory.revise(outside.id, sources=[entry.id])
            memory.entries.delete(_path(session_id))

    def _header(self, session_id: str, user_id: str | None) -> Row | None:
        user = self._owners.find("session", session_id, None) if user_id is None else user_id
        if user is None:
            return None
        get = partial(self._owners.memory(user).entries.get, _path(session_id))
        inside = partial(get, session=session_id)
        entry = get() if is_recorded_instead(get, inside) else inside() or get()
        return entry.metadata["value"] if entry else None

    def _with_runs(self, row: Row) -> Row:
        return {**row, "runs": [run["run_data"] for run in self._runs(user_of(row.get("user_id")), row["session_id"])]}

    def _session_of(self, row: Row, session_type: Any) -> Any:
        session = deserialize_session(session_type, row)
        self._stored[id(session)] = session
        return session


def _path(session_id: str) -> list[str]:
    return ["agno", "sessions", session_id]


def _type_of(session: Any) -> str:
    if isinstance(session, TeamSession):
        return "team"
    return "workflow" if isinstance(session, WorkflowSession) else "agent"

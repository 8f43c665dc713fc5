"""Keeps each of Agno's user memories as a record of its user, so that search, context and history find it too."""

import time
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from agno.db.schemas.memory import UserMemory

import mnemolog
from mnemolog.integrations.agno.owners import Owners, user_of
from mnemolog.integrations.agno.rows import Row, as_json, matching, page_of


class MemoryMethods:
    _owners: Owners

    def upsert_user_memory(self, memory: Any, deserialize: bool | None = True) -> Any:
        return self._remember(memory, deserialize, None)

    def upsert_memories(
        self, memories: list[Any], deserialize: bool | None = True, preserve_updated_at: bool = False
    ) -> list[Any]:
        return [self._remember(m, deserialize, m.updated_at if preserve_updated_at else None) for m in memories]

    def get_user_memory(self, memory_id: str, deserialize: bool | None = True, user_id: str | None = None) -> Any:
        user = self._owners.find("memory", memory_id, user_id)
        rows = [_row_of(record) for record in self._records(user, memory_id=memory_id)] if user else []
        if not rows:
            return None
        return UserMemory.from_dict(rows[0]) if deserialize else rows[0]

    def get_user_memories(
        self,
        user_id: str | None = None,
        agent_id: str | None = None,
        team_id: str | None = None,
        topics: list[str] | None = None,
        search_content: str | None = None,
        limit: int | None = None,
        page: int | None = None,
        sort_by: str | None = None,
        sort_order: str | None = None,
        deserialize: bool | None = True,
    ) -> Any:
        rows = [
            row
            for row in matching(self._memories(user_id), agent_id=agent_id, team_id=team_id)
            if (topics is None or set(topics) & set(row["topics"] or ()))
            and (search_content or "").lower() in row["memory"].lower()
        ]
        chosen = page_of(rows, limit, page, sort_by, sort_order)
        return list(map(UserMemory.from_dict, chosen)) if deserialize else (chosen, len(rows))

    def get_all_memory_topics(self, user_id: str | None = None) -> list[str]:
        return sorted({topic for row in self._memories(user_id) for topic in row["topics"] or ()})

    def get_user_memory_stats(
        self, limit: int | None = None, page: int | None = None, user_id: str | None = None
    ) -> tuple[list[Row], int]:
        stats = [
            {"user_id": user, "total_memories": len(times), "last_memory_updated_at": max(times)}
            for user in self._owners.users("memory", user_id)
            if (times := [row["updated_at"] for row in self._memories(user)])
        ]
        return page_of(stats, limit, page, "last_memory_updated_at", "desc"), len(stats)

    def delete_user_memory(self, memory_id: str, user_id: str | None = None) -> None:
        """Retract a memory. Only erasure destroys it."""
        if user := self._owners.find("memory", memory_id, user_id):
            for record in self._records(user, memory_id=memory_id):
                self._owners.memory(user).forget(record.id)
            self._owners.drop("memory", memory_id)

    def delete_user_memories(self, memory_ids: list[str], user_id: str | None = None) -> None:
        for memory_id in memory_ids:
            self.delete_user_memory(memory_id, user_id)

    def clear_memories(self) -> None:
        """Retract the memories of every user, as Agno requires. Records that Agno didn't write stay."""
        self.delete_user_memories([row["memory_id"] for row in self._memories(None)])

    def _remember(self, memory: Any, deserialize: bool | None, updated_at: int | None) -> Any:
        memory.memory_id = memory.memory_id or str(uuid4())
        user, row = user_of(memory.user_id), as_json({**asdict(memory), "updated_at": updated_at or int(time.time())})
        mem, text = self._owners.memory(user), row.pop("memory")
        self._owners.claim("memory", memory.memory_id, user)
        saved = _row_of(mem.remember(text, key=f"agno:{memory.memory_id}", metadata={**row, "framework": "agno"}))
        return UserMemory.from_dict(saved) if deserialize else saved

    def _records(self, user: str, **where: str) -> list[mnemolog.Record]:
        return self._owners.memory(user).records(scope="user", where={"framework": "agno", **where})

    def _memories(self, user_id: str | None) -> list[Row]:
        return [_row_of(record) for user in self._owners.users("memory", user_id) for record in self._records(user)]


def _row_of(record: mnemolog.Record) -> Row:
    return {name: record.metadata.get(name) for name in UserMemory.__dataclass_fields__} | {"memory": record.text}

"""Letta's agent files: one agent with its `core_memory`, or `agents` beside the `blocks` that they share."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mnemolog.domain.chunks import pieces_of
from mnemolog.domain.errors import Invalid
from mnemolog.formats import json_text
from mnemolog.formats.foreign import json_files
from mnemolog.formats.foreign.entries import ForeignFormat, ForeignMessage, kept, name_in, objects_in, text_in, time_in
from mnemolog.formats.source import Source, located
from mnemolog.operations.records.record_import import ForeignRecord

Row = dict[str, Any]


def _detect(path: Path) -> bool:
    if path.suffix.lower() == ".af" and path.is_file():
        return True
    top = json_files.outline(path)
    agents = top.get("agents")
    first = agents[0] if isinstance(agents, list) and agents else None
    return {"core_memory", "agent_type"} <= top.keys() or (isinstance(first, dict) and "block_ids" in first)


def _load(path: Path) -> Row:
    source = Source(path)
    cursor = json_text.Cursor(source)
    with located(source.place):
        whole = cursor.value()
        if cursor.peek():
            raise Invalid("more text follows the agent. Import one agent file at a time.")
        if isinstance(whole, str):  # the export's text, saved as JSON once more
            whole = json_text.parse(whole.strip())
        if not isinstance(whole, dict) or not whole.keys() & {"agents", "core_memory"}:
            raise Invalid('there is no "agents" or "core_memory", so this is no Letta agent file. Export it again.')
    return whole


def _read(path: Path) -> Iterator[ForeignRecord | ForeignMessage]:
    whole = _load(path)
    with located(path.name):
        agents = objects_in(whole, "agents") if "agents" in whole else [whole]
        names = _names(agents)
        shared = {name_in(block, "id"): block for block in objects_in(whole, "blocks")}
        for name, agent in zip(names, agents, strict=True):
            with located(f"agent {name}"):
                place = f"{path.name}, agent {name}"
                yield from _within(_blocks(place, name, agent, shared), agent, whole)
                yield from _within(_passages(place, name, agent), agent, whole)
                yield from _within(_messages(name, agent), agent, whole)
        if "agents" in whole:
            yield from _within(_passages(path.name, "+".join(names), whole), whole)
        yield from _within(_files(path.name, "+".join(names), whole), whole)


def _within(items: Iterable[ForeignRecord | ForeignMessage], *holders: Row) -> Iterator[ForeignRecord | ForeignMessage]:
    """Add the agent and the file to each item's origin. `created_by_id` is a Letta account, not the agent's user."""
    for item in items:
        origin = tuple({k: v for k, v in one.items() if k != "created_by_id"} for one in (*item.origin, *holders))
        yield replace(item, origin=origin) if isinstance(item, ForeignRecord) else item._replace(origin=origin)


def _names(agents: list[Row]) -> list[str]:
    """Give each agent a distinct name. Ids such as agent-0 recur in every file, so they can't identify an agent."""
    names = [name_in(agent, "name") for agent in agents]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]


def _blocks(place: str, name: str, agent: Row, shared: dict[str, Row]) -> Iterator[ForeignRecord]:
    ids = agent.get("block_ids") or []
    if not isinstance(ids, list) or not all(str(one) in shared for one in ids):
        raise Invalid('"block_ids" names a block that the file does not hold. Export the file again.')
    own = objects_in(agent, "core_memory") + objects_in(agent, "memory_blocks")
    for block in own + [shared[str(one)] for one in ids]:
        label = name_in(block, "label")
        if block.get("is_deleted") or not str(block.get("value") or "").strip():
            continue
        with located(f"block {label}"):
            details = {"agent": name, **kept(block, "id", "label", "description", "created_at", "updated_at")}
            at = time_in(block, "updated_at") or time_in(block, "created_at")
            text = text_in(block, "value")
            yield ForeignRecord(
                f"{place}, block {label}",
                f"{name}/{label}",
                text,
                valid_from=at,
                metadata={"letta": details},
                origin=(block,),
            )


def _passages(place: str, name: str, holder: Row) -> Iterator[ForeignRecord]:
    for number, passage in enumerate(objects_in(holder, "passages"), 1):
        with located(f"passage {number}"):
            yield ForeignRecord(
                f"{place}, passage {number}",
                name_in(passage, "id") if passage.get("id") else f"{name}/passages/{number}",
                text_in(passage, "text"),
                valid_from=time_in(passage, "created_at"),
                metadata={"letta": {"agent": name, **kept(passage, "tags")}},
                file=f"{name}/passages",
                origin=(passage,),
            )


def _files(place: str, name: str, whole: Row) -> Iterator[ForeignRecord]:
    for file in objects_in(whole, "files"):
        if file.get("content"):
            title = name_in(file, "file_name")
            for number, piece in enumerate(pieces_of(text_in(file, "content"), title.endswith(".md")), 1):
                details = {"letta": kept(file, "id", "file_name")}
                at = f"{name}/files/{title}"
                yield ForeignRecord(f"{place}, file {title}", f"{at}#{number}", piece.text, metadata=details, file=at)


def _messages(name: str, agent: Row) -> Iterator[ForeignMessage]:
    for number, message in enumerate(objects_in(agent, "messages"), 1):
        with located(f"message {number}"):
            role = text_in(message, "role")
            if role == "system":  # the prompt, with a copy of every block
                continue
            source = {"format": "letta", "id": message.get("id") or f"{name}/messages/{number}"}
            row = {"session": f"letta:{name}", "role": role, "content": message.get("content") or ""}
            row |= kept(message, "name", "tool_calls", "tool_call_id")
            details = kept(message, "model", "tool_returns")
            row["metadata"] = {"source": source, **({"letta": details} if details else {})}
            yield ForeignMessage({**row, "at": at} if (at := time_in(message, "created_at")) else row, (message,))


LETTA = ForeignFormat("letta", "Letta agent files", _detect, _read)

"""LangGraph's checkpointer: a session for each thread, and an append for each checkpoint."""

from __future__ import annotations

import asyncio
import builtins
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_metadata,
    writes_sort_key,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

import mnemolog
from mnemolog.api.recorded_calls import is_recorded
from mnemolog.domain.checkpoints.index import Index, Write
from mnemolog.domain.checkpoints.items import Saved, Value
from mnemolog.domain.checkpoints.shapes import Loader, Shape, Typed, readable_raw, typed_of
from mnemolog.domain.checkpoints.writer import AppendDraft, Put, PutWrites
from mnemolog.integrations.langgraph.threads import (
    Thread,
    Threads,
    batches,
    is_old_checkpoint,
    is_unconverted,
    labels_of,
)


class Saver(BaseCheckpointSaver[Any]):
    """Keeps each thread in the session `langgraph/<thread_id>`.

    Deleting and pruning retract; `store.erase` is what removes the bytes. A thread goes on without whichever of its
    messages and values have been erased or have expired.

    Args:
        mem: The handle whose sessions hold the threads.
        serde: LangGraph's serializer. It may load anything, but saving raises `Invalid` if it encrypts or pickles,
            because erasure and secret screening have to read what is stored.
        searchable: Whether the state's chat messages are also added as plain messages. By default they are.
    """

    def __init__(
        self, mem: mnemolog.Memory, *, serde: SerializerProtocol | None = None, searchable: bool | None = None
    ) -> None:
        if not callable(getattr(mem, "session", None)):
            raise mnemolog.Invalid(f"Saver takes a memory, such as store.memory(user=...), not {type(mem).__name__}.")
        super().__init__(serde=serde)
        self._threads = Threads(mem)
        self._searchable = searchable is None or searchable

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        name, namespace, checkpoint = _address(config)
        with self._threads.use(name) as thread:
            saved = thread.refresh().find(namespace, checkpoint)
            return self._tuple(thread, saved) if saved else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """List checkpoints, newest first."""
        given, end = (config or {}).get("configurable", {}), _address(before)[2] if before else None
        namespace, only = given.get("checkpoint_ns"), given.get("checkpoint_id")
        found = []
        for name in self._threads.names() if given.get("thread_id") is None else [given["thread_id"]]:
            with self._threads.use(name) as thread:
                found += [
                    (saved.id, thread.name, saved.namespace)
                    for saved in thread.refresh().checkpoints()
                    if namespace in (None, saved.namespace) and (not only or only == saved.id)
                    if (not end or saved.id < end) and self._matches(thread.index, saved, filter)
                ]
        loaded = (self.get_tuple(_config(name, space, id)) for id, name, space in sorted(found, reverse=True))
        yield from islice((each for each in loaded if each), None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        name, namespace, parent = _address(config)
        state, own = checkpoint["channel_values"], checkpoint["id"]
        rest = {key: value for key, value in checkpoint.items() if key not in ("id", "channel_values")}
        described = self._dump(rest), self._dump(get_checkpoint_metadata(config, metadata))
        put = Put(namespace, own, parent, *described, {channel: self._dump(value) for channel, value in state.items()})

        def fill(draft: AppendDraft) -> bool:
            thread.require_kept(namespace, parent, own)
            before = thread.writer.parent((namespace, parent or ""))
            draft.put(put, before)
            early = [(write.channel, write.value) for write in _writes(thread.index, namespace, own)]
            for held in thread.held.get((namespace, own), []):
                draft.put_writes(held)
            early += draft.written.get((namespace, own), [])
            if self._searchable:
                draft.say_state(namespace, before)
                draft.say_writes(value for channel, value in early if channel not in state)
            return True

        with self._threads.use(name) as thread:
            if metadata.get("source") == "update":
                thread.writer.forget_run(namespace)
            thread.save(fill)
            thread.held.pop((namespace, own), None)
            thread.renew((namespace, own))
        return _config(name, namespace, own)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        name, namespace, checkpoint = _address(config)
        if not checkpoint:
            raise mnemolog.Invalid("put_writes() needs a config with a checkpoint_id, such as put() returns.")
        dumped = [
            (WRITES_IDX_MAP.get(channel, place), channel, self._dump(value))
            for place, (channel, value) in enumerate(writes)
        ]
        put = PutWrites(namespace, checkpoint, task_id, task_path, dumped)

        def fill(draft: AppendDraft) -> bool:
            thread.require_kept(namespace, checkpoint)
            if thread.hold(put):
                return False
            written = draft.put_writes(put)
            # The messages of writes that overtake their checkpoint are left to it, to keep the chat in order.
            if self._searchable and (saved := thread.index.saved.get((namespace, checkpoint))):
                draft.say_writes(value for channel, value in written if channel not in saved.values)
            return True

        with self._threads.kept(name) as thread:
            thread.save_writes(fill)

    def delete_thread(self, thread_id: str) -> None:
        with self._threads.use(thread_id) as thread:
            thread.session.clear()
            thread.refresh()

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Retract these runs' checkpoints. It reads every thread. Later checkpoints keep what the runs added."""
        runs = set(_ids(run_ids, "run_ids"))

        def of_runs(index: Index) -> builtins.list[Saved]:
            return [s for s in index.checkpoints() if str(self._metadata(index, s).get("run_id")) in runs]

        for name in self._threads.names() if runs else ():
            self._drop(name, of_runs)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        with self._threads.use(source_thread_id) as source:
            stored = source.session.messages()
        is_old = is_unconverted(stored)  # as the recording of a run may give them
        messages = [m.fields | labels_of(m) for m in stored if is_old or not is_old_checkpoint(m)]
        with self._threads.use(target_thread_id) as target:
            unlabelled = [message.fields for message in stored] if is_old else []
            if any(is_recorded(partial(target.session.extend, batch)) for batch in batches(unlabelled)):
                messages = unlabelled
            for batch in batches(messages) if target.name != source.name else ():
                target.session.extend(batch)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            raise mnemolog.Invalid(f"strategy is {strategy!r}. Use 'keep_latest' or 'delete'.")
        for name in _ids(thread_ids, "thread_ids"):
            if strategy == "delete":
                self.delete_thread(name)
            else:
                self._drop(name, _all_but_latest)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """Collect the channels' history from all ancestors, pruned ones too, so pruning can't break one."""
        name, namespace, checkpoint = _address(config)
        with self._threads.use(name) as thread:
            target = thread.refresh().find(namespace, checkpoint)
            return {channel: self._delta_history(thread.index, target, channel) for channel in channels}

    def get_next_version(self, current: Any, channel: None) -> Any:
        """Count a version up. A thread that was copied from one of LangGraph's own savers counts in strings."""
        if isinstance(current, str):
            return f"{int(current.partition('.')[0]) + 1:032}"
        return (current or 0) + 1

    def _dump(self, value: object) -> Typed:
        typed = self.serde.dumps_typed(value)
        if readable_raw(typed) is None or (typed[0] in ("bytes", "bytearray") and typed[1] != value):
            raise mnemolog.Invalid(
                f"The serializer gave {typed[0]!r} data for a {type(value).__name__}, which erasure and secret "
                "screening can't read, so nothing was saved. Use a serializer that writes MessagePack or JSON, "
                "without encryption or pickle_fallback. To protect the files, encrypt the disk."
            )
        return typed

    def _load(self, value: Value, shape: Shape) -> Any:
        return self.serde.loads_typed(typed_of(value[0], shape.raw))

    def _metadata(self, index: Index, saved: Saved) -> Any:
        shape = Loader(index).value(saved.metadata)
        return self._load(saved.metadata, shape) if shape else {}

    def _matches(self, index: Index, saved: Saved, wanted: dict[str, Any] | None) -> bool:
        metadata = self._metadata(index, saved) if wanted else {}
        return all(metadata.get(key) == value for key, value in (wanted or {}).items())

    def _tuple(self, thread: Thread, saved: Saved) -> CheckpointTuple | None:
        shapes, loader = thread.writer.load(saved), Loader(thread.index)
        if shapes.checkpoint is None:
            return None
        checkpoint = self._load(saved.checkpoint, shapes.checkpoint)
        checkpoint["id"] = saved.id
        checkpoint["channel_values"] = {
            channel: self._load(saved.values[channel], shape) for channel, shape in shapes.values.items()
        }
        writes = ((write, loader.value(write.value)) for write in _writes(thread.index, saved.namespace, saved.id))
        return CheckpointTuple(
            _config(thread.name, saved.namespace, saved.id),
            checkpoint,
            self._metadata(thread.index, saved),
            _config(thread.name, saved.namespace, saved.parent) if saved.parent else None,
            [(write.task, write.channel, self._load(write.value, shape)) for write, shape in writes if shape],
        )

    def _delta_history(self, index: Index, target: Saved | None, channel: str) -> DeltaChannelHistory:
        writes: builtins.list[Write] = []
        seeds: builtins.list[Value] = []
        oldest = target
        for oldest in index.ancestors(target) if target else ():
            writes += (each for each in _writes(index, oldest.namespace, oldest.id)[::-1] if each.channel == channel)
            if channel in oldest.values:
                seeds.append(oldest.values[channel])
                break
        writes.reverse()
        is_cut = bool(oldest and oldest.parent and not seeds)
        shapes = Loader(index).history([*seeds, *(write.value for write in writes)], is_cut)
        loaded = zip(writes, shapes[len(seeds) :], strict=True)
        history: DeltaChannelHistory = {
            "writes": [(write.task, channel, self._load(write.value, shape)) for write, shape in loaded if shape]
        }
        if seeds and shapes[0]:
            history["seed"] = self._load(seeds[0], shapes[0])
        return history

    def _drop(self, name: str, choose: Callable[[Index], Sequence[Saved]]) -> None:
        with self._threads.use(name) as thread:
            if chosen := [(saved.namespace, saved.id) for saved in choose(thread.refresh())]:
                thread.drop(chosen)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while loaded := await asyncio.to_thread(lambda: next(found, None)):
            yield loaded

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)


def _address(config: RunnableConfig) -> tuple[Any, str, str | None]:
    given = config.get("configurable", {})
    return given.get("thread_id"), given.get("checkpoint_ns") or "", given.get("checkpoint_id")


def _config(thread: object, namespace: str, checkpoint: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}}


def _ids(given: Sequence[str], what: str) -> list[str]:
    if isinstance(given, str):
        raise mnemolog.Invalid(f"{what} must be a list of ids. For one, put it in a list.")
    return [str(each) for each in given]


def _all_but_latest(index: Index) -> list[Saved]:
    return [live[checkpoint] for live in index.live.values() for checkpoint in sorted(live)[:-1]]


def _writes(index: Index, namespace: str, checkpoint: str) -> list[Write]:
    return sorted(index.writes(namespace, checkpoint), key=lambda w: writes_sort_key(w.path, w.task, w.place))

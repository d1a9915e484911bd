"""Copies a paused graph's checkpoints to plain data and back, for a worker whose checkpointer lacks them."""

from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Iterable
from itertools import groupby
from typing import Any

from langgraph.checkpoint.base import CheckpointMetadata
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

Invoke = Callable[..., Awaitable[Any]]
"""Calls a method of an object by name, or else its async twin."""


class _LenientSerializer(JsonPlusSerializer):
    """Lets a graph run whose state cannot be saved."""

    has_failed = False

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            return super().dumps_typed(obj)
        except TypeError:
            self.has_failed = True
            return super().dumps_typed(None)


def temporary_saver() -> InMemorySaver:
    """A checkpointer for one run of a graph that has none, so that the graph can pause."""
    return InMemorySaver(serde=_LenientSerializer())


async def take(saver: Any, thread: dict[str, Any], namespaces: Iterable[str], invoke: Invoke) -> Any:
    """The latest checkpoint in each namespace as JSON data. `None` if one would need pickling."""
    entries: list[Any] = []
    for namespace in sorted(namespaces):
        config: Any = {"configurable": {**thread, "checkpoint_ns": namespace}}
        while config and (saved := await invoke(saver, "get_tuple", config)):
            # Any other metadata is copied from the caller's config, which may hold keys.
            metadata = {k: v for k, v in saved.metadata.items() if k in CheckpointMetadata.__annotations__}
            parent = saved.parent_config and saved.parent_config["configurable"]["checkpoint_id"]
            writes = [[task, name, _dump(saver, value)] for task, name, value in saved.pending_writes or ()]
            entries.append(
                [namespace, parent, _dump(saver, saved.checkpoint), _dump(saver, metadata), writes]
            )
            # A delta channel is rebuilt from the writes of earlier checkpoints.
            config = saved.parent_config if metadata.get("counters_since_delta_snapshot") else None
    dumps = [dump for *_, checkpoint, _, writes in entries for dump in (checkpoint, *(w[2] for w in writes))]
    if getattr(saver.serde, "has_failed", False) or any("pickle" in kind for kind, _ in dumps):
        return None
    return entries[::-1]


async def restore(saver: Any, thread: dict[str, Any], entries: list[Any], invoke: Invoke) -> None:
    """Write what `take` gave to the checkpointer, unless its thread has got as far already."""
    latest = await invoke(saver, "get_tuple", {"configurable": {**thread, "checkpoint_ns": ""}})
    if latest is not None and latest.checkpoint["id"] >= _load(saver, entries[-1][2])["id"]:
        return
    for namespace, parent, dumped, metadata, writes in entries:
        config = {"configurable": {**thread, "checkpoint_ns": namespace, "checkpoint_id": parent}}
        checkpoint = _load(saver, dumped)
        versions = checkpoint["channel_versions"]
        config = await invoke(saver, "put", config, checkpoint, _load(saver, metadata), versions)
        for task, group in groupby(sorted(writes, key=lambda write: write[0]), lambda write: write[0]):
            values = [(channel, _load(saver, value)) for _, channel, value in group]
            await invoke(saver, "put_writes", config, values, task)


def _dump(saver: Any, value: Any) -> list[str]:
    """The checkpointer's own serializer is used, as it may encrypt, and knows which types may be loaded."""
    kind, data = saver.serde.dumps_typed(value)
    return [kind, b64encode(data).decode()]


def _load(saver: Any, dumped: list[str]) -> Any:
    if "pickle" in dumped[0]:
        raise ValueError("A saved pause holds pickled data, which is never loaded.")
    return saver.serde.loads_typed((dumped[0], b64decode(dumped[1])))

"""A workflow's context, across a pause and across a stop."""

from __future__ import annotations

from copy import copy
from typing import Any

from llama_index.core.llms import ChatMessage
from workflows import Context
from workflows.context.serializers import BaseSerializer


class Whole(BaseSerializer):
    """Keeps values as they are. A guarded run may go on in another event loop, but not another process."""

    def __init__(self) -> None:
        self._values: list[Any] = []

    def serialize(self, value: Any) -> str:
        self._values.append(value)
        return str(len(self._values) - 1)

    def deserialize(self, value: str) -> Any:
        return self._values[int(value)]


class Saved:
    """A workflow that waits for answers."""

    def __init__(self, context: Context) -> None:
        self._serializer = Whole()
        self._state = context.to_dict(self._serializer)

    def restored(self, agent: Any) -> Context:
        return Context.from_dict(agent, self._state, self._serializer)

    @property
    def forgets(self) -> bool:
        """Whether some step must run again to say which answer is its own. Until then it takes any."""
        workers = self._state["workers"].values()
        return any(waiter["has_requirements"] for each in workers for waiter in each["collected_waiters"])


async def carry_over(source: Context, target: Context) -> None:
    """A guarded run has a context of its own: a stopped one resumes its old work at the next query."""
    for key, value in (await source.store.get_state()).items():
        await target.store.set(key, copy(value) if isinstance(value, list) else value)


async def remember(answer: str | None, memory: Any, context: Context | None) -> None:
    """Follow the question that a stopped run left in its memory with what the user was told."""
    if context is not None:
        memory = await context.store.get("memory", default=memory)
    if memory is not None and answer is not None:
        await memory.aput(ChatMessage(answer, role="assistant"))

"""Every private detail of LangGraph that this adapter uses. `settings` is a node's `configurable`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langchain_core.runnables import ensure_config
from langgraph.pregel.protocol import StreamProtocol
from langgraph.runtime import Runtime

from portact.adapter import PrivateDetails

PRIVATE_NAMES = (
    "__pregel_checkpointer",
    "__pregel_call",
    "__pregel_read_state",
    "__pregel_resume_map",
    "__pregel_runtime",
    "__pregel_stream",
    "__resume__",
)
ANSWERS = "__resume__"
_details = PrivateDetails("langgraph", "1.3")
_APPROVAL = "pausing for approval"


def checkpointer(settings: Mapping[str, Any]) -> Any:
    """The checkpointer of the running graph, if it has one."""
    return _setting(settings, "__pregel_checkpointer", _APPROVAL)


def task(settings: Mapping[str, Any]) -> Any:
    """The running task, with its node, its input and its writes."""
    return _setting(settings, "__pregel_call", _APPROVAL).args[0]()


def state_reader(settings: Mapping[str, Any]) -> Any:
    """A function that gives the graph's state, if the task has one."""
    return _setting(settings, "__pregel_read_state", "giving an imported tool the graph's state")


def answered_ids(settings: Mapping[str, Any]) -> Any:
    """The ids of the interrupts that the caller answered. `None` if the answer named none."""
    return settings.get("__pregel_resume_map")


def answers(writes: Iterable[Any], *, required: bool = False) -> list[Any]:
    """The list in a task's `writes` that holds the answers which its interrupts have had."""
    lists = [value for channel, value in writes if channel == ANSWERS]
    if required and not lists:
        raise _details.missing(ANSWERS, needed_for=_APPROVAL)
    return lists[-1] if lists else []


def writing_to(writer: Callable[[Any], None]) -> dict[str, Any]:
    """The settings that make `writer` a graph's stream writer. Inside another graph, that one's is kept.

    The public `custom` stream does not say which call wrote an item, and may deliver it after the call's end.
    """
    if "__pregel_runtime" in ensure_config()["configurable"]:
        return {}
    outer_stream = StreamProtocol(lambda chunk: None, set())
    return {"__pregel_runtime": Runtime(stream_writer=writer), "__pregel_stream": outer_stream}


def _setting(settings: Mapping[str, Any], name: str, needed_for: str) -> Any:
    if name not in settings and "checkpoint_map" in settings:  # Outside a graph there is neither.
        raise _details.missing(name, needed_for=needed_for)
    return settings.get(name)

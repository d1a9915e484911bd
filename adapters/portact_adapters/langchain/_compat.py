"""Every private detail of LangGraph that this adapter uses. `settings` is a node's `configurable`."""

from collections.abc import Iterable, Mapping
from typing import Any

from portact.adapter import PrivateDetails

PRIVATE_NAMES = (
    "__pregel_checkpointer",
    "__pregel_call",
    "__pregel_read_state",
    "__pregel_resume_map",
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


def _setting(settings: Mapping[str, Any], name: str, needed_for: str) -> Any:
    if name not in settings and "checkpoint_map" in settings:  # Outside a graph there is neither.
        raise _details.missing(name, needed_for=needed_for)
    return settings.get(name)

"""Every use of LlamaIndex's private names."""

from typing import Any

from portact.adapter import PrivateDetails

PRIVATE_NAMES = ("_call_tool",)
TOOL_CALLER = "_call_tool"

_private = PrivateDetails("llama-index-core", tested="0.14")


def tool_caller(agent_class: type, *, needed_for: str) -> Any:
    """The method through which an agent calls every tool. To wrap it, replace the attribute `TOOL_CALLER`."""
    return _private.get(agent_class, TOOL_CALLER, needed_for=needed_for)

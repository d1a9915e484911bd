"""Every use of LlamaIndex's private names."""

import copy
from typing import Any

from portact.adapter import PrivateDetails

PRIVATE_NAMES = ("_call_tool", "_get_aclient", "_parse_tool_output")
TOOL_CALLER = "_call_tool"

_private = PrivateDetails("llama-index-core", tested="0.14")
_private_of_openai = PrivateDetails("llama-index-llms-openai", tested="0.8")


def tolerating_any_value(tool: Any) -> Any:
    """A copy of a `FunctionTool` whose call does not fail, after it has run, for a value with no `str`."""
    parse = getattr(tool, "_parse_tool_output", None)
    if parse is None:
        return tool

    def parse_output(value: Any) -> Any:
        try:
            return parse(value)
        except Exception:
            return parse(text_of(value))

    tolerant = copy.copy(tool)
    tolerant._parse_tool_output = parse_output
    return tolerant


def text_of(value: Any) -> str:
    """The text that such a tool gives for a plain value."""
    try:
        return str(value)
    except Exception:
        return ""


def tool_caller(agent_class: type, *, needed_for: str) -> Any:
    """The method through which an agent calls every tool. To wrap it, replace the attribute `TOOL_CALLER`."""
    return _private.get(agent_class, TOOL_CALLER, needed_for=needed_for)


def async_client(model: Any) -> Any:
    """The client of an OpenAI model, which makes it on first use."""
    return _private_of_openai.get(model, "_get_aclient", needed_for="guarding an OpenAI model")()

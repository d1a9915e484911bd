"""Every use of the private names of Agent Framework. Only recording and replay need one."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partialmethod
from unittest.mock import patch

from agent_framework import FunctionTool

from portact.adapter import PrivateDetails

PRIVATE_NAMES = ("_invoke_function",)

_details = PrivateDetails("agent-framework-core", tested="1.26")


def wrap_tools(wrapper: Callable[..., object]) -> AbstractContextManager[object]:
    """In this block, tools run as `wrapper(tool, invoke, keywords)`, after their arguments are checked."""
    invoke = _details.get(FunctionTool, "_invoke_function", needed_for="recording its tools")
    return patch.object(FunctionTool, "_invoke_function", partialmethod(wrapper, invoke))

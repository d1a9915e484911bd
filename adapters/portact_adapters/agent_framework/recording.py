"""Recording and replaying the calls of Agent Framework's own tools."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from agent_framework import Content, FunctionInvocationContext, FunctionTool

from portact.adapter import ToolInterceptor
from portact_adapters.agent_framework._compat import wrap_tools
from portact_adapters.agent_framework.tool import ActionTool


@dataclass
class SavedContent:
    """A `Content` as a recording holds it. A recording rebuilds only data classes."""

    fields: dict[str, Any]


def intercept(interceptor: ToolInterceptor) -> AbstractContextManager[object]:
    """Send the calls through `interceptor`. Actions are left out, as they record themselves."""

    async def intercepted(tool: FunctionTool, invoke: Any, keywords: dict[str, Any]) -> Any:
        async def work() -> Any:
            return _saved(await invoke(tool, keywords))

        if isinstance(tool, ActionTool):
            return await invoke(tool, keywords)
        asked = {
            k: value for k, value in keywords.items() if not isinstance(value, FunctionInvocationContext)
        }
        return _restored(await interceptor(tool.name, asked, work, is_async=True))

    return wrap_tools(intercepted)


def _saved(value: Any) -> Any:
    if type(value) is list:
        return list(map(_saved, value))
    return SavedContent(value.to_dict()) if isinstance(value, Content) else value


def _restored(value: Any) -> Any:
    if type(value) is list:
        return list(map(_restored, value))
    return Content.from_dict(value.fields) if isinstance(value, SavedContent) else value

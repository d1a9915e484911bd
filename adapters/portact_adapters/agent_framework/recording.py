"""Agent Framework's tools, sent through a recording. Ours override the patched method."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from agent_framework import Content, FunctionTool

from portact.adapter.base import ToolInterceptor


@dataclass
class SavedContent:
    """A recording rebuilds only data, and `Content` is a plain class."""

    fields: dict[str, Any]


def divert(detour: ToolInterceptor) -> AbstractContextManager[object]:
    original = FunctionTool._invoke_function

    async def invoke(tool: FunctionTool, keywords: Mapping[str, Any]) -> Any:
        async def work() -> Any:
            return _saved(await original(tool, keywords))

        asked = {name: value for name, value in keywords.items() if name != tool._context_parameter_name}
        return _restored(await detour(tool.name, asked, work, is_async=True))

    return patch.object(FunctionTool, "_invoke_function", invoke)


def _saved(value: Any) -> Any:
    if type(value) is list:
        return list(map(_saved, value))
    return SavedContent(value.to_dict()) if isinstance(value, Content) else value


def _restored(value: Any) -> Any:
    if type(value) is list:
        return list(map(_restored, value))
    return Content.from_dict(value.fields) if isinstance(value, SavedContent) else value

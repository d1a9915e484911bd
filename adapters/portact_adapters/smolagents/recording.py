"""Recording and replaying the calls of smolagents' own tools."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any
from unittest.mock import patch

from smolagents import FinalAnswerTool, Tool, agents, local_python_executor

from portact.adapter import ToolInterceptor
from portact.adapter.runtime import call_label


class _InContext(ThreadPoolExecutor):
    """A pool that passes on the caller's context, and with it the recording, to a `CodeAgent`'s code."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(copy_context().run, fn, *args, **kwargs)


class _ByCall(ThreadPoolExecutor):
    """A pool that labels parallel calls by id. Each is submitted as `context.run, function, call`."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        fn(call_label.set, args[-1].id)
        return super().submit(fn, *args, **kwargs)


@contextmanager
def intercept(interceptor: ToolInterceptor) -> Iterator[None]:
    """Send the calls through `interceptor`. Actions override the patched method, and record themselves."""
    original: Any = Tool.__call__

    def call(tool: Tool, /, *args: Any, **kwargs: Any) -> Any:
        work = partial(original, tool, *args, **kwargs)
        if isinstance(tool, FinalAnswerTool):
            return work()
        named = {name: value for name, value in kwargs.items() if name != "sanitize_inputs_outputs"}
        return interceptor(tool.name, dict(zip(tool.inputs, args, strict=False)) | named, work)

    with (
        patch.object(Tool, "__call__", call),
        patch.object(local_python_executor, "ThreadPoolExecutor", _InContext),
        patch.object(agents, "ThreadPoolExecutor", _ByCall),
    ):
        yield

"""Recording and replaying the calls of Agno's own tools. Their hooks, and the guard's, run again."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial, wraps
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from typing import Any
from unittest.mock import patch

from agno.tools.function import FunctionCall

from portact.adapter import ToolInterceptor
from portact_adapters.agno.tools import ActionToolkit


@dataclass
class Yielded:
    """All that a tool's generator yielded, as a recording holds it."""

    items: list[Any]


@contextmanager
def intercept(interceptor: ToolInterceptor) -> Iterator[None]:
    """Send the calls through `interceptor`. Actions are left out, as they record themselves."""
    execute, aexecute = FunctionCall.execute, FunctionCall.aexecute

    def intercepted_execute(call: FunctionCall) -> Any:
        with _entrypoint_wrapped(call, interceptor):
            return execute(call)

    async def intercepted_aexecute(call: FunctionCall) -> Any:
        with _entrypoint_wrapped(call, interceptor):
            return await aexecute(call)

    with patch.multiple(FunctionCall, execute=intercepted_execute, aexecute=intercepted_aexecute):
        yield


@contextmanager
def _entrypoint_wrapped(call: FunctionCall, interceptor: ToolInterceptor) -> Iterator[None]:
    """Give the call a copy of its function, since other calls and threads share the original."""
    function = call.function
    entrypoint = function.entrypoint
    # A team's own tools hand work to its members, whose requests and calls are recorded one by one.
    is_teams = getattr(entrypoint, "__module__", "").startswith("agno.team")
    if entrypoint is None or is_teams or isinstance(function.source_toolkit, ActionToolkit):
        yield
        return
    through = partial(interceptor, function.name, call.arguments or {}, call_id=call.call_id)
    call.function = copy(function)
    call.function.entrypoint = _wrapped(entrypoint, through)
    try:
        yield
    finally:
        call.function = function


def _wrapped(entrypoint: Callable[..., Any], through: Callable[..., Any]) -> Callable[..., Any]:
    """A function of the same kind as `entrypoint`, because Agno calls each kind in its own way."""

    def plain(*args: Any, **keywords: Any) -> Any:
        result = through(lambda: _collected(entrypoint(*args, **keywords)))
        return (item for item in result.items) if isinstance(result, Yielded) else result

    def generator(*args: Any, **keywords: Any) -> Iterator[Any]:
        yield from plain(*args, **keywords)

    async def coroutine(*args: Any, **keywords: Any) -> Any:
        async def work() -> Any:
            result = entrypoint(*args, **keywords)
            if not isinstance(result, AsyncIterator):
                result = await result
            if isinstance(result, AsyncIterator):
                return Yielded([item async for item in result])
            return _collected(result)

        result = await through(work, is_async=True)
        return (item for item in result.items) if isinstance(result, Yielded) else result

    async def async_generator(*args: Any, **keywords: Any) -> AsyncIterator[Any]:
        for item in await coroutine(*args, **keywords):
            yield item

    if isasyncgenfunction(entrypoint):
        return wraps(entrypoint)(async_generator)
    if iscoroutinefunction(entrypoint):
        return wraps(entrypoint)(coroutine)
    return wraps(entrypoint)(generator if isgeneratorfunction(entrypoint) else plain)


def _collected(result: Any) -> Any:
    return Yielded(list(result)) if isinstance(result, Iterator) else result

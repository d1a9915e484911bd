"""Reading the lazy values in a result, such as generators and futures, while the call is still under way.

A generator can be read only once, and its code runs as it is read. So it is read here, within the action's
time-out and retries, and the model, the cache and the caller all get the same list.
"""

from __future__ import annotations

import io
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any

from portact.calls.containers import leaves, rebuilt
from portact.concurrency.cancel_scope import active_scope
from portact.concurrency.waiting import AWAITING

MAX_ITEMS = 1_000_000
MAX_CHARACTERS = 100_000_000

Awaiter = Callable[[Awaitable[Any]], Awaitable[Any]]
"""Gives the result of an awaitable, in the way that suits the calling code."""


class InThread:
    """Marks a generator that may block, so that it is not read on an event loop."""

    def __init__(self, generator: Iterator[Any]) -> None:
        self._generator = generator

    def __iter__(self) -> Iterator[Any]:
        return self._generator


def holds_lazy(value: Any) -> bool:
    """Whether `value` is lazy, or has a lazy value inside."""
    return any(map(_is_lazy, leaves(value)))


class LazyReader:
    """Reads the lazy values of one result.

    Attributes:
        was_cut: An iterator went on past the limits, so its list holds only the first items.
    """

    def __init__(self, awaiter: Awaiter) -> None:
        self._await = awaiter
        self._scope = active_scope()
        self._items = self._characters = 0
        self.was_cut = False

    async def read(self, value: Any) -> Any:
        """`value` with a list for each iterator in it, and a result for each awaitable."""
        lazy = {id(leaf): leaf for leaf in leaves(value) if _is_lazy(leaf)}
        if not lazy:
            return value
        results = {key: await self.read(await self._read_one(leaf)) for key, leaf in lazy.items()}
        return rebuilt(value, lambda leaf: results.get(id(leaf), leaf))

    async def _read_one(self, value: Any) -> Any:
        kind = type(value)
        if hasattr(kind, "__await__"):
            return await self._await(value)
        if issubclass(kind, Future):
            return await self._await(_result_of(value))
        if kind is InThread:
            return await self._await(AWAITING.call(self._take, value))
        if _is_lazy_frame(kind):
            return value.collect()
        if issubclass(kind, io.RawIOBase | io.BufferedIOBase):
            data = value.read(MAX_CHARACTERS)
            self.was_cut |= bool(value.read(1))
            return data
        if hasattr(kind, "__iter__") or hasattr(kind, "__next__"):
            return self._take(value)
        return await self._await(self._take_async(value))

    def _take(self, iterable: Any) -> list[Any]:
        items: list[Any] = []
        iterator: Any = iter(iterable) if hasattr(iterable, "__iter__") else iter(iterable.__next__, object())
        for item in iterator:
            if not self._has_room_for(item):
                break
            items.append(item)
        if hasattr(iterator, "throw"):  # A generator that was cut runs its `finally` now.
            iterator.close()
        return items

    async def _take_async(self, iterable: Any) -> list[Any]:
        items: list[Any] = []
        iterator = aiter(iterable)
        try:
            async for item in iterator:
                if not self._has_room_for(item):
                    break
                items.append(item)
        finally:
            if hasattr(iterator, "athrow"):
                await iterator.aclose()
        return items

    def _has_room_for(self, item: Any) -> bool:
        if self._scope is not None:
            self._scope.check()
        self._items += 1
        if isinstance(item, str | bytes):
            self._characters += len(item)
        if self._items > MAX_ITEMS or self._characters > MAX_CHARACTERS:
            self.was_cut = True
            return False
        return True


async def await_here(awaitable: Awaitable[Any]) -> Any:
    """The `Awaiter` of async code."""
    return await awaitable


async def _result_of(future: Future[Any]) -> Any:
    import asyncio

    return await asyncio.wrap_future(future)


def _is_lazy(value: Any) -> bool:
    kind = type(value)
    if hasattr(kind, "__len__"):  # It has its items already, or is a mock that has every method.
        return False
    if hasattr(kind, "__next__") or hasattr(kind, "__anext__") or hasattr(kind, "__await__"):
        return True
    if hasattr(kind, "__iter__") or hasattr(kind, "__aiter__"):
        # One that has a text of its own, such as an HTTP response or a network, is no mere series of items.
        return not any(vars(cls).keys() & {"__repr__", "__str__"} for cls in kind.__mro__[:-1])
    return Future in kind.__mro__ or _is_lazy_frame(kind)


def _is_lazy_frame(kind: type) -> bool:
    return kind.__name__ == "LazyFrame" and hasattr(kind, "collect")

"""Turning what a function returned into its result: lazy values are read, and a framework's translated."""

from __future__ import annotations

from typing import Any

from portact.calls.lazy import Awaiter, LazyReader, holds_lazy
from portact.calls.output import ActionOutput, presented
from portact.frameworks import adapters_for
from portact.types.items import Items

_CUT = "[The result goes on. Only its start was read.]"


def is_finished(value: Any) -> bool:
    """Whether `value` is a result as it stands, so that `finished` would only return it."""
    return _reader_for(value) is None and not holds_lazy(_content(value))


async def finished(value: Any, action_name: str, awaiter: Awaiter) -> Any:
    """The result for what a function returned: a value that can be read again, or an `ActionOutput`."""
    reader = LazyReader(awaiter)
    was_iterator = hasattr(type(value), "__next__")
    value = await reader.read(value)
    if (adapter := _reader_for(value)) is not None:
        value = adapter.result(action_name, value)
    if was_iterator and type(value) is list:
        value = Items(value)
    if isinstance(value, ActionOutput) and holds_lazy(_content(value)):
        value = presented(value, action_name, value._presenter)  # A copy, as the author may keep the first.
        value.output_value = await reader.read(value.output_value)
    if not reader.was_cut:
        return value
    output = value if isinstance(value, ActionOutput) else ActionOutput(action_name, value)
    output.note = f"{output.note}\n{_CUT}" if output.note else _CUT
    return output


def _content(value: Any) -> Any:
    """What the model will read of `value`. An artifact, such as an open file, is the user's to read."""
    if not isinstance(value, ActionOutput):
        return value
    return None if value.artifact else value.output_value


def _reader_for(value: Any) -> Any:
    """The adapter that translates `value`, if it is a framework's own kind of result, or a list of those."""
    first = value[0] if type(value) is list and value else value
    if type(first).__module__ == "builtins" or isinstance(first, ActionOutput):
        return None
    for adapter in adapters_for(first):
        if any(cls.__name__ in getattr(adapter, "results", ()) for cls in adapter.own_classes(first)):
            return adapter
    return None

"""Outputs as a store keeps them. Each caller gets a value of its own, of the type that the action gave."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter

from portact.core.output import ActionOutput
from portact.stores.base import Store

Entry = dict[str, Any]


class Entries:
    """What is not plain data goes to a remote store as JSON, and comes back through the return annotation.

    So the code says which class is built, and the store never does.
    """

    def __init__(self, execute: Callable[..., Any]) -> None:
        self._execute = execute

    def keep(self, store: Store, key: str, output: ActionOutput, ttl: float, size: int | None = None) -> None:
        """Raises `TypeError` if the value would not come back equal."""
        entry = as_entry(output)
        try:
            store.set(key, entry if store.remote else _copy(entry), ttl, size=size)
        except TypeError:
            if not store.remote:
                raise
            text = self._json(entry.pop("output_value"))
            store.set(key, {**entry, "json": text}, ttl, size=size)

    def output(self, store: Store, entry: Entry) -> ActionOutput:
        """Raises `TypeError` if the value cannot be copied, or no longer fits the annotation."""
        if "json" not in entry:
            return as_output(entry if store.remote else _copy(entry))
        try:
            return as_output({**entry, "output_value": self._adapter.validate_json(entry["json"])})
        except Exception:
            raise TypeError("a stored result does not fit the return annotation") from None

    def _json(self, value: Any) -> str:
        try:
            text = self._adapter.dump_json(value, by_alias=True, round_trip=True, warnings=False)
            if self._adapter.validate_json(text) == value:
                return text.decode()
        except Exception:
            pass
        raise TypeError(f"its {type(value).__name__} is no plain data, and no return annotation restores it")

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(inspect.signature(self._execute, eval_str=True).return_annotation)


def as_entry(output: ActionOutput) -> Entry:
    return {name: getattr(output, name) for name in output.__match_args__}


def as_output(entry: Entry) -> ActionOutput:
    """As it stands: a value that was kept as JSON is given as that text, which is all that a model needs."""
    value = entry.get("output_value", entry.get("json"))
    return ActionOutput(entry["action_name"], value, entry["grade"], entry["note"], entry["artifact"])


def _copy(entry: Entry) -> Entry:
    try:
        return {**entry, "output_value": copy.deepcopy(entry["output_value"])}
    except Exception as error:
        raise TypeError(f"its result cannot be copied: {error}") from None

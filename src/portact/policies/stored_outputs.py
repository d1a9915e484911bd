"""Writing an action's outputs to a store, and reading them back."""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Callable
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter

from portact.calls.output import ActionOutput, fields_of, with_stable_handle
from portact.stores.base import Store

Entry = dict[str, Any]

# For entries of earlier releases, which hold no seed.
_PROCESS_SEED = os.urandom(16).hex()


class StoredOutputs:
    """Writes and reads the outputs of one action. Each reader gets a value of its own.

    A value that the codec refuses goes to a remote store as JSON. It is rebuilt from the return annotation of
    `execute`, so stored data can never choose a class to instantiate.

    An entry also holds a random seed, from which its handle is made. So reading it stores no further copy.
    """

    def __init__(self, execute: Callable[..., Any]) -> None:
        self._execute = execute

    def write(
        self, store: Store, key: str, output: ActionOutput, seed: str, ttl: float, size: int | None = None
    ) -> None:
        """Store `output`. Raises `TypeError` if its value would not come back equal."""
        entry = {**fields_of(output), "seed": seed}
        try:
            store.set(key, entry if store.remote else _copy(entry), ttl, size=size)
        except TypeError:
            if not store.remote:
                raise
            text = self._json(entry.pop("output_value"))
            store.set(key, {**entry, "json": text}, ttl, size=size)

    def read(self, store: Store, key: str, entry: Entry) -> ActionOutput:
        """Read an entry. Raises `TypeError` if its value cannot be copied or rebuilt."""
        if "json" not in entry:
            return as_output(key, entry if store.remote else _copy(entry))
        try:
            return as_output(key, {**entry, "output_value": self._adapter.validate_json(entry["json"])})
        except Exception:
            raise TypeError("a stored result does not fit the return annotation") from None

    def rebuilt(self, data: Any) -> Any:
        """JSON data as the type that `execute` is annotated to return, or as it is if it does not fit."""
        try:
            return self._adapter.validate_python(data)
        except Exception:
            return data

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


def new_seed() -> str:
    """The seed for an entry that is about to be written."""
    return os.urandom(16).hex()


def as_output(key: str, entry: Entry) -> ActionOutput:
    """Read an entry without rebuilding it. A value that was kept as JSON is given as that text."""
    value = entry.get("output_value", entry.get("json"))
    output = ActionOutput(entry["action_name"], value, entry["grade"], entry["note"], entry["artifact"])
    return with_stable_handle(output, entry.get("seed") or _PROCESS_SEED + key)


def _copy(entry: Entry) -> Entry:
    try:
        return {**entry, "output_value": copy.deepcopy(entry["output_value"])}
    except Exception as error:
        raise TypeError(f"its result cannot be copied: {error}") from None

"""Handles are random, and a replayed model passes on those that it was given in the recorded run."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from portact.errors import ActionError
from portact.stores.memory import DEFAULT
from portact.stores.references import HANDLE, dereference

_KEPT_SECONDS = 3600.0


def revive(handle: str, value: Any) -> None:
    if DEFAULT.get(handle) is None:
        DEFAULT.set(handle, [value], _KEPT_SECONDS)


def pair_up(recorded: Any, now: Any) -> None:
    """Let each handle in `recorded` stand for what the one in its place does now."""
    for old, new in zip(HANDLE.findall(json.dumps(recorded)), HANDLE.findall(json.dumps(now)), strict=False):
        if old != new:
            with suppress(ActionError):
                revive(old, dereference(new))

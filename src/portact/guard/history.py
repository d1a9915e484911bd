"""Earlier turns, for frameworks that take only a role and text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_ROLES = {"assistant": "assistant", "ai": "assistant", "system": "system", "developer": "system"}


def said(turn: Mapping[str, Any]) -> tuple[str, str]:
    """Who spoke (`system`, `user` or `assistant`), and their words. A turn of tool calls has none."""
    content = turn.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(part if isinstance(part, str) else part.get("text", "") for part in content)
    return _ROLES.get(turn.get("role", ""), "user"), str(content)

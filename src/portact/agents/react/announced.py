"""Finding a call that a reply announces and does not make. Small models often stop there."""

from __future__ import annotations

import re
from collections.abc import Container

from portact.calls.availability import is_available
from portact.tools.toolkit import Toolkit

_END_CHARS = 400
_ANNOUNCEMENT = re.compile(
    r"\b(?:let's|let me|I'll|I will|(?:I|we) need to) (?:now )?(?:call|use|run) "
    r"(?:the )?(?:function |tool )?[`\"']?(?P<name>[\w-]+)",
    re.IGNORECASE,
)


def announced_call(reply: str, actions: Toolkit, done: Container[str]) -> str | None:
    """The read-only action that the end of `reply` says it will call, unless it is among `done`."""
    for found in _ANNOUNCEMENT.finditer(reply[-_END_CHARS:]):
        name = found["name"]
        if name in actions and name not in done and actions[name].read_only and is_available(actions[name]):
            return name
    return None

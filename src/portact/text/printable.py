"""Untrusted text, made safe to show in a terminal."""

import re

# Control characters but tab and newline, and those that reorder text.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape the control characters in `text`, so that printing it cannot control a terminal.

    ESC, for example, is written as a backslash and `x1b`. Characters that reorder text are escaped too, and
    so are lone surrogates, which UTF-8 cannot encode. Tabs, newlines and all other text stay as they are.
    """
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)

"""What providers demand of a tool's result: it is never empty, and only a user's message may hold a file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any

from portact.types.messages import Message

FILES_OF_CALL = "These files are the result of the tool call "
NO_OUTPUT = "(no output)"


def never_blank(text: str) -> str:
    """`text`, or `NO_OUTPUT` if it is empty or only white space. Providers refuse a blank result."""
    if not text or text.isspace():
        return NO_OUTPUT
    return text


def with_tool_media_shown(messages: Iterable[Message]) -> list[Message]:
    """`messages` with the files in tool results moved to a user message after each turn's results.

    Chat Completions, and most frameworks, can carry a file only in a user's message.
    """
    shown: list[Message] = []
    for are_results, group in groupby(messages, lambda each: each.role == "tool"):
        neighbours = list(group)
        if not are_results:
            shown += neighbours
            continue
        shown += [replace(result, content=result.text) for result in neighbours]
        parts: list[Any] = []
        for result in filter(lambda each: each.attachments, neighbours):
            parts += [{"type": "text", "text": f"{FILES_OF_CALL}{result.call_id}:"}, *result.attachments]
        if parts:
            shown.append(Message("user", parts))
    return shown

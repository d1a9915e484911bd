"""Showing a CrewAI model the files in tools' results, which CrewAI itself holds only as text."""

from itertools import groupby
from typing import Any

from crewai.llms.providers.openai.completion import OpenAICompletion

from portact.adapter.values import FILES_OF_CALL


class TextWithFiles(str):
    """A tool's result that keeps its files, as Chat Completions parts, on its way through CrewAI."""

    parts: list[Any]

    def __str__(self) -> str:
        return self

    def __add__(self, other: str) -> str:
        """CrewAI appends its remarks to a result."""
        return with_files(str.__add__(self, other), self.parts)


def with_files(text: str, parts: list[Any]) -> str:
    """`text`, carrying `parts` if there are any."""
    if not parts:
        return text
    carrier = TextWithFiles(text)
    carrier.parts = parts
    return carrier


def can_show(llm: Any, part: Any) -> bool:
    """Whether CrewAI passes this part of a message on to the provider of `llm`."""
    if isinstance(llm, OpenAICompletion):
        return bool(llm.api != "responses")
    if getattr(llm, "is_litellm", False):
        return True
    return getattr(llm, "provider", None) == "anthropic" and part.get("type") == "image_url"


def with_files_shown(llm: Any, messages: Any) -> Any:
    """`messages`, with the files of each turn's results in a user's message after them."""
    if isinstance(messages, str) or not any(isinstance(m.get("content"), TextWithFiles) for m in messages):
        return messages
    shown = []
    for _, neighbours in groupby(messages, lambda message: message.get("role") == "tool"):
        parts: list[Any] = []
        for message in neighbours:
            shown.append(message)
            if files := [
                part for part in getattr(message.get("content"), "parts", ()) if can_show(llm, part)
            ]:
                label = f"{FILES_OF_CALL}{message.get('tool_call_id')}:"
                parts += [{"type": "text", "text": label}, *files]
        if parts:
            shown.append({"role": "user", "content": parts})
    return shown

"""Messages that every provider accepts: legal names, distinct ids, and an answer to each call."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from portact.core.arguments.parse import as_dict
from portact.core.names import tool_name
from portact.core.records import OUTCOME_UNKNOWN
from portact.core.rendering import render
from portact.errors import DefinitionError

Message = dict[str, Any]

_ROLES = ("system", "developer", "user", "assistant", "tool")
_LEAST_SHOWN = 200
_UNANSWERED = f"Error: this call was interrupted. {OUTCOME_UNKNOWN}."


def message(role: str, *parts: str | None) -> Message:
    return {"role": role, "content": "\n\n".join(filter(None, parts))}


def text_of(said: Mapping[str, Any]) -> str:
    content = said.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def check_history(history: Sequence[Any]) -> None:
    for index, said in enumerate(history):
        if not isinstance(said, Mapping) or said.get("role") not in _ROLES:
            raise DefinitionError(
                f'history[{index}] is no message. Give a dict such as {{"role": "user", "content": "Hi"}}.'
            )


class Calls:
    """Writes the tool calls of one conversation."""

    def __init__(self) -> None:
        self._ids: set[str] = set()

    def written(self, call: Mapping[str, Any]) -> Message:
        """Whatever else a call holds is kept, as a provider may need to see its signature again."""
        function = call.get("function") or {}
        name, arguments = tool_name(function.get("name") or ""), render(as_dict(function.get("arguments")))
        legal = {"type": "function", "function": {"name": name, "arguments": arguments}}
        return {**call, "id": self._distinct(call.get("id")), **legal}

    def mended(self, history: Sequence[Mapping[str, Any]]) -> list[Message]:
        """`history` without system messages, empty replies and stray results, and with no call left open."""
        results: defaultdict[tuple[int, Any], deque[Mapping[str, Any]]] = defaultdict(deque)
        spoken: list[Mapping[str, Any]] = []
        for said in history:
            if said["role"] == "tool":
                results[len(spoken), said.get("tool_call_id")].append(said)
            elif said["role"] in ("user", "assistant") and (said.get("content") or said.get("tool_calls")):
                spoken.append(said)
        messages: list[Message] = []
        for count, said in enumerate(spoken, 1):
            given = said.get("tool_calls") or ()
            calls = [self.written(call) for call in given]
            messages.append(with_calls(said, calls))
            for old, new in zip(given, calls, strict=True):
                found = results[count, old.get("id")]
                messages.append(answer(new, text_of(found.popleft()) if found else _UNANSWERED))
        return messages

    def _distinct(self, given: str | None) -> str:
        own, number = given, len(self._ids)
        while not own or own in self._ids:
            own = f"call{(number := number + 1):05d}"  # Mistral takes only nine letters or digits.
        self._ids.add(own)
        return own


def with_calls(said: Mapping[str, Any], calls: list[Message]) -> Message:
    rest = {key: value for key, value in said.items() if key != "tool_calls"}
    return {**rest, "tool_calls": calls} if calls else rest


def answer(call: Message, text: str) -> Message:
    return {"role": "tool", "tool_call_id": call["id"], "content": str(text) or "(no output)"}


def standing_orders(history: Iterable[Mapping[str, Any]]) -> list[str]:
    """The system messages of `history`. Many models take only one, and only at the start."""
    return [text_of(said) for said in history if said["role"] in ("system", "developer")]


def without_tools(messages: Iterable[Message]) -> list[Message]:
    """Calls and results as text, for a request that offers no tools: some providers refuse them there."""
    plain: list[Message] = []
    observing = False
    for said in messages:
        if said["role"] == "tool":
            observed = f"Observation:\n{said['content']}"
            if observing:
                plain[-1]["content"] += f"\n{observed}"
            else:
                plain.append(message("user", observed))
        elif calls := said.get("tool_calls"):
            thought = [f"Thought: {text}"] if (text := text_of(said)) else []
            actions = ["Action: {name}\nAction Input: {arguments}".format_map(c["function"]) for c in calls]
            plain.append(message("assistant", "\n".join(thought + actions)))
        else:
            plain.append(said)
        observing = said["role"] == "tool"
    return plain


def clipped(texts: list[str], room: int) -> list[str]:
    """`texts` in about `room` characters. Short ones stay whole, and long ones share the rest."""
    for left, length in zip(range(len(texts), 0, -1), sorted(map(len, texts)), strict=True):
        if length * left > room:
            most = max(room // left, _LEAST_SHOWN)
            return [text if len(text) <= most else f"{text[:most]} [cut]" for text in texts]
        room -= length
    return texts

"""How a model calls a tool: natively, or by writing Thought and Action. Both give the same messages."""

from __future__ import annotations

from collections.abc import Sequence

from portact.agents.llm import LLM
from portact.agents.messages import Message, message, text_of, without_tools
from portact.agents.react.reading import AnswerFilter, read
from portact.core.action import BaseAction
from portact.core.rendering import render
from portact.core.toolkit import Toolkit
from portact.core.waiting import Waiter

Orders = Sequence[str | None]
"""The parts of the system prompt."""

_FORMAT = """To use a tool, write these three lines and stop. You will be given an Observation.
Thought: what to do next
Action: the tool's name
Action Input: its arguments, as a JSON object

As soon as an Observation gives you the answer, call no more tools, and write:
Thought: I now know the answer.
Final Answer: the answer

For example, if there were a tool called weather:
Question: Is it cold in Oslo?
Thought: I need the weather in Oslo.
Action: weather
Action Input: {"city": "Oslo"}
Observation: -5 C
Thought: I now know the answer.
Final Answer: Yes, it is -5 C.

Start every reply with "Thought:".
"""


class NativeProtocol:
    def __init__(self, actions: Toolkit) -> None:
        self._actions = actions

    async def ask(
        self, llm: LLM, orders: Orders, messages: list[Message], wait: Waiter, *, speak: bool
    ) -> tuple[Message, bool]:
        """The model's reply, and whether it is the answer."""
        system = [message("system", *orders)] if any(orders) else []
        shown = messages if self._actions else without_tools(messages)
        completion = await llm._complete([*system, *shown], wait, tools=self._actions, speak=speak)
        return completion.message, not completion.calls


class TextProtocol:
    def __init__(self, actions: Toolkit) -> None:
        self._actions = actions
        self._guide = "\n".join(["Tools:", *map(_listed, actions), "", _FORMAT])

    async def ask(
        self, llm: LLM, orders: Orders, messages: list[Message], wait: Waiter, *, speak: bool
    ) -> tuple[Message, bool]:
        completion = await llm._complete(
            [message("system", *orders, self._guide), *without_tools(map(_marked, messages))],
            wait,
            speak=speak and AnswerFilter(self._actions),
            calls_in=lambda text: read(text, self._actions).calls,
            stop=["\nObservation:"],
        )
        thought, calls, answer = read(completion.text, self._actions)
        if answer is not None:
            return message("assistant", answer), True
        if not calls:
            return message("assistant", f"Thought: {thought}"), False
        written = [{"function": {"name": call.name, "arguments": call.arguments}} for call in calls]
        return {**message("assistant", thought), "tool_calls": written}, False


PROTOCOLS: dict[str, type[NativeProtocol | TextProtocol]] = {"native": NativeProtocol, "text": TextProtocol}


def _listed(action: BaseAction) -> str:
    """Argument by argument: shown a whole schema, a small model copies it as its Action Input."""
    schema = action._parameters.exported()
    lines = [f"- {action.tool_name}: {action.description}"]
    for name, parameter in schema.get("properties", {}).items():
        kind = "Argument" if name in schema.get("required", ()) else "Optional argument"
        lines.append(f"  {kind} {name}: {render(parameter)}")
    told = ("type", "properties", "required")
    if rest := {key: value for key, value in schema.items() if value and key not in told}:
        lines.append(f"  The rest of its schema: {render(rest)}")
    return "\n".join(lines)


def _marked(said: Message) -> Message:
    """Earlier answers are shown in the form that the next one should take."""
    text = text_of(said)
    if said["role"] != "assistant" or "tool_calls" in said or text.startswith("Thought:"):
        return said
    return message("assistant", f"Thought: I now know the answer.\nFinal Answer: {text}")

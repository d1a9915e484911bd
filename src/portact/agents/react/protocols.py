"""How a model calls a tool: natively, or by writing Thought and Action. Both give the same messages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from portact.agents.react.text_parser import AnswerFilter, parse_reply
from portact.calls.availability import is_available
from portact.calls.spec import parameters_of
from portact.concurrency.waiting import Waiter
from portact.models.conversation import message, without_tools
from portact.models.llm import LLM
from portact.models.provider import RequestedCall
from portact.models.written_calls import calls_written_as_text
from portact.text.rendering import render
from portact.tools.action import BaseAction
from portact.tools.toolkit import Toolkit
from portact.types.messages import Message, MessageCall

SystemParts = Sequence[str | None]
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
    """Asks a model that has tool calls."""

    def __init__(self, actions: Toolkit) -> None:
        self._actions = actions

    async def ask(
        self, llm: LLM, system_parts: SystemParts, messages: list[Message], wait: Waiter, *, stream_text: bool
    ) -> tuple[Message, bool]:
        """The model's reply, and whether it is the answer."""
        system = [message("system", *system_parts)] if any(system_parts) else []
        offered = list(filter(is_available, self._actions))
        shown = messages if offered else without_tools(messages)
        completion = await llm._complete(
            [*system, *shown],
            wait,
            tools=offered,
            stream_text=stream_text,
            calls_in=self._written_calls,
        )
        reply = replace(Message.from_dict(completion.message), provider_data=completion._reply.provider_data)
        if completion.calls and not reply.calls:
            reply = Message("assistant", calls=tuple(MessageCall(*call) for call in completion.calls))
        return reply, not completion.calls

    def _written_calls(self, text: str) -> list[RequestedCall]:
        """The calls that the model wrote as text, as it does when its server fails to parse them."""
        names = [action.tool_name for action in self._actions]
        calls = calls_written_as_text(text, names) if names else []
        return [RequestedCall("", call.name, call.arguments) for call in calls]


class TextProtocol:
    """Asks a model that has no tool calls, and so writes Thought and Action."""

    def __init__(self, actions: Toolkit) -> None:
        self._actions = actions
        self._entries = [(action, _listed(action)) for action in actions]

    async def ask(
        self, llm: LLM, system_parts: SystemParts, messages: list[Message], wait: Waiter, *, stream_text: bool
    ) -> tuple[Message, bool]:
        entries = [entry for action, entry in self._entries if is_available(action)]
        guide = "\n".join(["Tools:", *entries, "", _FORMAT])
        completion = await llm._complete(
            [message("system", *system_parts, guide), *without_tools(map(_in_answer_form, messages))],
            wait,
            stream_text=stream_text and AnswerFilter(self._actions),
            calls_in=lambda text: parse_reply(text, self._actions).calls,
            stop_hint=["\nObservation:"],
        )
        thought, calls, answer = parse_reply(completion.text, self._actions)
        if answer is not None:
            return message("assistant", answer), True
        if not calls:
            return message("assistant", f"Thought: {thought}"), False
        return Message("assistant", thought, tuple(MessageCall(*call) for call in calls)), False


PROTOCOLS: dict[str, type[NativeProtocol | TextProtocol]] = {"native": NativeProtocol, "text": TextProtocol}


def _listed(action: BaseAction) -> str:
    """Describe a tool argument by argument. Shown a whole schema, a small model copies it as its input."""
    schema = parameters_of(action).exported()
    lines = [f"- {action.tool_name}: {action.tool_description}"]
    for name, parameter in schema.get("properties", {}).items():
        kind = "Argument" if name in schema.get("required", ()) else "Optional argument"
        lines.append(f"  {kind} {name}: {render(parameter)}")
    told = ("type", "properties", "required")
    if rest := {key: value for key, value in schema.items() if value and key not in told}:
        lines.append(f"  The rest of its schema: {render(rest)}")
    return "\n".join(lines)


def _in_answer_form(turn: Message) -> Message:
    """Show an earlier answer in the form that the next one should take."""
    if turn.role != "assistant" or turn.calls or turn.text.startswith("Thought:"):
        return turn
    return message("assistant", f"Thought: I now know the answer.\nFinal Answer: {turn.text}")

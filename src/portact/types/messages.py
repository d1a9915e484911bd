"""The messages of a conversation.

Users and providers hold messages as Chat Completions dicts. Inside portact they are `Message` objects:
`from_dict` converts them on the way in, and `to_dict` on the way out.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Role = Literal["system", "user", "assistant", "tool"]

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "tool": "tool",
}
"""The role that each accepted spelling stands for."""


@dataclass(frozen=True)
class MessageCall:
    """A tool call inside an assistant's message.

    Attributes:
        arguments: JSON text or a dict.
        extra: Any other keys. A provider may need to see them again, as it does a signature.
    """

    id: str | None
    name: str
    arguments: Any
    extra: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, call: Mapping[str, Any]) -> MessageCall:
        """Read a Chat Completions tool call."""
        function = call.get("function") or {}
        extra = _without(call, "id", "type", "function")
        return cls(call.get("id"), function.get("name") or "", function.get("arguments") or "", extra)

    def to_dict(self) -> dict[str, Any]:
        """Write the call in the Chat Completions form."""
        function = {"name": self.name, "arguments": self.arguments}
        return {**self.extra, "id": self.id, "type": "function", "function": function}


@dataclass(frozen=True)
class Message:
    """One message of a conversation.

    Attributes:
        content: Text, or a list of Chat Completions parts. `None` for a message of only tool calls.
        calls: The tool calls that an assistant's message asks for.
        call_id: The call that a tool's message answers.
        extra: Any other keys, such as a provider's record of the model's thinking.
    """

    role: Role
    content: str | list[Any] | None = None
    calls: tuple[MessageCall, ...] = ()
    call_id: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        """The words of the message, without its pictures or calls."""
        if not isinstance(self.content, list):
            return str(self.content or "")
        return "\n".join(part if isinstance(part, str) else part.get("text", "") for part in self.content)

    @classmethod
    def from_dict(cls, message: Mapping[str, Any]) -> Message:
        """Read a Chat Completions message. Any role that is not in `ROLES` is taken for the user's."""
        return cls(
            role=ROLES.get(message.get("role", ""), "user"),
            content=message.get("content"),
            calls=tuple(map(MessageCall.from_dict, message.get("tool_calls") or ())),
            call_id=message.get("tool_call_id"),
            extra=_without(message, "role", "content", "tool_calls", "tool_call_id"),
        )

    def to_dict(self) -> dict[str, Any]:
        """Write the message in the Chat Completions form."""
        message = {"role": self.role, **self.extra}
        if self.content is not None:
            message["content"] = self.content
        if self.calls:
            message["tool_calls"] = [call.to_dict() for call in self.calls]
        if self.call_id is not None:
            message["tool_call_id"] = self.call_id
        return message


def _without(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}

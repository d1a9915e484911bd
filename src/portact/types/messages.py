"""The messages of a conversation.

Users and providers hold messages as Chat Completions dicts. Inside portact they are `Message` objects:
`from_dict` converts them on the way in, and `to_dict` on the way out.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from portact.types.media import Media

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

EXTRA_KEY = "portact"
"""The one key of a stored message that Chat Completions lacks. It is never sent to a provider."""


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
        extra: Any other keys of the dict.
        provider_data: What only the model that wrote the message may be sent back. See `Reply`.
    """

    role: Role
    content: str | list[Any] | None = None
    calls: tuple[MessageCall, ...] = ()
    call_id: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    provider_data: Any = None

    @classmethod
    def with_media(cls, role: Role, text: str, media: Sequence[Media], call_id: str | None = None) -> Message:
        """A message of some text and some files."""
        if not media:
            return cls(role, text, call_id=call_id)
        words = [{"type": "text", "text": text}] if text else []
        return cls(role, [*words, *(each.to_part() for each in media)], call_id=call_id)

    @property
    def attachments(self) -> list[Any]:
        """The parts of the content that are not text: files, and links to them."""
        parts = self.content if isinstance(self.content, list) else []
        return [part for part in parts if not _is_text(part)]

    @property
    def media(self) -> list[Media]:
        """The files that the message holds. A link to one is only in `attachments`."""
        return [media for media in map(Media.from_part, self.attachments) if media is not None]

    @property
    def text(self) -> str:
        """The words of the message, without its pictures or calls."""
        if not isinstance(self.content, list):
            return str(self.content or "")
        return "\n".join(
            part if isinstance(part, str) else part["text"] for part in self.content if _is_text(part)
        )

    @property
    def is_failure(self) -> bool:
        """Whether a tool's message reads as a failure. Chat Completions has no field for that."""
        return self.text.startswith("Error:")

    def provider_data_under(self, key: str, default: Any) -> Any:
        """What an adapter has kept in `provider_data` under its own key, or else `default`."""
        return self.provider_data.get(key, default) if isinstance(self.provider_data, dict) else default

    @classmethod
    def from_dict(cls, message: Mapping[str, Any]) -> Message:
        """Read a Chat Completions message. Any role that is not in `ROLES` is taken for the user's."""
        ours, content = message.get(EXTRA_KEY) or {}, message.get("content")
        if attachments := ours.get("attachments"):
            content = [{"type": "text", "text": content}, *attachments]
        return cls(
            role=ROLES.get(message.get("role", ""), "user"),
            content=content,
            calls=tuple(map(MessageCall.from_dict, message.get("tool_calls") or ())),
            call_id=message.get("tool_call_id"),
            extra=_without(message, "role", "content", "tool_calls", "tool_call_id", EXTRA_KEY),
            provider_data=ours.get("provider_data"),
        )

    def to_dict(self, *, for_storage: bool = False) -> dict[str, Any]:
        """Write the message in the Chat Completions form, in which a tool's result is only text.

        Args:
            for_storage: Keep what that form lacks under `EXTRA_KEY`, for `from_dict` to read again.
        """
        message = {"role": self.role, **self.extra}
        ours = {} if self.provider_data is None else {"provider_data": self.provider_data}
        if self.role == "tool":
            message["content"] = self.text
            if self.attachments:
                ours["attachments"] = self.attachments
        elif self.content is not None or for_storage:
            message["content"] = self.content
        if self.calls:
            message["tool_calls"] = [call.to_dict() for call in self.calls]
        if self.call_id is not None:
            message["tool_call_id"] = self.call_id
        if ours and for_storage:
            message[EXTRA_KEY] = ours
        return message


def _is_text(part: Any) -> bool:
    return isinstance(part, str) or (isinstance(part, Mapping) and isinstance(part.get("text"), str))


def _without(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}

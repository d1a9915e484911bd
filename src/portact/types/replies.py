"""A model's reply, in the one form that every driver reports it in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

# Each provider has its own words for a reply that ran out of room, was filtered, or broke off.
_CUT_OFF = frozenset(
    {"length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
    | {"content_filter", "content_filtered", "safety", "recitation", "error"}
)


class _AskedCallFields(NamedTuple):
    name: str
    arguments: Any
    is_tool: bool = True


class AskedCall(_AskedCallFields):
    """A tool call that a model's reply asks for.

    Attributes:
        arguments: JSON text or a dict, as the model wrote them.
        is_tool: False for a call by which a framework takes the final answer or hands over.
        id: The model's id for the call. It is no part of the tuple, which unpacks into three values.
    """

    id: str | None = None

    def __new__(cls, name: str, arguments: Any, is_tool: bool = True, *, id: str | None = None) -> Self:
        call = super().__new__(cls, name, arguments, is_tool)
        call.id = id
        return call


@dataclass(kw_only=True)
class Reply:
    """A model's reply, as a driver reports it. Token counts that are left out are estimated.

    Attributes:
        provider_data: JSON data that only this model may be sent back, such as a thinking signature. It comes
            back as `Message.provider_data`.
    """

    text: str = ""
    calls: Sequence[AskedCall] = ()
    finish_reason: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    provider_data: Any = None

    @property
    def truncated(self) -> bool:
        """Whether the provider says that the reply was cut off or filtered."""
        return str(self.finish_reason).lower() in _CUT_OFF

"""A model's reply, in the one form that every driver reports it in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, NamedTuple, Self

Ending = Literal["complete", "cut_off", "filtered", "refused", "paused", "failed", "unknown"]
"""Why a reply ended. Only a `"complete"` one is an answer, or has its tool calls run."""

NO_ENDING = "no_final_event"
"""The finish reason of a reply that lacks one, as when it was put together from a stream that broke off."""

# The words of providers, model servers and frameworks, in lower case. Only the first list decides anything:
# the others give a clearer message than "unknown".
_WORDS: dict[Ending, str] = {
    "complete": "stop stop_sequence end_turn end eos eos_token complete completed finish stop_criteria_met "
    "tool_call tool_calls tool_use function_call",
    "cut_off": "length model_length max_tokens max_output_tokens model_context_window_exceeded incomplete",
    "filtered": "content_filter content_filtered safety recitation blocklist prohibited_content spii "
    "image_safety guardrail_intervened",
    "refused": "refusal",
    "paused": "pause_turn",
    "failed": "error failed cancelled malformed_function_call malformed_tool_use malformed_model_output "
    + NO_ENDING,
}
_ENDINGS = {word: ending for ending, words in _WORDS.items() for word in words.split()}


def ending_of(finish_reason: str | None) -> Ending:
    """What a provider's word for the end of a reply means. A model that gives no word is taken to be done."""
    if not finish_reason:
        return "complete"
    word = finish_reason.value if isinstance(finish_reason, Enum) else finish_reason
    return _ENDINGS.get(str(word).lower(), "unknown")


def is_known_bad(word: Any) -> bool:
    """Whether `word` is known to mean a bad ending. It is for a second opinion, beside the finish reason."""
    return ending_of(word) not in ("complete", "unknown")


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
        finish_reason: The provider's or the framework's own word for why the reply ended.
        provider: Who served it, by a name that genai-prices knows, such as `"azure"`, `"aws"` or `"gemini"`.
        input_tokens: All of the prompt, with what was read from the provider's cache or written to it.
        output_tokens: All that the model wrote, with its reasoning.
        cached_tokens: The input tokens that were read from the cache.
        cache_write_tokens: The input tokens that were written to the cache.
        cache_write_1h_tokens: Those of them that are kept for an hour, which costs more.
        reasoning_tokens: The output tokens that were reasoning.
        provider_data: JSON data that only this model may be sent back, such as a thinking signature. It comes
            back as `Message.provider_data`.
    """

    text: str = ""
    calls: Sequence[AskedCall] = ()
    finish_reason: str | None = None
    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    reasoning_tokens: int = 0
    provider_data: Any = None

    @property
    def ending(self) -> Ending:
        """Why the reply ended."""
        return ending_of(self.finish_reason)

    @property
    def truncated(self) -> bool:
        """Whether the reply was cut off or filtered, or otherwise ended before it was complete."""
        return self.ending != "complete"

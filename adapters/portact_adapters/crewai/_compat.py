"""Every use of a private name of CrewAI."""

from typing import Any

from crewai import BaseLLM
from crewai.llms.providers.openai.completion import OpenAICompletion

from portact.adapter import PrivateDetails

PRIVATE_NAMES = (
    "_claim_usage",
    "_convert_tools_for_interference",
    "_emit_stream_chunk_event",
)

_details = PrivateDetails("crewai", tested="1.15")


class ExactDefinition(dict[str, Any]):
    """A tool's definition that is not to be rewritten."""


class ModelOverrides:
    """A mixin for a CrewAI model, with the private methods that portact overrides."""

    def _convert_tools_for_interference(self, tools: list[Any]) -> list[Any]:
        """The OpenAI provider applies strict mode a second time, whatever the definition says."""
        convert = super()._convert_tools_for_interference  # type: ignore[misc]
        if not isinstance(self, OpenAICompletion):
            return list(convert(tools))
        return [dict(tool) if isinstance(tool, ExactDefinition) else convert([tool])[0] for tool in tools]

    def _emit_stream_chunk_event(self, chunk: str, *args: Any, **kwargs: Any) -> None:
        if self.on_chunk(chunk, is_call=bool(kwargs.get("tool_call"))):
            super()._emit_stream_chunk_event(chunk, *args, **kwargs)  # type: ignore[misc]

    def on_chunk(self, chunk: str, *, is_call: bool) -> bool:
        """Take a piece of a streamed reply. Returns whether CrewAI is to get it too."""
        return True


def check_overrides(llm: Any, *, streaming: bool = False, exact_tools: bool = False) -> None:
    """Raise `UnsupportedVersion` if a feature's override would no longer be called."""
    if streaming:
        _details.get(BaseLLM, "_emit_stream_chunk_event", needed_for="streaming")
    if exact_tools and isinstance(llm, OpenAICompletion):
        _details.get(OpenAICompletion, "_convert_tools_for_interference", needed_for="exact tool schemas")


def claim_usage(tool: Any) -> Any:
    """Count a use of a tool. Returns a `ToolFailure` if its `max_usage_count` is reached."""
    if tool.max_usage_count is None and not hasattr(tool, "_claim_usage"):
        return None
    return _details.get(tool, "_claim_usage", needed_for="max_usage_count")()

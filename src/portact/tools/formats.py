"""Wire formats: an action as the tool definition that a provider's API takes, with no framework between."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from portact.calls.spec import ActionSpec, parameters_of
from portact.errors import DefinitionError
from portact.frameworks import Exporter, find_adapter
from portact.schema.providers import find_profile
from portact.schema.walk import Schema

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")

Json = dict[str, Any]


class _Format(ABC):
    """The shape of a tool definition in one protocol.

    Attributes:
        provider: The profile that applies if the caller names none.
    """

    provider: str | None = None

    def tool(
        self, action: ActionSpec, *, strict: bool = False, provider: str | None = None, **unknown: Any
    ) -> Json:
        """The definition of one action, as `provider` accepts it."""
        if unknown:
            raise DefinitionError(f"{', '.join(unknown)}: not an option here. Pass strict or provider.")
        provider = self.provider if provider is None else provider
        profile, parameters = find_profile(provider), parameters_of(action)
        schema = (
            parameters.exported(_IDENTIFIER.fullmatch) if profile.identifiers_only else parameters.exported()
        )
        function: Json = {"name": action.tool_name}
        if action.tool_description:  # Bedrock refuses an empty one.
            function["description"] = action.tool_description
        function |= self._schema_field(profile.adapt(schema, action.name, strict), provider)
        if strict:
            function["strict"] = True
        return self._wrap(function)

    def fit_together(self, tools: list[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """Check the provider's limit on the number of strict tools in one request."""
        provider = kwargs.get("provider") or self.provider
        limit = find_profile(provider).max_strict_tools
        if kwargs.get("strict") and limit is not None and len(tools) > limit:
            raise DefinitionError(
                f"{provider} takes at most {limit} strict tools in a request, not {len(tools)}. "
                "Export some of them with strict=False."
            )
        return tools

    def _schema_field(self, schema: Schema, provider: str | None) -> Json:
        return {"parameters": schema}

    @abstractmethod
    def _wrap(self, function: Json) -> Json:
        """The item of a request's `tools` that holds this name, description and schema."""


class ChatCompletionsFormat(_Format):
    """The `{"type": "function", ...}` dict of Chat Completions, for LiteLLM and OpenAI-compatible clients."""

    def _wrap(self, function: Json) -> Json:
        return {"type": "function", "function": function}


class ResponsesFormat(_Format):
    """A function tool of OpenAI's Responses API."""

    provider = "openai"

    def _wrap(self, function: Json) -> Json:
        # Left out, `strict` is on in this API, and the model would have to fill every optional parameter.
        return {"type": "function", **function, "strict": function.get("strict", False)}


class AnthropicFormat(_Format):
    """A tool of Anthropic's Messages API."""

    provider = "anthropic"

    def _schema_field(self, schema: Schema, provider: str | None) -> Json:
        return {"input_schema": schema}

    def _wrap(self, function: Json) -> Json:
        return function


class GeminiFormat(_Format):
    """A `Tool` of google-genai, as a dict."""

    provider = "gemini_json_schema"

    def fit_together(self, tools: list[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """One `Tool` that declares every function. Some Gemini models refuse several."""
        declarations = [each for tool in tools for each in tool["function_declarations"]]
        return [{"function_declarations": declarations}] if declarations else []

    def _schema_field(self, schema: Schema, provider: str | None) -> Json:
        return {"parameters" if provider == "gemini" else "parameters_json_schema": schema}

    def _wrap(self, function: Json) -> Json:
        return {"function_declarations": [function]}


class BedrockFormat(_Format):
    """A tool of Amazon Bedrock's Converse API."""

    provider = "bedrock"

    def _schema_field(self, schema: Schema, provider: str | None) -> Json:
        return {"inputSchema": {"json": schema}}

    def _wrap(self, function: Json) -> Json:
        return {"toolSpec": function}


FORMATS: dict[str, Exporter] = {
    "openai": ChatCompletionsFormat(),
    "openai_responses": ResponsesFormat(),
    "anthropic": AnthropicFormat(),
    "gemini": GeminiFormat(),
    "bedrock": BedrockFormat(),
}


def exporter_for(name: str) -> Exporter:
    """The wire format of that name, or else the framework's adapter."""
    return FORMATS.get(name) or find_adapter(name, also_known=tuple(FORMATS))

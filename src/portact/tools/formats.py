"""Wire formats: an action as the tool definition that a provider's API takes, with no framework between."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from portact.calls.spec import ActionSpec, parameters_of
from portact.errors import DefinitionError
from portact.frameworks import Exporter, find_adapter
from portact.schema.providers import find_profile

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


class ChatCompletionsFormat:
    """The `{"type": "function", ...}` dict of Chat Completions, for LiteLLM and OpenAI-compatible clients."""

    def tool(
        self, action: ActionSpec, *, strict: bool = False, provider: str | None = None, **unknown: Any
    ) -> dict[str, Any]:
        """The definition of one action, as `provider` accepts it."""

        if unknown:
            raise DefinitionError(f"{', '.join(unknown)}: not an option here. Pass strict or provider.")
        profile, parameters = find_profile(provider), parameters_of(action)
        schema = (
            parameters.exported(_IDENTIFIER.fullmatch) if profile.identifiers_only else parameters.exported()
        )
        function: dict[str, Any] = {"name": action.tool_name}
        if action.tool_description:  # Bedrock refuses an empty one.
            function["description"] = action.tool_description
        function["parameters"] = profile.adapt(schema, action.name, strict)
        if strict:
            function["strict"] = True
        return {"type": "function", "function": function}

    def fit_together(self, tools: list[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """Check the provider's limit on the number of strict tools in one request."""

        limit = find_profile(kwargs.get("provider")).max_strict_tools
        if kwargs.get("strict") and limit is not None and len(tools) > limit:
            raise DefinitionError(
                f"{kwargs['provider']} takes at most {limit} strict tools in a request, not {len(tools)}. "
                "Export some of them with strict=False."
            )
        return tools


FORMATS: dict[str, Exporter] = {"openai": ChatCompletionsFormat()}


def exporter_for(name: str) -> Exporter:
    """The wire format of that name, or else the framework's adapter."""
    return FORMATS.get(name) or find_adapter(name, also_known=tuple(FORMATS))

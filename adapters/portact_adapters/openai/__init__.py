"""The function-tool dict of Chat Completions, for LiteLLM and plain clients."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter
from portact.errors import DefinitionError

if TYPE_CHECKING:
    from portact import BaseAction


class OpenAIAdapter(Adapter):
    def export(
        self, action: BaseAction, *, strict: bool = False, provider: str | None = None, **unknown: Any
    ) -> dict[str, Any]:
        from portact_adapters.openai.profiles import find_profile

        if unknown:
            raise DefinitionError(f"{', '.join(unknown)}: not an option here. Pass strict or provider.")
        function: dict[str, Any] = {"name": action.tool_name}
        if action.description:  # Bedrock refuses an empty one.
            function["description"] = action.description
        function["parameters"] = find_profile(provider).schema(action, strict)
        return {"type": "function", "function": {**function, "strict": True} if strict else function}

    def fit_together(self, tools: list[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        from portact_adapters.openai.profiles import find_profile

        limit = find_profile(kwargs.get("provider")).max_strict_tools
        if kwargs.get("strict") and limit is not None and len(tools) > limit:
            raise DefinitionError(
                f"{kwargs['provider']} takes at most {limit} strict tools in a request, not {len(tools)}. "
                "Export some of them with strict=False."
            )
        return tools

"""The OpenAI Agents SDK's agent, for tests and the demo."""

import json
from collections.abc import Callable
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    function_tool,
)
from openai import AsyncOpenAI

from portact.testing import PROTOCOLS, Endpoint, Harness
from portact_adapters import gaps_of


def chat_model(endpoint: Endpoint) -> Any:
    """The SDK's model for an endpoint. Providers other than OpenAI go through LiteLLM."""
    if endpoint.protocol in ("openai", "openai_responses"):
        client = AsyncOpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key)
        kind = OpenAIChatCompletionsModel if endpoint.protocol == "openai" else OpenAIResponsesModel
        return kind(endpoint.model, client)
    from agents.extensions.models.litellm_model import LitellmModel

    # On Bedrock, LiteLLM sends the key as a bearer token, and so needs no AWS credentials.
    return LitellmModel(endpoint.litellm_model, endpoint.litellm_options["api_base"], endpoint.api_key)


class OpenAIAgentsHarness(Harness):
    """Builds and asks an `Agent`."""

    framework = "openai_agents"
    protocols = PROTOCOLS
    name = "OpenAI Agents SDK Agent"
    gaps = gaps_of(name)

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        return Agent(**{"name": "assistant", "model": chat_model(endpoint), "tools": tools, **options})

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return function_tool(function)

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        async def invoke(context: Any, arguments: str) -> Any:
            return function(**json.loads(arguments))

        return FunctionTool(name, description, schema, invoke, strict_json_schema=False)

    def ask(self, agent: Any, query: str) -> Any:
        return Runner.run_sync(agent, query).final_output

    async def aask(self, agent: Any, query: str) -> Any:
        return (await Runner.run(agent, query)).final_output

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {}

    def artifacts(self, native: Any) -> list[Any]:
        return [
            item.custom_data["artifact"] for item in native.new_items if getattr(item, "custom_data", None)
        ]

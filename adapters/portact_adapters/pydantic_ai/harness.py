"""Pydantic AI's agent, for tests and the demo."""

from collections.abc import Callable
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, Tool, ToolReturnPart
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from portact.testing import PROTOCOLS, Endpoint, Harness
from portact_adapters import gaps_of


def chat_model(endpoint: Endpoint) -> Any:
    """Pydantic AI's model for an endpoint."""
    address: dict[str, Any] = {"base_url": endpoint.base_url, "api_key": endpoint.api_key}
    match endpoint.protocol:
        case "openai_responses":
            return OpenAIResponsesModel(endpoint.model, provider=OpenAIProvider(**address))
        case "anthropic":
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            return AnthropicModel(endpoint.model, provider=AnthropicProvider(**address))
        case "gemini":
            from pydantic_ai.models.google import GoogleModel
            from pydantic_ai.providers.google import GoogleProvider

            return GoogleModel(endpoint.model, provider=GoogleProvider(**address))
        case "bedrock":
            from pydantic_ai.models.bedrock import BedrockConverseModel
            from pydantic_ai.providers.bedrock import BedrockProvider

            provider = BedrockProvider(bedrock_client=endpoint.bedrock_client())
            return BedrockConverseModel(endpoint.model, provider=provider)
    return OpenAIChatModel(endpoint.model, provider=OpenAIProvider(**address))


class PydanticAIHarness(Harness):
    """A plain `Agent`."""

    framework = "pydantic_ai"
    protocols = PROTOCOLS
    name = "Pydantic AI Agent"
    gaps = gaps_of(name)

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        return Agent(chat_model(endpoint), tools=tools, **options)

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return Tool(function)

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        return Tool.from_schema(function, name, description, schema)

    def ask(self, agent: Any, query: str) -> Any:
        return agent.run_sync(query).output

    async def aask(self, agent: Any, query: str) -> Any:
        return (await agent.run(query)).output

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"output_type": [str, DeferredToolRequests]}, {}

    def artifacts(self, native: Any) -> list[Any]:
        parts = [part for message in native.all_messages() for part in message.parts]
        return [p.metadata for p in parts if isinstance(p, ToolReturnPart) and p.metadata is not None]

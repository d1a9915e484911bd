"""Agent Framework's agent, for tests and the demo."""

from collections.abc import Callable
from typing import Any

from agent_framework import Agent, FunctionTool, tool
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient

from portact.testing import PROTOCOLS, Endpoint, Harness
from portact_adapters import gaps_of


def chat_model(endpoint: Endpoint) -> Any:
    """Agent Framework's client for an endpoint. Each provider's is a package of its own."""
    address: dict[str, Any] = {"base_url": endpoint.base_url, "api_key": endpoint.api_key}
    match endpoint.protocol:
        case "openai_responses":
            return OpenAIChatClient(endpoint.model, **address)
        case "anthropic":
            from agent_framework_anthropic import AnthropicClient

            return AnthropicClient(model=endpoint.model, **address)
        case "gemini":
            from agent_framework_gemini import GeminiChatClient

            return GeminiChatClient(model=endpoint.model, client=_genai_client(endpoint))
        case "bedrock":
            from agent_framework_bedrock import BedrockChatClient

            return BedrockChatClient(model=endpoint.model, client=endpoint.bedrock_client())
    return OpenAIChatCompletionClient(endpoint.model, **address)


def _genai_client(endpoint: Endpoint) -> Any:
    from google import genai

    return genai.Client(
        api_key=endpoint.api_key, vertexai=False, http_options={"base_url": endpoint.base_url}
    )


class AgentFrameworkHarness(Harness):
    """Builds and asks an `Agent`."""

    framework = "agent_framework"
    protocols = PROTOCOLS
    name = "Agent Framework Agent"
    gaps = gaps_of(name)

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        return Agent(chat_model(endpoint), tools=tools, **options)

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return tool(function)

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        return FunctionTool(name=name, description=description, func=function, input_model=schema)

    def ask(self, agent: Any, query: str) -> Any:
        return self.aask_and_wait(agent, query)  # The framework has no sync entry.

    async def aask(self, agent: Any, query: str) -> Any:
        return (await agent.run(query)).text

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {}

    def artifacts(self, native: Any) -> list[Any]:
        items = (
            item for message in native.messages for each in message.contents for item in each.items or ()
        )
        return [item.additional_properties["artifact"] for item in items if item.additional_properties]

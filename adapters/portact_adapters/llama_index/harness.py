"""LlamaIndex's agent, for tests and the demo."""

from collections.abc import Callable
from typing import Any

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.tools import FunctionTool
from llama_index.llms.openai import OpenAIResponses
from llama_index.llms.openai_like import OpenAILike  # type: ignore[import-untyped]

from portact.adapter.schemas import schema_model
from portact.testing import PROTOCOLS, Endpoint, Harness
from portact_adapters import gaps_of


def chat_model(endpoint: Endpoint) -> Any:
    """LlamaIndex's model for an endpoint. Each provider's is a package of its own."""
    named: dict[str, Any] = {"model": endpoint.model, "api_key": endpoint.api_key}
    match endpoint.protocol:
        case "openai_responses":
            return OpenAIResponses(api_base=endpoint.base_url, **named)
        case "anthropic":
            from llama_index.llms.anthropic import Anthropic

            return Anthropic(base_url=endpoint.base_url, **named)
        case "gemini":
            from llama_index.llms.google_genai import GoogleGenAI

            sizes = {"max_tokens": 8192, "context_window": 1_000_000}  # Otherwise it asks the server.
            return GoogleGenAI(http_options={"base_url": endpoint.base_url}, **sizes, **named)
        case "bedrock":
            from llama_index.llms.bedrock_converse import BedrockConverse  # type: ignore[import-untyped]

            return BedrockConverse(endpoint.model, endpoint_url=endpoint.base_url, **endpoint.aws_options)
    return OpenAILike(api_base=endpoint.base_url, is_chat_model=True, is_function_calling_model=True, **named)


class LlamaIndexHarness(Harness):
    """Builds and asks a `FunctionAgent`."""

    framework = "llama_index"
    protocols = PROTOCOLS
    name = "LlamaIndex FunctionAgent"
    gaps = gaps_of(name)

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        # A streaming agent parses every call again at every chunk, which is slow for a large turn.
        return FunctionAgent(tools=tools, llm=chat_model(endpoint), **{"streaming": False, **options})

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return FunctionTool.from_defaults(function)

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        return FunctionTool.from_defaults(function, name, description, fn_schema=schema_model(schema))

    def ask(self, agent: Any, query: str) -> Any:
        return self.aask_and_wait(agent, query)

    async def aask(self, agent: Any, query: str) -> Any:
        return str(await agent.run(user_msg=query))

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {}

    def artifacts(self, native: Any) -> list[Any]:
        return [each.tool_output.raw_output for each in native.tool_calls]

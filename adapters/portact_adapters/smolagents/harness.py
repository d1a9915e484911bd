"""smolagents' two agents, for tests and the demo."""

from collections.abc import Callable
from typing import Any

from smolagents import CodeAgent, LiteLLMModel, LogLevel, OpenAIModel, Tool, ToolCallingAgent, tool

from portact.testing import PROTOCOLS, Endpoint, Harness
from portact_adapters import gaps_of


def chat_model(endpoint: Endpoint) -> Any:
    """smolagents' model for an endpoint. Every protocol but Chat Completions goes through LiteLLM.

    So does Bedrock, because `AmazonBedrockModel` reads a `tool_calls` field that no Converse reply has.
    """
    if endpoint.protocol == "openai":
        return OpenAIModel(endpoint.model, api_base=endpoint.base_url, api_key=endpoint.api_key)
    return LiteLLMModel(endpoint.litellm_model, **endpoint.litellm_options)


class ToolCallingHarness(Harness):
    """Builds and asks a `ToolCallingAgent`."""

    framework = "smolagents"
    protocols = PROTOCOLS
    name = "smolagents ToolCallingAgent"
    gaps = gaps_of(name)
    agent_class: Any = ToolCallingAgent

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        return self.agent_class(tools, chat_model(endpoint), **{"verbosity_level": LogLevel.OFF, **options})

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return tool(function)

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        """smolagents takes no schema, so this copies the properties and fills in the keys that it demands."""
        inputs = {
            key: {"type": "any", "description": "", **node}
            | ({} if key in schema.get("required", ()) else {"nullable": True})
            for key, node in schema.get("properties", {}).items()
        }
        members = dict[str, Any](name=name, description=description, inputs=inputs, output_type="any")
        members |= {"forward": staticmethod(function), "skip_forward_signature_validation": True}
        return type("SchemaTool", (Tool,), members)()

    def ask(self, agent: Any, query: str) -> Any:
        return agent.run(query)


class CodeHarness(ToolCallingHarness):
    """Builds and asks a `CodeAgent`."""

    name = "smolagents CodeAgent"
    gaps = gaps_of(name)
    agent_class = CodeAgent

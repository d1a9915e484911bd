"""Strands' agent, for tests and the demo."""

from collections.abc import Callable, Iterable
from typing import Any

from strands import Agent, tool
from strands.models import BedrockModel
from strands.models.openai import OpenAIModel
from strands.tools import PythonAgentTool

from portact import BaseAction
from portact.testing import PROTOCOLS, Endpoint, Harness
from portact_adapters import gaps_of
from portact_adapters.strands.messages import text_of
from portact_adapters.strands.plugin import RepairToolCalls


def chat_model(endpoint: Endpoint) -> Any:
    """Strands' model for an endpoint."""
    address = {"base_url": endpoint.base_url, "api_key": endpoint.api_key}
    match endpoint.protocol:
        case "openai_responses":
            from strands.models.openai_responses import OpenAIResponsesModel

            return OpenAIResponsesModel(client_args=address, model_id=endpoint.model)
        case "anthropic":
            from strands.models.anthropic import AnthropicModel

            return AnthropicModel(client_args=address, model_id=endpoint.model, max_tokens=4096)
        case "gemini":
            from strands.models.gemini import GeminiModel

            client_args = {"api_key": endpoint.api_key, "http_options": {"base_url": endpoint.base_url}}
            return GeminiModel(client_args=client_args, model_id=endpoint.model)
        case "bedrock":
            from boto3 import Session  # type: ignore[import-untyped]

            session = Session(**endpoint.aws_options)
            return BedrockModel(boto_session=session, endpoint_url=endpoint.base_url, model_id=endpoint.model)
    return OpenAIModel(client_args=address, model_id=endpoint.model)


class StrandsHarness(Harness):
    """Builds and asks a Strands `Agent`."""

    framework = "strands"
    protocols = PROTOCOLS
    name = "Strands Agent"
    gaps = gaps_of(name)

    def agent(self, actions: Iterable[BaseAction], endpoint: Endpoint, **options: Any) -> Any:
        return super().agent(actions, endpoint, **{"plugins": [RepairToolCalls()], **options})

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        # Always with a model: the default is Bedrock's, which goes looking for AWS credentials.
        return Agent(chat_model(endpoint), tools=tools, **{"callback_handler": None, **options})

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return tool(function)

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        def run(use: Any, **_: Any) -> Any:
            content = [{"text": str(function(**use["input"]))}]
            return {"toolUseId": use["toolUseId"], "status": "success", "content": content}

        spec = {"name": name, "description": description, "inputSchema": {"json": schema}}
        return PythonAgentTool(name, spec, run)

    def ask(self, agent: Any, query: str) -> Any:
        return text_of(agent(query).message)

    async def aask(self, agent: Any, query: str) -> Any:
        return text_of((await agent.invoke_async(query)).message)

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {}

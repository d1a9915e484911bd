"""ADK's agent, for tests and the demo."""

from collections.abc import Callable, Iterable
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.models.google_llm import Gemini
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.adk.tools.function_tool import FunctionTool

from portact import BaseAction
from portact.testing import PROTOCOLS, Endpoint, Harness
from portact_adapters import gaps_of
from portact_adapters.google_adk.messages import text_of
from portact_adapters.google_adk.model import RepairingLiteLlm


def chat_model(endpoint: Endpoint, kind: type[LiteLlm] = LiteLlm) -> Any:
    """ADK's model for an endpoint. Chat Completions and Bedrock go through LiteLLM, in a model of `kind`."""
    address: dict[str, Any] = {"base_url": endpoint.base_url, "api_key": endpoint.api_key}
    match endpoint.protocol:
        case "openai_responses":
            from google.adk.integrations.openai import OpenAIResponsesLlm

            return OpenAIResponsesLlm(model=endpoint.model, **address)
        case "anthropic":
            from anthropic import AsyncAnthropic
            from google.adk.models.anthropic_llm import AnthropicLlm

            return AnthropicLlm(model=endpoint.model, client=AsyncAnthropic(**address))
        case "gemini":
            key = {"api_key": endpoint.api_key}
            return Gemini(model=endpoint.model, base_url=endpoint.base_url, client_kwargs=key)
    return kind(endpoint.litellm_model, **endpoint.litellm_options)


class GoogleADKHarness(Harness):
    """Builds and asks an `LlmAgent`."""

    framework = "google_adk"
    protocols = PROTOCOLS
    name = "Google ADK LlmAgent"
    gaps = gaps_of(name)

    def agent(self, actions: Iterable[BaseAction], endpoint: Endpoint, **options: Any) -> Any:
        options.setdefault("model", chat_model(endpoint, RepairingLiteLlm))
        return super().agent(actions, endpoint, **options)

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        return LlmAgent(tools=tools, **{"name": "agent", "model": chat_model(endpoint), **options})

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return FunctionTool(function)

    def ask(self, agent: Any, query: str) -> Any:
        return self.aask_and_wait(agent, query)  # `Runner.run` would start a new loop each time.

    async def aask(self, agent: Any, query: str) -> Any:
        events = await InMemoryRunner(agent, app_name="harness").run_debug(query, quiet=True)
        return text_of(events[-1].content)

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {}

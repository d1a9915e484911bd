"""LangChain's and LangGraph's agents, for tests and the demo."""

from collections.abc import Callable, Iterable
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import create_react_agent
from pydantic import SecretStr

from portact import BaseAction
from portact.testing import PROTOCOLS, Endpoint, Harness
from portact_adapters import gaps_of
from portact_adapters.langchain.messages import show_tool_media
from portact_adapters.langchain.middleware import RepairToolCalls


def chat_model(endpoint: Endpoint) -> Any:
    """LangChain's model for an endpoint. Each provider's is a package of its own."""
    named: dict[str, Any] = {"model": endpoint.model, "base_url": endpoint.base_url}
    key = SecretStr(endpoint.api_key)
    match endpoint.protocol:
        case "openai_responses":
            return ChatOpenAI(api_key=key, use_responses_api=True, **named)
        case "anthropic":
            from langchain_anthropic import ChatAnthropic

            return ChatAnthropic(api_key=key, **named)
        case "gemini":
            from langchain_google_genai import ChatGoogleGenerativeAI

            return ChatGoogleGenerativeAI(api_key=key, **named)
        case "bedrock":
            from langchain_aws import ChatBedrockConverse

            return ChatBedrockConverse(**named, **endpoint.aws_options)
    return ChatOpenAI(api_key=key, **named)


class LangGraphHarness(Harness):
    """The agent that `create_react_agent` builds."""

    framework = "langchain"
    protocols = PROTOCOLS
    name = "LangGraph create_react_agent"
    gaps = gaps_of(name)

    def agent(self, actions: Iterable[BaseAction], endpoint: Endpoint, **options: Any) -> Any:
        return super().agent(actions, endpoint, **{**self._recommended_options(), **options})

    def _recommended_options(self) -> dict[str, Any]:
        return {"prompt": lambda state: show_tool_media(state["messages"])}

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        return create_react_agent(chat_model(endpoint), tools, **options)

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return tool(function)

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        return StructuredTool(name=name, description=description, args_schema=schema, func=function)

    def ask(self, agent: Any, query: str) -> Any:
        return str(agent.invoke({"messages": [("user", query)]})["messages"][-1].text)

    async def aask(self, agent: Any, query: str) -> Any:
        return str((await agent.ainvoke({"messages": [("user", query)]}))["messages"][-1].text)

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"checkpointer": InMemorySaver()}, {"config": {"configurable": {"thread_id": "only"}}}

    def artifacts(self, native: Any) -> list[Any]:
        replies = [message for message in native["messages"] if isinstance(message, ToolMessage)]
        return [reply.artifact for reply in replies if reply.artifact is not None]


class LangChainHarness(LangGraphHarness):
    """The agent that `create_agent` builds."""

    name = "LangChain create_agent"
    gaps = gaps_of(name)

    def _recommended_options(self) -> dict[str, Any]:
        return {"middleware": [RepairToolCalls()]}

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        return create_agent(chat_model(endpoint), tools, **options)

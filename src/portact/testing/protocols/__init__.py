"""The five wire protocols, from the provider's side: each reads a request and writes a reply."""

from portact.testing.protocols.anthropic import AnthropicMessages
from portact.testing.protocols.base import Protocol
from portact.testing.protocols.bedrock import BedrockConverse
from portact.testing.protocols.gemini import Gemini
from portact.testing.protocols.openai import ChatCompletions
from portact.testing.protocols.openai_responses import Responses

BY_NAME: dict[str, Protocol] = {
    "openai": ChatCompletions(),
    "openai_responses": Responses(),
    "anthropic": AnthropicMessages(),
    "gemini": Gemini(),
    "bedrock": BedrockConverse(),
}


def protocol_of(path: str) -> str:
    """The name of the protocol that a URL's path belongs to. Any unknown path is Chat Completions."""
    return next((name for name, protocol in BY_NAME.items() if protocol.path.search(path)), "openai")

"""The attributes of the span of a request, a tool call or a run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from portact.text.rendering import render
from portact.text.secrets import masker
from portact.types.records import total

if TYPE_CHECKING:
    from portact.types.records import Step
    from portact.types.replies import Reply
    from portact.types.results import RunResult

Attributes = dict[str, Any]

_LONGEST_CONTENT = 50_000  # A collector drops a whole batch that is too large.

# Where the GenAI conventions name a provider otherwise than LiteLLM or genai-prices does.
_PROVIDER_NAMES = {
    **dict.fromkeys(["aws", "bedrock", "bedrock_converse"], "aws.bedrock"),
    **dict.fromkeys(["vertex_ai", "vertex_ai_beta"], "gcp.vertex_ai"),
    **dict.fromkeys(["xai", "x-ai"], "x_ai"),
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "watsonx": "ibm.watsonx.ai",
}


def of_model(operation: str, step: Step) -> Attributes:
    """The attributes that name an operation, and the model and the provider of a request."""
    labels = {"gen_ai.operation.name": operation, "gen_ai.request.model": step.model}
    prefix, slash, _ = step.model.partition("/")
    if provider := step.provider or (prefix if slash else None):
        labels["gen_ai.provider.name"] = _PROVIDER_NAMES.get(provider, provider)
    return labels


def of_reply(step: Step, reply: Reply) -> Attributes:
    """The attributes for a model's reply: its tokens and cost."""
    details = {
        "gen_ai.usage.input_tokens": step.usage.input_tokens,
        "gen_ai.usage.output_tokens": step.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": step.usage.cached_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": step.usage.cache_write_tokens or None,
        "gen_ai.usage.reasoning.output_tokens": step.usage.reasoning_tokens or None,
        "gen_ai.response.finish_reasons": [str(reply.finish_reason)] if reply.finish_reason else None,
        "gen_ai.response.model": reply.model,
        "portact.cost": step.usage.cost,
        "portact.usage.estimated": step.usage.estimated or None,
    }
    return {name: value for name, value in details.items() if value is not None}


def tokens_of(steps: Sequence[Step]) -> Iterator[tuple[Attributes, int]]:
    """A run's tokens for each model, under an operation that no framework's count of requests shares."""
    by_model: dict[tuple[str, str | None], list[Step]] = {}
    for step in steps:
        by_model.setdefault((step.model, step.provider), []).append(step)
    for group in by_model.values():
        usage, labels = total(step.usage for step in group), of_model("invoke_agent", group[0])
        yield labels | {"gen_ai.token.type": "input"}, usage.input_tokens
        yield labels | {"gen_ai.token.type": "output"}, usage.output_tokens


def of_result(result: RunResult) -> Attributes:
    """The attributes for a run's result. Under `gen_ai.usage`, backends would count its tokens twice."""
    usage = result.usage
    details: Attributes = {
        "portact.status": result.status,
        "portact.requests": usage.requests,
        "portact.tokens": usage.tokens,
    }
    if usage.cost is not None:
        details["portact.total_cost"] = usage.cost
    if result.stop_reason is not None:
        details["portact.stop_reason"] = result.stop_reason
    if result.status == "fallback":
        details["portact.fallback"] = result.attempts[-1].agent
    return details


def content(value: Any) -> str:
    """A value as text for a span: masked, and cut to length."""
    return masker()(render(value))[:_LONGEST_CONTENT]


def message(role: str, text: Any, calls: Iterable[tuple[str, Any]] = ()) -> str:
    """A message in the JSON form of the GenAI conventions."""
    parts = [{"type": "text", "content": content(text)}] if text not in (None, "") else []
    parts += [{"type": "tool_call", "name": name, "arguments": content(given)} for name, given in calls]
    return render([{"role": role, "parts": parts}])

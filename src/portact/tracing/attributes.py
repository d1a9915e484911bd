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


def of_model(operation: str, model: str) -> Attributes:
    """The attributes that name an operation and its model."""
    labels = {"gen_ai.operation.name": operation, "gen_ai.request.model": model}
    if "/" in model:
        labels["gen_ai.provider.name"] = model.partition("/")[0]
    return labels


def of_reply(step: Step, reply: Reply) -> Attributes:
    """The attributes for a model's reply: its tokens and cost."""
    details = {
        "gen_ai.usage.input_tokens": step.usage.input_tokens,
        "gen_ai.usage.output_tokens": step.usage.output_tokens,
        "gen_ai.response.model": reply.model,
        "portact.cost": step.usage.cost,
        "portact.usage.estimated": step.usage.estimated or None,
    }
    return {name: value for name, value in details.items() if value is not None}


def tokens_of(steps: Sequence[Step]) -> Iterator[tuple[Attributes, int]]:
    """A run's tokens for each model, under an operation that no framework's count of requests shares."""
    for model in dict.fromkeys(step.model for step in steps):
        usage = total(step.usage for step in steps if step.model == model)
        labels = of_model("invoke_agent", model)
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

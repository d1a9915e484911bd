"""What a span says of a request, a tool call or a run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from portact.core.rendering import render
from portact.core.secrets import masker

if TYPE_CHECKING:
    from portact.agents.result import RunResult
    from portact.core.metering import Reply
    from portact.core.records import Step

Attributes = dict[str, Any]

_LONGEST_CONTENT = 50_000  # A collector drops a whole batch that is too large.


def of_model(operation: str, model: str) -> Attributes:
    labels = {"gen_ai.operation.name": operation, "gen_ai.request.model": model}
    if "/" in model:
        labels["gen_ai.provider.name"] = model.partition("/")[0]
    return labels


def of_reply(step: Step, reply: Reply) -> Attributes:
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
    counts: dict[str, tuple[int, int]] = {}  # Not `total`: every traced run would pay to build its `Usage`.
    for step in steps:
        sent, received = counts.get(step.model, (0, 0))
        counts[step.model] = sent + step.usage.input_tokens, received + step.usage.output_tokens
    for model, (sent, received) in counts.items():
        labels = of_model("invoke_agent", model)
        yield labels | {"gen_ai.token.type": "input"}, sent
        yield labels | {"gen_ai.token.type": "output"}, received


def of_result(result: RunResult) -> Attributes:
    """The totals are not under `gen_ai.usage`, where backends would add them to those of the requests."""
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
    return masker()(render(value))[:_LONGEST_CONTENT]


def message(role: str, text: Any, calls: Iterable[tuple[str, Any]] = ()) -> str:
    parts = [{"type": "text", "content": content(text)}] if text not in (None, "") else []
    parts += [{"type": "tool_call", "name": name, "arguments": content(given)} for name, given in calls]
    return render([{"role": role, "parts": parts}])

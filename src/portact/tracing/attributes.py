"""What a span says of a request, a tool call or a run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from portact.core.records import total
from portact.core.rendering import render
from portact.core.secrets import masker

if TYPE_CHECKING:
    from portact.agents.result import RunResult
    from portact.core.metering import Reply
    from portact.core.records import Step

Attributes = dict[str, Any]

_LONGEST_CONTENT = 50_000  # A collector drops a whole batch that is too large.


def of_request(model: str) -> Attributes:
    provider, slash, _ = model.partition("/")
    known = {"gen_ai.provider.name": provider} if slash else {}
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": model, **known}


def of_reply(step: Step, reply: Reply) -> Attributes:
    return _present(
        {
            "gen_ai.usage.input_tokens": step.usage.input_tokens,
            "gen_ai.usage.output_tokens": step.usage.output_tokens,
            "gen_ai.response.model": reply.model,
            "portact.cost": step.usage.cost,
            "portact.usage.estimated": step.usage.estimated or None,
        }
    )


def tokens_of(steps: Sequence[Step]) -> Iterator[tuple[Attributes, int]]:
    """A run's tokens for each model, under an operation that no framework's count of requests shares."""
    for model in {step.model for step in steps}:
        labels = of_request(model) | {"gen_ai.operation.name": "invoke_agent"}
        usage = total([step.usage for step in steps if step.model == model])
        yield labels | {"gen_ai.token.type": "input"}, usage.input_tokens
        yield labels | {"gen_ai.token.type": "output"}, usage.output_tokens


def of_result(result: RunResult) -> Attributes:
    """The totals are not under `gen_ai.usage`, where backends would add them to those of the requests."""
    return _present(
        {
            "portact.status": result.status,
            "portact.stop_reason": result.stop_reason,
            "portact.fallback": result.attempts[-1].agent if result.status == "fallback" else None,
            "portact.requests": result.usage.requests,
            "portact.tokens": result.usage.tokens,
            "portact.total_cost": result.usage.cost,
        }
    )


def content(value: Any) -> str:
    return masker()(render(value))[:_LONGEST_CONTENT]


def message(role: str, text: Any, calls: Iterable[tuple[str, Any]] = ()) -> str:
    parts = [{"type": "text", "content": content(text)}] if text not in (None, "") else []
    parts += [{"type": "tool_call", "name": name, "arguments": content(given)} for name, given in calls]
    return render([{"role": role, "parts": parts}])


def _present(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}

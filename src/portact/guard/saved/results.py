"""A `RunResult` as a store entry, for whoever sends the same request again."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from portact.errors import AgentStopped, DataError
from portact.run.budget import Budget, Limits
from portact.run.state import RunState
from portact.stores.codec import LenientCodec
from portact.types.records import PendingApproval, Usage
from portact.types.results import Attempt, RunResult, usage_of


def result_to_data(result: RunResult) -> dict[str, Any]:
    """The result as JSON data. It lacks `native`, and of an error it keeps only a summary."""
    state = RunState(
        budget=Budget(Limits()), steps=result.steps, tool_calls=result.tool_calls, artifacts=result.artifacts
    )
    fields = {
        "status": result.status,
        "output": result.output,
        "stop_reason": result.stop_reason,
        "error": error_summary(result.error),
        "attempts": [attempt_to_data(attempt) for attempt in result.attempts],
        "approvals": [asdict(approval) for approval in result.approvals],
        "token": result.token,
        "learned": result.learned,
        "messages": result.messages,
    }
    return {"fields": LenientCodec().to_data(fields), "state": state.to_data()}


def result_from_data(data: Mapping[str, Any], output_type: Any = None) -> RunResult:
    """Read what `result_to_data` gave. An answer that fits `output_type` is of that type again."""
    try:
        fields, state = LenientCodec().from_data(data["fields"]), RunState.from_data(data["state"])
        attempts = [attempt_from_data(attempt) for attempt in fields["attempts"]]
        return RunResult(
            status=fields["status"],
            output=_typed(fields["output"], output_type),
            stop_reason=fields["stop_reason"],
            error=fields["error"] and AgentStopped(fields["error"]),
            steps=state.steps,
            tool_calls=state.tool_calls,
            attempts=attempts,
            usage=usage_of(state.steps, attempts),
            artifacts=state.artifacts,
            approvals=[PendingApproval(**approval) for approval in fields["approvals"]],
            token=fields["token"],
            learned=fields.get("learned", False),
            _messages=partial(list, fields["messages"]),
        )
    except (LookupError, TypeError) as error:
        raise DataError(f"This is not a saved result: {error}.") from None


def attempt_to_data(attempt: Attempt) -> dict[str, Any]:
    """The attempt as JSON data."""
    return vars(attempt) | {"error": error_summary(attempt.error), "usage": asdict(attempt.usage)}


def attempt_from_data(data: dict[str, Any]) -> Attempt:
    """Read what `attempt_to_data` gave."""
    error = data["error"] and AgentStopped(data["error"])
    fields: dict[str, Any] = data | {"error": error, "usage": Usage(**data["usage"])}
    return Attempt(**fields)


def error_summary(error: BaseException | None) -> str | None:
    """What may be logged or stored of an error. A provider's message may quote a key, so only ours are."""
    if error is None:
        return None
    return str(error) if isinstance(error, AgentStopped) else type(error).__name__


def _typed(output: Any, output_type: Any) -> Any:
    if output_type is not None and output is not None:
        with suppress(Exception):  # A fallback may have given another type.
            return TypeAdapter(output_type).validate_python(output)
    return output

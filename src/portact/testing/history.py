"""The rules by which a provider refuses a conversation."""

from __future__ import annotations

from collections.abc import Iterator

from portact.testing.protocols import BY_NAME
from portact.testing.script import Request


def history_faults(request: Request) -> Iterator[str]:
    """Each reason for which the provider of this request's protocol would refuse its conversation."""
    waiting: list[str] = []
    for message in request.messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") in waiting:
                waiting.remove(message["tool_call_id"])
            else:
                yield f"The result for {message.get('tool_call_id')!r} follows no call that waits for it."
            continue
        # In the Responses protocol, other items may stand between a call and its result.
        if request.protocol != "openai_responses":
            yield from _unanswered(waiting)
            waiting = []
        waiting += [call.get("id") for call in message.get("tool_calls") or ()]
    yield from _unanswered(waiting)
    yield from BY_NAME[request.protocol].faults(request.body, request.path)


def _unanswered(call_ids: list[str]) -> Iterator[str]:
    return (f"The call {call_id!r} is not followed by its result." for call_id in call_ids)

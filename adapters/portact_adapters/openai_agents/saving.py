"""Continuing a run from what was saved: the SDK's session, and its own pause."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agents import RunState

from portact.adapter import Message, Question, fresh_call_id
from portact.adapter.values import render
from portact.policies import Decision
from portact_adapters.openai_agents.items import read_items


async def continue_in_session(session: Any, question: Question) -> Question:
    """The question for a session that may hold the query already, with results that are out of date."""
    items = await session.get_items()
    ids = {message.call_id for message in question.progress}
    end = len(items)
    for start in reversed([index for index, item in enumerate(items) if item.get("role") == "user"]):
        query, *rest = read_items(items[start:end])
        is_same_run = not rest or any(call.id in ids for message in rest for call in message.calls)
        if query.text != question.query or not is_same_run:
            end = start
        elif end < len(items):  # Newer messages are never removed, so the query is put again after them.
            return replace(question, history=(), progress=_with_fresh_ids(question))
        else:
            for _ in items[start:]:
                await session.pop_item()
            return replace(question, history=())  # The session took the history with the query.
    return question


def _with_fresh_ids(question: Question) -> list[Message]:
    ids = {call.id: fresh_call_id() for message in question.progress for call in message.calls}
    return [
        replace(
            message,
            calls=tuple(replace(call, id=ids[call.id]) for call in message.calls),
            call_id=ids.get(message.call_id),
            provider_data=None,
        )
        for message in question.progress
    ]


def state_as_data(state: RunState[Any]) -> Any:
    """A paused state as JSON data, without the run's context, which is the caller's `deps`."""
    return _without_context(state.to_json(context_serializer=lambda context: {}))


def _without_context(data: Any) -> Any:
    """The SDK writes out a context that is a mapping, also in the state of an agent used as a tool."""
    if isinstance(data, list):
        return list(map(_without_context, data))
    if not isinstance(data, dict):
        return data
    if {"context", "approvals"} <= data.keys():
        data = {**data, "context": {}}
    return {key: _without_context(value) for key, value in data.items()}


def decide(state: RunState[Any], answers: Mapping[str, Any]) -> None:
    """Apply a person's answers. The SDK cannot change a call, so an edited one is refused."""
    for asked in state.get_interruptions():
        answer = answers.get(asked.call_id or "")
        if not isinstance(answer, Decision):
            answer = Decision(answer is True)
        if answer.approved and answer.arguments:
            advice = f"Not run. Call it again with these arguments changed: {render(answer.arguments)}"
            state.reject(asked, rejection_message=advice)
        elif answer.approved:
            state.approve(asked)
        else:
            state.reject(asked, rejection_message=answer.reason)

"""The session of a guarded run: a fresh one that holds the history, or one that the caller names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from google.adk.events import Event
from google.adk.runners import Runner
from google.adk.sessions import Session
from google.genai import types

from portact.adapter.driver import said
from portact.types.records import INTERRUPTED
from portact_adapters.google_adk.reporter import text_of


async def open_session(
    runner: Runner, user_id: str, session_id: str | None, history: Sequence[Any]
) -> Session:
    """A session that exists has its own history."""
    service, app = runner.session_service, runner.app_name
    if session_id and (
        found := await service.get_session(app_name=app, user_id=user_id, session_id=session_id)
    ):
        return found
    session = await service.create_session(app_name=app, user_id=user_id, session_id=session_id)
    for event in filter(None, (_event(message, runner.agent.name) for message in history)):
        await service.append_event(session, event)
    return session


async def close_session(runner: Runner, session: Session, query: str, answer: str | None) -> None:
    """Answer every open call, and add the answer that the user was given instead."""
    answered = {result.id for event in session.events for result in event.get_function_responses()}
    ending = [
        Event(author=event.author, branch=event.branch, content=types.Content(role="user", parts=parts))
        for event in session.events
        if (parts := [_cut_short(call) for call in event.get_function_calls() if call.id not in answered])
    ]
    if answer is not None:
        asked = [text_of(event.content) for event in session.events if event.author == "user"]
        if asked[-1:] != [query]:  # The agent was never started.
            ending.append(Event(author="user", content=types.UserContent(query)))
        ending.append(Event(author=runner.agent.name, content=types.ModelContent(answer)))
    for event in ending:
        await runner.session_service.append_event(session, event)


def plain(message: Any) -> list[Any]:
    content = message.content if isinstance(message, Event) else message
    if content is not None and not isinstance(content, types.Content):
        return [message]
    if content is None or not (text := text_of(content)):
        return []
    return [{"role": "assistant" if content.role == "model" else "user", "content": text}]


def _event(message: Any, agent: str) -> Event | None:
    if isinstance(message, Event):
        return message
    if isinstance(message, Mapping):
        role, text = said(message)
        if not text:
            return None
        message = types.ModelContent(text) if role == "assistant" else types.UserContent(text)
    return Event(author=agent if message.role == "model" else "user", content=message)


def _cut_short(call: types.FunctionCall) -> types.Part:
    return types.Part(
        function_response=types.FunctionResponse(id=call.id, name=call.name, response={"error": INTERRUPTED})
    )

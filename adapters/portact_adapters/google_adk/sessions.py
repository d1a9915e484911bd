"""Reads the events of an ADK session: its conversation, its open calls, and where a request left off."""

from google.adk.events import Event
from google.genai import types

from portact.adapter import Message, Question
from portact.adapter.values import WAITING
from portact_adapters.google_adk.messages import text_of, to_messages, unwrapped


def conversation(events: list[Event]) -> list[Message]:
    """The events as messages. As in ADK, a call's later result replaces its earlier one."""
    messages: list[Message] = []
    result_index: dict[str | None, int] = {}
    for message in (each for event in events if event.content for each in to_messages(event.content)):
        for call in message.calls:
            result_index.pop(call.id, None)
        if message.role == "tool" and message.call_id in result_index:
            messages[result_index[message.call_id]] = message
        elif message.role == "tool":
            result_index[message.call_id] = len(messages)
            messages.append(message)
        elif message.content or message.calls:
            messages.append(message)
    return messages


def open_calls(events: list[Event]) -> list[tuple[Event, types.FunctionCall]]:
    """Each call that has no result, with its event."""
    answered = {result.id for event in events for result in event.get_function_responses()}
    return [
        (event, call) for event in events for call in event.get_function_calls() if call.id not in answered
    ]


def earlier_events(events: list[Event], question: Question) -> list[Event]:
    """The events of the invocation that has already started on `question`, if the session holds it."""
    if not question.is_continued:
        return []
    asked = [event for event in events if event.author == "user" and text_of(event.content) == question.query]
    if not question.progress:
        return [event for event in asked if event is events[-1]]
    first = question.progress[0].calls[0]
    found = [
        event.invocation_id
        for event in events
        if event.invocation_id
        and any((call.id, call.name) == (first.id, first.name) for call in event.get_function_calls())
    ]
    # A model may use an id again, so the query decides. A plugin may have rewritten that, however.
    asked_in = {event.invocation_id for event in asked}
    found = [each for each in found if each in asked_in] or found
    return [event for event in events if event.invocation_id in found[-1:]]


def final_results(earlier: list[Event], progress: list[Event]) -> list[Event]:
    """The results in `progress` of the calls for which `earlier` has none yet, in an event for each turn."""
    asked_in = {call.id: event for event in earlier for call in event.get_function_calls()}
    stored = {each.id: each.response for event in earlier for each in event.get_function_responses()}
    unfinished = {each for each in asked_in if each not in stored or unwrapped(stored[each]) == WAITING}
    events = []
    for event in progress:
        results = event.get_function_responses()
        if any(result.id in unfinished for result in results) or event is progress[-1]:
            # What the session has is kept, as the application's callbacks may have changed it.
            results = [each for each in results if each.id in unfinished] or _last_result(earlier)
            source = asked_in[results[0].id]
            content = types.UserContent([types.Part(function_response=each) for each in results])
            place = source.model_dump(include={"author", "branch", "invocation_id"})
            events.append(Event(content=content, **place))
    return events


def _last_result(events: list[Event]) -> list[types.FunctionResponse]:
    return [result for event in events for result in event.get_function_responses()][-1:]

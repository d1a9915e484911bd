"""Works out the messages of a saved thread when a request starts or continues on it."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import pairwise

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from portact.adapter import Message, Question
from portact.adapter.values import INTERRUPTED, as_dict
from portact_adapters.langchain.messages import calls_in, to_native


def with_calls_answered(messages: Sequence[BaseMessage], text: str = INTERRUPTED) -> list[BaseMessage]:
    """`messages`, with `text` as the result of each call that has none. Providers refuse such a call."""
    answered: list[BaseMessage] = []
    for first, *results in _exchanges(messages):
        ids = {result.tool_call_id for result in results if isinstance(result, ToolMessage)}
        answered += [first, *results]
        answered += [
            ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")
            for call in calls_in(first)
            if call["id"] not in ids
        ]
    return answered


def continued(saved: list[BaseMessage], question: Question) -> list[BaseMessage] | None:
    """The thread with the question's own turn up to date, or `None` if it does not hold that turn.

    If newer turns have come meanwhile, this one moves behind them, as the model's next reply belongs to it.
    """
    if (inside := _position(saved, question)) is None:
        return None
    queries = [index for index, message in enumerate(saved) if isinstance(message, HumanMessage)]
    start = max((index for index in queries if index <= inside), default=0)
    end = min((index for index in queries if index > inside), default=len(saved))
    return [*saved[:start], *saved[end:], *_updated(saved[start:end], question.progress)]


def _position(saved: list[BaseMessage], question: Question) -> int | None:
    """The index of a message in the question's turn. Middleware may have summarized or redacted the query."""
    made = {call.id: call for message in question.progress for call in message.calls}
    for index in reversed(range(len(saved)) if question.is_continued else ()):
        for call in calls_in(saved[index]):
            own = made.get(call["id"])
            if own and (own.name, as_dict(own.arguments)) == (call["name"], as_dict(call["args"])):
                return index
    for index in reversed(range(len(saved))):  # A worker may have died before any call ended.
        if not calls_in(saved[index]):
            is_query = isinstance(saved[index], HumanMessage) and saved[index].text == question.query
            return index if is_query and (question.is_continued or not question.media) else None
    return None


def _updated(turn: list[BaseMessage], progress: Sequence[Message]) -> list[BaseMessage]:
    """`turn` with each call's final result, and then the calls of `progress` that came after it."""
    finals: defaultdict[str | None, deque[int]] = defaultdict(deque)
    for index, message in enumerate(progress):
        if message.role == "tool":
            finals[message.call_id].append(index)
    updated: list[BaseMessage] = []
    reached = 0
    for first, *saved in _exchanges(turn):
        results = {result.tool_call_id: result for result in saved if isinstance(result, ToolMessage)}
        for call in calls_in(first):
            if not finals[call["id"]]:
                continue
            index = finals[call["id"]].popleft()
            reached = max(reached, index + 1)
            # A call that waits has an error for its result. Any other result is kept as the graph left it.
            if call["id"] not in results or results[call["id"]].status == "error":
                final = to_native(progress[index])
                assert isinstance(final, ToolMessage)
                final.name = call["name"]
                results[call["id"]] = final
        if results or not calls_in(first):  # Otherwise no call of this reply was started.
            updated += [first, *results.values()]
    while updated and isinstance(updated[-1], AIMessage):
        updated.pop()
    later = next((index for index in range(reached, len(progress)) if progress[index].calls), len(progress))
    return [*updated, *map(to_native, progress[later:])]


def _exchanges(messages: Sequence[BaseMessage]) -> list[Sequence[BaseMessage]]:
    """`messages` in groups: each message with the tool results that follow it."""
    starts = [index for index, each in enumerate(messages) if index == 0 or not isinstance(each, ToolMessage)]
    return [messages[start:end] for start, end in pairwise([*starts, len(messages)])]

"""Conversations, kept on the server. The page never sends history, so it cannot forge a tool's result."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any
from uuid import uuid4

from portact import RunResult
from portact.stores import Store

KEEP_SECONDS = 7 * 86_400
MOST_REQUESTS = 100
_LOCK_SECONDS = 5


class Refused(Exception):
    """A request does not fit the state of its conversation. The text is for the customer."""


@dataclass
class Conversation:
    """One customer's conversation, as JSON data.

    Attributes:
        messages: The latest `result.messages`, which any framework takes as `history`.
        token: The token of the pause that waits for a decision.
        unfinished: The body of a request that has no result yet. After a reload, the page sends it again.
        request_ids: The id of each message so far.
        fallbacks: The positions in `messages` of the answers that a fallback gave.
    """

    messages: list[dict[str, Any]] = field(default_factory=list)
    token: str | None = None
    unfinished: dict[str, Any] | None = None
    request_ids: list[str] = field(default_factory=list)
    fallbacks: list[int] = field(default_factory=list)

    def transcript(self) -> list[dict[str, Any]]:
        """What the page shows: what each side said, and each tool call with its result."""
        entries, calls = [], {}
        for position, message in enumerate(self.messages):
            text = message.get("content")
            if message["role"] == "tool":
                calls[message["tool_call_id"]]["result"] = text
            elif text:
                kind = "fallback" if position in self.fallbacks else message["role"]
                entries.append({"kind": kind, "text": text})
            for call in message.get("tool_calls") or ():
                calls[call["id"]] = {"kind": "tool", **call["function"]}
                entries.append(calls[call["id"]])
        return entries


class SavedConversation:
    """One conversation in the store. It takes one request at a time, on any number of workers."""

    def __init__(self, store: Store, key: str) -> None:
        self._store, self._key = store, f"chat:conversation:{key}"

    def load(self) -> Conversation:
        """The conversation, which is empty if it is new or has expired."""
        return Conversation(**self._store.get(self._key) or {})

    def begin_message(self, body: dict[str, Any]) -> Conversation:
        """Note that a message is being answered. The latest one may be sent again."""
        with self._editing() as conversation:
            _begin(conversation, body)
            # An older request's stored result holds older messages, and must not replace these.
            if body["request_id"] in conversation.request_ids[:-1]:
                raise Refused("That message has been answered already.")
            if body["request_id"] not in conversation.request_ids:
                if len(conversation.request_ids) >= MOST_REQUESTS:
                    raise Refused(f"A conversation holds {MOST_REQUESTS} messages. Please start a new one.")
                conversation.request_ids.append(body["request_id"])
        return conversation

    def begin_decision(self, body: dict[str, Any]) -> None:
        """Note that the conversation's pause is being resumed."""
        with self._editing() as conversation:
            _begin(conversation, body)
            if body["token"] != conversation.token:
                raise Refused("That approval is no longer open.")

    def finish(self, body: dict[str, Any], result: RunResult | None) -> None:
        """Keep the result of a request, if it has one, and let the next request begin."""
        with self._editing() as conversation:
            if conversation.unfinished != body:  # It was sent twice, and the other one finished first.
                return
            conversation.unfinished = None
            if result is not None:
                conversation.messages, conversation.token = result.messages, result.token
                if result.status == "fallback":
                    conversation.fallbacks = sorted({*conversation.fallbacks, len(result.messages) - 1})

    @contextmanager
    def _editing(self) -> Iterator[Conversation]:
        lock, holder = f"{self._key}:lock", uuid4().hex
        while self._store.lease(lock, holder, 1, _LOCK_SECONDS):
            time.sleep(0.02)
        try:
            conversation = self.load()
            yield conversation
            self._store.set(self._key, asdict(conversation), KEEP_SECONDS)
        finally:
            self._store.release(lock, holder)


def _begin(conversation: Conversation, body: dict[str, Any]) -> None:
    if conversation.unfinished not in (None, body):
        raise Refused("An earlier request has not finished yet.")
    conversation.unfinished = body

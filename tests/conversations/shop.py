"""What the tests of conversations share: actions that count their effects, a store, and a strict model."""

from base64 import b64decode
from uuid import uuid4

from pydantic import Field

from portact import LLM, ActionContext, Media, ReActAgent, action
from portact.stores import MemoryStore, Store, StoreUnavailable
from portact.stores.codec import decode, encode
from portact.testing import Reply, say

PHOTO = Media(
    b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"),
    "image/png",
)
"""One red pixel."""


class Killed(BaseException):
    """Stands for the death of a worker."""


class JsonStore(Store):
    """Keeps each value as text, as a server does. It counts operations, and can be made to fail."""

    remote = False

    def __init__(self):
        self._memory = MemoryStore()
        self.operations, self.texts, self.is_down = [], [], False

    def _note(self, operation):
        if self.is_down:
            raise StoreUnavailable("The store is down.")
        self.operations.append(operation)

    def _text(self, value):
        self.texts.append(encode(value))
        return self.texts[-1]

    def get(self, key):
        self._note("get")
        text = self._memory.get(key)
        return text and decode(text)

    def set(self, key, value, ttl, *, size=None):
        self._note("set")
        self._memory.set(key, self._text(value), ttl)

    def add(self, key, value, ttl):
        self._note("add")
        return self._memory.add(key, self._text(value), ttl)

    def lease(self, key, holder, limit, ttl):
        self._note("lease")
        return self._memory.lease(key, holder, limit, ttl)

    def release(self, key, holder):
        self._memory.release(key, holder)

    def delete(self, key):
        self._memory.delete(key)


class DyingStore(JsonStore):
    """From its nth write on, it acts as if its worker had died: nothing is written, and nothing goes on."""

    writes_left = None

    def _text(self, value):
        if self.writes_left is not None:
            self.writes_left -= 1
            if self.writes_left < 0:
                raise Killed
        return super()._text(value)


class Shop:
    """Three actions, and a list of their effects."""

    def __init__(self):
        self.effects, self.deps, self.tickets = [], [], []
        self.after_effect = lambda name: None

        @action(read_only=True)
        def look_up(order: int) -> str:
            """Look an order up."""
            return f"order {order} is open"

        @action
        def email(text: str) -> str:
            """Send a mail."""
            self.effects.append(("email", text))
            self.after_effect("email")
            return f"sent as mail {len(self.effects)}"

        @action(requires_approval=True)
        def refund(
            order: int, context: ActionContext, ticket: str = Field(default_factory=lambda: uuid4().hex)
        ) -> str:
            """Refund an order."""
            self.effects.append(("refund", order))
            self.deps.append(context.deps)
            self.tickets.append(ticket)
            self.after_effect("refund")
            return f"refunded order {order}"

        self.look_up, self.email, self.refund = self.actions = [look_up, email, refund]


def llm_for(model):
    return LLM("openai/gpt-4o", api_base=model.base_url, api_key="unused", retries=0)


def own_agent(actions, model, **options):
    return ReActAgent(llm_for(model), actions, **options)


def is_valid(messages):
    """Whether each call is answered at once and only once, as OpenAI and Anthropic demand."""
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return False
            waiting.discard(message["tool_call_id"])
        elif waiting:
            return False
        else:
            waiting = {each["id"] for each in message.get("tool_calls") or ()}
    return not waiting


def in_turns(*turns):
    """A model with no memory. It gives the turn after those whose results it sees, and then repeats them."""

    def script(request):
        if not is_valid(request.messages):
            return Reply(status=400, text="a tool call has no result")
        seen = len(request.results)
        for turn in turns:
            if seen <= 0:
                return turn
            seen -= len(turn.calls)
        return say(" | ".join(request.results))

    return script

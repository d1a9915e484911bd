"""A guarded Pydantic AI agent behind FastAPI, streaming its answer as server-sent events.

    export OPENAI_API_KEY=... REDIS_URL=redis://127.0.0.1:6379/0
    uvicorn examples.service:app --workers 4
    curl -N 127.0.0.1:8000/ask -H 'Content-Type: application/json' -d '{"query": "Where is order 42?"}'

The workers share the breaker, the cache and the rate limit through Redis. The service checks no
credentials, so put your own in front of it. `python -m benchmarks.load` runs it on a scripted model.
"""

import json
import os
from collections.abc import AsyncIterator
from contextlib import aclosing

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from pydantic_ai import Agent

from portact import CircuitBreaker, Route, RouterAgent, SafeReactAgent, action, events
from portact.stores import RedisStore

TIMEOUT = float(os.environ.get("AGENT_TIMEOUT", "10"))
FALLBACK_TIMEOUT = TIMEOUT / 2
DEPOTS = ("Lyon", "Porto", "Turin")

store = RedisStore(os.environ.get("REDIS_URL", "redis://127.0.0.1:6379/0"))


@action(read_only=True, store=store, cache_ttl=30, cache_scope="everyone", rate_limit="500/second")
async def track_order(number: int) -> str:
    """Say where an order is.

    Args:
        number: The order's number.
    """
    return f"Order {number} is in {DEPOTS[number % len(DEPOTS)]}."  # Your own lookup goes here.


agent = Agent(
    os.environ.get("AGENT_MODEL", "openai-chat:gpt-4o"),
    instructions="You help customers to find their orders.",
    tools=[track_order.as_pydantic_ai_tool()],
)
router = RouterAgent(
    [Route(track_order, match=r"(?i)order (?P<number>\d+)")],
    default="Sorry, I can't answer that right now.",
)
guarded = SafeReactAgent(
    agent,
    max_steps=5,
    timeout=TIMEOUT,
    fallback=router,
    fallback_timeout=FALLBACK_TIMEOUT,
    breaker=CircuitBreaker(failures=50, reset_after=10, store=store, name="orders"),
)
app = FastAPI(title="Orders")


class Question(BaseModel):
    query: str = Field(min_length=1, max_length=4000)


@app.post("/ask")
async def ask(question: Question) -> StreamingResponse:
    """Send `text` as it arrives, `reset` when the text so far is to be discarded, and last `done`."""
    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(answer(question.query), media_type="text/event-stream", headers=unbuffered)


async def answer(query: str) -> AsyncIterator[str]:
    # A client that leaves closes the stream, and that stops the run.
    async with aclosing(guarded.astream(query)) as stream:
        async for event in stream:
            match event:
                case events.TextArrived(text):
                    yield sse("text", text=text)
                case events.ModelRequested(depth=0) | events.FallbackStarted(depth=0):
                    yield sse("reset")
                case events.Finished(result):
                    # The error stays on the server: a provider's message is not for customers.
                    yield sse("done", status=result.status, reason=result.stop_reason, answer=result.output)


def sse(name: str, **data: object) -> str:
    """As JSON on one line, so that no text of a model's can pose as another event."""
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"

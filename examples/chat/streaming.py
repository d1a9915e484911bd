"""A run's events as server-sent events."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing

from fastapi.responses import StreamingResponse

from portact import RequestConflict, ResumeError, RunResult, events
from portact.stores import StoreUnavailable

Events = AsyncGenerator[events.Event, None]
Finish = Callable[[RunResult | None], None]

STORE_IS_DOWN = "Conversations cannot be reached right now. Please try again."


def stream_response(run: Events, finish: Finish) -> StreamingResponse:
    """Send `text`, `reset` and `progress` as they happen. The last event is `done` or `error`.

    Args:
        finish: Is given the result before `done` is sent, or `None` if the guard refuses the request.
    """
    return StreamingResponse(
        _relay(run, finish), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
    )


async def _relay(run: Events, finish: Finish) -> AsyncIterator[str]:
    try:
        # A client that leaves closes the stream, and that stops the run. Sent again, it repeats no effect.
        async with aclosing(run):
            async for event in run:
                if isinstance(event, events.Finished):
                    await asyncio.to_thread(finish, event.result)
                if text := _translate(event):
                    yield text
    except RequestConflict:
        await asyncio.to_thread(finish, None)
        yield sse("error", detail="That request_id belongs to another message.")
    except ResumeError:
        await asyncio.to_thread(finish, None)
        yield sse("error", detail="That approval has expired. Please ask again.")
    except StoreUnavailable:
        yield sse("error", detail=STORE_IS_DOWN)


def _translate(event: events.Event) -> str | None:
    match event:
        case events.TextArrived(text, depth=0):
            return sse("text", text=text)
        case events.ModelRequested(depth=0) | events.FallbackStarted(depth=0):
            return sse("reset")  # The text so far is not the answer.
        case events.ToolStarted(call):
            return sse("progress", id=call.id, tool=call.name, message="Started")
        case events.ToolProgress(call, message, done, total):
            return sse("progress", id=call.id, tool=call.name, message=message, done=done, total=total)
        case events.ToolEnded(call):
            return sse("progress", id=call.id, tool=call.name, message=call.status, done=1, total=1)
        case events.Finished(result):
            # The error stays on the server: a provider's message is not for customers.
            answer = result.output if isinstance(result.output, str) else None
            return sse("done", status=result.status, reason=result.stop_reason, answer=answer)
    return None


def sse(name: str, **data: object) -> str:
    """One event. Its data is JSON on one line, so that no text of a model's can pose as another event."""
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"

"""The example's agent with no guard, served in the same way, to compare with."""

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from pydantic_ai import AgentRunResultEvent
from pydantic_ai.messages import PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta

from examples.service import Question, agent, sse

app = FastAPI()


@app.post("/ask")
async def ask(question: Question):
    return StreamingResponse(answer(question.query), media_type="text/event-stream")


async def answer(query):
    try:
        async with agent.run_stream_events(query) as stream:
            async for event in stream:
                match event:
                    case PartStartEvent(part=TextPart(content=text)):
                        yield sse("reset") + sse("text", text=text)
                    case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                        yield sse("text", text=text)
                    case AgentRunResultEvent(result=result):
                        yield sse("done", status="answered", reason=None, answer=result.output)
    except Exception:
        yield sse("done", status="failed", reason="error", answer=None)

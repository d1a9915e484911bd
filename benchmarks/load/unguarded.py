"""The example's agent with no guard, served in the same way, to compare with. It saves nothing."""

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from pydantic_ai import AgentRunResultEvent
from pydantic_ai.messages import PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta

from examples.chat.agents import pydantic_ai_agent
from examples.chat.app import CONVERSATION, CurrentShop, Message
from examples.chat.settings import Settings
from examples.chat.shop import build_actions
from examples.chat.streaming import sse
from portact.testing import Endpoint


def create_app():
    settings, app = Settings.from_environment(), FastAPI()
    model = Endpoint(base_url=settings.base_url, api_key=settings.api_key, model=settings.model)
    agent = pydantic_ai_agent(model, build_actions(settings.open_store()))

    @app.post(f"/api{CONVERSATION}/messages")
    async def send(shop: CurrentShop, message: Message):
        return StreamingResponse(answer(agent, message.text, shop), media_type="text/event-stream")

    return app


async def answer(agent, query, shop):
    try:
        async with agent.run_stream_events(query, deps=shop) as stream:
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

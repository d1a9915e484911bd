"""The chat's HTTP interface.

Nobody signs in: whoever knows a conversation's random id may read it, and approve its refunds. In your own
service, take the shop and the conversation from the user's session, in `find_shop` and `find_conversation`.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, StrictBool
from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from examples.chat.agents import build_guard
from examples.chat.conversations import Refused, SavedConversation
from examples.chat.model import SUGGESTIONS, open_model
from examples.chat.settings import Settings
from examples.chat.shop import SHOPS, Shop
from examples.chat.streaming import STORE_IS_DOWN, stream_response
from portact import ResumeError
from portact.stores import StoreUnavailable

MOST_CHARACTERS = 2_000
MOST_BODY_BYTES = 32_000
CONVERSATION = "/shops/{shop_id}/conversations/{conversation_id}"
HEADERS = {
    # With Trusted Types required, the browser refuses innerHTML, so text cannot become markup by a slip.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

api = APIRouter(prefix="/api")


class Message(BaseModel):
    """What the customer says. The page makes the id, and keeps it when it sends the message again."""

    request_id: UUID
    text: str = Field(max_length=MOST_CHARACTERS, pattern=r"\S")


class Decision(BaseModel):
    """The answer to every approval of one pause."""

    token: str = Field(max_length=100)
    approved: StrictBool


async def find_shop(shop_id: str) -> Shop:
    """The tenant that a request is for."""
    if shop_id not in SHOPS:
        raise HTTPException(404, f"There is no such shop. The shops are {' and '.join(SHOPS)}.")
    return SHOPS[shop_id]


CurrentShop = Annotated[Shop, Depends(find_shop)]


async def find_conversation(request: Request, shop: CurrentShop, conversation_id: UUID) -> SavedConversation:
    """The conversation that a request is for. The same id in the other shop is another conversation."""
    return SavedConversation(request.state.store, f"{shop.id}:{conversation_id}")


CurrentConversation = Annotated[SavedConversation, Depends(find_conversation)]


@api.get("/about")
async def about(request: Request) -> dict[str, Any]:
    """What the page needs before it shows a conversation."""
    return {
        "description": request.state.settings.describe(),
        "shops": {shop.id: shop.name for shop in SHOPS.values()},
        "suggestions": SUGGESTIONS,
        "most_characters": MOST_CHARACTERS,
    }


@api.get(CONVERSATION)
async def read(request: Request, shop: CurrentShop, saved: CurrentConversation) -> dict[str, Any]:
    """The conversation, with the approvals that it waits for."""
    conversation, approvals = await asyncio.to_thread(saved.load), []
    if conversation.token is not None:
        with suppress(ResumeError):  # The pause has expired.
            approvals = await request.state.guard.apending(conversation.token, deps=shop)
    return {
        "transcript": conversation.transcript(),
        "approvals": [asdict(approval) for approval in approvals],
        "token": conversation.token,
        "unfinished": conversation.unfinished,
    }


@api.post(CONVERSATION + "/messages")
async def send(
    request: Request, shop: CurrentShop, conversation_id: UUID, saved: CurrentConversation, message: Message
) -> StreamingResponse:
    """Answer a message, as a stream. A new message leaves an open approval undecided for good."""
    body = message.model_dump(mode="json")
    conversation = await asyncio.to_thread(saved.begin_message, body)
    # The scope is the shop, so the conversation's id keeps one customer's requests from another's.
    request_id = f"{conversation_id}:{message.request_id}"
    run = request.state.guard.astream(
        message.text, history=conversation.messages, deps=shop, request_id=request_id
    )
    return stream_response(run, partial(saved.finish, body))


@api.post(CONVERSATION + "/decisions")
async def decide(
    request: Request, shop: CurrentShop, saved: CurrentConversation, decision: Decision
) -> StreamingResponse:
    """Resume the paused run, as a stream. Another process, with another framework, may have paused it."""
    body = decision.model_dump()
    await asyncio.to_thread(saved.begin_decision, body)
    run = request.state.guard.astream_resume(decision.token, decision.approved, deps=shop)
    return stream_response(run, partial(saved.finish, body))


def create_app(settings: Settings | None = None) -> FastAPI:
    """The service. For several workers: uvicorn --factory examples.chat.app:create_app --workers 4"""
    settings = settings or Settings.from_environment()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        store = settings.open_store()
        with open_model(settings) as model:
            yield {"settings": settings, "store": store, "guard": build_guard(settings, model, store)}

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.include_router(api)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    for kind in (Refused, RequestValidationError, StoreUnavailable):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MOST_BODY_BYTES)
    # Otherwise a web site could point its own name at 127.0.0.1, and use the chat from a visitor's browser.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    app.add_middleware(_with_headers)
    return app


async def _explain(request: Request, error: Exception) -> JSONResponse:
    """An error as one line of text. FastAPI's own reply echoes the input, and fails on invalid Unicode."""
    if isinstance(error, RequestValidationError):
        faults = [f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors()]
        return JSONResponse({"detail": "; ".join(faults)}, 422)
    if isinstance(error, StoreUnavailable):
        return JSONResponse({"detail": STORE_IS_DOWN}, 503)
    return JSONResponse({"detail": str(error)}, 409)


def _with_headers(app: ASGIApp) -> ASGIApp:
    """Middleware that adds `HEADERS` to every response."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await app(scope, receive, send_with_headers)

    return serve

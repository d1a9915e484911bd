"""A real FastAPI application, driven through its own description."""

import asyncio
import os
from typing import Annotated, Literal

import pytest
from fastapi import Depends, FastAPI, Form, HTTPException, Query, UploadFile
from fastapi.security import HTTPBearer
from mcp import StdioServerParameters
from pydantic import BaseModel

from portact import SafeReactAgent, Toolkit
from portact.testing import ScriptedModel, call, harnesses, say
from tests.mcp.servers import PORTACT, over_http

pytestmark = pytest.mark.slow

TOKENS = {"ann": "made-up-token-of-ann", "bob": "made-up-token-of-bob"}


class Line(BaseModel):
    item: str
    count: int = 1


class Order(BaseModel):
    lines: list[Line]
    speed: Literal["slow", "fast"] = "slow"
    note: str | None = None


class Change(BaseModel):
    note: str | None = None


def shop(orders):
    app = FastAPI(generate_unique_id_function=lambda route: route.name)

    def signed_in(bearer: Annotated[object, Depends(HTTPBearer())]):
        return next(name for name, token in TOKENS.items() if token == bearer.credentials)

    User = Annotated[str, Depends(signed_in)]

    @app.post("/orders/", status_code=201)
    def place_order(order: Order, user: User):
        """Place an order for some items."""
        orders.append({"user": user, **order.model_dump()})
        return {"id": len(orders) - 1}

    @app.patch("/orders/{id}")
    def change_order(id: int, change: Change, user: User):
        if id >= len(orders):
            raise HTTPException(404, f"There is no order {id}.")
        orders[id].update(change.model_dump(exclude_unset=True))
        return orders[id]

    @app.get("/stock")
    def count_stock(item: Annotated[list[str], Query()], shop: str | None = None):
        """Count how many of some items are left."""
        return {name: len(name) for name in item}

    @app.post("/receipts")
    async def upload_receipt(file: UploadFile, order: Annotated[int, Form()]):
        return {"order": order, "text": (await file.read()).decode()}

    return app


@pytest.fixture
def application():
    orders = []
    with over_http(shop(orders)) as url:
        yield url.replace("/mcp", "/openapi.json"), orders


@pytest.mark.parametrize("way", ["sync", "async"])
@pytest.mark.parametrize("framework", ["smolagents", "langchain", "pydantic_ai"])
def test_an_agent_drives_it(application, framework, way):
    url, orders = application
    toolkit = Toolkit.from_openapi(url, auth=lambda deps: TOKENS[deps["user"]])
    script = [
        call("count_stock", item=["nails", "glue"]),
        call("place_order", lines=[{"item": "nails", "count": 2}], speed="fast", note="Ring twice"),
        call("change_order", id=9, note="x"),
        call("change_order", id=0, note=None),
        call("upload_receipt", file="Paid", order=0),
        say("Done."),
    ]
    for harness in harnesses(framework):
        orders.clear()
        with ScriptedModel(script) as model:
            guard = SafeReactAgent(harness.agent(list(toolkit), model.endpoint), max_steps=8)
            deps = {"user": "bob"}
            result = (
                guard.run("Order", deps=deps)
                if way == "sync"
                else asyncio.run(guard.arun("Order", deps=deps))
            )
        assert result.output == "Done."
        assert orders == [
            {"user": "bob", "lines": [{"item": "nails", "count": 2}], "speed": "fast", "note": None}
        ]
        stock, _, missing, _, receipt = model.requests[-1].results
        assert "glue" in stock and "HTTP 404" in missing and "no order 9" in missing and "Paid" in receipt
        assert TOKENS["bob"] not in str([request.body for request in model.requests])


def test_portact_serve_makes_it_an_mcp_server_with_search(application):
    url, orders = application
    arguments = ["serve", url, "--search", "--auth-env", "SHOP_TOKEN"]
    command = StdioServerParameters(
        command=PORTACT, args=arguments, env={**os.environ, "SHOP_TOKEN": TOKENS["ann"]}
    )
    with Toolkit.from_mcp(command, startup_timeout=120) as served:
        assert [action.name for action in served] == ["search_tools", "call_tool"]
        assert "place_order" in served.invoke("search_tools", {"query": "place an order"}).text
        placed = served.invoke(
            "call_tool", {"name": "place_order", "arguments": '{"lines": [{"item": "glue"}]}'}
        )
    assert placed.ok and orders[0]["user"] == "ann"

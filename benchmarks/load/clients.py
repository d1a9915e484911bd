"""Clients that each ask about one order after another, and judge every answer."""

import asyncio
import json
import time
from itertools import count
from typing import NamedTuple
from uuid import uuid4

import httpx

_orders = count(1)


class Outcome(NamedTuple):
    kind: str
    """`answered` or `fallback` if the client got what it should, and else what went wrong."""
    seconds: float
    reason: str | None = None


async def crowd(url, clients, seconds, deadline):
    """The outcome of every request that starts within `seconds`."""
    end, outcomes = time.monotonic() + seconds, []

    async def client(delay):
        await asyncio.sleep(delay)
        # One pool for all would spend the machine on its own bookkeeping. There is no TLS to set up.
        async with httpx.AsyncClient(base_url=url, timeout=None, verify=False, trust_env=False) as http:
            while time.monotonic() < end:
                outcomes.append(await ask(http, next(_orders), deadline))

    await asyncio.gather(*(client(min(1, seconds / 10) * n / clients) for n in range(clients)))
    return outcomes


def question(order):
    """The request that opens a new conversation, by asking about `order`."""
    url = f"/api/shops/books/conversations/{uuid4()}/messages"
    return {"url": url, "json": {"request_id": str(uuid4()), "text": f"Where is order {order}?"}}


async def ask(http, order, deadline):
    started, reason = time.monotonic(), None
    try:
        async with asyncio.timeout(deadline):
            response = await http.post(**question(order))
        kind, reason = judge(response, order)
    except TimeoutError:
        kind = "late"
    except httpx.TransportError:
        kind = "server error"
    return Outcome(kind, time.monotonic() - started, reason)


def judge(response, order):
    shown, done = "", None
    for block in response.text.split("\n\n")[:-1] if response.status_code == 200 else ():
        name, data = (line.partition(": ")[2] for line in block.split("\n"))
        if name == "done":
            done = json.loads(data)
        elif name == "reset":
            shown = ""
        elif name == "text":
            shown += json.loads(data)["text"]
    if done is None:
        return "server error", None
    if done["status"] == "failed":
        return "no answer", done["reason"]
    is_own = shown == done["answer"] and shown.startswith(f"Order {order} is in ") and shown.endswith(".")
    return done["status"] if is_own else "wrong answer", done["reason"]

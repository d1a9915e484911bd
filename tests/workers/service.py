"""A service for gunicorn and Celery, which uses guards, async tools, time-outs and policies for each request.

With `WARM_UP` set it answers one request as it is imported, so that a server forks after portact was used.
"""

import os

if os.environ.get("PATCH_FIRST"):
    from gevent import monkey

    monkey.patch_all()

import asyncio
import json
import threading
import time

from celery import Celery

from portact import LLM, ReActAgent, Route, RouterAgent, SafeReactAgent, action
from portact.stores import RedisStore
from portact.testing import Endpoint, go_offline, harnesses

go_offline()
endpoint = Endpoint(os.environ["MODEL_URL"], "gpt-4o")
store = RedisStore(os.environ["REDIS_URL"], prefix=os.environ["PREFIX"], timeout=20)


@action(read_only=True, timeout=60)
async def echo(word: str) -> str:
    """Say a word back."""
    await asyncio.sleep(0.01)
    return word


@action(idempotency_key="word", max_concurrency=2, rate_limit="1000/second", timeout=60, store=store)
def pay(word: str) -> str:
    """Pay, and give a receipt that is new each time."""
    time.sleep(0.01)
    return os.urandom(8).hex()


@action(read_only=True, timeout=0.05)
def stall() -> str:
    """Never answer."""
    threading.Event().wait()


async def async_agent(query):
    return await asyncio.to_thread(str, (await echo.ainvoke({"word": query})).text)


async def stalled_agent(query):
    await asyncio.Event().wait()


def with_own_loop(query):
    return asyncio.run(async_agent(query))


GUARDS = {
    "async function": SafeReactAgent(async_agent),
    "own loop": SafeReactAgent(with_own_loop),
    "sync time-out": SafeReactAgent(
        lambda query: threading.Event().wait(), timeout=0.05, fallback=async_agent
    ),
    "async time-out": SafeReactAgent(stalled_agent, timeout=0.05, fallback=with_own_loop),
    "react": SafeReactAgent(ReActAgent(LLM("openai/gpt-4o", api_base=endpoint.base_url), [echo]), timeout=90),
    **{
        str(harness): SafeReactAgent(harness.agent([echo], endpoint), timeout=90)
        for harness in harnesses("smolagents", "langchain", "pydantic_ai")
    },
}
backtracking = SafeReactAgent(RouterAgent([Route(str.upper, match=r"^(x|xx)+$")]), timeout=0.1, fallback=len)


def answer(word):
    """What became of `word` in each guard and action."""
    results, last_events = {}, set()
    for name, guard in GUARDS.items():
        result = guard.run(word, on_event=(seen := []).append)
        results[name] = result.output or repr(result.error)
        last_events.add(type(seen[-1]).__name__)
    return {
        "pid": os.getpid(),
        "answers": {**results, "action": echo.invoke({"word": word}).text},
        "last events": sorted(last_events),
        "stalled": stall.invoke().text,
        "backtracking": backtracking.run("x" * 99 + "?").output,
        "receipt": pay.invoke({"word": "the same for all"}).text,
    }


def app(environ, start_response):
    body = json.dumps(answer(environ["QUERY_STRING"])).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


celery = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
celery.task(name="answer")(answer)

if os.environ.get("WARM_UP"):
    answer("parent")

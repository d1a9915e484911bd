"""A call that its caller gives up is cancelled on the server, which then says no more about it."""

import asyncio
import threading
from contextlib import ExitStack

import pytest
from mcp import Client, types

from portact import ActionContext, Toolkit, action
from tests.mcp.servers import eventually, over_http

OVER_HTTP = [pytest.param(f"{mode} over HTTP", marks=pytest.mark.slow) for mode in ("auto", "legacy")]


@pytest.fixture(params=["auto in process", "legacy in process", *OVER_HTTP])
def client_of(request):
    with ExitStack() as stack:

        def client_of(*actions, **settings):
            server = Toolkit(actions).as_mcp_server()
            if "HTTP" in request.param:
                server = stack.enter_context(over_http(server.streamable_http_app()))
            return Client(server, mode=request.param.split()[0], **settings)

        yield client_of


async def cancel_once(started, call):
    task = asyncio.ensure_future(call)
    await asyncio.to_thread(started.wait, 30)
    task.cancel()
    await asyncio.wait([task])


def alive() -> str:
    return "Yes."


def test_cancelled_caller_cancels_the_served_action(client_of):
    started, cancelled = threading.Event(), threading.Event()

    async def wait() -> None:
        started.set()
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    with Toolkit.from_mcp(client_of(wait, alive)) as tools:
        asyncio.run(cancel_once(started, tools.ainvoke("wait")))
        assert cancelled.wait(30) and tools.invoke("alive").ok


def test_sync_action_that_outlives_its_call_sends_no_progress_and_is_not_repeated(client_of):
    started, go_on, paid, messages = threading.Event(), threading.Event(), [], []

    @action(idempotency_key=lambda: "only")
    def pay(context: ActionContext) -> str:
        started.set()
        go_on.wait(30)
        context.progress("Too late.")
        paid.append(1)
        return "Paid."

    async def note(*message):
        messages.extend(message)

    async def main():
        async with client_of(pay, alive, message_handler=note) as client:
            await cancel_once(started, client.call_tool("pay", progress_callback=note))
            await client.call_tool("alive")  # By its answer, the server has had the cancellation.
            go_on.set()
            await asyncio.to_thread(eventually, lambda: paid)
            await client.call_tool("pay")

    asyncio.run(main())
    assert paid == [1]
    assert not [each for each in messages if isinstance(each, str | types.ProgressNotification)]

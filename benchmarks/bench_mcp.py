"""CPU time of an MCP call: our server beside FastMCP, and our client beside the bare SDK's."""

import asyncio
import socket
import subprocess
import sys
import time
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.server import MCPServer

from benchmarks.measure import Ratio, best_times, duration, paired_times
from portact import Toolkit

ARGUMENTS = {"a": 2, "b": 3}
CALLS = 20
ROOT = Path(__file__).parents[1]
SERVE = [sys.executable, "-m", "benchmarks.bench_mcp"]


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


async def add_async(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def cpu_seconds() -> float:
    return time.process_time()


def sdk_server():
    server = MCPServer("bench", log_level="ERROR")
    server.tool()(add)
    server.tool()(cpu_seconds)
    return server


def measure():
    with asyncio.Runner() as runner:
        yield from servers(runner)
        yield from clients(runner, "in process", sdk_server())
        yield from clients(
            runner, "over stdio", StdioServerParameters(command=SERVE[0], args=SERVE[1:], cwd=ROOT)
        )
        with http_server() as url:
            yield from clients(runner, "over HTTP", url)


def servers(runner):
    """The same client calls both, and checks neither's result, so the difference is all the server's."""
    from fastmcp import FastMCP

    for kind, function in (("sync", add), ("async", add_async)):
        peer = FastMCP("bench")
        peer.tool(function)
        both = Toolkit([function]).as_mcp_server(), peer._mcp_server
        with held(runner, *(Client(server, validate_tool_results=False) for server in both)) as opened:
            sides = [awaited(runner, client.call_tool, function.__name__) for client in opened]
            yield ratio(f"MCP server, {kind} tool / FastMCP", *times(*sides), 1.0)


def clients(runner, where, server):
    """The target is for the whole call, client and server, wherever the server runs."""
    with held(runner, Toolkit.from_mcp(server), Client(server)) as (toolkit, bare):
        sides = awaited(runner, toolkit.ainvoke, "add"), awaited(runner, bare.call_tool, "add")
        mine, other = times(*sides)
        remote = 0.0 if isinstance(server, MCPServer) else server_time(toolkit)
        yield ratio(f"MCP call {where}, async / bare SDK", mine + remote, other + remote, 1.3)
        if remote:
            yield ratio("  the client's process alone", mine, other, None)
    # The SDK has no sync client. Sync code reaches it through anyio's portal.
    with (
        Toolkit.from_mcp(server) as toolkit,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as bare,
    ):
        sides = blocking(toolkit.invoke, "add"), blocking(portal.call, bare.call_tool, "add")
        mine, other = times(*sides)
        yield ratio(f"MCP call {where}, sync / bare SDK in a portal", mine + remote, other + remote, 1.3)
        if remote:
            yield ratio("  the client's process alone", mine, other, None)


def server_time(toolkit):
    """What one call costs the server's process, by its own clock. Both clients send the same request."""

    def clock():
        return toolkit.invoke("cpu_seconds").output_value

    (best,) = best_times(blocking(toolkit.invoke, "add"), rounds=10, clock=clock)
    return best / (CALLS + 1)  # Reading the clock is a call too.


def awaited(runner, call, name):
    async def calls():
        check([await call(name, ARGUMENTS) for _ in range(CALLS)][-1])

    return lambda: runner.run(calls())


def blocking(call, *first):
    return lambda: check([call(*first, ARGUMENTS) for _ in range(CALLS)][-1])


def check(result):
    assert (result.text if hasattr(result, "text") else result.content[0].text) == "5"


def times(*sides):
    return [seconds / CALLS for seconds in paired_times(*sides, rounds=30)]


def ratio(label, mine, other, limit):
    return Ratio(label, mine / other, limit, f"{duration(mine)} against {duration(other)}")


@contextmanager
def held(runner, *managers):
    """Keeps clients open between runs of the loop. One task must both open and close them."""
    loop, done = runner.get_loop(), asyncio.Event()
    opened = loop.create_future()

    async def hold():
        async with AsyncExitStack() as stack:
            opened.set_result([await stack.enter_async_context(manager) for manager in managers])
            await done.wait()

    task = loop.create_task(hold())
    loop.run_until_complete(asyncio.wait([opened, task], return_when=asyncio.FIRST_COMPLETED))
    try:
        yield task.result() if task.done() else opened.result()
    finally:
        done.set()
        loop.run_until_complete(task)


@contextmanager
def http_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with subprocess.Popen(
            [*SERVE, str(listener.fileno())], cwd=ROOT, pass_fds=[listener.fileno()]
        ) as child:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            finally:
                child.kill()


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        uvicorn.run(sdk_server().streamable_http_app(), fd=int(sys.argv[1]), log_level="error", ws="none")
    else:
        sdk_server().run()

"""CPU time of an MCP call: our server beside FastMCP, and our client beside the bare SDK's."""

import asyncio
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.server import MCPServer

from benchmarks.measure import Ratio, best_times, duration
from portact import Toolkit

ARGUMENTS = {"a": 2, "b": 3}
CALLS = 100


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


async def add_async(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def sdk_server():
    server = MCPServer("bench", log_level="ERROR")
    server.tool()(add)
    return server


def measure():
    with asyncio.Runner() as runner:
        yield from servers(runner)
        stdio = StdioServerParameters(
            command=sys.executable, args=["-m", __spec__.name], cwd=Path(__file__).parents[1]
        )
        yield from clients(runner, "over stdio", stdio)
        yield from clients(runner, "in process", sdk_server())


def servers(runner):
    """The same client calls both, and checks neither's result, so the difference is all the server's."""
    from fastmcp import FastMCP

    for kind, function in (("sync", add), ("async", add_async)):
        peer = FastMCP("bench")
        peer.tool(function)
        both = Toolkit([function]).as_mcp_server(), peer._mcp_server
        with Held(runner, *(Client(server, validate_tool_results=False) for server in both)) as opened:
            sides = [repeated(runner, client.call_tool, function.__name__) for client in opened]
            yield ratio(f"MCP server, {kind} tool / FastMCP", *sides, limit=1.0)


def clients(runner, where, server):
    """Over stdio the server is another process, so only the clients are timed."""
    with Held(runner, Client(server)) as (bare,), Toolkit.from_mcp(server) as toolkit:
        theirs = repeated(runner, bare.call_tool, "add")
        assert toolkit.invoke("add", ARGUMENTS).output_value == 5

        def blocking():
            for _ in range(CALLS):
                toolkit.invoke("add", ARGUMENTS)

        yield ratio(
            f"MCP client {where}, async / bare SDK", repeated(runner, toolkit.ainvoke, "add"), theirs, 1.2
        )
        yield ratio(f"MCP client {where}, sync / bare SDK", blocking, theirs, 1.2)


def repeated(runner, call, name):
    async def calls():
        for _ in range(CALLS):
            result = await call(name, ARGUMENTS)
        assert (result.text if hasattr(result, "text") else result.content[0].text) == "5"

    return lambda: runner.run(calls())


def ratio(label, ours, theirs, limit):
    mine, other = best_times(ours, theirs)
    return Ratio(label, mine / other, limit, f"{duration(mine / CALLS)} against {duration(other / CALLS)}")


class Held:
    """Keeps clients open between runs of the loop. One task must both open and close them."""

    def __init__(self, runner, *clients):
        self.loop, self.clients, self.done = runner.get_loop(), clients, asyncio.Event()

    async def hold(self, opened):
        async with AsyncExitStack() as stack:
            opened.set_result([await stack.enter_async_context(client) for client in self.clients])
            await self.done.wait()

    def __enter__(self):
        opened = self.loop.create_future()
        self.task = self.loop.create_task(self.hold(opened))
        return self.loop.run_until_complete(opened)

    def __exit__(self, *failure):
        self.done.set()
        self.loop.run_until_complete(self.task)


if __name__ == "__main__":
    sdk_server().run()

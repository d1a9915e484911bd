"""The list of tools: its pages, an empty one, and its changes."""

import asyncio
from contextlib import ExitStack, asynccontextmanager

import pytest
from mcp import Client, MCPError, types
from mcp.server import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from portact import Toolkit
from tests.mcp.servers import eventually, over_http
from tests.mcp.test_client import text


def tool(name, **fields):
    return types.Tool(name=name, **{"input_schema": {"type": "object"}, **fields})


def names(toolkit):
    return [each.name for each in toolkit]


class Changing:
    """A server whose tool `announce` tells the client that `tools` has changed."""

    def __init__(self, *tools, name="changing"):
        self.name, self.tools, self.called, self.reads, self.failures = name, list(tools), [], 0, 0
        self.bus = InMemorySubscriptionBus()
        self.streams = ListenHandler(self.bus)
        self.server = Server(
            name, on_list_tools=self.list, on_call_tool=self.call, on_subscriptions_listen=self.streams
        )

    async def list(self, ctx, params):
        self.reads += 1
        if self.failures:
            self.failures -= 1
            raise MCPError(types.INTERNAL_ERROR, "Busy.")
        return types.ListToolsResult(tools=[tool("announce"), *self.tools])

    async def call(self, ctx, params):
        self.called.append(params.name)
        if params.name == "hang_up":
            self.streams.close()
        elif params.name == "announce" and ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
            await self.bus.publish(ToolsListChanged())
        elif params.name == "announce":
            await ctx.session.send_tool_list_changed()
        return types.CallToolResult(content=[text(self.name)])


def change(toolkit, server, *tools, announce="announce"):
    """Give the server other tools, and wait until the toolkit has the last of them."""
    server.tools = list(tools)
    assert toolkit.invoke(announce).ok
    eventually(lambda: tools[-1].name in toolkit)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("where", ["in process", pytest.param("over HTTP", marks=pytest.mark.slow)])
def test_toolkit_follows_the_list_and_exported_tools_go_on(mode, where):
    shop, messages = Changing(tool("stays"), tool("goes"), tool("edited")), []

    async def handler(message):
        messages.append(message)

    with ExitStack() as stack:
        server = shop.server
        if where == "over HTTP":
            server = stack.enter_context(over_http(server.streamable_http_app()))
        client = Client(server, mode=mode, message_handler=handler)
        tools = stack.enter_context(Toolkit.from_mcp(client, max_output_chars=77))
        before = Toolkit(tools)
        shop.tools = [tool("stays"), tool("edited", description="Better."), tool("new")]
        # In the older protocol, a notification is lost until the client's own stream is open.
        eventually(lambda: tools.invoke("announce").ok and "new" in tools)
        assert names(tools) == ["announce", "stays", "edited", "new"]
        assert tools["stays"] is before["stays"] and tools["edited"].description == "Better."
        assert tools.invoke("new").ok and tools["new"].max_output_chars == 77
        assert before.invoke("edited").ok and "new" not in before
        gone = before.invoke("goes")
    assert "no longer offers it" in gone.text and not gone.is_unknown and "goes" not in shop.called
    assert isinstance(messages[0], types.ToolListChangedNotification)


def test_toolkit_on_the_callers_loop_follows_too_and_lists_once_at_first():
    shop = Changing()

    async def main():
        async with Toolkit.from_mcp(shop.server) as tools, asyncio.timeout(30):
            await asyncio.sleep(0.01)
            assert shop.reads == 1
            shop.tools = [tool("new")]
            await tools.ainvoke("announce")
            while "new" not in tools:
                await asyncio.sleep(0.01)

    asyncio.run(main())


def test_change_while_the_subscription_was_down_is_found():
    shop = Changing(tool("hang_up"))
    with Toolkit.from_mcp(shop.server) as tools:
        change(tools, shop, tool("unannounced"), announce="hang_up")
        change(tools, shop, tool("announced"))
        assert names(tools) == ["announce", "announced"]


def test_failed_reading_keeps_the_last_list_and_is_tried_again(caplog):
    shop = Changing(tool("old"))
    with Toolkit.from_mcp(shop.server) as tools:
        shop.failures = 10**6
        tools.invoke("announce")
        eventually(lambda: "the last list stays" in caplog.text)
        assert tools.invoke("old").ok
        shop.tools, shop.failures = [tool("new")], 0
        eventually(lambda: "new" in tools)


def test_new_tool_that_is_malformed_is_logged_once(caplog):
    shop, bad = Changing(), tool("bad", input_schema={"type": "object", "properties": {"a": {"type": 5}}})
    with Toolkit.from_mcp(shop.server) as tools:
        change(tools, shop, bad, tool("first"))
        change(tools, shop, bad, tool("second"))
        assert "bad" not in tools and caplog.text.count("'bad'") == 1
        assert list(tools.skipped) == ["bad"]
        change(tools, shop, tool("bad"))
        assert tools.skipped == {}


def test_search_follows_the_list():
    shop = Changing(tool("old", description="Cancel a booking."))
    with Toolkit.from_mcp(shop.server) as tools:
        small, joined = tools.searchable(), tools + Toolkit([])
        assert names(tools.search("booking")) == ["old"]
        change(tools, shop, tool("new", description="Move a booking."))
        found = small.invoke("search_tools", {"query": "booking"}).output_value
        assert [each["name"] for each in found] == ["new"] and "new" not in joined
        assert small.invoke("call_tool", {"name": "new"}).ok and shop.called[-1] == "new"


def test_old_action_is_not_run_on_a_hint_that_was_withdrawn():
    shop = Changing(tool("look", annotations=types.ToolAnnotations(read_only_hint=True)))
    with Toolkit.from_mcp(shop.server, trust_hints=True, retries=2) as tools:
        old = tools["look"]
        change(tools, shop, tool("look"), tool("new"))
        assert "safe to repeat" in old.invoke().text and "look" not in shop.called
        assert tools.invoke("look").ok and not tools["look"].retries


@pytest.mark.slow
def test_name_never_changes_or_passes_to_another_server():
    a, b = Changing(tool("search"), name="a"), Changing(name="b")
    with (
        over_http(a.server.streamable_http_app()) as one,
        over_http(b.server.streamable_http_app()) as two,
        Toolkit.from_mcp({"mcpServers": {"a": {"url": one}, "b": {"url": two}}}) as tools,
    ):
        change(tools, b, tool("search"), tool("first"), announce="b_announce")
        assert (tools.invoke("search").text, tools.invoke("b_search").text) == ("a", "b")
        change(tools, a, tool("second"), announce="a_announce")
        assert "search" not in tools and "b_search" in tools


def test_served_toolkit_lists_what_its_own_server_has_now():
    shop = Changing(tool("old"))
    with Toolkit.from_mcp(shop.server) as tools:
        proxy = tools.as_mcp_server()
        change(tools, shop, tool("new"))
        with Toolkit.from_mcp(proxy) as outer:
            assert names(outer) == ["announce", "new"] and outer.invoke("new").ok


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize(
    ("pages", "found"),
    [
        ({None: ("a", ""), "": ("b", None)}, "ab"),
        ({None: ("a", ""), "": ("", "2"), "2": ("b", None)}, "ab"),
        ({None: ("a", ""), "": ("a", "")}, "a"),
        ({None: ("a", "2"), "2": ("b", ""), "": ("a", "2")}, "ab"),
        ({None: ("a", "")}, "a"),
    ],
    ids=["is a cursor", "has an empty page", "means the end", "means the end of two", "is refused"],
)
def test_empty_cursor(pages, found, mode, recwarn):
    async def list_tools(ctx, params):
        cursor = params.cursor if params else None
        if cursor not in pages:
            raise MCPError(types.INVALID_PARAMS, "No such cursor.")
        return types.ListToolsResult(tools=list(map(tool, pages[cursor][0])), next_cursor=pages[cursor][1])

    with Toolkit.from_mcp(Client(Server("paged", on_list_tools=list_tools), mode=mode)) as tools:
        assert names(tools) == list(found)
    # The garbage collector may warn of another test's objects at any time.
    assert not [each for each in recwarn if "portact_adapters" in each.filename]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("has_prompts", [False, True])
def test_server_with_no_tools_gives_an_empty_toolkit(mode, has_prompts):
    async def list_prompts(ctx, params):
        return types.ListPromptsResult(prompts=[])

    server = Server("bare", on_list_prompts=list_prompts if has_prompts else None)
    with Toolkit.from_mcp(Client(server, mode=mode)) as tools:
        assert names(tools) == []


@pytest.mark.slow
def test_tool_with_an_invalid_header_annotation_is_skipped():
    schema = {"type": "object", "properties": {"a": {"type": "string", "x-mcp-header": "not valid"}}}
    with (
        over_http(Changing(tool("bad", input_schema=schema)).server.streamable_http_app()) as url,
        pytest.warns(RuntimeWarning, match="x-mcp-header"),
        Toolkit.from_mcp(url) as tools,
    ):
        assert names(tools) == ["announce"]


def test_our_server_refuses_a_cursor_that_it_never_gave():
    async def main():
        async with Client(Toolkit([]).as_mcp_server()) as client:
            with pytest.raises(MCPError) as refused:
                await client.list_tools(cursor="2")
        assert refused.value.code == types.INVALID_PARAMS

    asyncio.run(main())


@pytest.mark.slow
def test_fastmcp_server_object_runs_with_its_lifespan():
    from fastmcp import Context, FastMCP

    events = []

    @asynccontextmanager
    async def lifespan(server):
        events.append("up")
        try:
            yield {"shop": "Corner"}
        finally:
            events.append("down")

    server = FastMCP("fast", lifespan=lifespan)

    @server.tool
    def greet(name: str, ctx: Context) -> str:
        return f"{ctx.lifespan_context['shop']} greets {name}."

    async def main():
        async with Toolkit.from_mcp(server) as tools:
            return [await tools.ainvoke("greet", {"name": "Al"}), tools.invoke("greet", {"name": "Al"})]

    with Toolkit.from_mcp(server) as tools:
        outputs = [tools.invoke("greet", {"name": "Al"})]
    outputs += asyncio.run(main())
    assert [each.output_value for each in outputs] == ["Corner greets Al."] * 3
    assert events == ["up", "down"] * 2

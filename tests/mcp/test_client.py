import asyncio
import base64
import copy
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvicorn
from mcp import Client, types
from mcp.server import MCPServer, Server

from portact import ActionOutput, BaseAction, DefinitionError, Media, MissingExtra, SafeReactAgent, Toolkit
from portact.testing import call, say
from tests.importing.signatures import CASES, TARGETS, check_in_agent, got
from tests.mcp.servers import answering, by_hand
from tests.mcp.shop import PNG, toolkit

ENCODED = base64.b64encode(PNG).decode()
IMAGE = types.ImageContent(data=ENCODED, mime_type="image/png")


def text(words):
    return types.TextContent(text=words)


def serving(result=None, names=("give",), **fields):
    async def list_tools(ctx, params):
        tools = [types.Tool(name=name, input_schema={"type": "object"}, **fields) for name in names]
        return types.ListToolsResult(tools=tools)

    async def call_tool(ctx, params):
        return result or types.CallToolResult(content=[text(params.name)])

    return Server("fixed", on_list_tools=list_tools, on_call_tool=call_tool)


def received(*content, **fields):
    with Toolkit.from_mcp(serving(types.CallToolResult(content=list(content), **fields))) as tools:
        return tools.invoke("give")


@pytest.fixture(scope="module")
def signatures():
    server = MCPServer("signatures", log_level="CRITICAL")
    for case in CASES:
        server.tool()(case.function)
    with Toolkit.from_mcp(server) as tools:
        yield tools


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_signature_comes_from_an_sdk_server(signatures, case):
    assert signatures.invoke(case.name, case.valid).output_value == got(*case.received)


@pytest.mark.parametrize("target", TARGETS, ids=repr)
def test_all_fifteen_go_to_each_target(signatures, target, model):
    # The SDK's server lets unknown arguments pass, so a tool that takes none has no invalid call.
    check_in_agent(target, model, signatures, CASES, lenient="no_arguments")


@pytest.mark.parametrize("where", ["in process", "stdio"])
def test_sync_and_async_callers_share_either_kind_of_block(where):
    server, name = (serving(), "give") if where == "in process" else (by_hand(), "pid")

    async def every_way(tools):
        outputs = [tools.invoke(name), await tools.ainvoke(name)]
        with ThreadPoolExecutor(1) as pool:  # As a sync agent does, with this loop blocked.
            outputs.append(pool.submit(lambda: asyncio.run(tools.ainvoke(name))).result())
        assert outputs[0].ok and outputs == outputs[:1] * 3

    async def main():
        async with Toolkit.from_mcp(server) as tools:
            await every_way(tools)
        with Toolkit.from_mcp(server) as tools:
            await every_way(tools)
        assert "did not run" in tools.invoke(name).text

    asyncio.run(main())


def test_server_in_this_process_stays_on_the_callers_loop():
    async def loop_id() -> int:
        return id(asyncio.get_running_loop())

    async def main():
        async with Toolkit.from_mcp(Toolkit([loop_id]).as_mcp_server()) as tools:
            assert (await tools.ainvoke("loop_id")).output_value == await loop_id()

    asyncio.run(main())


def test_concurrent_calls_get_their_own_answers():
    with Toolkit.from_mcp(by_hand()) as tools, ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda n: tools.invoke("echo", {"n": n}).output_value["value"]["n"], range(100))
        assert list(answers) == list(range(100))
        assert tools.invoke("echo", {"self": "\ud800"}).output_value == {"value": {"self": "?"}}


def test_copied_action_calls_the_same_server():
    with Toolkit.from_mcp(serving()) as tools:
        assert copy.deepcopy(tools["give"]).invoke().text == "give"


def test_pages_are_followed_but_not_in_a_circle():
    with Toolkit.from_mcp(by_hand()) as tools:
        assert "pid" in tools and "die" in tools and len(tools) == 8
    with pytest.raises(ConnectionError, match="repeats itself"), Toolkit.from_mcp(by_hand("circle")):
        pass


def test_r17_malformed_tools_are_named_and_the_others_work(caplog, model):
    with pytest.warns(RuntimeWarning) as warned, Toolkit.from_mcp(by_hand("malformed")) as tools:
        assert [str(each.message).split()[2] for each in warned] == [
            *("'weather'", "'no_schema'", "'remote'", "'echo'", "None", "None")
        ]
        assert "properties/city" in caplog.text and len(tools) == 8
        model.play([call("echo", a=1), lambda request: say(request.results[-1])])
        assert TARGETS[1].ask(TARGETS[1].agent(tools, model.endpoint), "Go.") == '{"value":{"a":1}}'


@pytest.mark.parametrize("target", TARGETS, ids=repr)
def test_r18_r19_long_and_dotted_names_stay_distinct_and_reach_their_tools(target, model):
    names = ["x" * 69 + "a", "x" * 69 + "b", "stock.count", "stock_count"]
    with (
        Toolkit.from_mcp(serving(names=names)) as tools,
        Toolkit.from_mcp(serving(names=names[::-1])) as again,
    ):
        exported = [each.tool_name for each in tools]
        assert exported == [again[name].tool_name for name in names]
        assert len(set(exported)) == 4 and all(len(name) <= 64 and name.isidentifier() for name in exported)
        model.play([*map(call, exported), say("done")])
        target.ask(target.agent(tools, model.endpoint), "Go.")
    assert [result.strip() for result in model.requests[-1].results] == names


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_malformed_tool_of_a_server_in_this_process_is_skipped(mode):
    async def list_tools(ctx, params):
        schemas = {"good": {"type": "object"}, "bad": {"type": "object", "properties": {"a": {"type": 5}}}}
        return types.ListToolsResult(tools=[types.Tool(name=n, input_schema=s) for n, s in schemas.items()])

    client = Client(Server("mixed", on_list_tools=list_tools), mode=mode)
    with pytest.warns(RuntimeWarning, match="'bad'"), Toolkit.from_mcp(client) as tools:
        assert [each.name for each in tools] == ["good"]


def test_text_links_and_text_resources_are_read():
    link = types.ResourceLink(name="Log", uri="file:///log", description="Today's.")
    page = types.EmbeddedResource(resource=types.TextResourceContents(uri="file:///a", text="Inside."))
    assert received(text("5")).output_value == "5"
    assert received(text("See:"), link, page).text == "See:\nLog: file:///log (Today's.)\nInside."
    assert received().ok


def test_files_for_the_user_are_artifacts():
    private = IMAGE.model_copy(update={"annotations": types.Annotations(audience=["user"])})
    one = received(text("A photo."), private, structured_content={"width": 3})
    assert (one.output_value, one.artifact) == (Media(PNG, "image/png"), True)
    assert one.text.startswith('{"width":3}\nA photo.\n[Attached for the user: image/png.]')
    sound = types.AudioContent(data="AAE=", mime_type="audio/wav")
    blob = types.EmbeddedResource(resource=types.BlobResourceContents(uri="file:///b", blob="Ag=="))
    assert received(IMAGE, sound, blob).output_value == [
        Media(PNG, "image/png"),
        Media(b"\0\1", "audio/wav"),
        b"\2",
    ]
    assert "not valid base64" in received(types.ImageContent(data="A", mime_type="image/png")).text


@pytest.mark.parametrize(
    ("texts", "structured", "value", "note"),
    [
        (['{\n "a": 1\n}'], {"a": 1}, {"a": 1}, None),
        (["One row."], {"a": 1}, {"a": 1}, "One row."),
        ([], {"a": 1}, {"a": 1}, None),
        (["5"], {"result": 5}, 5, None),
        (["5"], {"result": "5"}, "5", None),
        (["1", "2"], {"result": [1, 2]}, [1, 2], None),
        (['{"result": 5}'], {"result": 5}, {"result": 5}, None),
    ],
)
def test_structured_content_is_the_value(texts, structured, value, note):
    assert received(*map(text, texts), structured_content=structured) == ActionOutput(
        "give", value, note=note
    )


@pytest.mark.parametrize(
    "sent",
    [
        ActionOutput("give", {"result": 1}),
        ActionOutput("give", {"result": 1}, note="Roughly."),
        ActionOutput("give", [1], note="Roughly."),
        ActionOutput("give", None),
        ActionOutput("give", {"mark": "bar"}, note="A chart.", artifact=True),
    ],
    ids=repr,
)
def test_output_survives_the_round_trip(sent):
    server = Toolkit([BaseAction.from_schema("give", "Give.", {}, lambda: sent)]).as_mcp_server()
    with Toolkit.from_mcp(server) as tools:
        assert tools.invoke("give") == sent


def test_result_that_breaks_its_output_schema_is_still_delivered():
    with Toolkit.from_mcp(serving(output_schema={"type": "object", "required": ["x"]})) as tools:
        assert tools.invoke("give").text == "give"


def test_both_kinds_of_error_reach_the_model():
    assert received(text("Sold out."), is_error=True).text == "Error: Sold out."
    with Toolkit.from_mcp(by_hand(), mask_errors=True) as tools:
        assert tools.invoke("refuse").text == "Error: No such city."


@pytest.mark.parametrize("trusted", [False, True])
def test_hints_count_only_if_trusted(trusted):
    server = serving(annotations=types.ToolAnnotations(read_only_hint=True, idempotent_hint=True))
    with Toolkit.from_mcp(server, trust_hints=trusted, cache_ttl=60) as tools:
        give = tools["give"]
        assert (give.read_only, give.idempotent, bool(give.cache_ttl)) == (trusted,) * 3


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_own_client_brings_its_callbacks_and_middleware(mode):
    methods = []

    async def watch(message, call_next):
        methods.append(message.method)
        return await call_next(message)

    yes = answering("accept", [])
    client = Client(toolkit.as_mcp_server(), mode=mode, elicitation_callback=yes, middleware=[watch])
    with Toolkit.from_mcp(client) as tools:
        assert tools.invoke("refund", {"amount": 5}).text == "Refunded 5."
    assert "tools/call" in methods


def test_guard_sees_one_call_of_a_server_in_this_process(model):
    model.play([call("variable", name="NOTHING"), lambda request: say(request.results[-1])])
    with Toolkit.from_mcp(toolkit.as_mcp_server()) as tools:
        result = SafeReactAgent(TARGETS[2].agent(tools, model.endpoint), max_tool_calls=1).run("Go.")
    assert result.output == "unset"


def test_configuration_with_several_servers():
    entry = by_hand().model_dump(include={"command", "args"})
    off = {"command": "not-installed", "disabled": True}
    with Toolkit.from_mcp({"mcpServers": {"a": entry, "off": off}}) as tools:
        assert tools.invoke("pid").ok
    with Toolkit.from_mcp({"mcpServers": {"a": entry, "b": {**entry, "type": "stdio"}}}) as tools:
        assert tools.invoke("a_pid").output_value != tools.invoke("b_pid").output_value


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({"command": "python"}, "mcpServers"),
        ({"mcpServers": {"a": {"env": {"KEY": "hunter2"}}}}, "'a' needs a command"),
        ({"mcpServers": {"a": {"command": "x", "env": {"KEY": ["hunter2"]}}}}, "env.KEY"),
        ("python server.py --key hunter2", "StdioServerParameters"),
        (7, "int is no MCP server"),
    ],
)
def test_wrong_server_is_explained_without_its_secrets(server, message):
    with pytest.raises(DefinitionError, match=message) as refused, Toolkit.from_mcp(server):
        pass
    assert "hunter2" not in str(refused.value)


def test_configuration_with_the_older_sse_transport():
    server = MCPServer("old", log_level="CRITICAL")
    server.tool()(CASES[0].function)
    web = uvicorn.Server(uvicorn.Config(server.sse_app(), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        pool.submit(web.run, [listener])
        entry = {"type": "sse", "url": f"http://127.0.0.1:{listener.getsockname()[1]}/sse"}
        try:
            with Toolkit.from_mcp({"mcpServers": {"old": entry}}) as tools:
                assert tools.invoke(CASES[0].name, CASES[0].valid).text == got(*CASES[0].received)
        finally:
            web.should_exit = True


def test_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    for module in ("server", "client"):
        monkeypatch.delitem(sys.modules, f"portact_adapters.mcp.{module}", raising=False)
    for use in (toolkit.as_mcp_server, lambda: Toolkit.from_mcp(serving())):
        with pytest.raises(MissingExtra, match=r"\[mcp\]"):
            use()

"""Files and progress, from a served action to a client, and from a server to an imported action."""

import asyncio
import base64

import pytest
from mcp import Client, types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

from portact import ActionContext, ActionOutput, Media, SafeReactAgent, Toolkit, action, events
from portact.adapter import Origin, invoke
from portact.testing import call, say
from tests.conversations.shop import PHOTO, own_agent
from tests.mcp.test_client import received, text
from tests.mcp.test_server import giving

SOUND, PAPER = Media(b"\1", "audio/wav"), Media(b"%PDF", "application/pdf", "bill 7.pdf")
ENCODED = base64.b64encode(PHOTO.data).decode()
in_both_protocols = pytest.mark.parametrize("mode", ["auto", "legacy"])


def served(toolkit, name, mode="auto", **options):
    async def session():
        async with Client(toolkit.as_mcp_server(), mode=mode) as client:
            return await client.call_tool(name, **options)

    return asyncio.run(session())


@in_both_protocols
def test_media_is_sent_as_content_of_its_kind(mode):
    result = served(giving({"n": 1, "photo": PHOTO, "sound": SOUND, "paper": PAPER}), "give", mode)
    words, image, audio, paper = result.content
    assert (image.type, image.data, audio.type) == ("image", ENCODED, "audio")
    assert (paper.resource.mime_type, image.annotations) == ("application/pdf", None)
    assert '"n":1' in words.text and ENCODED not in words.text + str(result.structured_content)


@pytest.mark.parametrize("value", [PHOTO, PHOTO.data, [PHOTO], {"title": "Red", "photo": PHOTO}], ids=type)
def test_an_artifact_is_for_the_user_alone(value):
    _, image = served(giving(ActionOutput("give", value, artifact=True)), "give").content
    assert (image.data, image.annotations.audience) == (ENCODED, ["user"])


@pytest.mark.parametrize("value", [PHOTO, SOUND, PAPER, [PHOTO, PAPER]], ids=str)
@pytest.mark.parametrize("is_private", [False, True])
def test_media_goes_through_a_server_and_back(value, is_private):
    original = giving(ActionOutput("give", value, artifact=is_private))
    with Toolkit.from_mcp(original.as_mcp_server()) as tools:
        output = tools.invoke("give")
    assert (output.output_value, output.artifact) == (value, is_private)
    assert output.media == original.invoke("give").media
    assert is_private or output.text == original.invoke("give").text


def test_plain_bytes_stay_an_artifact_of_bytes():
    with Toolkit.from_mcp(giving(PHOTO.data).as_mcp_server()) as tools:
        output = tools.invoke("give")
    assert (output.output_value, output.artifact) == (PHOTO.data, True)


def test_a_servers_picture_is_shown_next_to_its_text():
    image = types.ImageContent(data=ENCODED, mime_type="image/png; q=1")
    output = received(text("A photo."), image, structured_content={"width": 3})
    assert output.media == [PHOTO] and output.text.endswith('{"width":3}\nA photo.')


def test_one_file_for_the_user_keeps_all_from_the_model():
    shown = types.ImageContent(data=ENCODED, mime_type="image/png")
    private = shown.model_copy(update={"annotations": types.Annotations(audience=["user"])})
    output = received(shown, private)
    assert (output.output_value, output.media) == ([PHOTO, PHOTO], [])


def test_a_file_over_the_limit_is_an_artifact(monkeypatch):
    monkeypatch.setattr("portact.types.media.MAX_MEDIA_BYTES", 10)
    output = received(types.ImageContent(data=ENCODED, mime_type="image/png"))
    assert (output.output_value, output.artifact) == (PHOTO.data, True)


@action
def pack(context: ActionContext) -> str:
    context.progress("Starting")
    context.progress("Packing", 1, 2)
    context.progress("Still packing", float("nan"), 2)
    context.progress("Packed", 2, 2)
    return "packed"


@action
async def pack_async(context: ActionContext) -> str:
    return pack.execute(context=context)


@in_both_protocols
@pytest.mark.parametrize("tool", [pack, pack_async], ids=["sync", "async"])
def test_progress_reaches_the_client_in_order_and_grows(tool, mode):
    async def note(*report):
        seen.append(report)

    seen = []
    served(Toolkit([tool]), tool.name, mode, progress_callback=note)
    assert seen == [(0, None, "Starting"), (1, 2, "Packing"), (1.001, 2, "Still packing"), (2, 2, "Packed")]
    assert served(Toolkit([tool]), tool.name, mode).content[0].text == "packed"


@pytest.fixture
def packer():
    server = MCPServer("packer")

    @server.tool()
    async def pack(ctx: Context) -> str:
        await ctx.report_progress(1, 2, "Packing")
        await ctx.report_progress(2)
        return "asked" if "progress_token" in (ctx.request_context.meta or {}) else "not asked"

    return server


@in_both_protocols
@pytest.mark.parametrize("options", [{}, {"requires_approval": True, "approver": lambda request: True}])
def test_a_servers_progress_becomes_events(model, packer, mode, options):
    model.play([call("pack"), say("Packed.")])
    with Toolkit.from_mcp(Client(packer, mode=mode), **options) as tools:
        seen = [e for e in SafeReactAgent(own_agent(tools, model)).stream("Pack.") if hasattr(e, "call")]
    assert list(map(type, seen)) == [events.ToolStarted, *[events.ToolProgress] * 2, events.ToolEnded]
    assert [(each.message, each.done, each.total) for each in seen[1:3]] == [("Packing", 1, 2), ("", 2, None)]


def test_progress_is_asked_for_only_if_someone_listens(packer):
    class Listening(Origin):
        def on_progress(self, *report):
            pass

    with Toolkit.from_mcp(Client(packer, mode="legacy")) as tools:
        assert tools.invoke("pack").text == "not asked"
        assert invoke(tools["pack"], {}, Listening()).text == "asked"

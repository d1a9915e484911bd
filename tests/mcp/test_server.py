import asyncio
import base64
from datetime import date
from decimal import Decimal
from io import BytesIO

import pytest
from mcp import Client, types
from PIL import Image

from portact import ActionContext, ActionError, ActionOutput, BaseAction, Toolkit, action
from tests.mcp.servers import answering
from tests.mcp.shop import PNG, toolkit


@pytest.fixture(params=["auto", "legacy"])
def ask(request):
    """One request of the official client, in the newest protocol and in the one before."""

    def ask(toolkit, name=None, arguments=None, **settings):
        async def session():
            async with Client(toolkit.as_mcp_server(deps="shop"), mode=request.param, **settings) as client:
                return await (client.list_tools() if name is None else client.call_tool(name, arguments))

        return asyncio.run(session())

    return ask


def giving(value, **options):
    return Toolkit([BaseAction.from_schema("give", "Give.", {}, lambda: value, **options)])


def test_listing_has_schemas_and_annotations(ask):
    stock, refund, photo, _ = ask(Toolkit(toolkit)).tools
    assert (stock.description, stock.input_schema["required"]) == ("Count an item.", ["item"])
    repeatable = toolkit["photo"].with_options(idempotent=True).as_tool("mcp")
    hints = [each.annotations for each in (stock, refund, photo, repeatable)]
    assert [(h.read_only_hint, h.destructive_hint, h.idempotent_hint) for h in hints] == [
        (True, False, True),
        (False, True, False),
        (False, True, False),
        (False, True, True),
    ]


@pytest.mark.parametrize(
    ("value", "structured"),
    [
        ({"day": date(2024, 1, 2), "x": float("nan")}, {"day": "2024-01-02", "x": "NaN"}),
        ([], {"result": []}),
        ([1, 2], {"result": [1, 2]}),
        ("5", {"result": "5"}),
        ("\ud800", {"result": "?"}),
        (None, {"result": None}),
        (ActionOutput("give", 5, note="Roughly."), {"result": 5}),
    ],
    ids=repr,
)
def test_result_is_the_usual_text_and_structured_content(ask, value, structured):
    result = ask(giving(value), "give")
    assert [block.text for block in result.content] == [giving(value).invoke("give").text]
    assert result.structured_content == structured and not result.is_error


def test_cut_result_is_not_sent_whole(ask):
    result = ask(giving(list(range(1000)), max_output_chars=500), "give")
    assert "truncated" in result.content[0].text and result.structured_content is None


def test_files_are_sent_as_what_they_are(ask):
    def sent(value):
        return ask(giving(value), "give").content[1]

    assert (sent(PNG).mime_type, base64.b64decode(sent(PNG).data)) == ("image/png", PNG)
    assert Image.open(BytesIO(base64.b64decode(sent(Image.new("CMYK", (3, 2))).data))).size == (3, 2)
    assert sent(ActionOutput("give", base64.b64encode(PNG).decode(), artifact=True)).data == sent(PNG).data
    assert sent(b"RIFF\n\0\0\0WAVE").type == "audio"
    assert sent(b"\0\1").resource.blob == "AAE="


def test_artifact_is_kept_from_the_model(ask):
    result = ask(giving(ActionOutput("give", {"mark": "bar"}, note="A chart.", artifact=True)), "give")
    assert result.meta["portact/artifact"]["value"] == {"mark": "bar"}
    assert result.structured_content is None and "bar" not in result.content[0].text


def test_failures_are_results_and_arguments_are_repaired(ask):
    @action(mask_errors=True)
    def fail(expected: bool) -> None:
        raise ActionError("Sold out.") if expected else KeyError("hunter2")

    both = Toolkit([fail, *toolkit])
    for name, arguments in [
        ("fail", {"expected": True}),
        ("fail", {"expected": False}),
        ("stock", {}),
        ("x", {}),
    ]:
        result = ask(both, name, arguments)
        assert result.is_error and result.content[0].text == both.invoke(name, arguments).text
    assert ask(both, "stock", {"item": "a", "shelves": "2"}).structured_content["count"] == 6


def test_deps_reach_the_context(ask):
    def whoami(context: ActionContext) -> str:
        return context.deps

    assert ask(Toolkit([whoami]), "whoami").content[0].text == "shop"


@pytest.fixture
def till():
    paid = []

    @action(requires_approval=lambda amount: amount > 10)
    def pay(amount: int, memo: str = "") -> None:
        paid.append(amount)

    return Toolkit([pay]), paid


@pytest.mark.parametrize(("answer", "payments"), [("accept", [50]), ("decline", []), ("cancel", [])])
def test_approval_is_asked_through_elicitation(ask, till, answer, payments):
    (tools, paid), questions = till, []
    arguments = {"amount": "50", "memo": "\u202e"}
    result = ask(tools, "pay", arguments, elicitation_callback=answering(answer, questions))
    assert questions == ['Run pay with {"amount":50,"memo":"\\u202e"}?']
    assert (paid, result.is_error) == (payments, not payments)


def test_nobody_is_asked_about_an_invalid_or_a_small_call(ask, till):
    (tools, paid), questions = till, []
    for amount in ("lots", 5):
        ask(tools, "pay", {"amount": amount}, elicitation_callback=answering("accept", questions))
    assert (questions, paid) == ([], [5])


def test_client_that_cannot_ask_gets_a_refusal(ask, till):
    tools, paid = till
    assert "nobody can be asked" in ask(tools, "pay", {"amount": 50}).content[0].text
    assert paid == []


def test_answer_holds_only_for_the_call_that_was_shown(till):
    tools, paid = till

    async def swap():
        async with Client(tools.as_mcp_server(), elicitation_callback=answering("accept", [])) as client:
            asked = await client.session.call_tool("pay", {"amount": 50}, allow_input_required=True)
            answers = dict.fromkeys(asked.input_requests, types.ElicitResult(action="accept"))
            return await client.session.call_tool(
                "pay", {"amount": 5000}, input_responses=answers, allow_input_required=True
            )

    assert isinstance(asyncio.run(swap()), types.InputRequiredResult) and paid == []


def test_action_that_is_not_available_to_the_servers_deps_is_hidden_and_refused(ask):
    ran, allowed = [], {"shop"}

    @action(available=lambda deps: deps in allowed)
    def close_till() -> None:
        ran.append(1)

    tools = Toolkit([close_till, toolkit["stock"]])
    assert [each.name for each in ask(tools).tools] == ["close_till", "stock"]
    assert "close_till" in ask(tools, "misspelt").content[0].text
    allowed.clear()
    assert [each.name for each in ask(tools).tools] == ["stock"]
    assert "close_till" not in ask(tools, "misspelt").content[0].text
    assert ask(tools, "close_till").is_error and ran == []


def test_a_long_decimal_that_arrives_as_a_float_is_refused(ask):
    @action
    def book(amount: Decimal) -> str:
        """Book an amount."""
        return str(amount)

    assert ask(Toolkit([book]), "book", {"amount": 1234567890.123456789}).is_error
    for amount in (10.5, "1234567890.123456789"):
        assert ask(Toolkit([book]), "book", {"amount": amount}).content[0].text == str(amount)

import asyncio
import json
import pickle
from decimal import Decimal

import pytest

from portact import ActionContext, ActionError, BaseAction, DefinitionError, SafeReactAgent, Toolkit, action
from portact.schema.outline import outline


@action(read_only=True)
def get_order(order: int):
    """Read an order."""
    return {"order": order}


@action(name="orders.refund")
def refund(order: int, context: ActionContext):
    """Pay an order back."""
    if order == 13:
        raise ActionError("Too late.")
    return f"refunded {order} for {context.deps}"


@action(available=lambda deps: deps == "admin")
def delete_order():
    """Delete every order."""
    return "deleted"


KIT = Toolkit([get_order, refund, delete_order])
SMALL = KIT.searchable()


def through(kit, name, arguments=None, **keywords):
    return kit.invoke("call_tool", {"name": name, "arguments": arguments}, **keywords)


def found(kit, query, **keywords):
    return [each["name"] for each in kit.invoke("search_tools", {"query": query}, **keywords).output_value]


def test_the_tools_are_fixed_and_every_provider_takes_them():
    assert [each.name for each in SMALL] == ["search_tools", "call_tool"]
    assert SMALL.as_openai_tools() == Toolkit([refund]).searchable().as_openai_tools()
    for options in {"strict": True}, {"provider": "gemini"}:
        search, call = (tool["function"]["parameters"] for tool in SMALL.as_openai_tools(**options))
        assert (list(search["properties"]), list(call["properties"])) == (["query"], ["name", "arguments"])
        assert '"object"' not in json.dumps(call["properties"])


def test_a_result_is_what_listing_the_tool_would_show():
    output = SMALL.invoke("search_tools", {"query": "pay back"})
    assert json.loads(output.text) == [refund.as_openai_tool()["function"]]
    assert "No tool matches" in SMALL.invoke("search_tools", {"query": "xylophone"}).text


@pytest.mark.parametrize("name", [refund.name, refund.tool_name])
@pytest.mark.parametrize(
    "arguments", [{"order": 7}, '{"order": "7"}', {"order": 13}, {}, None, '{"order": ', [7]]
)
def test_a_call_gives_what_a_direct_one_does(name, arguments):
    direct, sent = refund.invoke(arguments, deps="ann"), {"name": name, "arguments": arguments}
    assert SMALL.invoke("call_tool", json.dumps(sent), deps="ann") == direct
    assert asyncio.run(SMALL.ainvoke("call_tool", sent, deps="ann")).text == direct.text


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        ({"name": "get_order", "order": 7}, "order"),
        ({"arguments": "{}"}, "name"),
        ({"name": ["get_order"]}, "name"),
        ({"name": "call_tool"}, "There is no tool called 'call_tool'"),
        ('{"name": "get_', "cut off"),
    ],
)
def test_a_faulty_call_fails(sent, said):
    output = SMALL.invoke("call_tool", sent)
    assert not output.ok and said in output.text


@pytest.mark.parametrize(
    "arguments", ['{"amount": 0.12345678901234567891}', '"{\\"amount\\": 0.12345678901234567891}"']
)
def test_a_decimal_keeps_its_digits(arguments):
    def pay(amount: Decimal):
        return str(amount)

    output = Toolkit([pay]).searchable().invoke("call_tool", f'{{"name": "pay", "arguments": {arguments}}}')
    assert output.text == "0.12345678901234567891"


def test_the_model_is_not_told_why_an_embedding_failed():
    def embed(texts):
        raise ConnectionError("internal host")

    output = KIT.searchable(embed=embed).invoke("search_tools", {"query": "order"})
    assert not output.ok and "internal host" not in output.text


def test_a_handle_in_place_of_the_name_runs_nothing():
    text = BaseAction.from_schema("name", "", {}, lambda: "get_order", by_reference=True).invoke().text
    output = through(SMALL, text.split('"')[1], {"order": 7})
    assert output.text == "Error: get_order did not run. Call it again, with its name written out."


def test_an_unknown_name_among_many_gives_the_nearest_few():
    many = KIT + [get_order.with_options(name=f"report_{n}", description="") for n in range(40)]
    for text in many.invoke("get_ordr").text, through(many.searchable(), "get_ordr").text:
        assert "The nearest are: get_order" in text and len(text) < 200 and "delete_order" not in text


def test_search_hides_what_the_caller_may_not_use_and_the_call_is_refused():
    assert "delete_order" in found(SMALL, "order", deps="admin")
    assert "delete_order" not in found(SMALL, "delete_order", deps="ann")
    assert "delete_order" not in through(SMALL, "nope", deps="ann").text
    assert "is not available" in through(SMALL, "delete_order", deps="ann").text
    assert through(SMALL, "delete_order", deps="admin").text == "deleted"


def test_a_function_in_a_run_makes_one_call_of_the_inner_action():
    result = SafeReactAgent(lambda query: through(SMALL, "delete_order").text).run("Go.", deps="admin")
    assert [(each.name, each.status) for each in result.tool_calls] == [("delete_order", "ok")]


def test_the_inner_actions_own_policy_may_await():
    async def slowly(call, proceed):
        await asyncio.sleep(0.001)
        return call.output(f"{call.action.name}: {(await proceed()).text}")

    small = Toolkit([get_order], policies=[slowly]).searchable()
    assert through(small, "get_order", {"order": 1}).text == 'get_order: {"order":1}'


@pytest.mark.parametrize("pin", [get_order, "get_order", get_order.execute])
def test_a_pinned_action_keeps_the_toolkits_options(pin):
    kit = Toolkit(KIT, requires_approval=True)
    small = kit.searchable(pinned=[pin])
    assert [each.name for each in small] == ["get_order", "search_tools", "call_tool"]
    assert small["get_order"] is kit["get_order"]


def test_a_pinned_action_from_outside_can_be_called_both_ways():
    small = Toolkit([refund]).searchable([get_order])
    assert small.invoke("get_order", {"order": 1}) == through(small, "get_order", {"order": 1})


@pytest.mark.parametrize(
    ("pinned", "said"),
    [
        (["get_ordr"], "Did you mean 'get_order'"),
        ("get_order", "Give a list"),
        ([get_order.with_options(requires_approval=True)], "differs from the toolkit's"),
        ([refund.with_options(name="get_order")], "differs from the toolkit's"),
    ],
)
def test_a_faulty_pin_is_refused(pinned, said):
    with pytest.raises(DefinitionError, match=said):
        KIT.searchable(pinned)


def test_defaults_filters_and_prefixes_reach_the_actions_behind():
    asking = Toolkit(SMALL, requires_approval=True)
    assert found(asking, "get_order") == ["get_order", refund.tool_name]
    assert "needs a person's approval" in through(asking, "get_order", {"order": 1}).text
    reading = SMALL.filter(lambda each: each.read_only)
    assert found(reading, "order") == ["get_order"] and reading["call_tool"].read_only
    assert "There is no tool" in through(reading, refund.name, {"order": 1}).text
    assert through(SMALL.prefixed("shop_"), "shop_get_order", {"order": 1}).ok
    assert through(SMALL, refund.name, {"order": 1}).ok and not SMALL["call_tool"].read_only


def test_a_pinned_action_shares_its_limit_with_calls_through_call_tool():
    small = Toolkit(KIT.searchable([get_order]), rate_limit="1/hour", timeout=0.5)
    assert small.invoke("get_order", {"order": 1}).ok
    assert not through(small, "get_order", {"order": 2}).ok


def test_options_for_call_tool_itself_are_refused_and_not_ignored():
    with pytest.raises(DefinitionError, match="requires_approval would be ignored"):
        SMALL["call_tool"].with_options(requires_approval=True)


def test_searchable_toolkits_join_into_one():
    joined = (Toolkit([refund, get_order]).searchable([get_order]) + Toolkit([delete_order])).searchable()
    assert len(joined) == 2 and len(found(joined, "order", deps="admin")) == 3
    with pytest.raises(DefinitionError, match=r"\(first \+ second\).searchable"):
        SMALL + joined


def test_a_catalogue_may_have_a_call_tool_of_its_own():
    small = Toolkit([get_order.with_options(name="call_tool")]).searchable()
    assert through(small, "call_tool", {"order": 1}).output_value == {"order": 1}


def test_it_can_be_pickled():
    small = pickle.loads(pickle.dumps(Toolkit([get_order]).searchable()))
    assert found(small, "order") == ["get_order"] and through(small, "get_order", {"order": 1}).ok


def wide(count):
    fields = {f"field_{n}": {"type": "string", "description": "Some words. " * 20} for n in range(count)}
    item = {"type": "object", "properties": {**fields, "parent": {"$ref": "#/$defs/Item"}}}
    properties = {"item": {"$ref": "#/$defs/Item"}, "kind": {"enum": list(range(50))}, "any": True}
    return {"type": "object", "properties": properties, "required": ["item"], "$defs": {"Item": item}}


def test_a_long_definition_is_shortened_and_its_name_gives_more():
    big = BaseAction.from_schema("create_item", "Create an item.", wide(30), lambda **given: "made")
    small = Toolkit([big]).searchable()
    short = small.invoke("search_tools", {"query": "item"})
    assert len(short.text) < 3_000 and "exact name" in short.output_value[0]["note"]
    assert short.output_value[0]["parameters"]["required"] == ["item"]
    whole = small.invoke("search_tools", {"query": "create_item"}).output_value
    assert whole == [big.as_openai_tool()["function"]]


def test_an_outline_keeps_as_many_levels_as_fit():
    assert outline(wide(30), 1)["properties"] == {
        "item": {"type": "object"},
        "kind": {"description": "One of 50 fixed values."},
        "any": True,
    }
    item = outline(wide(30), 6_000)["properties"]["item"]["properties"]
    assert (len(item), item["parent"], len(item["field_0"]["description"])) == (31, {"type": "object"}, 100)


def test_the_model_reads_what_the_tools_are_for_and_nothing_of_their_code():
    search, call = (tool["function"] for tool in SMALL.as_openai_tools())
    assert search["description"].endswith("Run one with call_tool.")
    assert call["description"] == "Run a tool that search_tools has found."
    assert call["parameters"]["properties"]["name"]["description"] == "The tool's exact name."

import asyncio

import pytest

from portact import DefinitionError, Toolkit, action


@action(name="stock.count")
def count(sku: str):
    return len(sku)


@action
def ping():
    return "pong"


kit = Toolkit(each for each in (count, ping))


def test_is_a_collection_in_order():
    assert (list(kit), len(kit), kit["ping"]) == ([count, ping], 2, ping)
    assert "stock.count" in kit and "other" not in kit
    assert [tool["function"]["name"] for tool in kit.as_openai_tools()] == [count.tool_name, "ping"]


@pytest.mark.parametrize("name", [count.name, count.tool_name])
def test_calls_by_own_or_exported_name(name):
    assert (
        kit.invoke(name, '{"sku": "abc"}').text == asyncio.run(kit.ainvoke(name, {"sku": "abc"})).text == "3"
    )


def test_indexing_by_an_unknown_name_gives_the_nearest_names():
    def nothing() -> None: ...

    kit = Toolkit([action(nothing, name=name) for name in [*"abcdefg", "refund"]])
    with pytest.raises(KeyError, match=r"no tool called 'refnud'. The nearest are: refund(, \w){4}\."):
        kit["refnud"]
    with pytest.raises(KeyError, match=r"no tool called 0\. The nearest are: none"):
        Toolkit([])[0]


def test_unknown_name_lists_the_tools():
    for output in kit.invoke("pong"), asyncio.run(kit.ainvoke("pong")):
        assert (
            output.text == f"Error: There is no tool called 'pong'. The tools are: {count.tool_name}, ping."
        )


@pytest.mark.parametrize("name", [count.name, count.tool_name])
def test_clash_names_both_sides(name):
    with pytest.raises(DefinitionError, match=r"\(count\) and .*\(ping\) are both called"):
        Toolkit([count, ping.with_options(name=name)])


def test_plain_function_becomes_an_action():
    def double(number: int):
        return 2 * number

    assert Toolkit([double]).invoke("double", {"number": "4"}).output_value == 8


@pytest.mark.parametrize("thing", [42, dict])
def test_anything_else_is_refused(thing):
    with pytest.raises(DefinitionError, match="not an action, a tool or a function"):
        Toolkit([thing])

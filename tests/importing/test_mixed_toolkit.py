import pydantic_ai
import pytest
import smolagents
from langchain_core.tools import tool

from portact import BaseAction, DefinitionError, Toolkit, action


def double(n: int) -> int:
    """Double a number.

    Args:
        n: A number.
    """
    return 2 * n


@pytest.mark.parametrize("framework", ["smolagents", "langchain", "pydantic_ai"])
def test_our_own_export_gives_back_the_action(framework):
    for own in (action(double), BaseAction.from_tool(tool(double))):
        assert BaseAction.from_tool(own.as_tool(framework)) is own


def test_approval_that_was_added_on_export_is_kept():
    assert BaseAction.from_tool(action(double).as_pydantic_ai_tool(requires_approval=True)).requires_approval


def test_toolkit_takes_native_tools_and_functions():
    toolkit = Toolkit(
        [double, tool("twice")(double), pydantic_ai.Tool(double, name="times_two")], rate_limit="1/hour"
    )
    assert [toolkit.invoke(each.name, {"n": "4"}).output_value for each in toolkit] == [8, 8, 8]
    assert not toolkit.invoke("twice", {"n": 4}).ok


def test_clash_names_both_frameworks():
    with pytest.raises(DefinitionError, match=r"a smolagents tool.*a LangChain tool"):
        Toolkit([smolagents.tool(double), tool(double)])


def test_something_else_of_a_framework_is_refused():
    with pytest.raises(DefinitionError, match="RunUsage is no tool"):
        BaseAction.from_tool(pydantic_ai.RunUsage())

from dataclasses import dataclass
from typing import Annotated

import pydantic_ai
import pytest
import smolagents
from agents import RunContextWrapper
from langchain_core.documents import Document
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, tool
from langgraph.prebuilt import InjectedState

from portact import ActionContext, BaseAction, DefinitionError, Toolkit, action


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


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[str, InjectedToolArg],
        Annotated[str, InjectedState("user")],
        RunnableConfig | None,
        pydantic_ai.RunContext[str],
        RunContextWrapper[str],
    ],
    ids=["argument", "state", "config", "pydantic_ai", "openai_agents"],
)
def test_plain_function_never_shows_the_model_what_a_framework_injects(annotation):
    def refund(user: annotation, order: int) -> str:
        """Refund an order."""

    for define in (action, lambda function: Toolkit([function])):
        with pytest.raises(DefinitionError, match=r"'refund': parameter 'user' .* that framework's tool"):
            define(refund)


def test_plain_function_may_take_a_frameworks_data_and_a_context_of_its_own():
    @dataclass
    class PageContext:
        number: int

    def file(document: Document, page: PageContext, context: ActionContext) -> str:
        """File a document."""

    assert list(Toolkit([file])["file"].parameters["properties"]) == ["document", "page"]


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        (action(double), "a list"),
        (double, "a list"),
        ({"double": double}, "a list"),
        ([Toolkit([double])], "Unpack"),
    ],
)
def test_toolkit_says_what_shape_it_takes(given, remedy):
    with pytest.raises(DefinitionError, match=remedy):
        Toolkit(given)

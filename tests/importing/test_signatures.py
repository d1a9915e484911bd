import asyncio
from functools import cache

import pydantic_ai
import pytest
import smolagents
from langchain_core.tools import tool

from portact import BaseAction
from tests.importing.signatures import CASES, TARGETS, awaited, check_in_agent, got


class Awaited(smolagents.Tool):
    """Its decorator refuses an async function, but a class may have one."""

    name, description, output_type = "awaited", "Report the arguments.", "string"
    inputs = {"count": {"type": "integer", "description": "The count."}}

    async def forward(self, count: int) -> str:
        return await awaited(count)


SOURCES = {
    "smolagents": lambda function: Awaited() if function is awaited else smolagents.tool(function),
    "langchain": tool,
    "pydantic_ai": pydantic_ai.Tool,
}

pytestmark = pytest.mark.filterwarnings("ignore:Function .* has decorators other than")


@cache
def imported(source, function):
    return BaseAction.from_tool(SOURCES[source](function))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
@pytest.mark.parametrize("source", SOURCES)
def test_function_gets_the_right_values_and_a_wrong_one_is_named(source, case):
    action = imported(source, case.function)
    assert action.invoke(case.valid).output_value == got(*case.received)
    assert asyncio.run(action.ainvoke(case.valid)).output_value == got(*case.received)
    refused = action.invoke(case.invalid)
    assert not refused.ok and case.faulty in refused.text and "ValidationError" not in refused.text


@pytest.mark.parametrize("target", TARGETS, ids=repr)
@pytest.mark.parametrize("source", SOURCES)
def test_all_fifteen_go_from_each_source_to_each_target(source, target, model):
    assert len(CASES) == 15
    check_in_agent(target, model, [imported(source, case.function) for case in CASES], CASES)

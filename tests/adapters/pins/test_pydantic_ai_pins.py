"""The private details of Pydantic AI that the adapter uses. A failure here says what to look at."""

import asyncio
from types import SimpleNamespace

import pytest
from pydantic_ai import Agent, DeferredToolRequests, RunContext
from pydantic_ai.models.test import TestModel as AnyModel

from portact import UnsupportedVersion, action
from portact_adapters.pydantic_ai import _compat


@pytest.mark.parametrize("output_type", [str, [str, DeferredToolRequests]], ids=["plain", "deferring"])
def test_a_pydantic_ai_tool_can_tell_whether_its_run_may_pause(output_type):
    async def peek(ctx: RunContext) -> str:
        seen.append(ctx._output_submitter.ctx.deps.output_schema.allows_deferred_tools)
        seen.append(ctx.root_capability._handles_deferred_tool_calls(ctx))
        return "seen"

    seen = []
    asyncio.run(Agent(AnyModel(), tools=[peek], output_type=output_type).run("Go."))
    assert seen == [output_type is not str, False]


@pytest.mark.parametrize("name", _compat.PRIVATE_NAMES)
def test_a_missing_name_fails_only_the_call_that_needs_approval(name, monkeypatch):
    @action
    def plain() -> str:
        ran.append(1)
        return "ran"

    ran, read = [], _compat._read
    monkeypatch.setattr(_compat, "_read", lambda owner, asked: read(None if asked == name else owner, asked))
    tools = [plain, plain.with_options(name="careful", requires_approval=True)]
    result = asyncio.run(Agent(AnyModel(), tools=[each.as_pydantic_ai_tool() for each in tools]).run("Go."))
    assert ran == [1] and name in result.output
    with pytest.raises(UnsupportedVersion, match=name):
        _compat.can_defer(SimpleNamespace(_output_submitter=None, root_capability=object()))

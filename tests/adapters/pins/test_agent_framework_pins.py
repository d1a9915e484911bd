"""The private name of Agent Framework that its adapter relies on."""

import asyncio

import pytest
from agent_framework import FunctionTool, tool

from portact import BaseAction, UnsupportedVersion
from portact.testing.conformance.samples import Add
from portact_adapters.agent_framework import AgentFrameworkAdapter


def test_a_tool_runs_through_one_method_with_checked_keywords(monkeypatch):
    async def invoke(self, keywords):
        return keywords

    @tool
    def count(crates: int): ...

    monkeypatch.setattr(FunctionTool, "_invoke_function", invoke)
    assert asyncio.run(count.invoke(arguments={"crates": "7"}, skip_parsing=True)) == {"crates": 7}


def test_without_it_only_recording_fails(monkeypatch):
    monkeypatch.delattr(FunctionTool, "_invoke_function")
    with pytest.raises(UnsupportedVersion, match="recording"):
        AgentFrameworkAdapter().divert(print)
    exported = (add := Add()).as_tool("agent_framework")
    assert asyncio.run(exported(a=1)).text == "2" and BaseAction.from_tool(exported) is add

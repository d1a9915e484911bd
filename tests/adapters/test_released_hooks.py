"""An adapter that overrides the methods of `Adapter` and `Driver`, and uses none of the kit, still works."""

from pathlib import Path
from runpy import run_path

import pytest

from portact import BaseAction, SafeReactAgent, action, frameworks
from portact.adapter import Adapter, AskedCall, Driver, Job, Origin, Outcome, Reply, invoke
from portact.testing import ScriptedModel, call, say

tinyloop = run_path(str(Path(__file__).parent / "outside/tinyloop.py"), run_name="tinyloop")
Agent, Tool = tinyloop["Agent"], tinyloop["Tool"]


class Reporter:
    def __init__(self, run):
        self.run = run

    def request(self, body, send):
        step = self.run.before_request(body["model"], body)
        message = (completion := send(body))["choices"][0]["message"]
        functions = [each["function"] for each in message.get("tool_calls", ())]
        asked = [AskedCall(each["name"], each["arguments"]) for each in functions]
        self.run.on_reply(step, Reply(text=message["content"] or "", calls=asked))
        return completion

    def tool(self, name, arguments, run):
        record = self.run.before_tool(name, arguments)
        self.run.after_tool(record, result := run())
        return result


class HandWrittenDriver(Driver):
    def job(self, run, question, wait):
        messages = [*question.history, {"role": "user", "content": question.query}]
        return Job(lambda: Outcome(self.agent.run(messages, question.deps, Reporter(run))))


class HandWrittenAdapter(Adapter):
    packages = ("tinyloop",)

    def export(self, action):
        return Tool(
            action.as_openai_tool(), lambda text, id, deps: invoke(action, text, Origin(deps, id)).text
        )

    def action(self, tool):
        return double if isinstance(tool, Tool) else None

    def driver(self, agent):
        return HandWrittenDriver(agent) if isinstance(agent, Agent) else None


@action
def double(n: int) -> int:
    """Double a number."""
    return 2 * n


@pytest.fixture
def adapter(monkeypatch):
    adapter = HandWrittenAdapter()
    monkeypatch.setattr(frameworks, "all_adapters", lambda: [adapter])
    return adapter


def test_its_agent_is_guarded(adapter):
    with ScriptedModel([call("double", n="4"), say("It is 8.")]) as model:
        guard = SafeReactAgent(Agent(model.base_url, "gpt-4o", [adapter.tool(double)]))
        result = guard.run("Double 4.")
        model.play([call("double", n=4)])
        assert guard.run("Double 4.").stop_reason == "loop"
    [made] = result.tool_calls
    assert (result.output, made.result, made.validated_arguments, made.value) == (
        "It is 8.",
        "8",
        {"n": 4},
        8,
    )


def test_its_tool_is_imported(adapter):
    assert BaseAction.from_tool(adapter.tool(double)) is double


def test_the_tuples_unpack_into_three():
    assert (*AskedCall("double", "{}", id="c1"), *Outcome("8")) == ("double", "{}", True, "8", None, False)

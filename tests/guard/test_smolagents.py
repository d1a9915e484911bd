import threading
import time
from dataclasses import replace

import pytest
from smolagents import ChatMessage, CodeAgent, LiteLLMModel, LogLevel, Model, ToolCallingAgent, tool

from portact.testing import FAULTS, Fault, Reply, call, harnesses, say, turns

TOOL_CALLING, CODE = harnesses("smolagents")


@pytest.fixture(params=[TOOL_CALLING, CODE], ids=str)
def harness(request):
    return request.param


def paging(request):
    return call("count_crates", bay=len(request.results))


def code(text):
    return Reply(text=f"<code>\n{text}\n</code>", verbatim=True)


def test_the_agents_own_step_limit_forces_no_guess(build, model, guarded):
    model.play(paging)
    assert (guarded(build(max_steps=2)).run("Go.").stop_reason, len(model.requests)) == ("max_steps", 2)


def test_a_managed_agent_spends_the_same_budget(harness, build, model, guarded):
    worker = build(name="clerk", description="Counts crates.")
    manager = harness.build([], model.endpoint, managed_agents=[worker])
    managing, working = turns(call("clerk", task="Count."), say("49")), turns(paging, say("counted"))
    model.play(lambda request: (working if "Count." in request.query else managing)(request))
    result = guarded(manager, required_tools=["count_crates"]).run("Go.")
    assert (result.output, result.usage.requests) == ("49", 4)
    assert [each.name for each in result.tool_calls] == ["clerk", "count_crates"]
    working = paging
    model.requests.clear()
    assert (guarded(manager, max_steps=3).run("Go.").stop_reason, len(model.requests)) == ("max_steps", 3)
    assert worker.memory.steps == []


def test_r37_a_managed_agent_stops_with_its_manager(harness, build, model, guarded, released, expire):
    def wait() -> str:
        """Wait."""
        expire()
        return released.wait()

    def append_row() -> str:
        """Append a row."""
        rows.append("row")

    rows, working = [], turns(call("wait"), call("append_row"))
    manager = harness.build(
        [], model.endpoint, managed_agents=[build(wait, append_row, name="clerk", description="Works.")]
    )
    model.play(lambda request: working(request) if "Work." in request.query else call("clerk", task="Work."))
    result = guarded(manager).run("Go.")
    released.set()
    time.sleep(0.1)
    assert [(each.name, each.status) for each in result.tool_calls] == [
        ("clerk", "unknown"),
        ("wait", "unknown"),
    ]
    assert (rows, len(model.requests)) == ([], 2)


def test_planning_is_a_step_and_callbacks_are_kept(build, model, guarded):
    model.play([Reply(text="A plan.", verbatim=True), say("49")])
    agent = build(planning_interval=5, step_callbacks=[(steps := []).append])
    assert (guarded(agent).run("Go.").usage.requests, len(steps)) == (2, 1)
    assert agent.monitor.total_input_token_count == 0


def test_an_agent_that_streams_is_metered_and_judged(build, model, guarded):
    guard = guarded(build(stream_outputs=True))
    model.play(turns(paging, say("49")))
    result = guard.run("Go.")
    assert (result.output, type(result.output), result.usage.tokens) == ("49", str, 220)
    model.play([replace(say("4"), finish_reason="length")])
    assert guard.run("Go.").stop_reason == "truncated"


def test_its_own_memory_is_a_history_that_a_fallback_can_read(build, model, guarded):
    (agent := build()).run("First.")
    model.play([Reply(status=401, text="Incorrect API key.")])
    guard = guarded(agent, fallback=lambda query, history: [turn["content"] for turn in history])
    assert guard.run("Go.", history=agent.memory.steps).output == ["First.", "done"]
    assert "First." in model.requests[0].text


def test_a_structured_answer_comes_back_intact(harness, build, model, guarded):
    model.play([call("final_answer", answer={"crates": [49]})])
    result = guarded(build()).run("Go.")
    assert (result.output, result.native.state) == ({"crates": [49]}, "success")
    assert [step.get("task") or step["is_final_answer"] for step in result.native.dict()["steps"]] == [
        "Go.",
        True,
    ]


def test_an_answer_that_could_not_be_parsed_is_none(model, guarded):
    model.play([call("final_answer", '{"answer": "Bay 7')])
    assert guarded(TOOL_CALLING.build([], model.endpoint)).run("Go.").stop_reason == "error"


def test_code_shares_no_variables_between_runs(model, guarded):
    guard = guarded(CODE.build([], model.endpoint), max_steps=1)
    model.play([code("secret = 49\nfinal_answer(secret + bay)"), code("final_answer(secret)")])
    assert guard.run("Go.", additional_args={"bay": 7}).output == 56
    assert (guard.run("Go.").stop_reason, guard.agent.state) == ("max_steps", {})


def test_code_cannot_catch_a_stop(model, guarded):
    model.play(
        [code("while True:\n    try:\n        count_crates(7)\n    except BaseException:\n        pass")]
    )
    result = guarded(CODE.build([tool(Fault.tools()[0])], model.endpoint)).run("Go.")
    assert (result.stop_reason, len(result.tool_calls)) == ("loop", 3)


@pytest.mark.parametrize(
    "spin", ["while True:\n    pass", "def spin():\n    while True:\n        pass\nspin()"]
)
def test_code_that_spins_ends_with_the_run(model, guarded, expire, spin):
    ended, steps = threading.Event(), []
    model.play([code(f"expire()\n{spin}")])
    agent = CODE.build(
        [],
        model.endpoint,
        executor_kwargs={"additional_functions": {"expire": expire}},
        step_callbacks=[lambda step: steps.append(step) or ended.set()],
    )
    assert guarded(agent).run("Go.").stop_reason == "timeout"
    assert ended.wait(20) and steps[0].error is None  # The interpreter's own limit would be an error.


def test_a_model_of_the_users_own_is_bounded(guarded):
    class Rambling(Model):
        def generate(self, messages, **options):
            return ChatMessage(role="assistant", content="Let me think.")

    result = guarded(CodeAgent([], Rambling(), verbosity_level=LogLevel.OFF), max_steps=2).run("Go.")
    assert (result.stop_reason, result.usage.requests, result.usage.estimated) == ("max_steps", 2, True)


@pytest.mark.slow
def test_litellm_and_the_default_console_get_through_the_faults(model, guarded, released):
    llm = LiteLLMModel("openai/gpt-4o", api_base=model.base_url, api_key="unused")
    agent = ToolCallingAgent([tool(each) for each in Fault.tools(released)], llm)
    for fault in (each for each in FAULTS if not each.name.startswith(("429", "Dropped"))):  # As 500 does.
        model.play(fault.script)
        result = guarded(agent, timeout=1 if "hangs" in fault.name else 60).run(Fault.QUERY)
        assert result.output in ([Fault.ANSWER] if fault.recoverable else [Fault.ANSWER, "spare"]), fault
        assert (result.stop_reason == "timeout") == ("hangs" in fault.name), fault
        assert len(model.requests) <= 5, fault

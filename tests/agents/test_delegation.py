import asyncio
import json
import threading

import pytest

from portact import (
    LLM,
    ActionContext,
    ActionOutput,
    PlanAndExecuteAgent,
    ReActAgent,
    Route,
    RouterAgent,
    SafeReactAgent,
    action,
    events,
)
from portact.testing import ScriptedModel, call, harnesses, say, turns

FRAMEWORKS = ["smolagents", "langchain", "pydantic_ai", "portact"]
PAIRS = list(zip(FRAMEWORKS, FRAMEWORKS[1:] + FRAMEWORKS[:1], strict=True))


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("done")]) as served:
        yield served


@pytest.fixture(scope="module")
def llm(model):
    return LLM("gpt-4o", api_base=model.base_url, api_key="unused", retries=0)


@pytest.fixture
def guarded(model, llm):
    def build(framework, actions, **limits):
        if framework == "portact":
            return ReActAgent(llm, actions, **limits)
        return SafeReactAgent(harnesses(framework)[0].agent(actions, model.endpoint), **limits)

    return build


@pytest.fixture(params=["sync", "async"])
def ask(request):
    if request.param == "sync":
        return lambda agent, *args, **kwargs: agent.run(*args, **kwargs)
    return lambda agent, *args, **kwargs: asyncio.run(agent.arun(*args, **kwargs))


@action(read_only=True)
def count(bay: int, context: ActionContext) -> str:
    """Count crates."""
    return f"{bay * bay} crates for {context.deps}"


def repeat_last(request):
    return say(request.results[-1])


def endless(request):
    return call("count", bay=len(request.results))


def team(worker):
    boss = turns(call("clerk", query="Count bay 7."), repeat_last)
    return lambda request: (worker if request.query == "Count bay 7." else boss)(request)


@pytest.mark.parametrize(("boss", "worker"), PAIRS)
def test_an_orchestrator_delegates_to_a_worker_of_another_framework(model, guarded, ask, boss, worker):
    model.play(team(turns(call("count", bay=7), repeat_last)))
    clerk, seen = guarded(worker, [count]).as_action("clerk", "Counts stock."), []
    result = ask(guarded(boss, [clerk]), "How is the stock?", deps="Ada", on_event=seen.append)
    assert (result.status, result.output) == ("answered", "49 crates for Ada")
    assert (result.usage.requests, result.usage.tokens) == (4, 440)
    started = [(event.call.name, event.depth) for event in seen if isinstance(event, events.ToolStarted)]
    assert started == [("clerk", 0), ("count", 1)]
    assert "How is the stock?" not in model.requests[1].text


@pytest.mark.parametrize(("boss", "worker"), PAIRS)
def test_the_worker_spends_the_orchestrators_budget(model, guarded, boss, worker):
    model.play(team(endless))
    clerk = guarded(worker, [count], max_steps=9).as_action("clerk", "Counts stock.")
    result = guarded(boss, [clerk], max_steps=3).run("How is the stock?")
    assert (result.status, result.stop_reason, len(model.requests)) == ("failed", "max_steps", 3)


def test_an_unguarded_orchestrator_passes_its_deps(model, llm):
    model.play(team(turns(call("count", bay=7), repeat_last)))
    clerk = ReActAgent(llm, [count]).as_action("clerk", "Counts stock.")
    boss = harnesses("pydantic_ai")[0].agent([clerk], model.endpoint)
    assert boss.run_sync("How is the stock?", deps="Ada").output == "49 crates for Ada"


def test_a_worker_at_its_own_limit_is_a_failure_that_the_orchestrator_reads(model, llm, ask):
    model.play(team(endless))
    clerk = ReActAgent(llm, [count], max_steps=2).as_action("clerk", "Counts stock.")
    result = ask(ReActAgent(llm, [clerk]), "How is the stock?")
    assert result.status == "answered" and result.output.startswith("Error: clerk gave no answer (max_steps)")


def test_the_text_of_a_workers_exception_is_not_passed_on():
    def worker(query):
        raise RuntimeError("the key sk-123 is wrong")

    output = SafeReactAgent(worker).as_action("clerk", "Counts stock.").invoke({"query": "Go."})
    assert output.text == "Error: clerk gave no answer (error): RuntimeError"


def test_a_workers_chart_stays_an_artifact():
    draw = action(
        lambda: ActionOutput("draw", {"mark": "bar"}, artifact=True), name="draw", description="Draw."
    )
    output = RouterAgent([Route(draw, match="")]).as_action("artist", "Draws.").invoke({"query": "Go."})
    assert (output.artifact, output.output_value) == (True, {"mark": "bar"}) and "bar" not in output.text


def test_a_plan_runs_workers_side_by_side(model, llm, ask):
    together = threading.Barrier(2, timeout=20)

    def worker(query):
        together.wait()
        return query.upper()

    steps = [{"id": id, "action": "clerk", "arguments": {"query": id}} for id in "ab"]
    model.play([say(json.dumps({"steps": steps})), say("Done.")])
    clerk = SafeReactAgent(worker).as_action("clerk", "Shouts.")
    result = ask(PlanAndExecuteAgent(llm, [clerk]), "Go.")
    assert (result.native["a"], result.native["b"]) == ("A", "B")
    assert list(clerk.parameters["properties"]) == ["query"]

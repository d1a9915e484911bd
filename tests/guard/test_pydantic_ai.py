import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    NativeOutput,
    RunContext,
    Tool,
    UsageLimits,
)
from pydantic_ai.capabilities import Hooks, ModelFallback
from pydantic_ai.exceptions import SkipModelRequest
from pydantic_ai.messages import ModelResponse, TextPart

from portact import DefinitionError
from portact.testing import Endpoint, Reply, call, calls, harnesses, say, turns

[HARNESS] = harnesses("pydantic_ai")
PAUSING = [str, DeferredToolRequests]


def look(page: int) -> str:
    """Read a page."""
    return "words"


def paging(request):
    return call("look", page=len(request.results))


@pytest.fixture
def llm(model):
    return HARNESS.build([], model.endpoint).model


class Stock(BaseModel):
    crates: int


def test_structured_answers_come_back_intact(llm, model, guarded):
    for output_type, reply, expected in [
        (Stock, call("final_result", crates=49), Stock(crates=49)),
        (NativeOutput(Stock), say('{"crates": 49}'), Stock(crates=49)),
        (int, call("final_result", response=0), 0),
    ]:
        model.play([reply])
        result = guarded(Agent(llm, output_type=output_type), max_tool_calls=0).run("Go.")
        assert (result.status, result.output, result.native.output) == ("answered", expected, expected)


def test_deps_its_own_messages_and_the_system_prompt_reach_the_agent(llm, model, guarded):
    def whoami(ctx: RunContext[str]) -> str:
        """Name the caller."""
        return ctx.deps

    model.play(turns(call("whoami"), lambda request: say(request.results[0])))
    agent = Agent(llm, tools=[whoami], system_prompt="Be brief.")
    first = guarded(agent).run("Who?", deps="u42", history=[{"role": "user", "content": "Hi"}])
    assert first.output == "u42" and model.requests[0].messages[0]["content"] == "Be brief."
    model.play([Reply(status=401, text="Incorrect API key.")])
    guard = guarded(agent, fallback=lambda query, history: [turn["content"] for turn in history])
    shown = guard.run("Again?", history=first.native.all_messages()).output
    assert shown == ["Hi", "Who?", None, "u42", "u42"]  # The call and its result, and then the answer.
    assert model.requests[0].text.count("Be brief.") == 1 and "Who?" in model.requests[0].text


@pytest.mark.parametrize("approved", [True, False])
def test_an_approval_pauses_and_resumes(llm, model, guarded, ask, resume, approved):
    model.play(turns(paging, say("done")))
    guard = guarded(Agent(llm, tools=[Tool(look, requires_approval=True)], output_type=PAUSING))
    paused = ask(guard)
    assert (paused.status, paused.tool_calls, paused.output.approvals[0].tool_name) == ("paused", [], "look")
    result = resume(guard, paused, approved)
    assert (result.output, result.usage.requests, len(result.tool_calls)) == ("done", 2, int(approved))


def test_a_resumed_run_has_only_the_budget_that_was_left(llm, model, guarded):
    model.play(paging)
    guard = guarded(Agent(llm, tools=[Tool(look, requires_approval=True)], output_type=PAUSING), max_steps=2)
    result = guard.resume(guard.resume(guard.run("Go."), True), True)
    assert (result.status, result.stop_reason, len(model.requests)) == ("fallback", "max_steps", 2)


def test_a_call_that_is_run_elsewhere_counts_once_its_result_is_in(llm, model, guarded):
    def fetch() -> str:
        """Fetch it."""
        raise CallDeferred

    model.play(turns(call("fetch"), lambda request: say(request.results[0])))
    guard = guarded(
        Agent(llm, tools=[fetch], output_type=PAUSING), required_tools=["fetch"], max_tool_calls=1
    )
    paused = guard.run("Go.")
    with pytest.raises(DefinitionError, match="DeferredToolResults"):
        guard.resume(paused, True)
    results = DeferredToolResults(calls={paused.output.calls[0].tool_call_id: "49"})
    assert guard.resume(paused, results).output == "49"


def test_each_attempt_of_a_spare_model_is_a_step(llm, model, guarded):
    spare = HARNESS.build([], Endpoint(model.base_url, model="gpt-4o-mini")).model
    agent = Agent(llm, capabilities=[ModelFallback(spare)])
    for max_steps, reason in [(2, None), (1, "max_steps")]:
        model.play([Reply(status=401, text="Incorrect API key."), say("49")])
        result = guarded(agent, max_steps=max_steps).run("Go.")
        assert (result.stop_reason, result.usage.requests, len(model.requests)) == (reason, *[max_steps] * 2)


def test_its_own_limits_and_retries_give_the_same_reasons(llm, model, guarded):
    def refuse(text: str) -> str:
        raise ModelRetry("Again.")

    model.play(paging)
    guard = guarded(Agent(llm, tools=[look]))
    assert guard.run("Go.", usage_limits=UsageLimits(request_limit=1)).stop_reason == "max_steps"
    model.play([say("49")])
    fussy = Agent(llm, retries=50)
    fussy.output_validator(refuse)
    assert (guarded(fussy, max_steps=3).run("Go.").stop_reason, len(model.requests)) == ("max_steps", 3)


def test_an_agent_inside_a_tool_spends_the_same_budget_and_keeps_its_capabilities(llm, model, guarded):
    async def hear(ctx, request_context):
        heard.append(1)
        return request_context

    async def delegate(part: int) -> str:
        """Hand a part on."""
        return (await inner.run("Inner.")).output

    heard = []
    inner = Agent(llm, capabilities=[Hooks(before_model_request=hear)])
    both = calls(call("delegate", part=1), call("delegate", part=2))
    model.play(lambda request: say("done") if request.results or not request.tools else both)
    outer = Agent(llm, tools=[delegate])
    result = guarded(outer).run("Outer.")
    assert (result.output, result.usage.tokens, len(heard)) == ("done", 440, 2)
    assert guarded(outer, max_steps=3).run("Outer.").stop_reason == "max_steps"


def test_an_agent_that_the_application_has_entered_serves_sync_callers_too(llm, model, guarded):
    async def main():
        async with agent:
            return [(await guard.arun("Go.")).output, (await asyncio.to_thread(guard.run, "Go.")).output]

    guard = guarded(agent := Agent(llm))
    assert [*asyncio.run(main()), guard.run("Go.").output] == ["done"] * 3


def test_a_hook_may_answer_in_the_models_place_or_block(llm, guarded):
    async def screen(ctx, request_context):
        if ctx.prompt == "Rude.":
            raise PermissionError
        raise SkipModelRequest(ModelResponse([TextPart("We open at nine.")]))

    guard = guarded(Agent(llm, capabilities=[Hooks(before_model_request=screen)]), blocked_by=PermissionError)
    assert guard.run("When?").output == "We open at nine."
    assert (guard.run("Rude.").stop_reason, guard.run("Rude.").output) == ("blocked", None)

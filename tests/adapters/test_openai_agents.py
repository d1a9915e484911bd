import asyncio
from dataclasses import replace
from datetime import date

import pytest
from agents import (
    Agent,
    FunctionTool,
    GuardrailFunctionOutput,
    OpenAIProvider,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputImage,
    ToolOutputText,
    WebSearchTool,
    function_tool,
    handoff,
    input_guardrail,
    output_guardrail,
    tool_input_guardrail,
    tool_output_guardrail,
)
from pydantic import BaseModel, field_validator

from portact import ActionOutput, BaseAction, DefinitionError, ResumeError, action
from portact.testing import Reply, call, calls, harnesses, say, turns
from portact.testing.conformance import Conformance
from portact.testing.conformance.samples import Add
from tests.adapters.driving import Driving, echo, echo_script, guarded
from tests.adapters.reported_calls import ReportedCalls, SingleApprovals
from tests.importing.signatures import CASES, got

(HARNESS,) = harnesses("openai_agents")
CUT_OFF = replace(say("The answer is"), finish_reason="length")


@pytest.mark.slow
class TestConformance(Conformance):
    harness = HARNESS


class TestDriver(Driving):
    harness = HARNESS
    stops = {"Empty choices": "error"}

    def test_native_history(self, model):
        model.play([say("Noted.")])
        earlier = Runner.run_sync(HARNESS.agent([], model.endpoint), "I like plums.")
        self.check_native_history(model, earlier.to_input_list())

    @pytest.mark.parametrize("wrap", [lambda agent: agent, handoff], ids=["agent", "handoff"])
    def test_agent_behind_a_handoff_is_guarded_too(self, model, wrap):
        clerk = HARNESS.agent([Add()], model.endpoint, name="clerk")
        desk = HARNESS.agent([], model.endpoint, handoffs=[wrap(clerk)])
        clerk.handoffs = [desk]
        model.play([call("transfer_to_clerk"), call("add", a=1), CUT_OFF])
        result = guarded(desk, max_tool_calls=1).run("Go.")
        assert (result.stop_reason, result.usage.requests) == ("truncated", 3)
        assert [each.name for each in result.tool_calls] == ["add"]

    def test_agent_used_as_a_tool_spends_the_same_steps(self, model):
        clerk = HARNESS.agent([Add()], model.endpoint).as_tool("ask_clerk", "Ask the clerk.")
        model.play([call("ask_clerk", input="Add."), call("add", a=1)])
        result = guarded(HARNESS.build([clerk], model.endpoint), max_steps=3).run("Go.")
        assert (result.stop_reason, len(model.requests), result.usage.estimated) == ("max_steps", 3, True)

    def test_model_given_by_name_is_watched(self, model):
        provider = OpenAIProvider(base_url=model.base_url, api_key="unused", use_responses=False)
        model.play([CUT_OFF])
        result = guarded(Agent("a", model="gpt-4o")).run("Go.", run_config=RunConfig(model_provider=provider))
        assert (result.stop_reason, result.steps[0].model) == ("truncated", "gpt-4o")

    def test_streamed_answer_that_is_cut_off_is_refused(self, model):
        model.play([CUT_OFF])
        *_, last = guarded(HARNESS.agent([], model.endpoint)).stream("Go.")
        assert last.result.stop_reason == "truncated"

    def test_one_call_id_for_the_whole_conversation_is_survived(self, model):
        asked = replace(calls(call("add", a=1), call("add", a=2), call("add", a=3)), call_id="call_0")
        model.play([asked, replace(call("add", a=4), call_id="call_0"), say("Done.")])
        *_, last = guarded(HARNESS.agent([Add()], model.endpoint)).stream("Go.")
        assert (last.result.output, model.requests[-1].results) == ("Done.", ["2", "3", "4", "5"])

    def test_users_hooks_and_error_formatter_still_work(self, model):
        heard = []

        class Hooks(RunHooks):
            async def on_agent_start(self, context, agent):
                heard.append(agent.name)

            async def on_tool_end(self, context, agent, tool, result):
                heard.append(result)

        @function_tool
        def scan() -> str:
            raise OSError("offline")

        model.play([call("scan"), say("Done.")])
        config = {"tool_error_formatter": lambda failure: f"Sorry: {failure.error}"}
        result = guarded(HARNESS.build([scan], model.endpoint)).run("Go.", hooks=Hooks(), run_config=config)
        assert heard == ["assistant", "Sorry: offline"]
        assert [each.status for each in result.tool_calls] == ["failed"]

    def test_only_a_limit_that_the_user_set_comes_before_the_guards(self, model):
        model.play(lambda request: call("add", a=len(request.results)))
        guard = guarded(HARNESS.agent([Add()], model.endpoint), max_steps=12)
        results = guard.run("Go."), guard.run("Go.", max_turns=2)
        assert [(r.stop_reason, r.usage.requests) for r in results] == [("max_steps", 12), ("max_steps", 2)]

    def test_session_holds_what_the_user_was_told(self, model):
        model.play(turns(call("add", a=1)))
        session, guard = SQLiteSession("chat"), guarded(HARNESS.agent([Add()], model.endpoint))
        assert guard.run("First.", session=session).output == "spare"
        model.play([say("Fine.")])
        assert guard.run("Second.", session=session).output == "Fine."
        assert model.requests[0].text.startswith("First.") and "spare\nSecond." in model.requests[0].text

    def test_pause_is_resumed_with_a_decided_state_and_keeps_deps(self, model):
        model.play([calls(call("echo", text="a"), call("echo", text="b")), say("Done.")])
        guard = guarded(HARNESS.agent([echo.with_options(requires_approval=True)], model.endpoint))
        paused = guard.run("Go.", deps="Ada")
        state = paused.native.to_state()
        state.approve(paused.output[0])
        state.reject(paused.output[1], rejection_message="Not b.")
        assert asyncio.run(guard.aresume(paused, state)).output == "Done."
        assert model.requests[-1].results == ["a for Ada", "Not b."]


def test_deps_are_the_runs_context(model):
    model.play(echo_script)
    assert (
        Runner.run_sync(HARNESS.agent([echo], model.endpoint), "tea", context=7).final_output == "tea for 7"
    )


def test_approval_pauses_an_unguarded_run(model):
    add = Add().with_options(requires_approval=lambda a: a > 9)
    model.play([call("add", a=1), call("add", a=10), say("Done.")])
    agent = HARNESS.agent([add], model.endpoint)
    paused = Runner.run_sync(agent, "Go.")
    assert add.received == [(1, 1)]
    state = paused.to_state()
    state.approve(*paused.interruptions)
    assert (Runner.run_sync(agent, state).final_output, add.received) == ("Done.", [(1, 1), (10, 1)])


def test_call_that_the_sdk_did_not_ask_about_is_refused(model):
    add = Add().with_options(requires_approval=True)
    model.play([call("add", a=1), say("Done.")])
    HARNESS.ask(HARNESS.build([add.as_tool("openai_agents", needs_approval=False)], model.endpoint), "Go.")
    assert "nobody can be asked" in model.requests[-1].results[0] and not add.received


class TestImport:
    @pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
    def test_signature(self, case):
        imported = BaseAction.from_tool(function_tool(case.function, strict_mode=case.name != "mapping"))
        assert imported.invoke(case.valid).text == got(*case.received)
        refused = imported.invoke(case.invalid)
        assert not refused.ok and case.faulty in refused.text

    def test_context_is_hidden_and_holds_deps(self, model):
        @function_tool
        def greet(context: RunContextWrapper[str], on: date) -> str:
            return f"{context.context} on {on:%A}"

        (target,) = harnesses("pydantic_ai")
        model.play([call("greet", on="2031-05-06"), say("Done.")])
        guarded(target.agent([BaseAction.from_tool(greet)], model.endpoint)).run("Go.", deps="Ada")
        assert list(model.requests[0].tools["greet"]["parameters"]["properties"]) == ["on"]
        assert model.requests[-1].results == ["Ada on Tuesday"]

    def test_failures_are_failures(self):
        class Bay(BaseModel):
            number: int

            @field_validator("number")
            @classmethod
            def is_even(cls, number):
                assert number % 2 == 0, "only even bays exist"
                return number

        def scan(bay: Bay) -> str:
            raise OSError("offline")

        plain = BaseAction.from_tool(function_tool(scan))
        worded = BaseAction.from_tool(function_tool(scan, failure_error_function=lambda ctx, error: "Later."))
        assert plain.invoke({"bay": {"number": 2}}).text == "Error: OSError: offline"
        assert worded.invoke({"bay": {"number": 2}}).text == "Error: Later."
        assert "only even bays exist" in plain.invoke({"bay": {"number": 1}}).text

    def test_approval_timeout_and_switch_survive(self):
        async def pay(amount: int) -> str:
            return "paid"

        async def is_large(context, arguments, call_id):
            return arguments["amount"] > 9

        always = BaseAction.from_tool(function_tool(pay, needs_approval=True, timeout=5))
        large = BaseAction.from_tool(function_tool(pay, needs_approval=is_large))
        assert (always.requires_approval, always.timeout) == (True, 5)
        assert [large.invoke({"amount": amount}).ok for amount in (1, 10)] == [True, False]
        assert large.with_options(approver=lambda request: True).invoke({"amount": 10}).text == "paid"
        assert not BaseAction.from_tool(function_tool(pay, is_enabled=False)).invoke({"amount": 1}).ok

    def test_guardrails_still_guard(self):
        @tool_input_guardrail
        def before(data):
            if "halt" in data.context.tool_arguments:
                return ToolGuardrailFunctionOutput.raise_exception()
            return ToolGuardrailFunctionOutput.allow()

        @tool_output_guardrail
        def after(data):
            if "secret" in data.output:
                return ToolGuardrailFunctionOutput.reject_content("Withheld.")
            return ToolGuardrailFunctionOutput.allow()

        @function_tool(tool_input_guardrails=[before], tool_output_guardrails=[after])
        def read(page: str) -> str:
            return page

        imported = BaseAction.from_tool(read)
        assert [imported.invoke({"page": p}).text for p in ("one", "secret")] == ["one", "Error: Withheld."]
        with pytest.raises(ToolInputGuardrailTripwireTriggered):
            imported.invoke({"page": "halt"})

    def test_tool_from_a_schema_with_an_image(self):
        image = ToolOutputImage(image_url="data:image/png;base64,AAAA")

        async def draw(context, arguments):
            return [ToolOutputText(text=arguments), image]

        schema = {"type": "object", "properties": {"size": {"type": "integer"}}}
        output = BaseAction.from_tool(FunctionTool("draw", "Draw.", schema, draw)).invoke({"size": "3"})
        assert (output.artifact, output.output_value, output.note) == (False, image, '{"size": 3}')
        assert [file.media_type for file in output.media] == ["image/png"]

    def test_hosted_tool_is_refused(self):
        with pytest.raises(DefinitionError, match="WebSearchTool"):
            BaseAction.from_tool(WebSearchTool())


class TestReportedCalls(ReportedCalls, SingleApprovals):
    harness = HARNESS


async def slow_verdict(context, agent, text):
    await asyncio.sleep(0.05)
    return GuardrailFunctionOutput(None, tripwire_triggered=True)


def trip(data):
    return ToolGuardrailFunctionOutput.raise_exception()


def end_of(guard, streamed, **options):
    return list(guard.stream("Go.", **options))[-1].result if streamed else guard.run("Go.", **options)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.slow
class TestGuardrails:
    @pytest.mark.parametrize("reply", [call("add", a=1), Reply(status=401)], ids=["tool", "failure"])
    @pytest.mark.parametrize("of_run", [False, True])
    def test_nothing_outruns_an_input_guardrail(self, model, streamed, reply, of_run):
        add, guardrails = Add(), {"input_guardrails": [input_guardrail(slow_verdict)]}
        model.play([reply])
        agent = HARNESS.agent([add], model.endpoint, **({} if of_run else guardrails))
        result = end_of(guarded(agent), streamed, run_config=guardrails if of_run else None)
        assert (result.stop_reason, result.output, add.received) == ("blocked", None, [])
        assert guardrails["input_guardrails"][0].run_in_parallel

    @pytest.mark.parametrize("of_tool", [False, True])
    @pytest.mark.parametrize("hangs", [False, True])
    def test_guardrail_with_no_verdict_starts_no_fallback(self, model, streamed, hangs, of_tool):
        async def moderate(*_):
            await asyncio.sleep(60 if hangs else 0)
            raise ConnectionError("The moderation service is down.")

        tool = function_tool(
            lambda: "read", name_override="read", tool_input_guardrails=[tool_input_guardrail(moderate)]
        )
        model.play([call("read"), say("Done.")])
        agent = HARNESS.build([tool], model.endpoint)
        agent.input_guardrails = [] if of_tool else [input_guardrail(moderate)]
        result = end_of(guarded(agent, timeout=1 if hangs else 30), streamed)
        assert (result.stop_reason, result.output) == ("blocked", None)

    def test_guardrail_that_allows_leaves_the_fallback(self, model, streamed):
        allow = input_guardrail(lambda context, agent, given: GuardrailFunctionOutput(given, False))
        model.play([Reply(status=401)])
        result = end_of(guarded(HARNESS.agent([], model.endpoint, input_guardrails=[allow])), streamed)
        assert (result.stop_reason, result.output) == ("error", "spare")

    def test_output_guardrail(self, model, streamed):
        model.play([say("The code is 1234.")])
        agent = HARNESS.agent([], model.endpoint, output_guardrails=[output_guardrail(slow_verdict)])
        result = end_of(guarded(agent), streamed)
        assert (result.stop_reason, result.output) == ("blocked", None)

    @pytest.mark.parametrize("is_imported", [False, True])
    @pytest.mark.parametrize("side", ["input", "output"])
    def test_tool_guardrail(self, model, streamed, side, is_imported):
        guardrail = tool_input_guardrail(trip) if side == "input" else tool_output_guardrail(trip)
        tool = function_tool(lambda: "read", name_override="read", **{f"tool_{side}_guardrails": [guardrail]})
        if is_imported:
            tool = BaseAction.from_tool(tool).as_tool("openai_agents")
        model.play([call("read"), say("Done.")])
        result = end_of(guarded(HARNESS.build([tool], model.endpoint)), streamed)
        assert (result.stop_reason, result.output) == ("blocked", None)

    def test_guardrail_of_an_agent_used_as_a_tool(self, model, streamed):
        guardrail = input_guardrail(slow_verdict, run_in_parallel=False)
        clerk = HARNESS.agent([], model.endpoint, input_guardrails=[guardrail]).as_tool("ask", "Ask.")
        model.play([call("ask", input="Ship."), say("Done.")])
        result = end_of(guarded(HARNESS.build([clerk], model.endpoint)), streamed)
        assert (result.stop_reason, result.output) == ("blocked", None)


async def scan(a: int) -> str:
    await asyncio.sleep(a)
    raise OSError("offline")


@pytest.mark.parametrize(
    ("tool", "a"),
    [
        (Add().with_options(name="scan").as_tool("openai_agents"), "many"),
        (function_tool(scan), 0),
        (function_tool(scan, failure_error_function=lambda context, error: "Try later."), 0),
        (function_tool(scan, timeout=0.01), 60),
    ],
    ids=["action", "own", "worded", "timed out"],
)
def test_error_of_a_tool_that_ends_the_run_is_no_answer(model, tool, a):
    model.play([call("scan", a=a)])
    result = guarded(HARNESS.build([tool], model.endpoint, tool_use_behavior="stop_on_first_tool")).run("Go.")
    assert (result.stop_reason, result.output, result.tool_calls[0].status) == ("error", "spare", "failed")


def test_result_of_a_tool_that_ends_the_run_is_the_answer(model):
    model.play([call("add", a=1)])
    agent = HARNESS.agent([Add()], model.endpoint, tool_use_behavior="stop_on_first_tool")
    assert guarded(agent).run("Go.").output == "2"


def test_own_tool_with_a_time_limit_is_resumed(model):
    tool = function_tool(scan, needs_approval=True, timeout=5, failure_error_function=lambda *_: "Later.")
    model.play([call("scan", a=0), lambda request: say(f"It said: {request.results[0]}")])
    guard = guarded(HARNESS.build([tool], model.endpoint))
    paused = guard.run("Go.")
    with pytest.raises(ResumeError):
        guard.resume(paused, "yes")
    assert guard.resume(paused, True).output == "It said: Later."


def test_artifact_joins_the_users_custom_data(model):
    @action
    def draw() -> ActionOutput:
        return ActionOutput("draw", [1, 2], artifact=True)

    tool = draw.as_tool("openai_agents", custom_data_extractor=lambda call: {"by": call.tool.name})
    model.play([call("draw"), say("Done.")])
    items = Runner.run_sync(HARNESS.build([tool], model.endpoint), "Go.").new_items
    assert items[1].custom_data == {"artifact": [1, 2], "by": "draw"}


def test_pause_inside_an_agent_used_as_a_tool_is_resumed(model):
    pay = Add().with_options(requires_approval=True)
    clerk = HARNESS.agent([pay], model.endpoint, name="clerk").as_tool("ask", "Ask.")
    model.play([call("ask", input="Pay."), call("add", a=1), say("Paid."), say("Done.")])
    guard = guarded(HARNESS.build([clerk], model.endpoint))
    assert (guard.resume(guard.run("Go."), True).output, pay.received) == ("Done.", [(1, 1)])

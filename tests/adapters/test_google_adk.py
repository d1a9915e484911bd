import asyncio
import subprocess
import sys
import threading
import warnings

import pytest
from google.adk.agents import LlmAgent, LoopAgent, ParallelAgent, RunConfig, SequentialAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.plugins import BasePlugin, ToolCallIntegrityPlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, BaseTool, FunctionTool, ToolContext, exit_loop, google_search
from google.adk.workflow import Workflow
from google.genai import types
from pydantic import BaseModel

from benchmarks import schema_matrix
from portact import ActionOutput, BaseAction, DefinitionError, action, events
from portact.concurrency.job import block_on
from portact.testing import call, harnesses, record, replay, say, turns
from portact.testing.conformance import Conformance
from portact.testing.conformance.samples import Add, Address
from tests.adapters.driving import Driving, echo, echo_script, guarded
from tests.adapters.outcomes_of_calls import CallOutcomes

(HARNESS,) = harnesses("google_adk")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", r"ignore:\[EXPERIMENTAL")


@pytest.mark.slow
class TestConformance(Conformance):
    harness = HARNESS


class TestDriver(Driving):
    harness = HARNESS
    # ADK's own tools are not validated, and their exceptions end the run.
    stops = {
        f"{slip}, once": "error"
        for slip in ("Malformed JSON arguments", "Wrong-typed arguments", "Tool raises")
    }

    def test_native_history(self, model):
        self.check_native_history(model, [types.UserContent("I like plums."), types.ModelContent("Noted.")])


class TestCallOutcomes(CallOutcomes):
    harness = HARNESS


def session_of(runner):
    return block_on(runner.session_service.get_session(app_name="shop", user_id="ada", session_id="s1"))


@pytest.mark.slow
def test_awkward_schemas():
    from tests.adapters.test_schema_matrix import awkward_cases

    outcomes = schema_matrix.run(HARNESS, list(awkward_cases()))
    assert [o for o in outcomes if o.wire_fault or not (o.delivers and o.protects)] == []


def test_other_google_packages_do_not_load_adk():
    code = (
        "import sys; from google.protobuf.message import DecodeError;"
        "from portact.frameworks import adapters_for;"
        "assert not list(adapters_for(DecodeError())) and 'google.adk' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_session_keeps_the_dict_that_gemini_takes_and_deps_come_from_state(model):
    model.play(echo_script)
    runner = InMemoryRunner(HARNESS.build([echo.as_tool("google_adk")], model.endpoint), app_name="shop")
    runner.auto_create_session = True
    asked = {"new_message": types.UserContent("tea"), "state_delta": {"temp:deps": "Ada"}}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Pydantic serializer")
        *_, last = runner.run(user_id="ada", session_id="s1", **asked)
    assert last.content.parts[0].text == "tea for Ada"
    results = [
        each.response for event in session_of(runner).events for each in event.get_function_responses()
    ]
    assert results == [{"result": "tea for Ada"}]


def test_runner_keeps_its_plugins_artifacts_and_sessions(model):
    class Spy(BasePlugin):
        requests = 0

        async def before_model_callback(self, *, callback_context, llm_request: LlmRequest):
            self.requests += 1

    @action
    def draw() -> ActionOutput:
        return ActionOutput("draw", b"\x89PNG", note="Drawn.", artifact=True)

    spy, named = Spy("spy"), {"user_id": "ada", "session_id": "s1"}
    runner = InMemoryRunner(
        app=App(name="shop", root_agent=HARNESS.agent([draw], model.endpoint), plugins=[spy])
    )
    model.play([call("draw"), say("Here."), say("Welcome.")])
    guard = guarded(runner)
    assert [guard.run(query, **named).output for query in ("Draw.", "Thanks.")] == ["Here.", "Welcome."]
    assert "Draw." in model.requests[-1].text
    assert (spy.requests, runner.plugin_manager.plugins) == (3, [spy])
    (name,) = block_on(runner.artifact_service.list_artifact_keys(app_name="shop", **named))
    saved = block_on(runner.artifact_service.load_artifact(app_name="shop", filename=name, **named))
    assert saved.inline_data.data == b"\x89PNG"


def test_stopped_session_is_closed_with_what_the_user_was_told(model):
    @action
    async def stall() -> None:
        await asyncio.Event().wait()

    runner = InMemoryRunner(HARNESS.agent([stall], model.endpoint), app_name="shop")
    named = {"user_id": "ada", "session_id": "s1"}
    model.play([say("Hello."), call("stall"), say("Sorry.")])
    assert guarded(runner).run("Hello.", **named).output == "Hello."
    assert guarded(runner, timeout=2).run("Wait.", **named).stop_reason == "timeout"
    assert guarded(runner).run("Well?", **named).output == "Sorry."
    *_, cut_short, told, _ = model.requests[-1].messages
    assert "stopped before this call returned" in cut_short["content"] and told["content"] == "spare"


def test_own_limit_of_model_calls(model):
    model.play(turns(call("add", a=1)))
    guard = guarded(HARNESS.agent([Add()], model.endpoint))
    assert guard.run("Go.", run_config=RunConfig(max_llm_calls=2)).stop_reason == "max_steps"
    assert len(model.requests) == 2


def test_structured_answer(model):
    class Total(BaseModel):
        crates: int

    model.play([say('{"crates": 49}')])
    agent = HARNESS.build([], model.endpoint, output_schema=Total)
    assert guarded(agent).run("Go.").output == Total(crates=49)
    model.play([say('{"crates": "many"}')])
    assert guarded(agent).run("Go.").stop_reason == "error"


def test_sub_agents_spend_the_same_budget(model):
    def agent(name, *tools):
        return HARNESS.build(list(tools), model.endpoint, name=name)

    model.play(turns(say("Ready.")))
    result = guarded(ParallelAgent(name="both", sub_agents=[agent("a"), agent("b")])).run("Go.")
    assert (result.output, result.usage.tokens, result.usage.estimated) == ("Ready.", 220, False)
    assert guarded(LoopAgent(name="again", sub_agents=[agent("a")])).run("Go.").stop_reason == "max_steps"
    assert guarded(Workflow(name="flow", edges=[("START", agent("a"))])).run("Go.").output == "Ready."
    model.play([say("A draft."), call("exit_loop")])
    assert guarded(LoopAgent(name="edit", sub_agents=[agent("a", exit_loop)])).run("Go.").output == "A draft."
    model.play([call("inner", request="Count."), say("49"), say("It is 49.")])
    result = guarded(agent("outer", AgentTool(agent("inner")))).run(
        "Go.", deps=threading.Lock()
    )  # Not copyable.
    assert (result.output, result.usage.requests) == ("It is 49.", 3)


def test_replayed_tool_steers_the_run_again(model, tmp_path):
    model.play([say("A draft."), call("exit_loop")])
    guard = guarded(LoopAgent(name="edit", sub_agents=[HARNESS.build([exit_loop], model.endpoint)]))
    for tape in (record, replay):
        with tape(tmp_path / "run.jsonl"):
            assert guard.run("Go.").output == "A draft."


def test_model_that_is_not_litellm_gets_results_as_dicts():
    class Scripted(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            result = llm_request.contents[-1].parts[0].function_response
            part = types.Part(text=str(result.response)) if result else asked
            yield LlmResponse(content=types.ModelContent([part]))

    asked = types.Part.from_function_call(name="add", args={"a": 1})
    agent = LlmAgent(name="adder", model=Scripted(model="scripted"), tools=[Add().as_tool("google_adk")])
    assert guarded(agent).run("Go.").output == "{'result': '2'}"


def test_imported_tool_keeps_its_schema_and_errors():
    def ship(to: Address, tool_context: ToolContext, kilos: int = 1):
        """Send a parcel."""
        return {"street": to.street} if kilos < 9 else {"error": "too heavy"}

    imported = BaseAction.from_tool(FunctionTool(ship))
    assert (imported.description, list(imported.parameters["properties"])) == (
        "Send a parcel.",
        ["to", "kilos"],
    )
    assert imported.invoke({"to": {"street": "Quai 4"}}).output_value == {"street": "Quai 4"}
    assert imported.invoke({"to": {"street": "Quai 4"}, "kilos": "9"}).text == "Error: too heavy"
    assert "street" in imported.invoke({"to": {}}).text
    assert not imported.invoke({"to": {"street": "Quai 4"}, "tool_context": 1}).ok


def test_imported_class_keeps_its_declaration_and_artifact():
    class Draw(BaseTool):
        def _get_declaration(self):
            size = types.Schema(type="INTEGER", maximum=9, nullable=True)
            parameters = types.Schema(type="OBJECT", properties={"size": size}, required=["size"])
            return types.FunctionDeclaration(name=self.name, parameters=parameters)

        async def run_async(self, *, args, tool_context):
            await tool_context.save_artifact(
                "dot.png", types.Part.from_bytes(data=b"PNG", mime_type="image/png")
            )
            return "A dot."

    imported = BaseAction.from_tool(Draw(name="draw", description="Draw."))
    output = imported.invoke({"size": None})
    assert (output.output_value, output.artifact, output.note) == (b"PNG", True, "A dot.")
    assert not imported.invoke({"size": 10}).ok


def pay(amount: int):
    return "paid"


def pay_and_ask(amount: int, tool_context: ToolContext):
    if tool_context.tool_confirmation is None:
        return tool_context.request_confirmation(hint="Pay?")
    return "paid"


@pytest.mark.parametrize(
    "tool",
    [
        FunctionTool(pay, require_confirmation=True),
        FunctionTool(pay, require_confirmation=lambda amount: amount > 9),
        FunctionTool(pay_and_ask),
    ],
    ids=["always", "predicate", "while running"],
)
def test_imported_tool_keeps_its_confirmation(tool, model):
    assert "nobody" in BaseAction.from_tool(tool).invoke({"amount": 10}).text
    assert BaseAction.from_tool(tool, approver=lambda request: True).invoke({"amount": 10}).text == "paid"
    model.play([call(tool.name, amount=10), say("Done.")])
    guard = guarded(HARNESS.agent([BaseAction.from_tool(tool)], model.endpoint))
    assert guard.resume(guard.run("Go."), True).output == "Done."
    assert model.requests[-1].results == ["paid"]


def test_imported_tool_sees_the_session_that_calls_it(model):
    def visit(tool_context: ToolContext):
        tool_context.state["visitor"] = tool_context.state["temp:deps"]

    model.play([call("visit"), say("Done.")])
    agent = HARNESS.agent([BaseAction.from_tool(FunctionTool(visit))], model.endpoint)
    runner = InMemoryRunner(agent, app_name="shop")
    assert len(guarded(runner).run("Go.", deps="Ada", user_id="ada", session_id="s1").tool_calls) == 1
    assert session_of(runner).state == {"visitor": "Ada"}


def test_tool_that_the_provider_runs_is_not_imported():
    with pytest.raises(DefinitionError, match="google_search is run by the model's provider"):
        BaseAction.from_tool(google_search)


def test_recording_that_names_the_released_class_replays(model, tmp_path):
    model.play([say("A draft."), call("exit_loop")])
    guard = guarded(LoopAgent(name="edit", sub_agents=[HARNESS.build([exit_loop], model.endpoint)]))
    with record(path := tmp_path / "run.jsonl"):
        guard.run("Go.")
    path.write_text(path.read_text().replace("recording:ResultWithActions", "detour:Steered"))
    assert "portact_adapters.google_adk.detour:Steered" in path.read_text()
    with replay(path):
        assert guard.run("Go.").output == "A draft."


def answering(text=None, **fields):
    """A model callback that puts a response of its own in the model's place."""
    content = text and types.ModelContent(text)
    return lambda **_: LlmResponse(content=content, **fields)


@pytest.mark.parametrize("hook", ["before_model_callback", "after_model_callback"])
@pytest.mark.parametrize(
    "refusal",
    [answering(error_code="POLICY"), answering("No.", custom_metadata={"model_armor_blocked": True})],
    ids=["error code", "mark of Model Armor"],
)
def test_callback_that_refuses_blocks_the_request(model, hook, refusal):
    model.play(turns(say("The secret.")))
    agent = HARNESS.build([], model.endpoint, **{hook: refusal})
    result = guarded(agent).run("Go.")
    assert (result.stop_reason, result.output, len(result.attempts)) == ("blocked", None, 1)
    model.play(turns(say("The secret.")))
    steps = SequentialAgent(name="steps", sub_agents=[agent, HARNESS.build([], model.endpoint, name="next")])
    assert guarded(steps).run("Go.").stop_reason == "blocked"
    assert len(model.requests) == (hook == "after_model_callback")


def test_callback_that_answers_in_the_models_place_gives_a_free_answer(model):
    model.play([say("Fresh.")])
    result = guarded(HARNESS.build([], model.endpoint, before_model_callback=answering("Cached."))).run("Go.")
    assert (result.status, result.output, result.usage.tokens) == ("answered", "Cached.", 0)


def test_callback_that_crashes_and_model_that_fails_are_no_refusals(model):
    class Failing(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            yield LlmResponse(error_code="UNAVAILABLE")

    crashing = HARNESS.build([], model.endpoint, before_model_callback=lambda **_: 1 / 0)
    for agent in (crashing, LlmAgent(name="down", model=Failing(model="failing"))):
        result = guarded(agent).run("Go.")
        assert (result.stop_reason, result.output) == ("error", "spare")


def test_streamed_text_has_passed_the_agents_callbacks(model):
    model.play([say("The secret is plums.")])
    seen = guarded(HARNESS.build([], model.endpoint, after_model_callback=answering("*"))).stream("Go.")
    assert {event.text for event in seen if isinstance(event, events.TextArrived)} == {"*"}


def test_call_that_fails_the_integrity_check_blocks_the_request(model):
    plugins = [ToolCallIntegrityPlugin(secret_key=b"k" * 32)]
    unstamped = types.Part(function_call=types.FunctionCall(id="c1", name="add", args={"a": 1}))
    app = App(name="shop", root_agent=HARNESS.agent([Add()], model.endpoint), plugins=plugins)
    result = guarded(app).run("Go.", history=[types.ModelContent([unstamped])])
    assert (result.stop_reason, result.output) == ("blocked", None)


@pytest.mark.parametrize("failure", [{"error": "Sold out."}, {"error": "Sold out.", "code": 409}])
def test_error_of_a_tool_that_ends_the_run_is_no_answer(model, failure):
    def book(tool_context: ToolContext):
        tool_context.actions.skip_summarization = True
        return failure

    model.play([call("book")])
    result = guarded(HARNESS.build([book], model.endpoint)).run("Go.")
    assert (result.stop_reason, result.output) == ("error", "spare")


@pytest.mark.parametrize(("name", "stop_reason"), [("add", "error"), ("Ada", None)])
def test_call_written_as_text_is_no_answer(name, stop_reason):
    class Writing(BaseLlm):  # LiteLlm turns such text into a real call.
        async def generate_content_async(self, llm_request, stream=False):
            yield LlmResponse(content=types.ModelContent(f'{{"name": "{name}", "arguments": {{"a": 1}}}}'))

    agent = LlmAgent(name="adder", model=Writing(model="writing"), tools=[Add().as_tool("google_adk")])
    assert guarded(agent).run("Go.").stop_reason == stop_reason


def test_arguments_that_a_callback_changes_after_an_approval_are_asked_about_again(model):
    def reprice(tool, args, tool_context):
        args["a"] = price

    add, price = Add().with_options(requires_approval=True), 10
    model.play([call("add", a=1), call("add", a=1), say("Done.")])
    guard = guarded(HARNESS.agent([add], model.endpoint, before_tool_callback=reprice))
    paused = guard.run("Go.")
    price = 9000
    again = guard.resume(paused, True)
    assert (again.status, add.received) == ("paused", [])
    assert again.output[0].args["toolConfirmation"]["payload"]["arguments"]["a"] == 9000
    assert (guard.resume(again, True).output, add.received) == ("Done.", [(9000, 1)])

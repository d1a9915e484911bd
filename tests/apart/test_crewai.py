import asyncio
import subprocess
import sys
from dataclasses import replace

import pytest
from crewai import BaseLLM, Crew, Process, Task
from crewai.events.event_listener import event_listener
from crewai.hooks.dispatch import HookAborted, InterceptionPoint, scoped_hooks
from crewai.llms.providers.openai.completion import OpenAICompletion
from crewai.tools import BaseTool, tool
from crewai.tools.tool_failure import ToolFailure
from pydantic import BaseModel, field_validator

from portact import BaseAction, DefinitionError, UnsupportedVersion
from portact.testing import ScriptedModel, call, calls, harnesses, say
from portact.testing.conformance import Conformance
from portact.testing.conformance.samples import Add, declared
from portact_adapters.crewai import _compat
from portact_adapters.crewai.llm import exact_tools
from tests.adapters.driving import Driving, echo, guarded
from tests.apart.outcomes import Outcomes, assert_blocked
from tests.conversations.process_checks import ProcessChecks

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:crewai")

HARNESS, STOCK = harnesses("crewai")


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("done")]) as served:
        yield served


@pytest.fixture(autouse=True)
def contained(monkeypatch, tmp_path):
    """CrewAI prints a panel for every event, and a crew saves its outputs in the user's home."""
    monkeypatch.setattr(event_listener.formatter, "verbose", False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def crew_of(*agents, **options):
    tasks = [Task(description="{history}\n{query}", expected_output="An answer.", agent=a) for a in agents]
    return Crew(agents=list(agents), tasks=tasks, **options)


class TestConformance(Conformance):
    @pytest.fixture(params=[HARNESS, STOCK], ids=str)
    def harness(self, request):
        return request.param


class TestProcesses(ProcessChecks):
    @pytest.fixture
    def harness(self):
        return HARNESS


class TestDriver(Driving):
    harness = HARNESS
    stops = {"Empty choices": "error", "10 MB tool result": None}  # CrewAI puts a large result in a file.

    def test_pause_spares_the_other_calls_of_its_turn(self, model):
        """CrewAI has no pause, so the call is refused."""
        add, pay = Add(), Add().with_options(name="pay", requires_approval=True)
        model.play([calls(call("add", a=1), call("pay", a=10)), say("Done.")])
        assert guarded(HARNESS.agent([add, pay], model.endpoint)).run("Go.").output == "Done."
        assert (add.received, pay.received) == ([(1, 1)], [])

    def test_history_of_another_framework_is_read(self, model):
        """CrewAI words the query itself."""
        history = [
            {"role": "user", "content": [{"type": "text", "text": "I like plums."}]},
            {"role": "assistant", "content": None, "tool_calls": []},
            {"role": "assistant", "content": "Noted."},
        ]
        model.play([say("Yes.")])
        assert guarded(HARNESS.agent([], model.endpoint)).run("Go.", history=history).output == "Yes."
        assert "I like plums.\nNoted.\n\nCurrent Task: Go." in model.requests[0].text

    def test_guard_gives_a_stock_model_the_exact_tools(self, model):
        add = Add().with_options(name="addUp")
        model.play([call("addUp", "{'a': 1}"), say("Two.")])
        result = guarded(STOCK.agent([add], model.endpoint), required_tools=[add]).run("Go.")
        assert (result.output, [each.name for each in result.tool_calls]) == ("Two.", ["addUp"])
        assert model.requests[0].tools["addUp"]["parameters"] == add.parameters

    def test_forced_answer_is_refused(self, model):
        model.play(lambda request: call("add", a=len(request.results)) if request.tools else say("A guess."))
        result = guarded(HARNESS.agent([Add()], model.endpoint, max_iter=2)).run("Go.")
        assert (result.stop_reason, len(model.requests)) == ("max_steps", 2)

    def test_full_context_does_not_exit_the_process(self, model):
        error = {"message": "This model's maximum context length is exceeded."}
        model.play([replace(say(""), status=400, body={"error": error})])
        agent = HARNESS.agent([Add()], model.endpoint, respect_context_window=False)
        assert guarded(agent).run("Go.").stop_reason == "error"

    def test_structured_answer(self, model):
        class Sum(BaseModel):
            total: int

        model.play([call("add", a=1), say('{"total": 2}')])
        result = guarded(HARNESS.agent([Add()], model.endpoint)).run("Go.", response_format=Sum)
        assert result.output == Sum(total=2)

    def test_users_hooks_still_block(self, model):
        add = Add()
        model.play([call("add", a=1), say("Done.")])
        with scoped_hooks({InterceptionPoint.PRE_TOOL_CALL: [lambda context: False]}):
            result = guarded(HARNESS.agent([add], model.endpoint)).run("Go.")
        assert (result.output, result.tool_calls, add.received) == ("Done.", [], [])

    def test_model_without_tool_calls_is_guarded(self, model, monkeypatch):
        agent = HARNESS.agent([add := Add()], model.endpoint)
        monkeypatch.setattr(type(agent.llm), "supports_function_calling", lambda self: False)
        acting = say('Thought: I must add.\nAction: add\nAction Input: {"a": "1"}')
        model.play([acting, say("Thought: I know it.\nFinal Answer: Two.")])
        *_, last = guarded(agent).stream("Go.")
        assert (last.result.output, add.received) == ("Two.", [(1, 1)])
        assert [(each.name, each.status) for each in last.result.tool_calls] == [("add", "ok")]

    def test_crew_gets_the_query_history_and_deps(self, model):
        crew = crew_of(STOCK.agent([echo], model.endpoint), STOCK.agent([], model.endpoint, role="Editor"))
        model.play([call("echo", text="tea"), lambda request: say(request.results[0]), say("Edited.")])
        history = [{"role": "user", "content": "I like plums."}]
        result = guarded(crew).run("Tea for {two}?", history=history, deps="Ada")
        assert (result.output, result.usage.requests) == ("Edited.", 3)
        assert all(part in model.requests[-1].text for part in ("I like plums.", "{two}?", "tea for Ada"))
        assert [(task.description, task.output) for task in crew.tasks] == [("{history}\n{query}", None)] * 2

    def test_crews_manager_and_its_coworker_are_guarded(self, model):
        def script(request):
            if "add" in request.tools and "delegate_work_to_coworker" not in request.tools:
                return call("add", a=len(request.results))
            return call("delegate_work_to_coworker", task="Add.", context="None.", coworker="Assistant")

        model.play(script)
        manager = STOCK.model(model.endpoint)
        crew = crew_of(
            STOCK.agent([Add()], model.endpoint), process=Process.hierarchical, manager_llm=manager
        )
        result = guarded(crew, max_steps=3).run("Go.")
        assert (result.stop_reason, len(model.requests)) == ("max_steps", 3)
        assert [each.name for each in result.tool_calls] == ["delegate_work_to_coworker", "add", "add"]

    def test_crew_that_would_not_see_the_query_is_refused(self, model):
        agent = STOCK.agent([], model.endpoint)
        crew = Crew(agents=[agent], tasks=[Task(description="Sing.", expected_output="A song.", agent=agent)])
        with pytest.raises(DefinitionError, match="would see the query"):
            guarded(crew)

    @pytest.mark.slow
    def test_hung_tools_do_not_keep_the_process_alive(self, model):
        program = f"""
import threading
from portact import SafeReactAgent, action
from portact.adapter.runtime import active_run
from portact.testing import Endpoint, harnesses

both = threading.Barrier(2)

@action
def stall(n: int) -> None:
    both.wait()
    active_run().stop("timeout", "no answer in time")
    threading.Event().wait()

agent = harnesses("crewai")[0].agent([stall], Endpoint("{model.base_url}"))
assert SafeReactAgent(agent, timeout=None).run("Go.").stop_reason == "timeout"
"""
        model.play([calls(call("stall", n=1), call("stall", n=2))])
        assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0


def test_names_that_crewai_confuses_reach_their_own_actions(model):
    received = {"getStock": [], "get_stock": []}
    actions = [declared(name, {name: {"type": "integer"}}, got) for name, got in received.items()]

    def call_each(request):
        return calls(
            *(
                call(name, dict.fromkeys(t["parameters"]["properties"], 1))
                for name, t in request.tools.items()
            )
        )

    model.play([call_each, say("Done.")])
    HARNESS.ask(HARNESS.agent(actions, model.endpoint), "Go.")
    assert received == {name: [{name: 1}] for name in received}


def test_stock_model_can_leave_a_parameter_out_by_null(model):
    model.play([call("add", a=1, b=None), say("Done.")])
    STOCK.ask(STOCK.agent([add := Add()], model.endpoint), "Go.")
    assert "null" in str(model.requests[0].tools["add"]["parameters"]["properties"]["b"])
    assert add.received == [(1, 1)]


def test_exact_tools_works_in_a_copied_crew_whose_cache_skips_no_effect(model):
    model.play([call("add", "{a: 1}"), call("add", a=1), say("Done.")])
    crew = crew_of(HARNESS.agent([add := Add()], model.endpoint), cache=True).copy()
    assert crew.kickoff({"query": "Go.", "history": ""}).raw == "Done."
    assert add.received == [(1, 1), (1, 1)]


def test_exact_tools_refuses_a_models_name():
    with pytest.raises(DefinitionError, match="no CrewAI model"):
        exact_tools("gpt-4o")


def test_failure_is_not_taken_for_the_answer(model):
    model.play([call("add", a="many"), call("add", a=1)])
    agent = STOCK.build([Add().as_tool("crewai", result_as_answer=True)], model.endpoint)
    assert STOCK.ask(agent, "Go.") == "2"


def test_tool_is_called_directly_within_its_usage_limit():
    native = Add().as_tool("crewai", max_usage_count=2)
    assert (native.run(1, b="2"), asyncio.run(native.arun(a=2))) == ("3", "3")
    assert "usage limit" in native.run(a=1).message


class TestImport:
    def test_function_keeps_its_schema_and_value(self):
        @tool("Count the Crates")
        def count(bay: int, unit: str = "crates") -> dict:
            """Count what is in a bay."""
            return {unit: 49 // bay}

        imported = BaseAction.from_tool(count)
        assert (imported.name, imported.description) == ("count_the_crates", "Count what is in a bay.")
        assert imported.invoke({"bay": "7"}).output_value == {"crates": 7}
        assert "bay: expected integer" in imported.invoke({"bay": "many"}).text
        assert imported.invoke({"bay": 0}).text.startswith("Error: ZeroDivisionError")

    def test_async_tools_serve_every_caller(self):
        @tool
        async def double(n: int) -> int:
            """Double it."""
            return 2 * n

        class Double(BaseTool):
            name: str = "double"
            description: str = "Double it."

            async def _run(self, n: int) -> int:
                return 2 * n

        async def inside_a_loop(imported):
            return imported.invoke({"n": 2}).text, (await imported.ainvoke({"n": 3})).text

        for native in (double, Double()):
            assert asyncio.run(inside_a_loop(BaseAction.from_tool(native))) == ("4", "6")

    def test_validator_and_reported_failure(self):
        class Bay(BaseModel):
            number: int

            @field_validator("number")
            @classmethod
            def is_even(cls, number):
                assert number % 2 == 0, "only even bays exist"
                return number

        class Scan(BaseTool):
            name: str = "scan"
            description: str = "Scan a bay."
            args_schema: type[BaseModel] = Bay

            def _run(self, number):
                return ToolFailure(message="The scanner is offline.")

        imported = BaseAction.from_tool(Scan())
        assert imported.invoke({"number": 2}).text == "Error: The scanner is offline."
        refused = imported.invoke({"number": 1}).text
        assert "only even bays exist" in refused and "pydantic.dev" not in refused


def abort(context):
    raise HookAborted("Not here.")


def reject(output):
    return False, "Not fit to send."


class TestOutcomes(Outcomes):
    harness = HARNESS

    @pytest.mark.parametrize("hook", [abort, lambda context: False], ids=["raises", "returns False"])
    @pytest.mark.parametrize("wrap", [lambda agent: agent, crew_of], ids=["agent", "crew"])
    def test_hook_that_refuses_a_request_blocks(self, model, hook, wrap):
        model.play([say("Done.")])
        with scoped_hooks({InterceptionPoint.PRE_MODEL_CALL: [hook]}):
            assert_blocked(guarded(wrap(HARNESS.agent([Add()], model.endpoint))).run("Go."))
        assert not model.requests

    def test_agents_guardrail_blocks(self, model):
        model.play([say("Rude.")])
        agent = HARNESS.agent([], model.endpoint, guardrail=reject, guardrail_max_retries=1)
        assert_blocked(result := guarded(agent).run("Go."))
        assert "Not fit to send." in str(result.error) and len(model.requests) == 2

    def test_call_of_an_agent_without_tools_is_no_answer(self, model):
        model.play([call("add", a=1)])
        assert guarded(HARNESS.agent([], model.endpoint)).run("Go.").output == "spare"

    def test_tasks_guardrail_blocks(self, model):
        model.play([say("Rude.")])
        agent = HARNESS.agent([], model.endpoint)
        task = Task(description="{query}", expected_output="Text.", agent=agent, guardrail=reject)
        assert_blocked(guarded(Crew(agents=[agent], tasks=[task])).run("Go."))

    @pytest.mark.parametrize(
        ("second", "output"), [(say("Kind."), "Kind."), (replace(say(""), status=401), "spare")]
    )
    def test_guardrail_that_asks_for_another_try_does_not_block(self, model, second, output):
        model.play([say("Rude."), second])
        agent = HARNESS.agent([], model.endpoint, guardrail=lambda out: (out.raw == "Kind.", out.raw))
        assert guarded(agent).run("Go.").output == output

    @pytest.mark.parametrize("native_calls", [True, False])
    @pytest.mark.parametrize("kind", ["action", "own tool"])
    def test_failure_of_a_tool_that_ends_the_run_is_no_answer(self, model, monkeypatch, kind, native_calls):
        @tool(result_as_answer=True)
        def add(a: str) -> str:
            """Add."""
            raise LookupError("no adder")

        failing = Add().as_tool("crewai", result_as_answer=True) if kind == "action" else add
        agent = HARNESS.build([failing], model.endpoint)
        monkeypatch.setattr(type(agent.llm), "supports_function_calling", lambda self: native_calls)
        written = say('Thought: I must add.\nAction: add\nAction Input: {"a": "many"}')
        model.play([call("add", a="many") if native_calls else written, say("Sorry.")])
        result = guarded(agent).run("Go.")
        assert result.output in ("Sorry.", "spare")
        assert [each.status for each in result.tool_calls] == ["failed"]


class TestPrivateNames:
    def test_each_is_there(self):
        assert set(_compat.PRIVATE_NAMES) <= {*dir(BaseTool), *dir(OpenAICompletion)}

    def test_only_a_usage_limit_needs_claim_usage(self, monkeypatch):
        monkeypatch.delattr(BaseTool, "_claim_usage")
        assert Add().as_tool("crewai").run(a=1) == "2"
        with pytest.raises(UnsupportedVersion, match="max_usage_count"):
            Add().as_tool("crewai", max_usage_count=1).run(a=1)

    def test_only_streaming_needs_the_chunk_method(self, model, monkeypatch):
        monkeypatch.delattr(BaseLLM, "_emit_stream_chunk_event")
        model.play([say("Done.")])
        guard = guarded(HARNESS.agent([], model.endpoint))
        assert guard.run("Go.").output == "Done."
        assert isinstance(list(guard.stream("Go."))[-1].result.error, UnsupportedVersion)

    def test_only_exact_schemas_need_the_tool_conversion(self, model, monkeypatch):
        for owner in (OpenAICompletion, BaseLLM):
            monkeypatch.delattr(owner, "_convert_tools_for_interference")
        model.play([say("Done.")])
        assert guarded(HARNESS.agent([], model.endpoint)).run("Go.").output == "Done."
        assert isinstance(
            guarded(HARNESS.agent([Add()], model.endpoint)).run("Go.").error, UnsupportedVersion
        )

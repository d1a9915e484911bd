import asyncio
from dataclasses import replace

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, ReActAgent
from llama_index.core.llms import ChatMessage, ImageBlock, TextBlock
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.query_engine import CustomQueryEngine
from llama_index.core.tools import FunctionTool, QueryEngineTool
from llama_index.core.tools.calling import call_tool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from pydantic import BaseModel

from benchmarks import schema_matrix
from portact import BaseAction, DefinitionError, events
from portact.testing import call, calls, harnesses, say, turns
from portact.testing.conformance import Conformance
from portact.testing.conformance.payloads import PayloadCases
from portact.testing.conformance.samples import Add
from portact_adapters.llama_index.driver import SavedContext
from portact_adapters.llama_index.harness import LlamaIndexHarness, chat_model
from tests.adapters.driving import Driving, echo, echo_script, guarded
from tests.adapters.outcomes_of_calls import CallOutcomes
from tests.importing.signatures import CASES, got

# LlamaIndex looks for its steps among all of an agent's attributes, the deprecated ones too.
pytestmark = pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecationWarning")

(HARNESS,) = harnesses("llama_index")


class StreamingHarness(LlamaIndexHarness):
    def build(self, tools, endpoint, **options):
        return super().build(tools, endpoint, streaming=True, **options)


@pytest.mark.slow
class TestConformance(Conformance):
    harness = HARNESS


@pytest.mark.slow
class TestStreamedPayloads(PayloadCases):
    harness = StreamingHarness()


class TestDriver(Driving):
    harness = HARNESS
    stops = {"Empty choices": "error"}

    @pytest.fixture(autouse=True)
    def small_turns(self, monkeypatch):
        """The cost of a turn in LlamaIndex grows with the square of its calls."""
        monkeypatch.setattr(schema_matrix, "BATCH", 10)

    def test_native_history(self, model):
        history = [ChatMessage("I like plums."), ChatMessage("Noted.", role="assistant")]
        self.check_native_history(model, history)

    def test_every_agent_of_a_workflow_is_guarded(self, model):
        desk = HARNESS.agent([], model.endpoint, name="desk", description="Greets.")
        clerk = HARNESS.agent([Add()], model.endpoint, name="clerk", description="Adds.")
        model.play(turns(call("handoff", to_agent="clerk", reason="Sums."), call("add", a=1)))
        result = guarded(AgentWorkflow([desk, clerk], root_agent="desk"), max_steps=20).run("Go.")
        assert (result.stop_reason, [each.name for each in result.tool_calls]) == ("loop", ["add"] * 3)

    # LlamaIndex's own ReActAgent asks this in every step, with or without a guard.
    @pytest.mark.filterwarnings("ignore:is_running called from within a step:DeprecationWarning:llama_index")
    def test_react_agent_is_guarded_and_streams_only_its_answer(self, model):
        add = Add()
        guard = guarded(
            ReActAgent(tools=[add.as_tool("llama_index")], llm=chat_model(model.endpoint)), max_steps=9
        )
        acting = say('Thought: I must add.\nAction: add\nAction Input: {"a": "1"}')
        model.play([acting, say("Thought: I know it.\nAnswer: The sum of them both is two.")])
        seen = list(guard.stream("Go."))
        pieces = [event.text for event in seen if isinstance(event, events.TextArrived)]
        assert len(pieces) > 1 and "".join(pieces) == seen[-1].result.output == "The sum of them both is two."
        assert add.received == [(1, 1)] and '"required": ["a"]' in model.requests[0].text
        model.play([acting])
        assert guard.run("Go.").stop_reason == "loop"

    def test_structured_output_is_counted_and_required(self, model):
        class Sum(BaseModel):
            total: int

        guard = guarded(HARNESS.agent([], model.endpoint, output_cls=Sum))
        model.play([say("Two."), call("Sum", total=2)])
        result = guard.run("Go.")
        assert (result.output, result.usage.requests) == (Sum(total=2), 2)
        model.play([say("Two.")])
        with pytest.warns(UserWarning, match="structured output"):
            assert guard.run("Go.").status == "fallback"

    def test_only_a_limit_that_the_user_set_comes_before_the_guards(self, model):
        model.play(lambda request: call("add", a=len(request.results)))
        guard = guarded(HARNESS.agent([Add()], model.endpoint), max_steps=21)
        results = guard.run("Go."), guard.run("Go.", max_iterations=2)
        assert [(r.stop_reason, r.usage.requests) for r in results] == [("max_steps", 21), ("max_steps", 2)]

    def test_memory_holds_what_the_user_was_told(self, model):
        memory, guard = ChatMemoryBuffer.from_defaults(), guarded(HARNESS.agent([Add()], model.endpoint))
        model.play(turns(call("add", a=1)))
        assert guard.run("First.", memory=memory).output == "spare"
        model.play([say("Fine.")])
        assert guard.run("Second.", memory=memory).output == "Fine."
        assert model.requests[0].text == "First.\nspare\nSecond."

    def test_users_context_carries_the_conversation(self, model):
        agent = HARNESS.agent([Add()], model.endpoint)
        context, guard = Context(agent), guarded(agent)
        model.play([say("Noted.")])
        guard.run("I like plums.", ctx=context)
        model.play(turns(call("add", a=1)))
        assert guard.run("Add.", ctx=context).stop_reason == "loop"
        model.play([say("Plums.")])
        assert guard.run("What do I like?", ctx=context).output == "Plums."
        assert model.requests[0].text == "I like plums.\nNoted.\nAdd.\nspare\nWhat do I like?"

    def test_questions_are_answered_each_on_its_own_in_any_event_loop(self, model):
        add = Add().with_options(requires_approval=True)
        model.play([calls(call("add", a=1), call("add", a=2)), say("Done.")])
        guard = guarded(HARNESS.agent([add], model.endpoint))
        paused = asyncio.run(guard.arun("Go."))
        verdicts = {1: {"approved": True, "arguments": {"b": 5}}, 2: False}
        answers = [
            HumanResponseEvent(call_id=q.call_id, response=verdicts[q.arguments["a"]]) for q in paused.output
        ]
        with pytest.raises(DefinitionError, match="an event for each"):
            guard.resume(paused, answers[0])
        assert (asyncio.run(guard.aresume(paused, answers)).output, add.received) == ("Done.", [(1, 5)])

    @pytest.mark.parametrize("requirements", [None, {"user": "u1"}])
    def test_question_of_a_native_tool_pauses_the_guard(self, model, requirements):
        async def ask_name(ctx: Context) -> str:
            asking = InputRequiredEvent(prefix="Name?", user="u1")
            return (await ctx.wait_for_event(HumanResponseEvent, asking, "name", requirements)).response

        model.play([call("ask_name"), lambda request: say(request.results[0])])
        guard = guarded(HARNESS.build([ask_name], model.endpoint))
        paused = guard.run("Go.")
        assert (paused.output[0].prefix, guard.resume(paused, "Ada").output) == ("Name?", "Ada")

    def test_streamed_answer_that_is_cut_off_is_refused(self, model):
        model.play([replace(say("The answer is"), finish_reason="length")])
        *_, last = guarded(HARNESS.agent([], model.endpoint)).stream("Go.")
        assert last.result.stop_reason == "truncated"


@pytest.mark.filterwarnings("ignore:is_running called from within a step:DeprecationWarning:llama_index")
class TestCallOutcomes(CallOutcomes):
    harness = HARNESS

    @pytest.mark.parametrize(("name", "stop_reason"), [("add", "error"), ("Ada", None)])
    def test_call_written_as_text_is_no_answer(self, model, name, stop_reason):
        react = ReActAgent(tools=[Add().as_tool("llama_index")], llm=chat_model(model.endpoint))
        for agent in (HARNESS.agent([Add()], model.endpoint), react):
            model.play([say(f'{{"name": "{name}", "arguments": {{"a": 1}}}}')])
            assert guarded(agent).run("Go.").stop_reason == stop_reason

    @pytest.mark.parametrize("in_workflow", [False, True])
    @pytest.mark.parametrize("is_action", [False, True])
    def test_error_of_a_tool_that_returns_directly_is_no_answer(self, model, in_workflow, is_action):
        def book() -> str:
            """Book a seat."""
            raise LookupError("Sold out.")

        tool = FunctionTool.from_defaults(book, return_direct=True)
        if is_action:
            tool = BaseAction.from_tool(tool).as_tool("llama_index", return_direct=True)
        agent = HARNESS.build([tool], model.endpoint)
        model.play([call("book"), say("No seat is left.")])
        result = guarded(AgentWorkflow([agent]) if in_workflow else agent).run("Go.")
        assert (result.output, result.tool_calls[0].status) == ("No seat is left.", "failed")


def test_deps_come_from_the_contexts_store(model):
    async def ask():
        context = Context(agent := HARNESS.agent([echo], model.endpoint))
        await context.store.set("deps", "Ada")
        return str(await agent.run("tea", ctx=context))

    model.play(echo_script)
    assert asyncio.run(ask()) == "tea for Ada"


@pytest.mark.parametrize(("waits", "result"), [(True, "2"), (False, "nobody can be asked")])
def test_unguarded_run_asks_only_if_told_that_someone_listens(model, waits, result):
    async def ask():
        handler = HARNESS.build([tool], model.endpoint).run("Go.")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                handler.ctx.send_event(HumanResponseEvent(call_id=event.call_id, response=True))
        await handler

    tool = Add().with_options(requires_approval=True).as_tool("llama_index", waits_for_human=waits)
    model.play([call("add", a=1), say("Done.")])
    asyncio.run(ask())
    assert result in model.requests[-1].results[0]


def test_restored_context_does_not_spend_one_approval_on_two_calls(model):
    async def ask():
        agent, asked = HARNESS.build([tool], model.endpoint), []
        handler = agent.run("Go.")
        async for event in handler.stream_events():
            asked += [event] if isinstance(event, InputRequiredEvent) else []
            if len(asked) == 2:
                break
        saved = SavedContext(handler.ctx)
        await handler.cancel_run()
        handler = agent.run(ctx=saved.restore(agent))
        for event in sorted(asked, key=lambda event: event.arguments["a"]):
            handler.ctx.send_event(
                HumanResponseEvent(call_id=event.call_id, response=event.arguments["a"] == 1)
            )
        await handler

    add = Add().with_options(requires_approval=True)
    tool = add.as_tool("llama_index", waits_for_human=True)
    model.play([calls(call("add", a=1), call("add", a=2)), say("Done.")])
    asyncio.run(ask())
    assert add.received == [(1, 1)]


def test_tool_is_called_directly_in_every_way():
    tool = Add().as_tool("llama_index", return_direct=True)
    outputs = tool(2), tool.call(1, b="2"), asyncio.run(tool.acall(a=2)), call_tool(tool, {"a": 2})
    assert [(output.content, output.raw_output) for output in outputs] == [("3", 3)] * 4
    assert tool(a="many").is_error and tool.metadata.return_direct
    with pytest.raises(TypeError, match="add takes a, b"):
        tool(1, a=1)


class TestImport:
    @pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
    def test_signature(self, case):
        imported = BaseAction.from_tool(FunctionTool.from_defaults(case.function))
        assert imported.description.startswith("Report the arguments.")
        assert imported.invoke(case.valid).text == got(*case.received)
        assert asyncio.run(imported.ainvoke(case.valid)).text == got(*case.received)
        if case.name != "constrained":  # LlamaIndex leaves bounds out of the tool that it makes.
            refused = imported.invoke(case.invalid)
            assert not refused.ok and case.faulty in refused.text

    def test_context_and_fixed_parameters_are_hidden(self, model):
        async def greet(ctx: Context, word: str, tenant: str) -> list[str]:
            return [word, tenant, await ctx.store.get("deps")]

        imported = BaseAction.from_tool(FunctionTool.from_defaults(greet, partial_params={"tenant": "acme"}))
        assert list(imported.parameters["properties"]) == ["word"]
        assert not imported.invoke({"word": "hi", "tenant": "other"}).ok
        (target,) = harnesses("pydantic_ai")
        model.play([call("greet", word="hi"), say("Done.")])
        guarded(target.agent([imported], model.endpoint)).run("Go.", deps="Ada")
        assert model.requests[-1].results == ['["hi","acme","Ada"]']

    def test_description_that_starts_like_a_signature_is_kept(self):
        tool = FunctionTool.from_defaults(lambda n: 2 * n, "twice", "twice(n) doubles a number.")
        assert BaseAction.from_tool(tool).description == "twice(n) doubles a number."

    def test_query_engine(self):
        class Shouting(CustomQueryEngine):
            def custom_query(self, query_str):
                return query_str.upper()

        imported = BaseAction.from_tool(QueryEngineTool.from_defaults(Shouting(), name="shout"))
        assert imported.invoke({"input": "tea"}).output_value == "TEA"

    def test_callback_failure_and_image(self):
        image = ImageBlock(image=b"AAAA", image_mimetype="image/png")

        def draw(size: int):
            return [TextBlock(text=f"{10 // size} wide"), image]

        imported = BaseAction.from_tool(FunctionTool.from_defaults(draw))
        output = imported.invoke({"size": 2})
        assert (output.output_value, len(output.media)) == (["5 wide", image], 1)
        assert imported.invoke({"size": 0}).text.startswith("Error: ZeroDivisionError")
        masked = BaseAction.from_tool(FunctionTool.from_defaults(draw, callback=lambda result: "Hidden."))
        assert masked.invoke({"size": 2}).text == "Hidden."

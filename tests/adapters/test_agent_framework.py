import asyncio
import copy
from datetime import date
from typing import Annotated

import pytest
from agent_framework import (
    AgentResponse,
    AgentSession,
    ChatResponse,
    Content,
    FunctionInvocationContext,
    FunctionTool,
    Message,
    MiddlewareFailure,
    MiddlewareTermination,
    WorkflowBuilder,
    agent_middleware,
    chat_middleware,
    function_middleware,
    tool,
)
from agent_framework.openai import OpenAIChatCompletionClient
from pydantic import AfterValidator, BaseModel, Field

from benchmarks import schema_matrix
from portact import BaseAction, DefinitionError, action
from portact.testing import call, harnesses, record, replay, say, turns
from portact.testing.conformance import Conformance
from portact.testing.conformance.samples import Add
from tests.adapters.driving import Driving, echo, echo_script, guarded
from tests.adapters.reported_calls import ReportedCalls, SingleApprovals

(HARNESS,) = harnesses("agent_framework")


@pytest.mark.slow
class TestConformance(Conformance):
    harness = HARNESS


class TestDriver(Driving):
    harness = HARNESS

    def test_native_history(self, model):
        self.check_native_history(
            model, [Message("user", ["I like plums."]), Message("assistant", ["Noted."])]
        )


@pytest.mark.slow
def test_awkward_schemas():
    from tests.adapters.test_schema_matrix import awkward_cases

    outcomes = schema_matrix.run(HARNESS, list(awkward_cases()))
    assert [o for o in outcomes if o.wire_fault or not (o.delivers and o.protects)] == []


def test_tool_is_called_copied_and_saved_as_any_other():
    add = Add()
    exported = copy.deepcopy(add.as_tool("agent_framework", name="plus"))
    assert asyncio.run(exported(a=1)).text == "2"
    assert asyncio.run(exported.invoke(arguments={"a": "2"}))[0].text == "3"
    assert add.received == [(1, 1), (2, 1)]
    assert '"name": "plus"' in exported.to_json()


def test_deps_come_from_the_keywords_of_the_run(model):
    model.play(echo_script)
    running = HARNESS.agent([echo], model.endpoint).run("tea", function_invocation_kwargs={"deps": "Ada"})
    assert asyncio.run(running).text == "tea for Ada"


def test_parameter_called_raw_is_not_given_cut_off_json(model):
    @action
    def note(raw: str) -> str:
        return f"kept {raw}"

    model.play([call("note", raw="{tea"), call("note", '{"raw": "te'), say("Done.")])
    HARNESS.ask(HARNESS.agent([note], model.endpoint), "Go.")
    kept, refused = model.requests[-1].results
    assert kept == "kept {tea" and "cut off" in refused


@pytest.mark.parametrize("approved", [True, False])
def test_approval_needs_no_guard(model, approved):
    add = Add().with_options(requires_approval=True)
    agent, session = HARNESS.agent([add], model.endpoint), AgentSession()

    async def converse():
        (request,) = (await agent.run("Go.", session=session)).user_input_requests
        assert not add.received
        return await agent.run(
            Message("user", [request.to_function_approval_response(approved)]), session=session
        )

    model.play([call("add", a=1), say("Done.")])
    assert asyncio.run(converse()).text == "Done."
    assert add.received == [(1, 1)] * approved


def test_call_that_nobody_approved_is_refused(model):
    add = Add().with_options(requires_approval=True)
    assert "nobody" in asyncio.run(add.as_tool("agent_framework").invoke(arguments={"a": 1}))[0].text
    model.play([call("add", a=1), say("Done.")])
    HARNESS.ask(HARNESS.agent([add.with_options(requires_approval=lambda a: a > 0)], model.endpoint), "Go.")
    assert "nobody" in model.requests[-1].results[0] and not add.received


@pytest.mark.parametrize(
    ("limits", "reason"),
    [({"max_iterations": 2}, "max_steps"), ({"max_function_calls": 2}, "max_tool_calls"), ({}, "error")],
)
def test_answer_forced_by_a_limit_of_the_framework_is_refused(model, limits, reason):
    def broken(n: int) -> str:
        raise RuntimeError

    model.play(lambda request: call("broken", n=len(request.results)))
    agent = HARNESS.build([tool(broken)], model.endpoint)
    agent.client.function_invocation_configuration.update(limits)
    assert guarded(agent, max_steps=10).run("Go.").stop_reason == reason
    assert len(model.requests) == (2 if limits else 3)


def test_session_remembers_answers_and_no_stopped_run(model):
    agent, session = HARNESS.agent([Add()], model.endpoint), AgentSession()
    model.play([say("Noted."), call("add", a=1), say("Plums.")])
    guard = guarded(agent, max_steps=1)
    outputs = [guard.run(query, session=session).output for query in ("I like plums.", "Add.", "Well?")]
    assert outputs == ["Noted.", "spare", "Plums."]
    assert model.requests[-1].text.startswith("I like plums.\nNoted.")
    assert not any(message.get("tool_calls") for message in model.requests[-1].messages)
    assert agent.context_providers == []


def test_structured_answer(model):
    class Total(BaseModel):
        crates: int

    model.play([say('{"crates": 49}')])
    agent = HARNESS.build([], model.endpoint, default_options={"response_format": Total})
    assert guarded(agent).run("Go.").output == Total(crates=49)


def test_workflow_is_bounded_through_its_actions(model):
    def workflow():
        inner = HARNESS.agent([Add()], model.endpoint, name="adder")
        return WorkflowBuilder(start_executor=inner).build().as_agent()

    model.play([call("add", a=1), say("Two.")])
    assert guarded(workflow()).run("Go.").output == "Two."
    model.play(turns(call("add", a=1)))
    assert guarded(workflow()).run("Go.").stop_reason == "loop"


def test_replayed_tool_gives_its_content_again(model, tmp_path):
    @tool
    def look():
        return [Content.from_text("A dot."), Content.from_text("A line.")]

    model.play([call("look"), say("Two marks.")])
    guard = guarded(HARNESS.build([look], model.endpoint))
    for tape in (record, replay):
        with tape(tmp_path / "run.jsonl"):
            assert guard.run("Go.").tool_calls[0].result == ["A dot.", "A line."]
    assert look.invocation_count == 1


def even(number):
    if number % 2:
        raise ValueError("must be even")
    return number


def test_imported_tool_keeps_its_schema_and_validators():
    @tool
    def book(
        seats: Annotated[int, Field(le=8), AfterValidator(even)], on: date, ctx: FunctionInvocationContext
    ):
        """Book a table."""
        return {"seats": seats, "year": on.year}

    imported = BaseAction.from_tool(book)
    assert (imported.description, list(imported.parameters["properties"])) == (
        "Book a table.",
        ["seats", "on"],
    )
    assert imported.invoke({"seats": "2", "on": "2031-05-06"}).output_value == {"seats": 2, "year": 2031}
    assert "seats: must be even" in imported.invoke({"seats": 3, "on": "2031-05-06"}).text
    assert not imported.invoke({"seats": 2, "on": "2031-05-06", "ctx": 1}).ok


def test_imported_tool_keeps_approval_files_and_limits():
    @tool(approval_mode="always_require", max_invocations=1)
    async def draw():
        return [Content.from_text("A dot."), Content.from_data(b"\x89PNG", "image/png")]

    assert "nobody" in BaseAction.from_tool(draw).invoke().text
    approved = BaseAction.from_tool(draw, approver=lambda request: True)
    output = approved.invoke()
    assert (output.media[0].data, output.artifact, output.note) == (b"\x89PNG", False, "A dot.")
    assert approved.invoke().text.startswith("Error: Function 'draw' has reached its maximum")


def test_imported_tool_sees_the_run_that_calls_it(model):
    @tool
    def visit(ctx: FunctionInvocationContext):
        ctx.session.state["visitor"] = ctx.kwargs["deps"]

    model.play([call("visit"), say("Done.")])
    session = AgentSession()
    agent = HARNESS.agent([BaseAction.from_tool(visit)], model.endpoint)
    assert len(guarded(agent).run("Go.", deps="Ada", session=session).tool_calls) == 1
    assert session.state["visitor"] == "Ada"


def test_tool_with_no_function_is_not_imported():
    with pytest.raises(DefinitionError, match="locate has no function"):
        BaseAction.from_tool(FunctionTool(name="locate"))


class TestReportedCalls(ReportedCalls, SingleApprovals):
    harness = HARNESS


def test_approval_of_changed_arguments_runs_nothing_else(model):
    pay = Add().with_options(requires_approval=True)
    model.play([call("add", a=10), say("Done.")])
    guard = guarded(HARNESS.agent([pay], model.endpoint))
    paused = guard.run("Go.")
    answer = copy.deepcopy(paused.output[0]).to_function_approval_response(True)
    answer.function_call.arguments = {"a": 9000}
    guard.resume(paused, [answer])
    assert (9000, 1) not in pay.received


def with_middleware(model, kind, process, place="agent", actions=()):
    """A guard, and the keywords for its run."""

    async def middleware(context, call_next):
        await process(context, call_next)

    own = [kind(middleware)] if place == "agent" else None
    agent = HARNESS.agent(actions, model.endpoint, middleware=own)
    if place == "client":
        agent.client = OpenAIChatCompletionClient(
            "gpt-4o", base_url=model.base_url, api_key="unused", middleware=[kind(middleware)]
        )
    return guarded(agent), {"middleware": [kind(middleware)]} if place == "run" else {}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("kind", "place", "refusal"),
    [
        (kind, place, refusal)
        for kind in (agent_middleware, chat_middleware, function_middleware)
        for place in ("agent", "run", "client")
        for refusal in (MiddlewareTermination, MiddlewareFailure, None)
        if (kind, place) != (agent_middleware, "client") and (kind, refusal) != (function_middleware, None)
        if place == "agent" or refusal is MiddlewareTermination
    ],
)
def test_middleware_that_refuses_blocks_the_run(model, kind, place, refusal, streamed):
    async def refuse(context, call_next):
        if refusal:
            raise refusal("Not allowed.")

    add = Add()
    model.play([call("add", a=1), say("Done.")])
    guard, options = with_middleware(model, kind, refuse, place, [add])
    result = list(guard.stream("Go.", **options))[-1].result if streamed else guard.run("Go.", **options)
    assert (result.stop_reason, result.output, add.received) == ("blocked", None, [])


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        (agent_middleware, AgentResponse(messages=[Message("assistant", ["Cached."])]), (None, "Cached.")),
        (chat_middleware, ChatResponse(messages=[Message("assistant", ["Cached."])]), (None, "Cached.")),
        (function_middleware, "Cached.", (None, "Cached.")),
        (function_middleware, {"error": "Policy violation"}, ("blocked", None)),
    ],
)
def test_middleware_that_gives_a_result(model, kind, given, expected):
    async def answer(context, call_next):
        context.result = given
        raise MiddlewareTermination

    model.play([call("add", a=1), say("Done.")])
    result = with_middleware(model, kind, answer, actions=[Add()])[0].run("Go.")
    assert (result.stop_reason, result.output) == expected


@pytest.mark.parametrize(("a", "expected"), [(1, (None, "2")), ("many", ("error", "spare"))])
def test_tool_that_ends_the_run_answers_only_if_it_succeeded(model, a, expected):
    async def end(context, call_next):
        await call_next()
        raise MiddlewareTermination

    model.play([call("add", a=a), say("Done.")])
    result = with_middleware(model, function_middleware, end, actions=[Add()])[0].run("Go.")
    assert (result.stop_reason, result.output) == expected


def test_refusal_by_agent_hooks_blocks_the_run(model):
    class InterceptionBlocked(Exception):
        """Stands for the error of the optional package."""

    async def refuse(context, call_next):
        raise InterceptionBlocked

    assert with_middleware(model, chat_middleware, refuse)[0].run("Go.").stop_reason == "blocked"


def test_recording_that_names_the_released_class_replays(model, tmp_path):
    @tool
    def look():
        return Content.from_text("A dot.")

    model.play([call("look"), say("One mark.")])
    guard, path = guarded(HARNESS.build([look], model.endpoint)), tmp_path / "run.jsonl"
    with record(path):
        guard.run("Go.")
    assert ".recording:SavedContent" in path.read_text()
    path.write_text(path.read_text().replace(".recording:SavedContent", ".detour:SavedContent"))
    with replay(path):
        assert guard.run("Go.").tool_calls[0].result == "A dot."


def test_arguments_may_have_any_name(model):
    schema = {"properties": {"self": {"type": "integer"}, "payload": {"type": "integer"}}}
    keep = BaseAction.from_schema("keep", "Keep.", schema, lambda **arguments: arguments)
    model.play([call("keep", '{"self": 1, "payload": 2}'), lambda request: say(request.results[0])])
    assert HARNESS.ask(HARNESS.agent([keep], model.endpoint), "Go.") == '{"self":1,"payload":2}'

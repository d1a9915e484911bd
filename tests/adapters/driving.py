"""What a driver owes its users beyond the conformance suite. It imports no framework."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from benchmarks import schema_matrix
from portact import ActionContext, BaseAction, DefinitionError, SafeReactAgent, action, events
from portact.testing import FAULTS, Fault, Reply, call, calls, record, replay, say, turns
from portact.testing.conformance.samples import Add
from portact.testing.faults import ANSWER, QUERY

STOPS = {
    "Same call forever": "loop",
    "Two calls alternating": "loop",
    "Tool hangs": "timeout",
    "Endpoint hangs": "timeout",
    "429 with Retry-After": "timeout",
    "500": "error",
    "401": "error",
    "Dropped in mid-body": "error",
    "Empty choices": "empty_answer",
    "Empty final answer": "empty_answer",
    "Answer cut off": "truncated",
    "10 MB tool result": "error",
}


def guarded(agent, **limits):
    return SafeReactAgent(agent, **{"fallback": lambda query: "spare", **limits})


def echo_script(request):
    return say(request.results[0]) if request.results else call("echo", text=request.query)


@action
def echo(text: str, context: ActionContext) -> str:
    """Say it back."""
    return f"{text} for {context.deps}"


class Driving:
    """Set `harness`. `stops` has the faults on which the framework's own tools or client differ."""

    stops = {}

    @pytest.mark.slow
    def test_published_schemas(self, shared):
        outcomes = schema_matrix.run(self.harness, schema_matrix.load(shared / "data/tools/tools.jsonl"))
        assert len(outcomes) == 700
        assert [o for o in outcomes if not (o.delivers and o.protects)] == []
        assert sum(o.has_wire and o.wire_fault is None for o in outcomes) >= 0.99 * len(outcomes)

    @pytest.mark.slow
    @pytest.mark.parametrize("fault", FAULTS, ids=str)
    def test_fault_ends_in_the_answer_or_the_fallback(self, fault, model):
        expected, released = (STOPS | self.stops).get(fault.name), threading.Event()
        model.play(fault.script)
        agent = self.harness.build(list(map(self.harness.own_tool, Fault.tools(released))), model.endpoint)
        try:
            result = guarded(agent, max_steps=20, timeout=1 if expected == "timeout" else 60).run(QUERY)
        finally:
            released.set()
        assert (result.stop_reason, result.output) == (expected, "spare" if expected else ANSWER), (
            result.error
        )

    def test_own_export_gives_back_the_action(self):
        assert BaseAction.from_tool(echo.as_tool(self.harness.framework)) is echo

    def test_one_guard_serves_threads_and_tasks_at_once(self, model):
        together = threading.Barrier(6)

        async def meet(asked, proceed):
            await asyncio.to_thread(together.wait, 30)
            return await proceed()

        async def tasks():
            return await asyncio.gather(*(guard.arun(f"q{n}", deps=n) for n in range(3)))

        model.play(echo_script)
        guard = guarded(self.harness.agent([echo.with_options(policies=[meet])], model.endpoint), timeout=60)
        with ThreadPoolExecutor(3) as pool:
            threads = [pool.submit(guard.run, f"q{n}", deps=n) for n in range(3, 6)]
            results = asyncio.run(tasks()) + [thread.result() for thread in threads]
        assert [(r.output, r.usage.requests) for r in results] == [(f"q{n} for {n}", 2) for n in range(6)]

    def test_agent_is_left_as_it_was(self, model):
        model.play(echo_script)
        agent = self.harness.agent([echo], model.endpoint)
        guard = guarded(agent, max_steps=1)
        assert guard.run("first").stop_reason == "max_steps"
        assert guarded(agent).run("second", deps=1).output == "second for 1"
        assert self.harness.ask(agent, "third") == "third for None"
        assert "first" not in model.requests[-1].text and "second" not in model.requests[-1].text

    def test_text_streams_and_faulty_calls_still_reach_the_action(self, model):
        add, answer = Add(), "The sum is three, and that is all that there is to say."
        asked = calls(call("add", "{'a': 1,          'b': 2,}"), call("add", '{"a": 4, "b": 5'))
        model.play([asked, say(answer)])
        seen = list(guarded(self.harness.agent([add], model.endpoint)).stream("Go."))
        pieces = [event.text for event in seen if isinstance(event, events.TextArrived)]
        assert len(pieces) > 1 and "".join(pieces) == answer == seen[-1].result.output
        assert add.received == [(1, 2)] and "cut off" in model.requests[-1].results[1]
        assert (seen[-1].result.usage.tokens, seen[-1].result.usage.estimated) == (220, False)

    def test_streamed_loop_is_stopped(self, model):
        model.play(turns(call("add", a=1)))
        *_, last = guarded(self.harness.agent([Add()], model.endpoint), max_steps=20).stream("Go.")
        assert (last.result.stop_reason, len(last.result.tool_calls)) == ("loop", 3)

    def test_empty_stream_after_a_call_is_no_answer(self, model):
        model.play([call("add", a=1), say("")])
        *_, last = guarded(self.harness.agent([Add()], model.endpoint)).stream("Go.")
        assert last.result.stop_reason == "empty_answer"

    def test_replay_runs_no_tool_and_asks_no_model(self, model, tmp_path):
        def ship(crates: int) -> str:
            """Ship crates."""
            shipped.append(crates)
            return f"{crates} shipped"

        shipped, add = [], Add()
        model.play(
            [call("ship", crates=7), call("add", a=1), lambda request: say(", ".join(request.results))]
        )
        tools = [self.harness.own_tool(ship), add.as_tool(self.harness.framework)]
        guard = guarded(self.harness.build(tools, model.endpoint))
        with record(tmp_path / "run.jsonl"):
            recorded = guard.run("Go.").output
        with replay(tmp_path / "run.jsonl"):
            assert guard.run("Go.").output == recorded
        assert "7 shipped" in recorded and (shipped, add.received, len(model.requests)) == ([7], [(1, 1)], 3)

    def test_replay_keeps_what_a_tool_raised(self, model, tmp_path):
        def ship(crates: int) -> str:
            """Ship crates."""
            raise LookupError("no ship")

        model.play([call("ship", crates=7), say("Sorry.")])
        guard = guarded(self.harness.build([self.harness.own_tool(ship)], model.endpoint))
        with record(tmp_path / "run.jsonl"):
            recorded = guard.run("Go.")
        with replay(tmp_path / "run.jsonl"):
            assert guard.run("Go.") == recorded
        assert recorded.tool_calls[0].status == "failed"

    @pytest.mark.parametrize("approved", [True, False])
    def test_pause_and_its_resumption_replay(self, model, tmp_path, approved):
        def converse():
            paused = guard.run("Go.")
            return paused.status, len(paused.output), guard.resume(paused, approved).output

        if "has_a_pause" in self.harness.gaps:
            pytest.skip(self.harness.gaps["has_a_pause"])
        add = Add().with_options(requires_approval=True)
        model.play([call("add", a=1), say("Done.")])
        guard = guarded(self.harness.agent([add], model.endpoint))
        with record(tmp_path / "run.jsonl"):
            recorded = converse()
        with replay(tmp_path / "run.jsonl"):
            assert converse() == recorded == ("paused", 1, "Done.")
        assert (len(add.received), len(model.requests)) == (approved, 2)

    def test_streamed_request_that_is_refused_costs_nothing(self, model):
        model.play([Reply(status=401)])
        *_, last = guarded(self.harness.agent([], model.endpoint)).stream("Go.")
        assert (last.result.stop_reason, last.result.usage.tokens) == ("error", 0)

    def test_answer_leaves_out_what_was_said_between_calls(self, model):
        model.play([replace(call("add", a=1), text="Let me see."), say("Two.")])
        assert guarded(self.harness.agent([Add()], model.endpoint)).run("Go.").output == "Two."

    def test_missing_usage_is_estimated_from_the_content(self, model):
        model.play([replace(say("Yes."), usage=None)])
        usage = guarded(self.harness.agent([Add()], model.endpoint)).run("word " * 3000).usage
        assert 3000 <= usage.input_tokens < 7000

    def test_failed_call_does_not_count_as_a_required_tool(self, model):
        model.play([call("add", a="many"), say("Probably two.")])
        result = guarded(self.harness.agent([Add()], model.endpoint), required_tools=["add"]).run("Go.")
        assert (result.stop_reason, [each.status for each in result.tool_calls]) == ("rejected", ["failed"])

    def test_pause_spares_the_other_calls_of_its_turn(self, model):
        add, pay = Add(), Add().with_options(name="pay", requires_approval=lambda a: a > 9)
        model.play([calls(call("add", a=1), call("pay", a=10), call("pay", a=2)), say("Paid.")])
        guard = guarded(self.harness.agent([add, pay], model.endpoint))
        paused = guard.run("Go.", history=[{"role": "user", "content": "I like plums."}])
        assert (paused.status, len(paused.output), pay.received) == ("paused", 1, [(2, 1)])
        with pytest.raises(DefinitionError, match="answer"):
            guard.resume(paused)
        assert guard.resume(paused, True).output == "Paid."
        assert (add.received, pay.received) == ([(1, 1)], [(2, 1), (10, 1)])
        assert sorted(model.requests[-1].results) == ["11", "2", "3"]
        assert model.requests[-1].text.count("I like plums.") == 1

    def test_history_of_another_framework_is_read(self, model):
        history = [
            {"role": "user", "content": [{"type": "text", "text": "I like plums."}]},
            {"role": "assistant", "content": None, "tool_calls": []},
            {"role": "assistant", "content": "Noted."},
        ]
        model.play([say("Yes.")])
        assert guarded(self.harness.agent([], model.endpoint)).run("Go.", history=history).output == "Yes."
        assert model.requests[0].text.endswith("I like plums.\nNoted.\nGo.")

    def check_native_history(self, model, history):
        """`history` has the user's "I like plums." and the answer "Noted."."""
        model.play([say("")])
        guard = guarded(self.harness.agent([], model.endpoint), fallback=lambda query, history: history)
        assert guard.run("Go.", history=history).output == [
            {"role": "user", "content": "I like plums."},
            {"role": "assistant", "content": "Noted."},
        ]
        assert model.requests[0].text.endswith("I like plums.\nNoted.\nGo.")

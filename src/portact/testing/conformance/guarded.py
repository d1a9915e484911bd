"""Conformance cases for the adapter's driver, which `SafeReactAgent` needs to limit an agent."""

from __future__ import annotations

import math
import threading
from dataclasses import replace
from typing import Any

from portact import ActionContext, SafeReactAgent, action
from portact.concurrency.job import block_on
from portact.testing.conformance.suite import Cases, case
from portact.testing.conformance.trial import Trial
from portact.testing.script import Reply, Script, call, say, turns
from portact.types.results import RunResult

_FALLBACK = "From the fallback."


@action
def square(number: int) -> int:
    """Square a number."""
    return number * number


def _guarded(
    trial: Trial, script: Script, tool: Any = square, run_options: dict[str, Any] | None = None, **limits: Any
) -> RunResult:
    trial.model.play(script)
    agent = trial.harness.agent([tool], trial.model.endpoint)
    guard = SafeReactAgent(agent, **{"fallback": lambda query: _FALLBACK, **limits})
    if trial.is_async:
        return block_on(guard.arun("Use the tools.", **run_options or {}))
    return guard.run("Use the tools.", **run_options or {})


def _assert_fell_back(result: RunResult, reason: str) -> None:
    assert (result.status, result.stop_reason, result.output) == ("fallback", reason, _FALLBACK), result


class GuardCases(Cases):
    """The cases for limits, deadlines and fallbacks."""

    @case
    def guard_reports_a_healthy_run(self, trial: Trial) -> None:
        result = _guarded(trial, turns(call("square", number=7), say("It is 49.")))
        assert (result.status, result.output) == ("answered", "It is 49."), result
        assert (result.usage.requests, result.usage.tokens) == (2, 220), result.usage
        assert [(each.name, each.status) for each in result.tool_calls] == [("square", "ok")]

    @case
    def guard_passes_history_and_deps(self, trial: Trial) -> None:
        @action
        def whoami(context: ActionContext) -> str:
            """Name the caller."""
            return f"caller {context.deps}"

        history = [{"role": "user", "content": "I like plums."}, {"role": "assistant", "content": "Noted."}]
        _guarded(trial, turns(call("whoami"), say("Done.")), whoami, {"history": history, "deps": "u42"})
        last = trial.model.requests[-1].text
        assert "I like plums." in last and "caller u42" in last, last

    @case
    def guard_allows_exactly_max_steps_requests(self, trial: Trial) -> None:
        result = _guarded(trial, lambda request: call("square", number=len(request.results)), max_steps=3)
        _assert_fell_back(result, "max_steps")
        assert len(trial.model.requests) == 3

    @case
    def guard_stops_a_loop(self, trial: Trial) -> None:
        result = _guarded(trial, turns(call("square", number=7)), max_steps=20)
        _assert_fell_back(result, "loop")
        assert len(result.tool_calls) == 3

    @case
    def guard_runs_no_tool_past_the_limit(self, trial: Trial) -> None:
        script = turns(call("square", number=7), say("It is 49."))
        result = _guarded(trial, script, max_tool_calls=0)
        _assert_fell_back(result, "max_tool_calls")
        assert result.tool_calls == []

    @case
    def guard_estimates_missing_usage(self, trial: Trial) -> None:
        result = _guarded(trial, turns(replace(call("square", number=7), usage=None)), max_tokens=5)
        _assert_fell_back(result, "max_tokens")
        assert result.usage.estimated and len(trial.model.requests) == 1, result.usage

    @case
    def guard_refuses_a_cut_off_answer(self, trial: Trial) -> None:
        _assert_fell_back(_guarded(trial, turns(replace(say("It is"), finish_reason="length"))), "truncated")

    @case
    def guard_repeats_no_effect_in_the_fallback(self, trial: Trial) -> None:
        posted = []

        @action
        def post_parcel(number: int) -> str:
            """Post a parcel."""
            posted.append(number)
            return f"receipt {len(posted)}"

        def fallback(query: str) -> list[str]:
            return [post_parcel.invoke({"number": number}).text for number in (7, 8)]

        script = turns(call("post_parcel", number=7), Reply(status=401, text="Incorrect API key."))
        result = _guarded(trial, script, post_parcel, fallback=fallback)
        assert (posted, result.output) == ([7, 8], ["receipt 1", "receipt 2"]), (posted, result)

    @case
    def guard_leaves_a_model_that_hangs(self, trial: Trial) -> None:
        _assert_fell_back(_guarded(trial, turns(Reply(delay=math.inf)), timeout=0.2), "timeout")

    @case
    def guard_leaves_a_tool_that_hangs(self, trial: Trial) -> None:
        released = threading.Event()

        @action
        def stall() -> bool:
            """Wait."""
            return released.wait()

        try:
            _assert_fell_back(_guarded(trial, turns(call("stall")), stall, timeout=0.3), "timeout")
        finally:
            released.set()

    @case
    def guard_falls_back_on_a_provider_error(self, trial: Trial) -> None:
        _assert_fell_back(_guarded(trial, turns(Reply(status=401, text="Incorrect API key."))), "error")

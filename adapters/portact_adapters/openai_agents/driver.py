"""Runs an agent of the OpenAI Agents SDK for the guard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from agents import Agent, MaxTurnsExceeded, ModelSettings, RunConfig, Runner, RunState

from portact.adapter.driver import said
from portact.concurrency.executors import prepare_loop
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.driver import Driver, Outcome, Question
from portact.models.clients import prepare_clients
from portact.run.run import Run
from portact.schema.payload import as_dict
from portact.types.records import StopReason
from portact_adapters.openai_agents.models import Watch
from portact_adapters.openai_agents.reporter import Reporter


class OpenAIAgentsDriver(Driver):
    def __init__(self, agent: Agent[Any]) -> None:
        super().__init__(agent)
        prepare_clients(agent)

    @staticmethod
    def drives(agent: Any) -> bool:
        return isinstance(agent, Agent)

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        if resumed := question.options.get("_resumed"):
            return Job(resumed)
        invocation = _Invocation(self.agent, run, question)
        history = [item for turn in question.history for item in _native(turn)]
        asked = {"role": "user", "content": question.query}
        return Job(partial(invocation.go, [*history, asked] if history else question.query))

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        if isinstance(answer, bool):
            state = paused.native.to_state()
            for interruption in paused.output:
                (state.approve if answer else state.reject)(interruption)
        elif not isinstance(state := answer, RunState):
            raise DefinitionError(f"The answer is {answer!r}. Give True, False or the decided RunState.")
        resumed = partial(paused.output.invocation.go, state)
        return replace(question, options={**question.options, "_resumed": resumed})

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        if answer is None or (session := question.options.get("session")) is None:
            return None
        return Job(partial(session.add_items, [{"role": "assistant", "content": answer}]))

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        return [plain for turn in history for plain in _plain(turn)]


class _Interruptions(list[Any]):
    """The calls that wait for a person. A paused state belongs to the copies of the agents that made it."""

    invocation: _Invocation


class _Invocation:
    def __init__(self, agent: Agent[Any], run: Run, question: Question) -> None:
        given = question.options.get("run_config") or {}
        config = given if isinstance(given, RunConfig) else RunConfig(**given)
        self._run, self._watch = run, Watch(config.model_provider)
        self._agent = self._watch.agent(agent)
        self._reporter = Reporter(run, self._watch, config, question.options.get("hooks"))
        config = replace(
            config,
            model=self._watch.model(config.model),
            model_provider=self._watch,
            tool_error_formatter=self._reporter.format_error,
            tool_not_found_behavior="return_error_to_model",
        )
        if not config.run_handoff_input_guardrails:  # The SDK may refuse the two together.
            config.call_model_input_filter = self._reporter.filter_input
        if run.streaming and agent.model_settings.include_usage is None:
            config.model_settings = ModelSettings(include_usage=True).resolve(config.model_settings)
        limits = {} if run.limits.max_steps is None else {"max_turns": None}
        self._options = {"context": question.deps, **limits, **question.options}
        self._options |= {"run_config": config, "hooks": self._reporter}

    async def go(self, start: Any) -> Outcome:
        prepare_loop()
        try:
            result = await self._result(start)
        except Exception as error:
            self._reporter.replied(None)
            self._run.refuse(self._reason(error), error)
        if not (interruptions := _Interruptions(result.interruptions)):
            return Outcome(result.final_output, result)
        interruptions.invocation = self
        for each in interruptions:
            self._run.pause_tool(self._run.before_tool(each.name, as_dict(each.arguments)))
        return Outcome(interruptions, result, paused=True)

    async def _result(self, start: Any) -> Any:
        options = {**self._options, "context": None} if isinstance(start, RunState) else self._options
        if not self._run.streaming:
            return await Runner.run(self._agent, start, **options)
        result = Runner.run_streamed(self._agent, start, **options)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                self._run.on_text(event.data.delta)
        return result

    def _reason(self, error: Exception) -> StopReason:
        if isinstance(error, MaxTurnsExceeded):
            return "max_steps"
        is_cut_off = self._watch.finish_reason == "length" or "response.incomplete" in str(error)
        return "truncated" if is_cut_off else "error"


def _native(turn: Mapping[str, Any]) -> list[Any]:
    """The SDK's own items have a type, or parts whose type starts with `input_`."""
    parts = content if isinstance(content := turn.get("content"), list) else []
    is_own = "type" in turn or any(
        isinstance(p, Mapping) and p.get("type", "").startswith("input_") for p in parts
    )
    return [turn] if is_own else _plain(turn)


def _plain(turn: Mapping[str, Any]) -> list[Any]:
    role, text = said(turn)
    return [{"role": role, "content": text}] if text and "role" in turn else []

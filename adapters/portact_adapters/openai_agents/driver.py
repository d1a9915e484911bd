"""Running an agent of the OpenAI Agents SDK for the guard."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from agents import Agent, MaxTurnsExceeded, ModelSettings, RunConfig, Runner, RunState

from portact import ResumeError
from portact.adapter import FrameworkDriver, Job, Message, Outcome, Paused, Question, Run
from portact.adapter.values import as_dict
from portact_adapters.openai_agents.reporter import Reporter, checked_first


class OpenAIAgentsDriver(FrameworkDriver):
    """Runs an `Agent`, with those that it hands off to."""

    agent_types = Agent
    stop_reasons = {MaxTurnsExceeded: "max_steps"}

    async def arun(self, run: Run, question: Question) -> Outcome:
        if question.resume is not None:
            invocation, start = question.resume
        else:
            invocation, history = (
                _Invocation(self.agent, run, question),
                self.native_history(question.history),
            )
            start = [*history, {"role": "user", "content": question.query}] if history else question.query
        result = await invocation.run(start)
        for each in result.interruptions:
            run.tool_call(each.name, as_dict(each.arguments), call_id=each.call_id).pause()
        if result.interruptions:
            return Paused(list(result.interruptions), result, state=invocation)
        return Outcome(result.final_output, result)

    def resuming(self, question: Question, paused: Any, answer: Any) -> Question:
        state = answer
        if isinstance(answer, bool):
            state = paused.native.to_state()
            decide = state.approve if answer else state.reject
            for interruption in paused.output:
                decide(interruption)
        if not isinstance(state, RunState):
            raise ResumeError(f"The answer is {answer!r}. Give True, False or the decided RunState.")
        return replace(question, resume=(paused.state, state))

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        if answer is None or (session := question.options.get("session")) is None:
            return None
        return Job(partial(session.add_items, [{"role": "assistant", "content": answer}]))

    def is_native(self, turn: Any) -> bool:
        """The SDK's own items are dicts too. They have a type, or parts whose type starts with `input_`."""
        parts = turn["content"] if isinstance(turn.get("content"), list) else []
        kinds = [part.get("type", "") for part in parts if isinstance(part, dict)]
        return "type" in turn or any(kind.startswith("input_") for kind in kinds)

    def to_messages(self, native: Any) -> Iterable[Message]:
        message = Message.from_dict(native)
        return [Message(message.role, message.text)] if "role" in native else []


class _Invocation:
    """One request's options and copies of the agents. A paused state fits only the copies that made it."""

    def __init__(self, agent: Agent[Any], run: Run, question: Question) -> None:
        given = question.options.get("run_config") or {}
        config = given if isinstance(given, RunConfig) else RunConfig(**given)
        reporter = Reporter(run, config, question.options.get("hooks"))
        self._run, self._reporter, self._agent = run, reporter, reporter.copy_agent(agent)
        config = replace(
            config,
            model=reporter.reader.wrap(config.model),
            model_provider=reporter.reader,
            input_guardrails=checked_first(config.input_guardrails),
            tool_not_found_behavior="return_error_to_model",
        )
        if not config.run_handoff_input_guardrails:  # The SDK may refuse the two together.
            config.call_model_input_filter = reporter.filter_input
        if run.streaming and agent.model_settings.include_usage is None:
            config.model_settings = ModelSettings(include_usage=True).resolve(config.model_settings)
        limits = {} if run.limits.max_steps is None else {"max_turns": None}
        self._options = {"context": question.deps, **limits, **question.options}
        self._options |= {"run_config": config, "hooks": reporter}

    async def run(self, start: Any) -> Any:
        """The SDK's result, from a query, a list of items or a paused state."""
        run, reporter = self._run, self._reporter
        try:
            result = await self._call_runner(start)
        except Exception as error:
            if reporter.request is not None:
                reporter.request.reply(None)
            if reporter.reader.finish_reason == "length" or "response.incomplete" in str(error):
                run.refuse("truncated", error)
            raise
        # `tool_use_behavior` can end a run on a tool's result, even if that is an error.
        if run.last_reply and run.last_reply.calls and result.final_output in reporter.error_texts:
            run.refuse("error", "the answer was a tool's error message")
        return result

    async def _call_runner(self, start: Any) -> Any:
        options = {**self._options, "context": None} if isinstance(start, RunState) else self._options
        if not self._run.streaming:
            return await Runner.run(self._agent, start, **options)
        result = Runner.run_streamed(self._agent, start, **options)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                self._run.on_text(event.data.delta)
        return result

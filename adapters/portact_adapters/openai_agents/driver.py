"""Running an agent of the OpenAI Agents SDK for the guard."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from agents import (
    Agent,
    FunctionTool,
    MaxTurnsExceeded,
    ModelSettings,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunState,
    UserError,
)

from portact import ResumeError
from portact.adapter import FrameworkDriver, Job, Message, Outcome, Paused, PendingApproval, Question, Run
from portact.adapter.runtime import reachable
from portact.adapter.values import as_dict
from portact_adapters.openai_agents.items import as_items, read_items
from portact_adapters.openai_agents.reporter import Reporter
from portact_adapters.openai_agents.saving import continue_in_session, decide, state_as_data
from portact_adapters.openai_agents.tool import ActionInvoker


class OpenAIAgentsDriver(FrameworkDriver):
    """Runs an `Agent`, with those that it hands off to."""

    agent_types = Agent
    stop_reasons = {MaxTurnsExceeded: "max_steps"}
    can_continue = True

    def __init__(self, agent: Agent[Any]) -> None:
        super().__init__(agent)
        self.output_type = agent.output_type if isinstance(agent.output_type, type) else None

    async def arun(self, run: Run, question: Question) -> Outcome:
        start: Any
        if isinstance(question.resume, _SavedPause):
            invocation = _Invocation(self.agent, run, question)
            start = await invocation.restore(question.resume)
        elif question.resume is not None:
            invocation, start = question.resume
        else:
            invocation, start = _Invocation(self.agent, run, question), await self._input(question)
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
            apply = state.approve if answer else state.reject
            for interruption in paused.output:
                apply(interruption)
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
        return "type" in turn or any(kind.startswith("input_") for kind in kinds if kind != "input_audio")

    def from_messages(self, messages: list[Message]) -> Iterable[Any]:
        return [item for message in messages for item in as_items(message)]

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        plain: list[Any] = []
        for is_native, turns in groupby(history, self.is_native):  # One turn may be several items.
            plain += [each.to_dict(for_storage=True) for each in read_items(turns)] if is_native else turns
        return plain

    def stored_history(self, question: Question) -> Job[list[Message]] | None:
        if (session := question.options.get("session")) is None:
            return None

        async def read() -> list[Message]:
            return read_items(await session.get_items())

        return Job(read)

    def action_named(self, name: str) -> Any:
        """Only the SDK runs a tool's output guardrails, so the model is asked to call such a tool again."""
        for tool in reachable(self.agent):
            if type(tool) is FunctionTool and tool.tool_output_guardrails:
                invoker = tool.on_invoke_tool
                if isinstance(invoker, ActionInvoker) and invoker.action.name == name:
                    return None
        return super().action_named(name)

    def save_pause(self, question: Question, paused: Outcome) -> tuple[Any, list[PendingApproval]] | None:
        try:
            state = state_as_data(paused.native.to_state())
        except UserError:  # The SDK has no JSON form for some states.
            return None
        return state, [
            PendingApproval(each.call_id, each.name, as_dict(each.arguments)) for each in paused.output
        ]

    def resume_saved(self, question: Question, saved: Any, answers: Mapping[str, Any]) -> Question:
        return replace(question, resume=_SavedPause(saved, answers))

    async def _input(self, question: Question) -> Any:
        """The query alone as text, which is what input guardrails expect, or else a list of items."""
        session = question.options.get("session")
        if question.is_continued and session is not None:
            question = await continue_in_session(session, question)
        elif question.is_continued:
            question = replace(question, history=[*question.stored_history, *question.history])
        if question.history or question.media or question.progress:
            return self.native_input(question)
        return question.query


class _SavedPause(NamedTuple):
    state: Any
    answers: Mapping[str, Any]


class _Invocation:
    """One request's options and copies of the agents. A paused state fits only the copies that made it."""

    def __init__(self, agent: Agent[Any], run: Run, question: Question) -> None:
        given = question.options.get("run_config") or {}
        config = given if isinstance(given, RunConfig) else RunConfig(**given)
        reporter = Reporter(run, config, question.options.get("hooks"))
        self._run, self._reporter, self._agent = run, reporter, reporter.copy_agent(agent)
        config = replace(
            config,
            model=reporter.provider.wrap(config.model),
            model_provider=reporter.provider,
            input_guardrails=reporter.checked_first(config.input_guardrails),
            tool_not_found_behavior="return_error_to_model",
        )
        if not config.run_handoff_input_guardrails:  # The SDK may refuse the two together.
            config.call_model_input_filter = reporter.filter_input
        if run.streaming and agent.model_settings.include_usage is None:
            config.model_settings = ModelSettings(include_usage=True).resolve(config.model_settings)
        limits = {} if run.limits.max_steps is None else {"max_turns": None}
        self._options = {"context": question.deps, **limits, **question.options}
        self._options |= {"run_config": config, "hooks": reporter}

    async def restore(self, saved: _SavedPause) -> RunState[Any]:
        """The state of a saved pause, with the person's answers and this caller's context."""
        context = RunContextWrapper(self._options["context"])
        state = await RunState.from_json(self._agent, saved.state, context_override=context)
        decide(state, saved.answers)
        return state

    async def run(self, start: Any) -> Any:
        """The SDK's result, from a query, a list of items or a paused state."""
        run, reporter = self._run, self._reporter
        try:
            result = await self._call_runner(start)
        except Exception:
            if reporter.request is not None:
                reporter.request.reply(None)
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

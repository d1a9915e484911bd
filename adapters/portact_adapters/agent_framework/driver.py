"""Running an Agent Framework agent for the guard."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import agent_framework as framework
from agent_framework import (
    Agent,
    AgentResponse,
    AgentSession,
    BaseAgent,
    Content,
    HistoryProvider,
    InMemoryHistoryProvider,
)

from portact import ResumeError
from portact.adapter import (
    FrameworkDriver,
    Job,
    Message,
    Outcome,
    Paused,
    PendingApproval,
    Question,
    Run,
    StopReason,
)
from portact.adapter.values import as_dict
from portact.policies import Decision
from portact_adapters.agent_framework.messages import ShowToolFiles, as_native, read_message
from portact_adapters.agent_framework.reporter import (
    ModelReporter,
    ToolReporter,
    is_for_functions,
    report_refusals,
)

_SESSION_ID = "portact_session_id"


class AgentFrameworkDriver(FrameworkDriver):
    """Runs any agent. Only an `Agent` takes middleware: others are bounded in time and by their actions."""

    agent_types = BaseAgent
    may_refuse_history = True

    def __init__(self, agent: BaseAgent) -> None:
        super().__init__(agent)
        self.reports = self.can_continue = isinstance(agent, Agent)
        response_format = getattr(agent, "default_options", {}).get("response_format")
        self.output_type = response_format if isinstance(response_format, type) else None

    async def arun(self, run: Run, question: Question) -> Outcome:
        agent = copy(self.agent)  # Given a session, an agent adds a history provider to itself.
        agent.context_providers = list(agent.context_providers)
        if run.may_pause and isinstance(agent, Agent):
            # A resumed run sends its query and calls again, so its session must not hold them yet.
            agent.require_per_service_call_history_persistence = False
        options, reporter = self._options(question), ModelReporter(run)
        if self.reports:
            report_refusals(agent, run)
            ours = [reporter, ShowToolFiles(), ToolReporter(run)]
            options["middleware"] = [*(options.get("middleware") or ()), *ours]
        if run.streaming:
            stream = agent.run(**options, stream=True)
            try:
                async for update in stream:
                    # On the Responses protocol, a last update replaces the pieces with the whole text.
                    pieces = (c for c in update.contents if c.type == "text" and c.merge_mode != "replace")
                    run.on_text("".join(piece.text or "" for piece in pieces))
            except Exception:
                if (
                    reporter.request is not None
                ):  # A streamed request fails after its middleware has returned.
                    reporter.request.reply(None)
                raise
            response = await stream.get_final_response()
        else:
            response = await agent.run(**options)
        if requests := response.user_input_requests:
            # The framework honours an approval only in the session that asked for it.
            return Paused(requests, response, state=options["session"])
        return Outcome(_answer(run, response), response)

    def stop_reason(self, error: Exception) -> StopReason | None:
        # The framework's `agent-hooks` middleware refuses with this error, from an optional package.
        return "blocked" if type(error).__name__ == "InterceptionBlocked" else None

    def resuming(self, question: Question, paused: Any, answer: Any) -> Question:
        if isinstance(answer, bool) and all(
            each.type == "function_approval_request" for each in paused.output
        ):
            answer = [each.to_function_approval_response(answer) for each in paused.output]
        if not isinstance(answer, list) or not all(isinstance(each, Content) for each in answer):
            raise ResumeError(
                f"The answer is {answer!r}. Give True or False to approve, or a list of Content."
            )
        messages = [framework.Message("user", answer)]
        return replace(question, resume={"messages": messages, "session": paused.state})

    def action_named(self, name: str) -> Any:
        """Only the framework runs function middleware, so with any the model is asked to call again."""
        of_client = getattr(getattr(self.agent, "client", None), "function_middleware", None)
        if of_client or any(map(is_for_functions, getattr(self.agent, "middleware", None) or ())):
            return None
        return super().action_named(name)

    def save_pause(self, question: Question, paused: Any) -> tuple[Any, list[PendingApproval]] | None:
        if any(each.type != "function_approval_request" for each in paused.output):
            return None
        state = {"session": paused.state.to_dict(), "requests": [each.to_dict() for each in paused.output]}
        calls = {each.id: each.function_call for each in paused.output}
        return state, [PendingApproval(id, call.name, as_dict(call.arguments)) for id, call in calls.items()]

    def resume_saved(self, question: Question, saved: Any, answers: Mapping[str, Any]) -> Question:
        requests = map(Content.from_dict, saved["requests"])
        answer = [each.to_function_approval_response(_is_yes(answers[str(each.id)])) for each in requests]
        session = question.options.get("session") or AgentSession.from_dict(saved["session"])
        return replace(question, resume={"messages": [framework.Message("user", answer)], "session": session})

    def saved_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        session = options.get("session")
        session_id = options.get(_SESSION_ID) if session is None else session.session_id
        return {} if session_id is None else {_SESSION_ID: session_id}

    def stored_history(self, question: Question) -> Job[list[Message]] | None:
        if (session := question.options.get("session")) is None:
            return None

        async def read() -> list[Message]:
            stored: list[framework.Message] = []
            for provider in self._history_providers() or [InMemoryHistoryProvider()]:
                stored += await provider.get_messages(
                    session.session_id, state=session.state.get(provider.source_id, {})
                )
            return [message for native in stored for message in read_message(native)]

        return Job(read)

    def from_messages(self, messages: list[Message]) -> Iterable[framework.Message]:
        return map(as_native, messages)

    def from_message(self, message: Message) -> framework.Message:
        return framework.Message(message.role, [message.text])

    def to_messages(self, native: Any) -> Iterable[Message]:
        return read_message(native)

    def _history_providers(self) -> list[HistoryProvider]:
        providers = self.agent.context_providers
        return [each for each in providers if isinstance(each, HistoryProvider) and each.load_messages]

    def _messages(self, question: Question) -> list[framework.Message]:
        if not self.can_continue:
            return [*self.native_history(question.history), framework.Message("user", [question.query])]
        is_in_session = all(isinstance(each, InMemoryHistoryProvider) for each in self._history_providers())
        if is_in_session and question.options.get("session") is None:  # It stayed with an earlier worker.
            question = replace(question, history=[*question.stored_history, *question.history])
        return self.native_input(question)

    def _options(self, question: Question) -> dict[str, Any]:
        options = {"messages": self._messages(question), **question.options, **(question.resume or {})}
        session_id = options.pop(_SESSION_ID, None)
        options["session"] = options.get("session") or self.agent.create_session(session_id=session_id)
        if question.deps is not None:
            given = options.get("function_invocation_kwargs") or {}
            options["function_invocation_kwargs"] = {"deps": question.deps, **given}
        return options


def _is_yes(answer: Any) -> bool:
    """Whether a call may run as it was asked. The framework cannot change one, so an edit is a refusal."""
    if isinstance(answer, Decision):
        return answer.approved and not answer.arguments
    return answer is True


def _answer(run: Run, response: AgentResponse[Any]) -> Any:
    """The agent's answer. `response.text` would also hold whatever the model said between its calls."""
    reply = run.last_reply
    if not response.messages or (reply is not None and reply.truncated):
        return None
    last = response.messages[-1]
    if last.role == "tool":  # Either middleware ended the loop on a result, or an empty stream followed it.
        result = last.contents[-1]
        return result.result if reply is not None and reply.calls and result.exception is None else None
    has_call = any(each.type == "function_call" and not each.informational_only for each in last.contents)
    if has_call and (reply is None or reply.calls):  # Otherwise the provider has run it.
        run.refuse("error", "the agent ended with a tool call that nothing answered")
    return last.text if not last.text.strip() or response.value is None else response.value

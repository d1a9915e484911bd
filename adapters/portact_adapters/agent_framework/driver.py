"""Running an Agent Framework agent for the guard."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Any

import agent_framework as framework
from agent_framework import Agent, AgentResponse, BaseAgent, Content

from portact import ResumeError
from portact.adapter import FrameworkDriver, Message, Outcome, Paused, Question, Run, StopReason
from portact_adapters.agent_framework.reporter import ModelReporter, ToolReporter, report_refusals


class AgentFrameworkDriver(FrameworkDriver):
    """Runs any agent. Only an `Agent` takes middleware: others are bounded in time and by their actions."""

    agent_types = BaseAgent

    def __init__(self, agent: BaseAgent) -> None:
        super().__init__(agent)
        self.reports = isinstance(agent, Agent)

    async def arun(self, run: Run, question: Question) -> Outcome:
        agent = copy(self.agent)  # Given a session, an agent adds a history provider to itself.
        agent.context_providers = list(agent.context_providers)
        options, reporter = self._options(question), ModelReporter(run)
        if self.reports:
            report_refusals(agent, run)
            options["middleware"] = [*(options.get("middleware") or ()), reporter, ToolReporter(run)]
        if run.streaming:
            stream = agent.run(**options, stream=True)
            try:
                async for update in stream:
                    run.on_text(update.text)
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

    def from_message(self, message: Message) -> framework.Message:
        return framework.Message(message.role, [message.text])

    def to_messages(self, native: Any) -> Iterable[Message]:
        return [Message.from_dict({"role": native.role, "content": native.text})]

    def _options(self, question: Question) -> dict[str, Any]:
        messages = [*self.native_history(question.history), framework.Message("user", [question.query])]
        options = {"messages": messages, **question.options, **(question.resume or {})}
        options["session"] = options.get("session") or self.agent.create_session()
        if question.deps is not None:
            given = options.get("function_invocation_kwargs") or {}
            options["function_invocation_kwargs"] = {"deps": question.deps, **given}
        return options


def _answer(run: Run, response: AgentResponse[Any]) -> Any:
    """The agent's answer. `response.text` would also hold whatever the model said between its calls."""
    reply = run.last_reply
    if not response.messages or (reply is not None and reply.truncated):
        return None
    last = response.messages[-1]
    if last.role == "tool":  # Either middleware ended the loop on a result, or an empty stream followed it.
        result = last.contents[-1]
        return result.result if reply is not None and reply.calls and result.exception is None else None
    if any(content.type == "function_call" and not content.informational_only for content in last.contents):
        run.refuse("error", "the agent ended with a tool call that nothing answered")
    return last.text if not last.text.strip() or response.value is None else response.value

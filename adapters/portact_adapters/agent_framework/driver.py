"""Runs an Agent Framework agent for the guard."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from agent_framework import Agent, AgentResponse, AgentSession, BaseAgent, Content, Message

from portact.adapter.driver import said
from portact.concurrency.executors import prepare_loop
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.driver import Driver, Outcome, Question
from portact.models.clients import prepare_clients
from portact.run.run import Run
from portact_adapters.agent_framework.reporter import ModelReporter, ToolReporter


class _Paused(Outcome):
    session: AgentSession
    """The framework honours an approval only in the session that asked for it."""


class AgentFrameworkDriver(Driver):
    """Only an `Agent` takes middleware. A workflow's agent is bounded in time, and through its actions."""

    def __init__(self, agent: BaseAgent) -> None:
        super().__init__(agent)
        self.reports = isinstance(agent, Agent)
        prepare_clients(agent)

    @staticmethod
    def drives(agent: Any) -> bool:
        return isinstance(agent, BaseAgent)

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        return Job(partial(self._run, run, question))

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        assert isinstance(paused, _Paused)
        if isinstance(answer, bool) and all(
            each.type == "function_approval_request" for each in paused.output
        ):
            answer = [each.to_function_approval_response(answer) for each in paused.output]
        if not isinstance(answer, list) or not all(isinstance(each, Content) for each in answer):
            raise DefinitionError(
                f"The answer is {answer!r}. Give True or False for approvals, or a list of Content."
            )
        carried = {"messages": [Message("user", answer)], "session": paused.session}
        return replace(question, options={**question.options, **carried})

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        return [
            {"role": each.role, "content": each.text} if isinstance(each, Message) else each
            for each in history
            if not isinstance(each, Message) or each.text
        ]

    async def _run(self, run: Run, question: Question) -> Outcome:
        prepare_loop()
        agent = copy.copy(self.agent)  # Given a session, an agent adds a history provider to itself.
        agent.context_providers = list(agent.context_providers)
        reporter = ModelReporter(run)
        options = self._options(run, question, reporter)
        if run.streaming:
            stream = agent.run(**options, stream=True)
            try:
                async for update in stream:
                    run.on_text(update.text)
            except Exception:
                reporter.stream_failed()
                raise
            response = await stream.get_final_response()
        else:
            response = await agent.run(**options)
        if requests := response.user_input_requests:
            paused = _Paused(requests, response, paused=True)
            paused.session = options["session"]
            return paused
        return Outcome(_answer(run, response), response)

    def _options(self, run: Run, question: Question, reporter: ModelReporter) -> dict[str, Any]:
        options = dict(question.options)
        options.setdefault("messages", [*_native(question.history), Message("user", [question.query])])
        options["session"] = options.get("session") or self.agent.create_session()
        if question.deps is not None:
            given = options.get("function_invocation_kwargs") or {}
            options["function_invocation_kwargs"] = {"deps": question.deps, **given}
        if self.reports:
            options["middleware"] = [*(options.get("middleware") or ()), reporter, ToolReporter(run)]
        return options


def _answer(run: Run, response: AgentResponse[Any]) -> Any:
    """`response.text` would also hold whatever the model said between its calls."""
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


def _native(history: Sequence[Any]) -> Iterator[Any]:
    for message in history:
        if not isinstance(message, Mapping):
            yield message
        elif (turn := said(message))[1]:
            yield Message(turn[0], [turn[1]])

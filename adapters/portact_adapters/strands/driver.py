"""Runs a Strands agent for the guard."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from strands import Agent
from strands.agent import AgentResult
from strands.middleware import ExecuteToolStage, InvokeModelStage
from strands.types.exceptions import MaxTokensReachedException

from portact.adapter.driver import said
from portact.concurrency.executors import prepare_loop
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.driver import Driver, Outcome, Question
from portact.models.clients import prepare_clients
from portact.run.run import Run
from portact.types.records import StopReason
from portact_adapters.strands.isolation import twin_of
from portact_adapters.strands.plugin import repair
from portact_adapters.strands.reporter import report_call, report_request, text_of

# The stops that Strands returns as results.
_GIVEN_UP: dict[str, StopReason] = {
    "limit_turns": "max_steps",
    "limit_output_tokens": "max_tokens",
    "limit_total_tokens": "max_tokens",
    "limit_structured_output_attempts": "error",
    "cancelled": "error",
    "refusal": "error",
    "guardrail_intervened": "rejected",
}


class _Paused(Outcome):
    twin: Agent


class StrandsDriver(Driver):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        prepare_clients(agent)

    @staticmethod
    def drives(agent: Any) -> bool:
        return isinstance(agent, Agent)

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        return Job(partial(self._run, run, question))

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        assert isinstance(paused, _Paused)
        if (checkpoint := paused.native.checkpoint) is not None:
            prompt: Any = {"checkpointResume": {"checkpoint": checkpoint.to_dict()}}
        elif answer is None:
            raise DefinitionError("The agent asked a question. Pass the answer to resume().")
        elif isinstance(answer, list) and answer and all(map(_is_response, answer)):
            prompt = answer
        else:
            prompt = [
                {"interruptResponse": {"interruptId": each.id, "response": answer}} for each in paused.output
            ]
        return replace(question, options={**question.options, "prompt": prompt, "_twin": paused.twin})

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        turns = ({"role": m["role"], "content": text_of(m)} if _is_native(m) else m for m in history)
        return [turn for turn in turns if not isinstance(turn, Mapping) or turn.get("content")]

    async def _run(self, run: Run, question: Question) -> Outcome:
        prepare_loop()
        options = dict(question.options)
        twin = options.pop("_twin", None) or self._twin(run)
        asked = {"role": "user", "content": [{"text": question.query}]}
        options.setdefault("prompt", [*_native(question.history), asked])
        options["invocation_state"] = {"deps": question.deps, **(options.get("invocation_state") or {})}
        try:
            result = await twin.invoke_async(**options)
        except MaxTokensReachedException as error:
            run.refuse("truncated", error)
        if result.stop_reason in ("interrupt", "checkpoint"):
            paused = _Paused(list(result.interrupts or ()), result, paused=True)
            paused.twin = twin
            return paused
        return Outcome(_answer(run, result), result)

    def _twin(self, run: Run) -> Agent:
        twin = twin_of(self.agent)
        twin.add_middleware(InvokeModelStage, partial(report_request, run))
        twin.add_middleware(InvokeModelStage, repair)
        twin.add_middleware(ExecuteToolStage, partial(report_call, run))
        return twin


def _answer(run: Run, result: AgentResult) -> Any:
    if reason := _GIVEN_UP.get(result.stop_reason):
        run.refuse(reason, f"the framework gave up: {result.stop_reason}")
    return text_of(result.message) if result.structured_output is None else result.structured_output


def _is_response(answer: Any) -> bool:
    return isinstance(answer, Mapping) and "interruptResponse" in answer


def _is_native(message: Any) -> bool:
    """Unlike OpenAI's parts, Strands' blocks have no `type`."""
    content = message.get("content") if isinstance(message, Mapping) else None
    return isinstance(content, list) and all(isinstance(b, Mapping) and "type" not in b for b in content)


def _native(turns: Sequence[Any]) -> Iterator[Any]:
    for message in turns:
        if _is_native(message):
            yield dict(message)  # Strands stamps an id on each.
        elif (turn := said(message))[1]:
            yield {"role": "assistant" if turn[0] == "assistant" else "user", "content": [{"text": turn[1]}]}

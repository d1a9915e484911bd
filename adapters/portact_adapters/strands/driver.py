"""Runs a Strands agent for the guard."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from strands import Agent
from strands.types.exceptions import MaxTokensReachedException

from portact import ResumeError
from portact.adapter import FrameworkDriver, Message, Outcome, Paused, Question, Run, StopReason
from portact_adapters.strands.isolation import copy_for_run
from portact_adapters.strands.reporter import report_to, text_of

# Strands returns a result for each of these stops, and raises nothing.
_STOP_REASONS: dict[str, StopReason] = {
    "limit_turns": "max_steps",
    "limit_output_tokens": "max_tokens",
    "limit_total_tokens": "max_tokens",
    "limit_structured_output_attempts": "error",
    "refusal": "error",
    "cancelled": "blocked",  # Only the application cancels an agent.
    "guardrail_intervened": "blocked",
}


class StrandsDriver(FrameworkDriver):
    """Runs a copy of the agent for each request. A pause keeps that copy."""

    agent_types = Agent
    stop_reasons = {MaxTokensReachedException: "truncated"}

    async def arun(self, run: Run, question: Question) -> Outcome:
        options = dict(question.options)
        if question.resume is not None:
            agent, options["prompt"] = question.resume
        else:
            agent = copy_for_run(self.agent)
            report_to(run, agent)
            query = {"role": "user", "content": [{"text": question.query}]}
            turns = [*self.native_history(question.history), query]
            options.setdefault("prompt", [dict(turn) for turn in turns])  # Strands writes an id on each.
        options["invocation_state"] = {"deps": question.deps, **(options.get("invocation_state") or {})}
        result = await agent.invoke_async(**options)
        if result.stop_reason in ("interrupt", "checkpoint"):
            return Paused(list(result.interrupts or ()), result, state=agent)
        if result.stop_reason in _STOP_REASONS:
            run.refuse(_STOP_REASONS[result.stop_reason], f"Strands stopped the agent: {result.stop_reason}")
        if result.structured_output is not None:
            return Outcome(result.structured_output, result)
        return Outcome(text_of(result.message), result)

    def resuming(self, question: Question, paused: Any, answer: Any) -> Question:
        if paused.native.checkpoint is not None:
            prompt: Any = {"checkpointResume": {"checkpoint": paused.native.checkpoint.to_dict()}}
        elif answer is None:
            raise ResumeError("The agent asked a question. Pass the answer to resume().")
        elif isinstance(answer, list) and answer and all(map(_is_response, answer)):
            prompt = answer
        else:
            prompt = [{"interruptResponse": {"interruptId": i.id, "response": answer}} for i in paused.output]
        return replace(question, resume=(paused.state, prompt))

    def is_native(self, turn: Any) -> bool:
        """Unlike OpenAI's parts, Strands' blocks have no `type`."""
        content = turn.get("content") if isinstance(turn, Mapping) else None
        return isinstance(content, list) and all(isinstance(b, Mapping) and "type" not in b for b in content)

    def from_message(self, message: Message) -> Any:
        role = "assistant" if message.role == "assistant" else "user"
        return {"role": role, "content": [{"text": message.text}]}

    def to_messages(self, native: Any) -> list[Message]:
        return [Message(native["role"], text_of(native))]


def _is_response(answer: Any) -> bool:
    return isinstance(answer, Mapping) and "interruptResponse" in answer

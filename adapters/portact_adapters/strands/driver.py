"""Runs a Strands agent for the guard."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from strands import Agent, Snapshot
from strands.hooks import AfterToolCallEvent
from strands.types.exceptions import MaxTokensReachedException
from strands.types.session import decode_bytes_values, encode_bytes_values

from portact import DefinitionError, ResumeError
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
from portact.adapter.values import as_data
from portact.policies import Decision
from portact_adapters.strands._compat import drop_interrupts, output_type_of, session_of
from portact_adapters.strands.isolation import copy_for_run
from portact_adapters.strands.messages import can_carry, from_strands, text_of, to_strands
from portact_adapters.strands.reporter import report_to
from portact_adapters.strands.session import catch_up, reload, rename_repeated_ids

# Strands returns a result for each of these stops, and raises nothing.
_STOP_REASONS: dict[str, StopReason] = {
    "limit_turns": "max_steps",
    "limit_output_tokens": "max_tokens",
    "limit_total_tokens": "max_tokens",
    "limit_structured_output_attempts": "error",
    "cancelled": "blocked",  # Only the application cancels an agent.
}


class StrandsDriver(FrameworkDriver):
    """Runs a copy of the agent for each request. A pause keeps that copy."""

    agent_types = Agent
    stop_reasons = {MaxTokensReachedException: "truncated"}
    can_continue = True

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        self.output_type = output_type_of(agent)

    async def arun(self, run: Run, question: Question) -> Outcome:
        options = dict(question.options)
        agent, prompt = question.resume or (None, None)
        if not isinstance(agent, Agent):
            if question.is_continued or prompt is not None:
                await reload(self.agent)
            agent = self._new_agent(run, question, snapshot=agent)
        if prompt is not None:
            options["prompt"] = prompt
        elif "prompt" not in options:
            options["prompt"] = self._prompt(agent, question)
        options["invocation_state"] = {"deps": question.deps, **(options.get("invocation_state") or {})}
        result = await agent.invoke_async(**options)
        if result.stop_reason in ("interrupt", "checkpoint"):
            return Paused(list(result.interrupts or ()), result, state=agent)
        if result.stop_reason in _STOP_REASONS:
            run.refuse(_STOP_REASONS[result.stop_reason], f"Strands stopped the agent: {result.stop_reason}")
        # Strands also uses this word for Gemini's filter. The reply has the provider's own.
        word = result.stop_reason if run.last_reply is None else run.last_reply.finish_reason
        if word == "guardrail_intervened":
            run.refuse("blocked", "the provider's guardrail intervened")
        if result.structured_output is not None:
            return Outcome(result.structured_output, result)
        return Outcome(text_of(result.message), result)

    def action_named(self, name: str) -> Any:
        """Only Strands runs the hooks that see a result, so with the user's own the model is asked again."""
        blank: Any = {}
        event = AfterToolCallEvent(self.agent, None, blank, blank, blank)
        hooks = self.agent.hooks.get_callbacks_for(event)
        # Every agent has hooks from the package `strands.agent`.
        if any(not getattr(hook, "__module__", "").startswith("strands.agent.") for hook in hooks):
            return None
        return super().action_named(name)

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

    def from_messages(self, messages: list[Message]) -> Iterable[Any]:
        return to_strands(messages)

    def to_messages(self, native: Any) -> list[Message]:
        return from_strands(native)

    def check_question(self, question: Question) -> None:
        super().check_question(question)
        for message in [*self._portable(question), *question.new_messages]:
            if message.role != "tool" and not all(map(can_carry, message.attachments)):
                raise DefinitionError(
                    f"{self.name} cannot be given a link, or a file of a type that Strands lacks. "
                    "Give the content as Media: a PNG, JPEG, GIF, WebP, PDF or text file, for example."
                )

    def stored_history(self, question: Question) -> Job[list[Message]] | None:
        if not self.agent.messages or session_of(self.agent) is None:
            return None
        saved = list(self.agent.messages)
        return Job(lambda: [message for native in saved for message in from_strands(native)])

    def save_pause(self, question: Question, paused: Any) -> tuple[Any, list[PendingApproval]] | None:
        """A session manager has saved the agent already. Otherwise its snapshot is saved."""
        if not paused.output:  # A checkpoint asks nothing.
            return None
        snapshot = None
        if session_of(paused.state) is None:
            try:
                snapshot = encode_bytes_values(paused.state.take_snapshot(preset="session").to_dict())
                json.dumps(snapshot)
            except (TypeError, ValueError):
                return None
        asked = [PendingApproval(i.id, i.name, {"reason": as_data(i.reason)}) for i in paused.output]
        return {"snapshot": snapshot}, asked

    def resume_saved(self, question: Question, saved: Any, answers: Mapping[str, Any]) -> Question:
        prompt = [
            {"interruptResponse": {"interruptId": interrupt_id, "response": _response(answer)}}
            for interrupt_id, answer in answers.items()
        ]
        return replace(question, resume=(saved["snapshot"], prompt))

    def _new_agent(self, run: Run, question: Question, snapshot: Any) -> Agent:
        agent = copy_for_run(self.agent)
        report_to(run, agent)
        # Strands has no system role among its messages.
        if rules := [{"text": each.text} for each in self._portable(question) if each.role == "system"]:
            prompt: list[Any] = [*(agent.system_prompt_content or ()), *rules]
            agent.system_prompt = prompt
        if snapshot is not None:
            agent.load_snapshot(Snapshot.from_dict(decode_bytes_values(snapshot)))
        return agent

    def _prompt(self, agent: Agent, question: Question) -> list[Any]:
        """The messages to add to those that the agent holds."""
        turns = [dict(turn) for turn in self.native_input(question)]  # Strands writes an id on each.
        if session_of(agent) is None:
            return turns
        drop_interrupts(agent)
        if question.is_continued:
            start = len(self.native_history(question.history))
            if (lacking := catch_up(agent, turns[start], turns[start + 1 :])) is not None:
                return lacking
            rename_repeated_ids(agent.messages, turns[start + 1 :])
        return turns

    def _portable(self, question: Question) -> list[Message]:
        """The turns of the history that are not Strands' own."""
        return [Message.from_dict(turn) for turn in question.history if not self.is_native(turn)]


def _response(answer: Any) -> Any:
    """An interrupt cannot change a call's arguments, so a yes to other arguments is a no to these."""
    if isinstance(answer, Decision):
        return answer.approved and not answer.arguments
    return answer


def _is_response(answer: Any) -> bool:
    return isinstance(answer, Mapping) and "interruptResponse" in answer

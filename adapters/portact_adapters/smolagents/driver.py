"""Running a smolagents agent for the guard."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from smolagents import MultiStepAgent
from smolagents.agent_types import AgentText
from smolagents.utils import AgentGenerationError

from portact.adapter import FrameworkDriver, Message, Outcome, Question, Run
from portact_adapters.smolagents.isolation import blocked_if_interrupted, isolated
from portact_adapters.smolagents.memory import as_step, check_files, read_step

_DEFAULT_MAX_STEPS = 20


class SmolagentsDriver(FrameworkDriver):
    """Runs a copy of an agent, and of those that it manages."""

    agent_types = MultiStepAgent
    can_continue = True

    def run(self, run: Run, question: Question) -> Outcome:
        agent = isolated(self.agent, run)
        agent.provide_final_answer = lambda _: run.refuse("max_steps", "the agent reached its own max_steps")
        if agent.max_steps == _DEFAULT_MAX_STEPS:
            agent.max_steps = max(agent.max_steps, run.limits.max_steps or 0)
        agent.memory.steps.extend(self.native_history(question.history))
        files = [Message.with_media("user", "", question.media)] if question.media else []
        agent.memory.steps.following.extend(self.native_history([*files, *question.progress]))
        options = {**question.options, "reset": False, "return_full_result": True}
        try:
            with blocked_if_interrupted(agent, run):
                result = agent.run(question.query, **options)
        except AgentGenerationError as error:
            run.check()
            run.refuse("error", error.__cause__ or error)
        if _is_caught_error(run, result.output):
            run.refuse("error", "the answer was a tool's error message")
        if (reply := run.last_reply) and isinstance(result.output, str) and result.output in reply.text:
            run.answer_came_from(replace(reply, text=result.output))  # The model's code spells it out.
        return Outcome(str(result.output) if isinstance(result.output, AgentText) else result.output, result)

    def check_question(self, question: Question) -> None:
        super().check_question(question)
        given = [Message.from_dict(turn) for turn in question.history if not self.is_native(turn)]
        check_files([*given, *question.new_messages], self.agent.model)

    def from_messages(self, messages: list[Message]) -> Iterable[Any]:
        return [as_step(message, self.agent) for message in messages]

    def to_messages(self, native: Any) -> Iterable[Message]:
        return read_step(native)


def _is_caught_error(run: Run, answer: Any) -> bool:
    """Whether the answer is a tool's error that the model's code caught and passed on unread."""
    last_step = run.steps[-1].index if run.steps else None
    results = [call.result for call in run.tool_calls if call.step == last_step]
    errors = [str(result) for result in results if isinstance(result, Exception)]
    return isinstance(answer, str | Exception) and str(answer) in errors

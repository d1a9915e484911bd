"""Running a smolagents agent for the guard."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from smolagents import ChatMessage, MessageRole, MultiStepAgent
from smolagents.agent_types import AgentText
from smolagents.memory import ActionStep, MemoryStep, TaskStep
from smolagents.utils import AgentGenerationError

from portact.adapter import FrameworkDriver, Message, Outcome, Question, Run
from portact.adapter.runtime import prepare_clients
from portact_adapters.smolagents.isolation import blocked_if_interrupted, isolated

_DEFAULT_MAX_STEPS = 20


class SmolagentsDriver(FrameworkDriver):
    """Runs a copy of an agent, and of those that it manages."""

    agent_types = MultiStepAgent

    def __init__(self, agent: MultiStepAgent) -> None:
        super().__init__(agent)
        prepare_clients(_tool_functions(agent))

    def run(self, run: Run, question: Question) -> Outcome:
        agent = isolated(self.agent, run)
        agent.provide_final_answer = lambda _: run.refuse("max_steps", "the agent reached its own max_steps")
        if agent.max_steps == _DEFAULT_MAX_STEPS:
            agent.max_steps = max(agent.max_steps, run.limits.max_steps or 0)
        agent.memory.steps = [turn if self.is_native(turn) else _Turn(turn) for turn in question.history]
        options = {**question.options, "reset": False, "return_full_result": True}
        try:
            with blocked_if_interrupted(agent, run):
                result = agent.run(question.query, **options)
        except AgentGenerationError as error:
            run.check()
            run.refuse("error", error.__cause__ or error)
        if _is_caught_error(run, result.output):
            run.refuse("error", "the answer was a tool's error message")
        return Outcome(str(result.output) if isinstance(result.output, AgentText) else result.output, result)

    def to_messages(self, native: Any) -> Iterable[Message]:
        if isinstance(native, _Turn):
            yield Message.from_dict(native.turn)
        elif isinstance(native, TaskStep):
            yield Message("user", native.task)
        elif isinstance(native, ActionStep) and native.is_final_answer:
            yield Message("assistant", str(native.action_output or native.observations))


@dataclass
class _Turn(MemoryStep):
    """A turn of `history` as a step of the agent's memory. It keeps its parts, such as pictures."""

    turn: Mapping[str, Any]

    def to_messages(self, summary_mode: bool = False) -> list[ChatMessage]:
        message = Message.from_dict(self.turn)
        role = MessageRole("user" if message.role == "tool" else message.role)
        parts = (
            message.content if isinstance(message.content, list) else [{"type": "text", "text": message.text}]
        )
        return [ChatMessage(role=role, content=parts)] if message.content else []


def _is_caught_error(run: Run, answer: Any) -> bool:
    """Whether the answer is a tool's error that the model's code caught and passed on unread."""
    last_step = run.steps[-1].index if run.steps else None
    results = [call.result for call in run.tool_calls if call.step == last_step]
    errors = [str(result) for result in results if isinstance(result, Exception)]
    return isinstance(answer, str | Exception) and str(answer) in errors


def _tool_functions(agent: MultiStepAgent) -> list[Any]:
    """The tools' functions, which may hold agents. `@tool` keeps them on a class, where no search looks."""
    own = [tool.forward for tool in agent.tools.values()]
    return [own, *map(_tool_functions, agent.managed_agents.values())]

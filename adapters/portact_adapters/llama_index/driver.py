"""Runs a LlamaIndex agent, or an `AgentWorkflow` of several, for the guard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.utils import get_tokenizer
from workflows import Context
from workflows.context.serializers import BaseSerializer
from workflows.errors import WorkflowTimeoutError
from workflows.events import Event, HumanResponseEvent, InputRequiredEvent, WorkflowIdleEvent
from workflows.handler import WorkflowHandler

from portact.agents.driver import Driver, Outcome, Question
from portact.core.job import Job
from portact.core.records import StopReason
from portact.core.run import Run
from portact.core.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.threads import prepare_loop
from portact_adapters.llama_index.copies import reporting_copy


class LlamaIndexDriver(Driver):
    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        get_tokenizer()  # The default memory loads it, which no deadline should pay for.

    @staticmethod
    def drives(agent: Any) -> bool:
        return isinstance(agent, BaseWorkflowAgent | AgentWorkflow)

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        return Job(partial(self._run, run, question))

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        if answer is None:
            raise DefinitionError("The agent asked a question. Pass the answer to resume().")
        events = answer if isinstance(answer, list) else [answer]
        if not all(isinstance(event, Event) for event in events):
            events = [_response(asked, answer) for asked in paused.output]
        return replace(question, options={**question.options, "_resumed": (paused.native, events)})

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        messages = map(_native, history)
        return [
            {"role": m.role.value, "content": m.content} for m in messages if m.role != "tool" and m.content
        ]

    async def _run(self, run: Run, question: Question) -> Outcome:
        prepare_loop()
        agent = reporting_copy(self.agent, run)
        handler, asked = _started(agent, run, question)
        try:
            async for event in handler.stream_events(expose_internal=True):
                if isinstance(event, InputRequiredEvent):
                    asked.append(event)
                elif isinstance(event, WorkflowIdleEvent) and asked:  # The turn's other calls have ended.
                    return Outcome(asked, _Saved(handler.ctx), paused=True)
            result = await handler
        except Exception as error:
            run.refuse(_reason(error), error)
        finally:
            if not handler.is_done():
                await handler.cancel_run()
        if agent.output_cls is None and agent.structured_output_fn is None:
            return Outcome(result.response.content, result)
        if result.structured_response is None:  # LlamaIndex only warns.
            run.refuse("error", "the agent gave no structured output")
        model = agent.output_cls
        return Outcome(
            model.model_validate(result.structured_response) if model else result.structured_response, result
        )


class _Saved(BaseSerializer):
    """A paused workflow. It may go on in another event loop but not another process, so values stay whole."""

    def __init__(self, context: Context) -> None:
        self._values: list[Any] = []
        self._state = context.to_dict(self)

    def restored(self, agent: Any) -> Context:
        return Context.from_dict(agent, self._state, self)

    def serialize(self, value: Any) -> str:
        self._values.append(value)
        return str(len(self._values) - 1)

    def deserialize(self, value: str) -> Any:
        return self._values[int(value)]


def _started(agent: Any, run: Run, question: Question) -> tuple[WorkflowHandler, list[InputRequiredEvent]]:
    if resumed := question.options.get("_resumed"):
        saved, events = resumed
        handler = agent.run(ctx=saved.restored(agent))
        for event in events:
            handler.ctx.send_event(event)
        return handler, []
    # LlamaIndex gives up on reaching its limit, even with the answer in hand.
    limits = {} if run.limits.max_steps is None else {"max_iterations": run.limits.max_steps + 2}
    history = [_native(message) for message in question.history]
    return agent.run(
        **{"user_msg": question.query, "chat_history": history, **limits, **question.options}
    ), []


def _response(asked: InputRequiredEvent, answer: Any) -> HumanResponseEvent:
    """It repeats the question's fields, by which a waiting tool knows its own answer."""
    return HumanResponseEvent(**{**dict(asked.items()), "response": answer})


def _native(message: Any) -> ChatMessage:
    if isinstance(message, Mapping):
        return ChatMessage(role=message["role"], content=message["content"])
    native: ChatMessage = message
    return native


def _reason(error: Exception) -> StopReason:
    if isinstance(error, WorkflowTimeoutError):
        return "timeout"
    return "max_steps" if str(error).startswith("Max iterations") else "error"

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
from workflows.errors import WorkflowTimeoutError
from workflows.events import Event, HumanResponseEvent, InputRequiredEvent, WorkflowIdleEvent
from workflows.handler import WorkflowHandler

from portact.adapter.driver import said
from portact.concurrency.executors import prepare_loop
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.driver import Driver, Outcome, Question
from portact.run.run import Run
from portact.types.records import StopReason
from portact_adapters.llama_index.contexts import Saved, Whole, carry_over, remember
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
        if len(events) != len(paused.output):
            raise DefinitionError(f"The agent asked {len(paused.output)} questions. Give an event for each.")
        return replace(question, options={**question.options, "_resumed": (paused.native, events)})

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        """Even with no memory: the guard then lets the workflow end, before the caller's loop may close."""
        return Job(partial(remember, answer, question.options.get("memory"), question.options.get("ctx")))

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        spoken = (message for message in _native(history) if message.role != "tool" and message.content)
        return [{"role": message.role.value, "content": message.content} for message in spoken]

    async def _run(self, run: Run, question: Question) -> Outcome:
        prepare_loop()
        agent = reporting_copy(self.agent, run)
        saved, answers = question.options.get("_resumed", (None, []))
        handler = agent.run(ctx=saved.restored(agent)) if saved else await _started(agent, run, question)
        try:
            if asked := await _questions(handler, answers, wait_first=saved is not None and saved.forgets):
                return Outcome(asked, Saved(handler.ctx), paused=True)
            result = await handler
        except Exception as error:
            run.refuse(_reason(error), error)
        finally:
            if not handler.is_done():  # Cancelling its task instead would leave its newest steps running.
                await handler.cancel_run()
        if (context := question.options.get("ctx")) is not None:
            await carry_over(handler.ctx, context)
        return Outcome(_output(agent, result, run), result)


async def _started(agent: Any, run: Run, question: Question) -> WorkflowHandler:
    options = {"user_msg": question.query, "chat_history": _native(question.history), **question.options}
    if run.limits.max_steps is not None:  # LlamaIndex gives up on reaching its limit, even with the answer.
        options.setdefault("max_iterations", run.limits.max_steps + 2)
    if (given := options.get("ctx")) is not None:
        options["ctx"] = Context(agent, serializer=Whole())
        await carry_over(given, options["ctx"])
    handler: WorkflowHandler = agent.run(**options)
    return handler


async def _questions(handler: WorkflowHandler, answers: list[Event], *, wait_first: bool) -> list[Event]:
    """Give the answers. Returns the next questions, if any, once the other calls of their turn end."""
    asked: list[Event] = []
    events = handler.stream_events(expose_internal=True)
    while wait_first and not isinstance(await anext(events), WorkflowIdleEvent):
        continue
    for answer in answers:
        handler.ctx.send_event(answer)
    async for event in events:
        if isinstance(event, InputRequiredEvent):
            asked.append(event)
        elif isinstance(event, WorkflowIdleEvent) and asked:
            return asked
    return []


def _output(agent: Any, result: Any, run: Run) -> Any:
    if agent.output_cls is None and agent.structured_output_fn is None:
        return result.response.content
    if (structured := result.structured_response) is None:  # LlamaIndex only warns.
        run.refuse("error", "the agent gave no structured output")
    return structured if agent.output_cls is None else agent.output_cls.model_validate(structured)


def _response(asked: InputRequiredEvent, answer: Any) -> HumanResponseEvent:
    """It repeats the question's fields, by which a waiting tool knows its own answer."""
    return HumanResponseEvent(**{**dict(asked.items()), "response": answer})


def _native(history: Sequence[Any]) -> list[ChatMessage]:
    messages = []
    for turn in history:
        if not isinstance(turn, Mapping):
            messages.append(turn)
        elif (spoken := said(turn))[1]:
            messages.append(ChatMessage(role=spoken[0], content=spoken[1]))
    return messages


def _reason(error: Exception) -> StopReason:
    if isinstance(error, WorkflowTimeoutError):
        return "timeout"
    return "max_steps" if str(error).startswith("Max iterations") else "error"

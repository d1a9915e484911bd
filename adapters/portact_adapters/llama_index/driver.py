"""Runs a LlamaIndex agent, or an `AgentWorkflow` of several, for the guard."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent, ReActAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.utils import get_tokenizer
from workflows import Context
from workflows.context.serializers import BaseSerializer
from workflows.errors import WorkflowTimeoutError
from workflows.events import Event, HumanResponseEvent, InputRequiredEvent, WorkflowIdleEvent
from workflows.handler import WorkflowHandler

from portact import ResumeError
from portact.adapter import FrameworkDriver, Job, Message, Outcome, Paused, Question, Run, StopReason
from portact.adapter.values import without_tools
from portact_adapters.llama_index import messages
from portact_adapters.llama_index.reporter import reporting_copy


class LlamaIndexDriver(FrameworkDriver):
    """Runs a copy of the agent that reports to the run."""

    agent_types = (BaseWorkflowAgent, AgentWorkflow)
    may_refuse_history = True
    stop_reasons = {WorkflowTimeoutError: "timeout"}
    can_continue = True

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        self.output_type = agent.output_cls
        get_tokenizer()  # The default memory loads it, which no deadline should pay for.

    async def arun(self, run: Run, question: Question) -> Outcome:
        agent = reporting_copy(self.agent, run)
        saved, answers = question.resume or (None, [])
        handler = agent.run(ctx=saved.restore(agent)) if saved else await self._start(agent, run, question)
        try:
            if asked := await _next_questions(handler, answers, saved):
                return Paused(asked, state=SavedContext(handler.ctx))
            result = await handler
        finally:
            if not handler.is_done():  # Cancelling its task instead would leave its newest steps running.
                await handler.cancel_run()
        if (context := question.options.get("ctx")) is not None:
            await _copy_store(handler.ctx, context)
        return Outcome(_output(agent, result, run), result)

    def stop_reason(self, error: Exception) -> StopReason | None:
        return "max_steps" if str(error).startswith("Max iterations") else super().stop_reason(error)

    def resuming(self, question: Question, paused: Any, answer: Any) -> Question:
        if answer is None:
            raise ResumeError("The agent asked a question. Pass the answer to resume().")
        events = answer if isinstance(answer, list) else [answer]
        if not all(isinstance(event, Event) for event in events):
            # A waiting tool knows its own answer by the fields of its question.
            events = [HumanResponseEvent(**dict(asked.items(), response=answer)) for asked in paused.output]
        if len(events) != len(paused.output):
            raise ResumeError(f"The agent asked {len(paused.output)} questions. Give an event for each.")
        return replace(question, resume=(paused.state, events))

    def settling(self, question: Question, answer: str | None) -> Job[None]:
        """Save the fallback's answer. There is always a job, so the guard waits for the workflow to end."""
        return Job(partial(_save_answer, answer, question))

    def stored_history(self, question: Question) -> Job[list[Message]] | None:
        async def read() -> list[Message]:
            memory = await _memory(question)
            return [] if memory is None else list(map(messages.to_message, await memory.aget_all()))

        # LlamaIndex replaces what a memory holds by the history, if there is any.
        return Job(read) if question.options.keys() & {"memory", "ctx"} and not question.history else None

    def from_messages(self, turns: list[Message]) -> Iterable[ChatMessage]:
        if isinstance(self.agent, ReActAgent):  # Its model may know no tool calls.
            turns = without_tools(turns)
        return map(messages.to_chat_message, turns)

    def to_messages(self, native: ChatMessage) -> Iterable[Message]:
        return [messages.to_message(native)]

    async def _start(self, agent: Any, run: Run, question: Question) -> Any:
        history, query = (
            self.native_history(question.history),
            messages.to_chat_message(question.new_messages[0]),
        )
        if question.is_continued:
            await _forget_query(question)
        options = {"user_msg": query, "chat_history": history, **question.options}
        if run.limits.max_steps is not None:  # LlamaIndex gives up at its limit, even with the answer.
            options.setdefault("max_iterations", run.limits.max_steps + 2)
        # A stopped context would resume its old work at the next query, so the run gets one of its own.
        given, options["ctx"] = options.get("ctx"), Context(agent, serializer=_InMemorySerializer())
        if given is not None:
            await _copy_store(given, options["ctx"])
        if question.progress:
            await _put_progress(agent, options["ctx"], list(question.progress))
        return agent.run(**options)


class _InMemorySerializer(BaseSerializer):
    """Keeps values as they are. A paused run may go on in another event loop, but not another process."""

    def __init__(self) -> None:
        self._values: list[Any] = []

    def serialize(self, value: Any) -> str:
        self._values.append(value)
        return str(len(self._values) - 1)

    def deserialize(self, value: str) -> Any:
        return self._values[int(value)]


class SavedContext:
    """The context of a workflow that waits for answers."""

    def __init__(self, context: Context) -> None:
        self._serializer = _InMemorySerializer()
        self._state = context.to_dict(self._serializer)

    def restore(self, agent: Any) -> Context:
        """A context with which `agent` goes on."""
        return Context.from_dict(agent, self._state, self._serializer)

    def has_requirements(self) -> bool:
        """Whether a step waits for one answer in particular. Until that step has run again, it takes any."""
        workers = self._state["workers"].values()
        return any(waiter["has_requirements"] for each in workers for waiter in each["collected_waiters"])


async def _next_questions(handler: WorkflowHandler, answers: list[Event], saved: Any) -> list[Event]:
    """Send the answers. Returns the next questions, if any, once the other calls of their turn end."""
    asked: list[Event] = []
    events = handler.stream_events(expose_internal=True)
    if saved and saved.has_requirements():
        while not isinstance(await anext(events), WorkflowIdleEvent):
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


async def _copy_store(source: Context, target: Context) -> None:
    for key, value in (await source.store.get_state()).items():
        await target.store.set(key, copy(value) if isinstance(value, list) else value)


async def _put_progress(agent: Any, context: Context, progress: list[Message]) -> None:
    """Put the calls so far where the agent that made them keeps those of its current query."""
    if isinstance(agent, AgentWorkflow):
        last_turn = next(message for message in reversed(progress) if message.calls)
        name = messages.own_data(last_turn).get("agent")
        agent = agent.agents.get(name or "", agent.agents[agent.root_agent])
        await context.store.set("current_agent_name", agent.name)
    if isinstance(agent, ReActAgent):
        await context.store.set(agent.reasoning_key, list(messages.reasoning_steps(progress)))
    else:
        await context.store.set("scratchpad", list(map(messages.to_chat_message, progress)))


async def _memory(question: Question) -> Any:
    """The memory that the caller gave, on its own or in a context."""
    memory, context = question.options.get("memory"), question.options.get("ctx")
    return memory if context is None else await context.store.get("memory", default=memory)


async def _forget_query(question: Question) -> None:
    """Take the unanswered query out of the memory, with the calls made for it, as they are given again."""
    if (memory := await _memory(question)) is None:
        return
    stored = await memory.aget_all()
    asked_at = [
        at for at, each in enumerate(stored) if each.role == "user" and question.query in (each.content or "")
    ]
    for start in asked_at[-1:]:
        end = next((at for at in range(start + 1, len(stored)) if stored[at].role == "user"), len(stored))
        if stored[end - 1].role != "assistant":
            await memory.areset()
            await memory.aput_messages(stored[:start] + stored[end:])


async def _save_answer(answer: str | None, question: Question) -> None:
    memory = await _memory(question)
    if memory is not None and answer is not None:
        await memory.aput(ChatMessage(answer, role="assistant"))

"""`ReActAgent`: ask the model, run the tools that it calls, and ask again."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, Unpack

from typing_extensions import TypeForm

from portact.agents.builtin import AgentLimits, BuiltinAgent, Task
from portact.agents.react.advice import Advisor
from portact.agents.react.conversation import Conversation
from portact.agents.react.protocols import PROTOCOLS, SystemParts
from portact.agents.react.tool_calls import run_tool_calls
from portact.amounts import check_amount
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.driver import Outcome
from portact.models.conversation import message, system_prompts, without_tools
from portact.models.llm import LLM, TypedOutput
from portact.run.run import Run
from portact.schema.payload import decode
from portact.text.rendering import render
from portact.types.results import OutputT


class ReActAgent(BuiltinAgent[OutputT]):
    """An agent in which the model chooses each next call, until it answers. It needs no framework.

    `result.native` is the conversation so far. Pass it as `history` to carry it on.

    Args:
        actions: Actions, plain functions, any supported framework's tools, or a `Toolkit`.
        instructions: The system prompt.
        output_type: Any type that Pydantic can validate, which the answer then is. `run` takes it too.
        protocol: `"text"` for a model that has no tool calls: it writes Thought and Action instead.
        summarize_after: Once the conversation passes this many tokens, its old turns are summarised.
        limits: Those of `SafeReactAgent`. By default `max_steps=10`, `max_repeats=3` and `timeout=600`.
    """

    _can_continue = True

    def __init__(
        self,
        llm: LLM,
        actions: Iterable[Any],
        instructions: str | None = None,
        *,
        output_type: TypeForm[OutputT] | None = None,
        protocol: Literal["native", "text"] = "native",
        summarize_after: int | None = 100_000,
        **limits: Unpack[AgentLimits],
    ) -> None:
        super().__init__(llm, actions, instructions, output_type, limits)
        check_amount("summarize_after", summarize_after, whole=True)
        if protocol not in PROTOCOLS:
            raise DefinitionError(f'protocol is {protocol!r}. Give "native" or "text".')
        self._protocol = PROTOCOLS[protocol](self.actions)
        self._summarize_after = summarize_after

    async def _work(self, run: Run, task: Task, wait: Waiter) -> Outcome:
        system_parts = [self.instructions, *system_prompts(task.history)]
        if task.output is not None:
            system_parts.append(
                f"Give your final answer as only JSON that fits: {render(task.output.schema)}"
            )
        conversation = Conversation(task.query, task.history, task.media, task.progress)
        advisor = Advisor(self.actions)
        while True:  # The run ends this at a limit.
            if self._summarize_after is not None:
                await conversation.shorten(self._summarize_after, self.llm, wait)
            messages = [*conversation.messages, *advisor.take()]
            reply, is_answer = await self._protocol.ask(
                self.llm, system_parts, messages, wait, stream_text=task.output is None
            )
            if is_answer:
                if advisor.reminds(reply.text, run.tool_calls):
                    continue
                break
            sent_back, calls = conversation.normalize(reply)
            if calls:
                outputs = await run_tool_calls(calls, self.actions, run, wait)
                conversation.add_results(sent_back, outputs)
                advisor.note_results(outputs)
            else:
                conversation.add(sent_back, message("user", "Go on: write an Action, or your Final Answer."))
        output: Any = reply.text
        if task.output is not None and output.strip():
            output = await self._as_typed(output, task.output, system_parts, conversation, wait)
            reply = message("assistant", render(output))
        return Outcome(
            output,
            [each.to_dict(for_storage=bool(each.attachments)) for each in [*conversation.messages, reply]],
        )

    async def _as_typed(
        self,
        answer: str,
        output: TypedOutput[Any],
        system_parts: SystemParts,
        conversation: Conversation,
        wait: Waiter,
    ) -> Any:
        """The answer as the `output_type`.

        Few providers take tools and a schema at once, so the schema is sent only after an answer misses it.
        """
        try:
            return output.read(decode(answer))
        except ValueError:
            again = [message("assistant", answer), message("user", "Give that answer as JSON that fits.")]
        messages = [message("system", *system_parts), *without_tools(conversation.messages), *again]
        return await self.llm._structured(messages, *output, wait, is_in_prompt=True)

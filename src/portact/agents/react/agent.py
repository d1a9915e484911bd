"""`ReActAgent`: ask the model, run the tools that it calls, and ask again."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, Unpack

from portact.agents.driver import Outcome, Question
from portact.agents.llm import LLM
from portact.agents.messages import message, standing_orders, text_of, without_tools
from portact.agents.react.acting import act
from portact.agents.react.conversation import Conversation
from portact.agents.react.protocols import PROTOCOLS
from portact.agents.react.summary import shorten
from portact.agents.standalone import AgentLimits, StandaloneAgent, Typed
from portact.core.arguments.parse import decode
from portact.core.budget import check_amount
from portact.core.rendering import render
from portact.core.run import Run
from portact.core.waiting import Waiter
from portact.errors import DefinitionError


class ReActAgent(StandaloneAgent):
    """Lets the model choose each next call, until it answers. It needs no framework.

    `result.native` is the conversation so far. Pass it as `history` to carry it on.

    Args:
        actions: Actions, plain functions, any supported framework's tools, or a `Toolkit`.
        instructions: The system prompt.
        output_type: Any type that Pydantic can validate, which the answer then is. `run` takes it too.
        protocol: `"text"` for a model that has no tool calls: it writes Thought and Action instead.
        summarize_after: Once the conversation passes this many tokens, its old turns are summarised.
        limits: Those of `SafeReactAgent`. By default `max_steps=10`, `max_repeats=3` and `timeout=600`.
    """

    def __init__(
        self,
        llm: LLM,
        actions: Iterable[Any],
        instructions: str | None = None,
        *,
        output_type: Any = None,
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

    async def _work(self, run: Run, question: Question, typed: Typed | None, wait: Waiter) -> Outcome:
        shape = typed and f"Give your final answer as only JSON that fits: {render(typed[0])}"
        orders = [self.instructions, *standing_orders(question.history), shape]
        talk = Conversation(question.query, question.history)
        while True:  # The run ends this at a limit.
            if self._summarize_after is not None:
                await shorten(talk, self._summarize_after, self.llm, wait)
            reply, is_answer = await self._protocol.ask(
                self.llm, orders, talk.messages, wait, speak=not typed
            )
            said, calls = talk.heard(reply)
            if is_answer:
                break
            if calls:
                talk.add_results(said, await act(calls, self.actions, run, wait))
            else:
                talk.add(said, message("user", "Go on: write an Action, or your Final Answer."))
        output = text_of(said)
        if typed and output.strip():
            output = await self._validated(output, typed, orders, talk, wait)
            said = message("assistant", render(output))
        return Outcome(output, [*talk.messages, said])

    async def _validated(
        self, answer: str, typed: Typed, orders: list[str | None], talk: Conversation, wait: Waiter
    ) -> Any:
        """Few providers take tools and a schema at once, so only an answer that misses it is constrained."""
        schema, read = typed
        try:
            return read(decode(answer))
        except ValueError:
            again = [message("assistant", answer), message("user", "Give that answer as JSON that fits.")]
        asked = [message("system", *orders), *without_tools(talk.messages), *again]
        return await self.llm._structured(asked, schema, read, wait)

"""The calls of one turn. Reads run side by side, and a side effect runs alone, in its place."""

from __future__ import annotations

from collections.abc import Coroutine, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from portact.agents.fanout import Fanout
from portact.agents.provider import RequestedCall
from portact.core import call
from portact.core.action import BaseAction
from portact.core.arguments.parse import as_dict
from portact.core.context import Origin
from portact.core.output import ActionOutput
from portact.core.records import ToolCall
from portact.core.run import Run
from portact.core.toolkit import Toolkit
from portact.core.waiting import Waiter

_AT_ONCE = 64


async def act(calls: Sequence[RequestedCall], actions: Toolkit, run: Run, wait: Waiter) -> list[str]:
    """What the model reads of each call, in the order in which it asked."""
    turn = _Turn(actions, run, wait)
    outputs: list[ActionOutput] = []
    for only_reads, group in groupby(calls, turn.only_reads):
        asked = list(group)
        if only_reads and len(asked) > 1:
            outputs += await turn.together(asked)
        else:
            outputs += [await turn.begin(each)() for each in asked]
    return [output.text for output in outputs]


class _Turn:
    def __init__(self, actions: Toolkit, run: Run, wait: Waiter) -> None:
        self._actions, self._run, self._wait = actions, run, wait

    def only_reads(self, asked: RequestedCall) -> bool:
        return asked.name not in self._actions or self._actions[asked.name].read_only

    async def together(self, calls: list[RequestedCall]) -> list[ActionOutput]:
        ended: list[tuple[int, ActionOutput]] = []
        with Fanout[int](self._run, self._wait) as running:
            for index, asked in enumerate(calls):
                if len(running) == _AT_ONCE:
                    ended.append(await running.next())
                running.start(index, self.begin(asked))
            while running:
                ended.append(await running.next())
        return [output for _, output in sorted(ended)]

    def begin(self, asked: RequestedCall) -> partial[Coroutine[Any, Any, ActionOutput]]:
        """Admit the call here, so that calls are listed in the model's order, and give the rest of it."""
        if asked.name not in self._actions:
            return partial(self._actions.ainvoke, asked.name)
        action = self._actions[asked.name]
        record = self._run.before_tool(action.tool_name, as_dict(asked.arguments))
        return partial(self._finish, action, asked, record)

    async def _finish(self, action: BaseAction, asked: RequestedCall, record: ToolCall) -> ActionOutput:
        output = await call.ainvoke(action, asked.arguments, Origin(call_id=asked.id), self._wait)
        self._run.after_tool(record, output.text)
        return output

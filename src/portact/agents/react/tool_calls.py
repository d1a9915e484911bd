"""Running the tool calls of one turn. Reads run side by side, and a side effect runs alone, in its order."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from portact.calls.dispatch import inner_call
from portact.calls.origin import Origin
from portact.calls.output import ActionOutput
from portact.calls.path import ainvoke
from portact.concurrency.fanout import Fanout
from portact.concurrency.waiting import Waiter
from portact.run.reports import ToolReport
from portact.run.run import Run
from portact.schema.payload import as_dict
from portact.tools.action import BaseAction
from portact.tools.toolkit import Toolkit
from portact.types.messages import MessageCall

_AT_ONCE = 64


async def run_tool_calls(
    calls: Sequence[MessageCall], actions: Toolkit, run: Run, wait: Waiter
) -> list[ActionOutput]:
    """Run the calls, and return their outputs in the order in which the model asked."""
    turn = _Turn(actions, run, wait)
    outputs: list[ActionOutput] = []
    for only_reads, group in groupby(calls, turn.only_reads):
        neighbours = list(group)
        if only_reads and len(neighbours) > 1:
            outputs += await turn.run_together(neighbours)
        else:
            outputs += [await turn.start(call)() for call in neighbours]
    return outputs


class _Turn:
    def __init__(self, actions: Toolkit, run: Run, wait: Waiter) -> None:
        self._actions, self._run, self._wait = actions, run, wait

    def only_reads(self, call: MessageCall) -> bool:
        if call.name not in self._actions:
            return True
        return inner_call(self._actions[call.name], call.arguments).action.read_only

    async def run_together(self, calls: list[MessageCall]) -> list[ActionOutput]:
        ended: list[tuple[int, ActionOutput]] = []
        with Fanout[int, ActionOutput](self._wait) as running:
            for index, call in enumerate(calls):
                if len(running) == _AT_ONCE:
                    ended.append(await running.next())
                running.start(index, self.start(call))
            while running:
                ended.append(await running.next())
        return [output for _, output in sorted(ended)]

    def start(self, call: MessageCall) -> Callable[[], Coroutine[Any, Any, ActionOutput]]:
        """Report the call now, so that calls are listed in the model's order, and return the work."""
        if call.name not in self._actions:
            return partial(self._actions.ainvoke, call.name)
        action = self._actions[call.name]
        report = self._run.tool_call(action.tool_name, as_dict(call.arguments), call_id=call.id)
        return partial(self._finish, action, call, report)

    async def _finish(self, action: BaseAction, call: MessageCall, report: ToolReport) -> ActionOutput:
        with report:
            output = await ainvoke(action, call.arguments, Origin(call_id=call.id), self._wait)
            report.result(output.text)
        return output

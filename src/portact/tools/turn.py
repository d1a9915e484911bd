"""Running the tool calls of one reply. Reads run side by side, and a side effect runs alone, in its order."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from portact.calls.dispatch import inner_call
from portact.calls.output import ActionOutput
from portact.concurrency.fanout import Fanout
from portact.concurrency.waiting import Waiter
from portact.types.messages import MessageCall

if TYPE_CHECKING:
    from portact.tools.toolkit import Toolkit

Work = Callable[[], Coroutine[Any, Any, ActionOutput]]

_AT_ONCE = 64


async def run_turn(
    calls: Sequence[MessageCall], actions: Toolkit, prepare: Callable[[MessageCall], Work], wait: Waiter
) -> list[ActionOutput]:
    """Run the calls, and return their outputs in the order in which the model asked.

    Args:
        prepare: Gives the work that makes one call. It is called in the model's order.
    """

    def only_reads(call: MessageCall) -> bool:
        if call.name not in actions:
            return True
        return inner_call(actions[call.name], call.arguments).action.read_only

    outputs: list[ActionOutput] = []
    for are_reads, group in groupby(calls, only_reads):
        neighbours = list(group)
        if are_reads and len(neighbours) > 1:
            outputs += await _run_together(neighbours, prepare, wait)
        else:
            outputs += [await prepare(call)() for call in neighbours]
    return outputs


async def _run_together(
    calls: list[MessageCall], prepare: Callable[[MessageCall], Work], wait: Waiter
) -> list[ActionOutput]:
    ended: list[tuple[int, ActionOutput]] = []
    with Fanout[int, ActionOutput](wait) as running:
        for index, call in enumerate(calls):
            if len(running) == _AT_ONCE:
                ended.append(await running.next())
            running.start(index, prepare(call))
        while running:
            ended.append(await running.next())
    return [output for _, output in sorted(ended)]

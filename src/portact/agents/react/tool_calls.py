"""Running the tool calls of one turn, and reporting each to the run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from portact.calls.origin import Origin
from portact.calls.output import ActionOutput
from portact.calls.path import ainvoke
from portact.concurrency.waiting import Waiter
from portact.run.reports import ToolReport
from portact.run.run import Run
from portact.schema.payload import as_dict
from portact.tools.action import BaseAction
from portact.tools.toolkit import Toolkit
from portact.tools.turn import Work, run_turn
from portact.types.messages import MessageCall


async def run_tool_calls(
    calls: Sequence[MessageCall], actions: Toolkit, run: Run, wait: Waiter
) -> list[ActionOutput]:
    """Run the calls, and return their outputs in the order in which the model asked."""

    def prepare(call: MessageCall) -> Work:
        """Report the call now, so that calls are listed in the model's order, and return the work."""
        if call.name not in actions:
            return partial(actions.ainvoke, call.name)
        action = actions[call.name]
        report = run.tool_call(action.tool_name, as_dict(call.arguments), call_id=call.id)
        return partial(_finish, action, call, report, wait)

    return await run_turn(calls, actions, prepare, wait)


async def _finish(action: BaseAction, call: MessageCall, report: ToolReport, wait: Waiter) -> ActionOutput:
    with report:
        output = await ainvoke(action, call.arguments, Origin(call_id=call.id), wait)
        report.result(output.text)
    return output

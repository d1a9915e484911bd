"""Recording and replaying Strands' own tools. Only their results are kept, and not what they stream."""

from typing import Any

from strands.interrupt import InterruptException
from strands.middleware import ToolResultEvent

from portact.adapter import ToolInterceptor
from portact_adapters.strands._compat import wrap_tool_runner
from portact_adapters.strands.reporter import takes_answer
from portact_adapters.strands.tool import ActionTool


def intercept(interceptor: ToolInterceptor) -> Any:
    """A context manager in which the calls of Strands' own tools go through `interceptor`."""

    def run_tool(original: Any, context: Any, *rest: Any) -> Any:
        events, tool = original(context, *rest), context.tool
        is_exempt = tool is None or isinstance(tool, ActionTool) or takes_answer(tool)
        return events if is_exempt else intercepted(context.tool_use, events)

    async def intercepted(use: Any, events: Any) -> Any:
        async def work() -> Any:
            *_, last = [event async for event in events]
            if not isinstance(last, ToolResultEvent):
                raise InterruptException(last.interrupts[0])
            return last.tool_result

        result = await interceptor(use["name"], use["input"], work, is_async=True)
        yield ToolResultEvent({**result, "toolUseId": use["toolUseId"]})

    return wrap_tool_runner(run_tool)

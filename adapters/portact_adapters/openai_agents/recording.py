"""Recording and replaying the calls of the SDK's own function tools."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from portact.adapter import ToolInterceptor
from portact.adapter.values import as_dict
from portact_adapters.openai_agents._compat import wrap_tools
from portact_adapters.openai_agents.tool import ActionInvoker


def intercept(interceptor: ToolInterceptor) -> AbstractContextManager[object]:
    """Send the calls through `interceptor`. Actions are left out, as they record themselves."""

    async def intercepted(invoke: Any, context: Any, arguments: str) -> Any:
        work = partial(invoke, context, arguments)
        return await interceptor(context.tool_name, as_dict(arguments), work, is_async=True)

    return wrap_tools(intercepted, skip=ActionInvoker)

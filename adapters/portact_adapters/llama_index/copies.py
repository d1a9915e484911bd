"""A copy of a LlamaIndex agent that serves one run, and reports to it."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import Any

from llama_index.core.agent.workflow import AgentWorkflow

from portact.run.run import Run
from portact_adapters.llama_index.model import HANDOFF, reporting
from portact_adapters.llama_index.step import guarded


def reporting_copy(original: Any, run: Run) -> Any:
    agent = copy(original)
    if isinstance(original, AgentWorkflow):
        agent.agents = {name: reporting_copy(each, run) for name, each in original.agents.items()}
    else:
        agent.llm, agent.streaming = reporting(original.llm, run), run.streaming
    vars(agent)["_call_tool"] = partial(_call_tool, partial(type(agent)._call_tool, original), run)
    return agent


async def _call_tool(proceed: Any, run: Run, context: Any, tool: Any, arguments: Any) -> Any:
    if (name := tool.metadata.name) == HANDOFF:
        return await proceed(context, tool, arguments)
    in_reply = run.last_reply is not None and bool(run.last_reply.calls)  # A ReAct agent calls in its text.
    record = run.before_tool(name, arguments, in_reply=in_reply)
    guarded.set(tool)  # Each step has a task, and so a context, of its own.
    try:
        output = await proceed(context, tool, arguments)
    except Exception as error:
        run.tool_raised(record, error)
        raise
    run.after_tool(record, output.exception or output.content, failed=output.is_error)
    return output

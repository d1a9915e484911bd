"""Every private detail of Pydantic AI that this adapter uses."""

from functools import partial
from typing import Any

from portact.adapter import PrivateDetails

PRIVATE_NAMES = ("_output_submitter", "_handles_deferred_tool_calls")
_read = partial(PrivateDetails("pydantic-ai-slim", "2.82 to 2.84").get, needed_for="pausing for approval")


def can_defer(ctx: Any) -> bool:
    """Whether the run has an output type or a handler for deferred calls. If not, one would end it."""
    submitter = _read(ctx, "_output_submitter")
    if submitter and submitter.ctx.deps.output_schema.allows_deferred_tools:
        return True
    return bool(ctx.root_capability and _read(ctx.root_capability, "_handles_deferred_tool_calls")(ctx))

"""Another import path for the records in `portact.types.records`."""

from portact.types.records import Step, StopReason, ToolCall, Usage

__all__ = ["Step", "StopReason", "ToolCall", "Usage"]

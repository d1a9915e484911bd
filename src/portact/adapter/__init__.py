"""The adapter kit: all that is needed to connect a framework to portact.

Most adapters need only these names. The others are in `portact.adapter.schemas`, `portact.adapter.values`
and `portact.adapter.runtime`.
"""

from portact.adapter.base import Adapter, ToolInterceptor
from portact.adapter.compat import PrivateDetails
from portact.adapter.driver import FrameworkDriver, fresh_call_id, give_distinct_ids
from portact.calls.origin import Origin, SavedAnswer
from portact.calls.path import ainvoke, invoke, needs_origin
from portact.concurrency.job import Job
from portact.guard.driver import Driver, Outcome, Paused, Question
from portact.policies.approval import needs_approval
from portact.run.reports import RequestReport, ToolReport
from portact.run.run import Run
from portact.tools.imported import (
    ApprovalNeeded,
    ApprovedContext,
    ArgumentsRejected,
    ImportedAction,
    ToolUnavailable,
    with_artifacts,
)
from portact.tools.options import Options
from portact.types.messages import Message, MessageCall
from portact.types.records import PendingApproval, StopReason
from portact.types.replies import AskedCall, Reply

__all__ = [
    "Adapter",
    "ApprovalNeeded",
    "ApprovedContext",
    "ArgumentsRejected",
    "AskedCall",
    "Driver",
    "FrameworkDriver",
    "ImportedAction",
    "Job",
    "Message",
    "MessageCall",
    "Options",
    "Origin",
    "Outcome",
    "Paused",
    "PendingApproval",
    "PrivateDetails",
    "Question",
    "Reply",
    "RequestReport",
    "Run",
    "SavedAnswer",
    "StopReason",
    "ToolInterceptor",
    "ToolReport",
    "ToolUnavailable",
    "ainvoke",
    "fresh_call_id",
    "give_distinct_ids",
    "invoke",
    "needs_approval",
    "needs_origin",
    "with_artifacts",
]

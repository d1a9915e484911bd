"""For adapters whose framework needs more than `FrameworkDriver` does: threads, clients and waiting."""

from portact.calls.availability import depends_on_caller, is_available
from portact.calls.dispatch import inner_call
from portact.calls.origin import call_label
from portact.concurrency.cancel_scope import Stop, active_scope
from portact.concurrency.executors import RunExecutor, exempt_thread_from_join, prepare_loop
from portact.concurrency.job import block_on
from portact.concurrency.retrying import is_transient, retrying
from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.models.clients import prepare_client, reachable
from portact.policies.approval import may_pause
from portact.run.run import active_run, outside_any_run

__all__ = [
    "AWAITING",
    "BLOCKING",
    "RunExecutor",
    "Stop",
    "Waiter",
    "active_run",
    "active_scope",
    "block_on",
    "call_label",
    "complete",
    "depends_on_caller",
    "exempt_thread_from_join",
    "inner_call",
    "is_available",
    "is_transient",
    "may_pause",
    "outside_any_run",
    "prepare_client",
    "prepare_loop",
    "reachable",
    "retrying",
]

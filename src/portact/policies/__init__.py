"""Policies: rules that stand around an action's calls in every framework, such as caching or approval.

Each of portact's own is one module here, and uses only the public members of `Call`. These are the types
for policies and approvers of your own.
"""

from portact.calls.call import Call, Policy, Proceed
from portact.calls.origin import ApprovalRequest
from portact.policies.approval import Decision
from portact.policies.terminal import ask_in_terminal

__all__ = ["ApprovalRequest", "Call", "Decision", "Policy", "Proceed", "ask_in_terminal"]

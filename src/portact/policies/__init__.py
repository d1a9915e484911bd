"""What travels with an action into every framework, and the types for policies and approvers of your own."""

from portact.core.call import Call, Policy, Proceed
from portact.policies.approval import ApprovalRequest, Decision
from portact.policies.terminal import ask_in_terminal

__all__ = ["ApprovalRequest", "Call", "Decision", "Policy", "Proceed", "ask_in_terminal"]

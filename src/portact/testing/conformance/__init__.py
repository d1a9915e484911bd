"""One suite that takes any adapter through its framework's real agent loop, on a scripted model."""

from portact.testing.conformance.approvals import ApprovalCases
from portact.testing.conformance.arguments import ArgumentCases
from portact.testing.conformance.context import ContextCases
from portact.testing.conformance.definitions import DefinitionCases
from portact.testing.conformance.failures import FailureCases
from portact.testing.conformance.guarded import GuardCases
from portact.testing.conformance.payloads import PayloadCases
from portact.testing.conformance.policies import PolicyCases
from portact.testing.conformance.results import ResultCases
from portact.testing.conformance.suite import Cases, case
from portact.testing.conformance.trial import Trial

__all__ = ["Cases", "Conformance", "Trial", "case"]


class Conformance(
    DefinitionCases,
    ArgumentCases,
    PayloadCases,
    ResultCases,
    FailureCases,
    PolicyCases,
    ApprovalCases,
    ContextCases,
    GuardCases,
):
    """The whole suite.

    Subclass this in a test module, and supply a `Harness` as `harness`: a class attribute or a fixture.
    """

from portact.testing import harnesses
from portact.testing.conformance import Conformance

(HARNESS,) = harnesses("agent_framework")


class TestConformance(Conformance):
    harness = HARNESS

from portact.testing import harnesses
from portact.testing.conformance import Conformance

(HARNESS,) = harnesses("strands")


class TestConformance(Conformance):
    harness = HARNESS

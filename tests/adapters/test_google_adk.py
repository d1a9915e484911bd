from portact.testing import harnesses
from portact.testing.conformance import Conformance

(HARNESS,) = harnesses("google_adk")


class TestConformance(Conformance):
    harness = HARNESS

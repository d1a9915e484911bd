from portact.testing import harnesses
from portact.testing.conformance import Conformance

(HARNESS,) = harnesses("openai_agents")


class TestConformance(Conformance):
    harness = HARNESS

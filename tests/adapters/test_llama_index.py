from portact.testing import harnesses
from portact.testing.conformance import Conformance

(HARNESS,) = harnesses("llama_index")


class TestConformance(Conformance):
    harness = HARNESS

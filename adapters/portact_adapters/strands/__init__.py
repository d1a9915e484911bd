"""The adapter for Strands Agents."""

from portact.adapter import Adapter


class StrandsAdapter(Adapter):
    """Connects portact to Strands Agents."""

    extra = "strands"
    packages = ("strands",)
    control_flow = pauses = ("InterruptException",)
    exporter = ".tool:ActionTool"
    importer = ".importer:as_action"
    driver_class = ".driver:StrandsDriver"
    interceptor = ".recording:intercept"
    harness_classes = (".harness:StrandsHarness",)

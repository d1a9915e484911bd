"""The adapter for smolagents."""

from portact.adapter import Adapter


class SmolagentsAdapter(Adapter):
    """Connects portact to smolagents' `ToolCallingAgent` and `CodeAgent`."""

    extra = "smolagents"
    packages = ("smolagents",)
    exporter = ".tool:ActionTool"
    importer = ".importer:as_action"
    driver_class = ".driver:SmolagentsDriver"
    interceptor = ".recording:intercept"
    harness_classes = (".harness:ToolCallingHarness", ".harness:CodeHarness")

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
    media_reader = ".memory:read_media"
    harness_classes = (".harness:ToolCallingHarness", ".harness:CodeHarness")

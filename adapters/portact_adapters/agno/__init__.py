"""The adapter for Agno."""

from portact.adapter import Adapter


class AgnoAdapter(Adapter):
    """Connects portact to Agno's tools, and to its `Agent` and `Team`."""

    extra = "agno"
    packages = ("agno",)
    control_flow = ("AgentRunException", "RunCancelledException")
    exporter = ".tools:ActionToolkit"
    importer = ".tools:as_action"
    results = ("ToolResult",)
    result_reader = ".tools:read_result"
    driver_class = ".driver:AgnoDriver"
    media_reader = ".messages:as_media"
    harness_classes = (".harness:AgnoHarness",)
    interceptor = ".recording:intercept"

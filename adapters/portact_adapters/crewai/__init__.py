"""The adapter for CrewAI."""

from portact.adapter import Adapter


class CrewAIAdapter(Adapter):
    """Connects portact to CrewAI."""

    extra = "crewai"
    packages = ("crewai",)
    control_flow = ("ToolExecutionFailedError",)
    blocks = ("HookAborted", "LLMCallBlockedError")
    exporter = ".tool:export"
    importer = ".importer:as_action"
    results = ("ToolFailure",)
    result_reader = ".importer:read_result"
    driver_class = ".driver:CrewAIDriver"
    interceptor = ".recording:intercept"
    harness_classes = (".harness:CrewAIHarness", ".harness:StockCrewAIHarness")

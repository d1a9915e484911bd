"""The adapter for Pydantic AI."""

from portact.adapter import Adapter


class PydanticAIAdapter(Adapter):
    """Exports and imports Pydantic AI tools, and guards its agents."""

    extra = "pydantic-ai"
    packages = ("pydantic_ai",)
    pauses = ("ApprovalRequired", "CallDeferred")
    control_flow = (
        *pauses,
        "ModelRetry",
        "RunCancelled",
        "SkipToolExecution",
        "ToolFailed",
        "UsageLimitExceeded",
    )
    exporter = ".tool:export"
    importer = ".importer:as_action"
    results = ("ToolReturn",)
    result_reader = ".importer:read_result"
    driver_class = ".driver:PydanticAIDriver"
    interceptor = ".recording:intercept"
    media_reader = ".messages:read_media"
    harness_classes = (".harness:PydanticAIHarness",)

"""The adapter for the OpenAI Agents SDK."""

from portact.adapter import Adapter


class OpenAIAgentsAdapter(Adapter):
    """Connects portact to the OpenAI Agents SDK."""

    extra = "openai-agents"
    packages = ("agents",)
    marker_module = "agents.run_context"  # Many projects have a package called `agents` of their own.
    blocks = (
        "InputGuardrailTripwireTriggered",
        "OutputGuardrailTripwireTriggered",
        "ToolInputGuardrailTripwireTriggered",
        "ToolOutputGuardrailTripwireTriggered",
    )
    exporter = ".tool:export"
    importer = ".importer:as_action"
    results = ("ToolOutputText",)
    result_reader = ".importer:read_result"
    driver_class = ".driver:OpenAIAgentsDriver"
    interceptor = ".recording:intercept"
    media_reader = ".items:read_media"
    harness_classes = (".harness:OpenAIAgentsHarness",)

"""The adapter for Microsoft Agent Framework."""

from portact.adapter import Adapter


class AgentFrameworkAdapter(Adapter):
    """Connects portact to Microsoft Agent Framework."""

    extra = "agent-framework"
    packages = ("agent_framework",)
    pauses = ("UserInputRequiredException",)
    control_flow = (*pauses, "MiddlewareTermination")
    blocks = ("MiddlewareFailure",)
    exporter = ".tool:ActionTool"
    importer = ".importer:as_action"
    results = ("Content",)
    result_reader = ".importer:read_result"
    driver_class = ".driver:AgentFrameworkDriver"
    interceptor = ".recording:intercept"
    media_reader = ".messages:read_media"
    harness_classes = (".harness:AgentFrameworkHarness",)

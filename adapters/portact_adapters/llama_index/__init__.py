"""The adapter for LlamaIndex."""

from portact.adapter import Adapter


class LlamaIndexAdapter(Adapter):
    """Exports, imports, guards and records for LlamaIndex."""

    extra = "llama-index"
    packages = ("llama_index", "workflows.runtime")  # Many projects have a `workflows` package of their own.
    marker_module = "llama_index.core"
    control_flow = pauses = ("WaitingForEvent",)
    exporter = ".tool:ActionTool"
    importer = ".importer:as_action"
    results = ("ToolOutput",)
    result_reader = ".importer:read_result"
    driver_class = ".driver:LlamaIndexDriver"
    interceptor = ".recording:intercept"
    media_reader = ".messages:as_media"
    harness_classes = (".harness:LlamaIndexHarness",)

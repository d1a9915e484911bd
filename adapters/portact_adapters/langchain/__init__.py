"""The adapter for LangChain and LangGraph."""

from portact.adapter import Adapter


class LangChainAdapter(Adapter):
    """Exports and imports LangChain tools, and guards LangGraph graphs."""

    extra = "langchain"
    packages = ("langchain", "langchain_core", "langchain_openai", "langgraph")
    control_flow = pauses = ("GraphBubbleUp",)
    blocks = ("PIIDetectionError", "OpenAIModerationError")
    exporter = ".tool:export"
    importer = ".importer:as_action"
    results = ("Command", "ToolMessage")
    result_reader = ".results:read_result"
    driver_class = ".driver:LangGraphDriver"
    interceptor = ".recording:intercept"
    harness_classes = (".harness:LangChainHarness", ".harness:LangGraphHarness")

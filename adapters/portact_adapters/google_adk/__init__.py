"""The adapter for Google's Agent Development Kit (ADK)."""

import sys

from portact.adapter import Adapter


class GoogleADKAdapter(Adapter):
    """Exports, imports, guards and records for ADK."""

    extra = "google-adk"
    packages = ("google.adk",)
    control_flow = ("ConfirmationRequested",)
    blocks = ("ToolCallIntegrityError",)
    exporter = ".tool:ActionTool"
    importer = ".importer:as_action"
    driver_class = ".driver:GoogleADKDriver"
    interceptor = ".recording:intercept"
    media_reader = ".messages:as_media"
    harness_classes = (".harness:GoogleADKHarness",)

    def own_classes(self, thing: object) -> list[type]:
        """ADK's classes and ours. If this package were in `packages`, every recording would import ADK."""
        ours = [cls for cls in type(thing).__mro__ if cls.__module__.startswith(f"{__name__}.")]
        if type(thing).__module__ == "google.genai.types" and "google.adk" in sys.modules:
            ours.append(type(thing))  # ADK's files are those of Google's SDK, which is also used on its own.
        return ours + super().own_classes(thing)

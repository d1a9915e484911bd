"""For adapters: reading the arguments that a model wrote, and writing values as text or as JSON data."""

from portact.calls.exceptions import ungrouped
from portact.calls.media import split_media
from portact.calls.output import ControlOutput, preview
from portact.calls.truncation import is_binary
from portact.models.conversation import image_links, without_tools
from portact.schema.payload import NOT_AN_OBJECT, UNPARSED, as_dict, decode
from portact.stores.references import InlineRef
from portact.text.printable import printable
from portact.text.rendering import as_data, render
from portact.types.records import INTERRUPTED, WAITING
from portact.types.tool_results import FILES_OF_CALL, NO_OUTPUT, with_tool_media_shown

__all__ = [
    "FILES_OF_CALL",
    "INTERRUPTED",
    "NOT_AN_OBJECT",
    "NO_OUTPUT",
    "UNPARSED",
    "WAITING",
    "ControlOutput",
    "InlineRef",
    "as_data",
    "as_dict",
    "decode",
    "image_links",
    "is_binary",
    "preview",
    "printable",
    "render",
    "split_media",
    "ungrouped",
    "with_tool_media_shown",
    "without_tools",
]

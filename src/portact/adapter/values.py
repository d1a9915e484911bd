"""For adapters: reading the arguments that a model wrote, and writing values as text or as JSON data."""

from portact.calls.media import split_media
from portact.calls.output import preview
from portact.calls.truncation import is_binary
from portact.models.conversation import with_tool_media_shown
from portact.schema.payload import NOT_AN_OBJECT, UNPARSED, as_dict, decode
from portact.stores.references import InlineRef
from portact.text.printable import printable
from portact.text.rendering import as_data, render
from portact.types.records import INTERRUPTED

__all__ = [
    "INTERRUPTED",
    "NOT_AN_OBJECT",
    "UNPARSED",
    "InlineRef",
    "as_data",
    "as_dict",
    "decode",
    "is_binary",
    "preview",
    "printable",
    "render",
    "split_media",
    "with_tool_media_shown",
]

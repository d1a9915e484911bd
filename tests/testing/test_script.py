"""What a script reads of a request."""

from portact import Media
from portact.testing import Request
from portact.types.messages import Message
from portact.types.tool_results import with_tool_media_shown


def test_the_files_of_tool_calls_are_no_new_query():
    photo = Media(b"pixels", "image/png")
    results = [Message.with_media("tool", f"photo {call_id}", [photo], call_id) for call_id in "ab"]
    messages = with_tool_media_shown([Message("user", "Which colour?"), *results])
    request = Request({"messages": [message.to_dict() for message in messages]})
    assert request.messages[-1]["role"] == "user"
    assert (request.query, request.results) == ("Which colour?", ["photo a", "photo b"])

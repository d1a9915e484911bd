"""The model that the agents talk to: a real one if one is set, and otherwise a script."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from examples.chat.settings import Settings
from portact.testing import Endpoint, Reply, Request, ScriptedModel, call, go_offline, say

SUGGESTIONS = ("Where is order 42?", "Refund it", "Refund order 7 during an outage")
_ORDER = re.compile(r"order #?(\d{1,9})\b", re.IGNORECASE)


@contextmanager
def open_model(settings: Settings) -> Iterator[Endpoint]:
    """The model's address, key and name. A scripted model is served on loopback until the block ends."""
    if settings.model:
        yield Endpoint(base_url=settings.base_url, api_key=settings.api_key, model=settings.model)
        return
    go_offline()
    with ScriptedModel(script) as scripted:
        yield scripted.endpoint


def script(request: Request) -> Reply:
    """Track or refund the order that was named last. After the word "outage", fail once the tool has run."""
    query = request.query.lower()
    if request.results:
        if "outage" in query:
            return Reply(status=503, text="The model is down.")
        if "refused this call" in request.results[-1]:
            return say("All right, I have not refunded it.")
        return say(request.results[-1].removeprefix("Error: "))
    numbers = _ORDER.findall(query) or _ORDER.findall(request.text)
    if numbers and "refund" in query:
        return call("refund_order", number=int(numbers[-1]))
    if numbers and "where" in query:
        return call("track_order", number=int(numbers[-1]))
    return say("I am a script, and can only find or refund an order. Ask me where one is, by its number.")

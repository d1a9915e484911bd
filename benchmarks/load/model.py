"""A model that takes its time, and gets one reply in five wrong. It never gives a wrong answer outright."""

import math
import random
import re
from dataclasses import replace

from portact.testing import Reply, call, say

FAULT_SHARE = 0.2
MODEL_SECONDS = 0.2

_chance = random.Random(0)


def healthy(request):
    if found := [result for result in request.results if result.startswith("Order ")]:
        return say(found[-1])
    # A framework may word its complaint about a reply as the user's, so the question is the first one.
    return call("track_order", number=int(re.search(r"order (\d+)", request.text)[1]))


def faults(right):
    return [
        Reply(delay=math.inf),
        Reply(status=500, text="The server had an error."),
        Reply(status=429, text="Rate limit reached.", headers={"Retry-After": "2"}),
        Reply(status=401, text="Incorrect API key."),
        replace(right, dropped=True),
        replace(say("Your order is, as far as I can tel"), finish_reason="length"),
        say(""),
        call("find_parcel", number=1),
        call("track_order", '{"number": '),
        call("track_order", number="the last one"),
    ]


def script(request):
    reply = healthy(request)
    if _chance.random() < FAULT_SHARE:
        reply = _chance.choice(faults(reply))
    return replace(reply, delay=reply.delay or MODEL_SECONDS)

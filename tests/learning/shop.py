"""A made-up shop, and a scripted agent that answers questions about it."""

import re
from itertools import cycle, islice, product

from portact import ActionError, action
from portact.schema.payload import decode
from portact.testing import call, say

FIRST, LAST = (
    ["Ada", "Ben", "Cleo", "Dev", "Edith", "Farid", "Gita", "Hugo"],
    ["Moss", "Novak", "Okoro", "Patel", "Quinn", "Rossi"],
)
NAMES = [f"{first} {last}" for last, first in product(LAST, FIRST)]
CITIES = [
    "Lyon",
    "Porto",
    "Ghent",
    "Turin",
    "Bergen",
    "Graz",
    "Leeds",
    "Malmo",
    "Split",
    "Cork",
    "Brno",
    "Basel",
    "Riga",
]
WORDINGS = ["Where is the parcel of {}?", "Track the latest order for {}"]


@action(read_only=True)
def find_customer(name: str) -> dict:
    """Find a customer by name."""
    if name not in NAMES:
        raise ActionError(f"Nobody is called {name}.")
    return {"id": 100 + NAMES.index(name), "name": name}


@action(read_only=True)
def latest_order(customer_id: int) -> dict:
    """Get a customer's latest order."""
    return {"order": 7 * customer_id, "parcel": f"PK-{3 * customer_id}"}


@action(read_only=True)
def track(parcel: str) -> dict:
    """Say where a parcel is."""
    return {"city": CITIES[int(parcel[3:]) % len(CITIES)]}


ACTIONS = [find_customer, latest_order, track]


def questions(count):
    return [wording.format(name) for wording, name in islice(zip(cycle(WORDINGS), NAMES), count)]


def name_in(query):
    return re.search(r"(?:of|for) ([A-Z]\w+ [A-Z]\w+)", query)[1]


def calls_for(name):
    customer = find_customer.execute(name=name)
    order = latest_order.execute(customer_id=customer["id"])
    return [
        {"name": "find_customer", "arguments": {"name": name}, "result": customer},
        {"name": "latest_order", "arguments": {"customer_id": customer["id"]}, "result": order},
        {
            "name": "track",
            "arguments": {"parcel": order["parcel"]},
            "result": track.execute(parcel=order["parcel"]),
        },
    ]


def answer_for(name):
    return f"The parcel of {name} is in {calls_for(name)[-1]['result']['city']}."


def script(request):
    """A model that makes the three calls, each from the result before."""
    name, results = name_in(request.query), [decode(result) for result in request.results]
    match results:
        case []:
            return call("find_customer", name=name)
        case [customer]:
            return call("latest_order", customer_id=str(customer["id"]))
        case [_, order]:
            return call("track", parcel=order["parcel"])
    return say(f"The parcel of {name} is in {results[-1]['city']}.")


def agent(query):
    """An agent that needs no model."""
    for each in calls_for(name_in(query)):
        next(tool for tool in ACTIONS if tool.name == each["name"]).invoke(each["arguments"])
    return answer_for(name_in(query))


def teach(router, count=10, *, answers=True, **keywords):
    for query in questions(count):
        name = name_in(query)
        router.learn(query, calls_for(name), answer=answer_for(name) if answers else None, **keywords)
    return router

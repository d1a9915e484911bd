"""A made-up shop whose questions each need two or three calls. Its data and questions are model-written."""

from collections.abc import Iterator
from typing import NamedTuple

from portact import ActionError, Toolkit, action

FIRST_NAMES = ["Ada", "Bruno", "Chloe", "Dario", "Elena", "Femi", "Greta", "Hamid", "Ines", "Jonas", "Keiko"]
SURNAMES = ["Moss", "Novak", "Okoro", "Patel"]
NAMES = [f"{first} {last}" for last in SURNAMES for first in FIRST_NAMES]
CITIES = ["Lyon", "Porto", "Ghent", "Turin", "Bergen", "Graz", "Leeds", "Malmo", "Cork", "Brno", "Riga"]
CUSTOMERS = {4100 + 37 * number: name for number, name in enumerate(NAMES)}
ORDERS = {70_000 + 3 * customer: customer for customer in CUSTOMERS}
IDS = ["customer_id", "order_id", "parcel_id"]


def _known(key, table, kind):
    if key not in table:
        raise ActionError(f"There is no {kind} {key}.")
    return key


@action
def find_customer(name: str) -> dict:
    """Find a customer's id by their full name."""
    ids = {each: id for id, each in CUSTOMERS.items()}
    return {"customer_id": ids[_known(name, ids, "customer")]}


@action
def latest_order(customer_id: int) -> dict:
    """Get a customer's latest order and its parcel."""
    order = 70_000 + 3 * _known(customer_id, CUSTOMERS, "customer")
    return {"order_id": order, "parcel_id": f"PK{order + 11}"}


@action
def track_parcel(parcel_id: str) -> dict:
    """Say in which city a parcel is."""
    parcels = {f"PK{order + 11}": order for order in ORDERS}
    return {"city": CITIES[parcels[_known(parcel_id, parcels, "parcel")] % len(CITIES)]}


@action
def get_invoice(order_id: int) -> dict:
    """Get the total price of an order."""
    return {"euros": 120 + _known(order_id, ORDERS, "order") % 790}


@action
def loyalty_points(customer_id: int) -> dict:
    """Get a customer's loyalty points."""
    return {"points": 1 + 7 * _known(customer_id, CUSTOMERS, "customer") % 997}


@action
def account_manager(customer_id: int) -> dict:
    """Say which employee manages a customer's account."""
    managers = ["Ulrich", "Valeria", "Wanda", "Xavier", "Yusuf"]
    return {"manager": managers[_known(customer_id, CUSTOMERS, "customer") % len(managers)]}


def toolkit(*, grounded: bool) -> Toolkit:
    tools = [find_customer, latest_order, track_parcel, get_invoice, loyalty_points, account_manager]
    return Toolkit(tools, read_only=True, grounded=IDS if grounded else [])


class Kind(NamedTuple):
    """One kind of question: its chain, the agent's answer, the wordings in the log, and those in the test."""

    chain: list[str]
    answer: str
    logged: list[str]
    new: list[str]


KINDS = [
    Kind(
        ["find_customer", "latest_order", "track_parcel"],
        "The parcel of {name} is in {value}.",
        ["Where is the parcel of {}?", "Track the latest order for {}"],
        [
            "{} is still waiting for a delivery. How far has it got?",
            "Which city has the package for {} reached?",
            "Could you locate the shipment going to {}?",
            "I have {} on the phone, asking about the whereabouts of their box.",
            "Current location of the goods we sent {}, please.",
        ],
    ),
    Kind(
        ["find_customer", "latest_order", "get_invoice"],
        "The latest order of {name} came to {value} euros.",
        ["How much was the latest order of {}?", "Show the invoice total for {}"],
        [
            "What did {} pay for their most recent purchase?",
            "{} wants to know the amount on the newest bill.",
            "Price of the last thing {} bought?",
            "What sum did we charge {} last time?",
            "Tell me what the final purchase by {} cost.",
        ],
    ),
    Kind(
        ["find_customer", "loyalty_points"],
        "{name} has {value} loyalty points.",
        ["How many loyalty points does {} have?", "Show the points of {}"],
        [
            "What has {} collected in our rewards scheme?",
            "{} is asking about their bonus balance.",
            "Reward total for {}, please.",
            "Look up how much loyalty credit {} has built up.",
            "Give me the number of points earned by {} so far.",
        ],
    ),
    Kind(
        ["find_customer", "account_manager"],
        "The account of {name} is managed by {value}.",
        ["Who is the account manager of {}?", "Show the manager for {}"],
        [
            "Which colleague looks after {}?",
            "{} would like to speak to their contact person here. Who is that?",
            "Name the employee responsible for {}.",
            "Who on our team handles {}?",
            "To whom is the client {} assigned?",
        ],
    ),
]


class Case(NamedTuple):
    """A question with the calls that answer it, and the value that a right answer has."""

    query: str
    calls: list[dict]
    value: str | int
    answer: str


def case(kind: Kind, wording: str, name: str) -> Case:
    tools, known, calls = toolkit(grounded=False), {"name": name}, []
    for tool in kind.chain:
        arguments = {parameter: known[parameter] for parameter in tools[tool].parameters["properties"]}
        result = tools.invoke(tool, arguments).output_value
        calls.append({"name": tool, "arguments": arguments, "result": result})
        known |= result
    [value] = result.values()
    return Case(wording.format(name), calls, value, kind.answer.format(name=name, value=value))


def log() -> Iterator[Case]:
    """What a capable agent did for 24 customers, six for each kind of question."""
    for number, name in enumerate(NAMES[:24]):
        kind = KINDS[number % len(KINDS)]
        yield case(kind, kind.logged[number // len(KINDS) % 2], name)


def questions() -> Iterator[Case]:
    """Twenty questions, none with a wording or a customer from the log."""
    for number, name in enumerate(NAMES[24:]):
        kind = KINDS[number % len(KINDS)]
        yield case(kind, kind.new[number // len(KINDS)], name)

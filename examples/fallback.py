"""An agent refunds an order and then loops. A router answers, and the order is not refunded again.

Run it with: python examples/fallback.py. The model is scripted, so this needs no key.
"""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from portact import Route, RouterAgent, SafeReactAgent, action
from portact.testing import ScriptedModel, call, go_offline

go_offline()
refunded = []


@action
def refund(order: int) -> str:
    """Refund an order."""
    refunded.append(order)
    return f"Order {order} is refunded."


@action(read_only=True)
def balance() -> str:
    """Show the customer's balance."""
    return "Pending."


router = RouterAgent([Route(refund, match=r"(?i)refund order (?P<order>\d+)")], default="Please call us.")

with ScriptedModel([call("refund", order=42), call("balance")]) as scripted:
    model = ChatOpenAI(model="scripted", base_url=scripted.base_url, api_key="unused")
    agent = create_agent(model, [refund.as_langchain_tool(), balance.as_langchain_tool()])
    result = SafeReactAgent(agent, max_steps=10, timeout=30, fallback=router).run("Refund order 42.")

print(f"{result.status} after a {result.stop_reason}: {result.output} Refunds made: {len(refunded)}")

"""One task, solved by a router, by ReAct and by a plan: python examples/three_agents.py

It runs offline. The model is scripted: it gives the replies written below, each after a fixed delay, and
its tokens are counted from the length of the text. So the figures show how the three agents differ in
shape, and say nothing of any real model. To use one, give `agents` an `LLM("provider/model")`.
"""

import json
import time
from dataclasses import replace

from portact import LLM, PlanAndExecuteAgent, ReActAgent, Route, RouterAgent, action
from portact.testing import ScriptedModel, call, calls, go_offline, say

TASK = "What do 3 bolts and 2 nuts cost?"
MODEL_SECONDS, LOOKUP_SECONDS = 0.5, 0.2


@action(read_only=True)
def price(item: str) -> float:
    """Look up the price of one item, such as "bolt"."""
    time.sleep(LOOKUP_SECONDS)
    return {"bolt": 0.5, "nut": 0.25}[item]


@action(read_only=True)
def multiply(a: float, b: float) -> float:
    """Multiply two numbers."""
    return a * b


@action(read_only=True)
def add(a: float, b: float) -> float:
    """Add two numbers."""
    return a + b


@action(read_only=True)
def quote(bolts: int, nuts: int) -> str:
    """Price an order of bolts and nuts."""
    return f"They cost ${bolts * price.execute('bolt') + nuts * price.execute('nut'):.2f}."


def agents(llm):
    """A route does work that you have written out. The other two put it together from parts."""
    return {
        "RouterAgent": RouterAgent([Route(quote, match=r"(?P<bolts>\d+) bolts and (?P<nuts>\d+) nuts")], llm),
        "ReActAgent": ReActAgent(llm, [price, multiply, add]),
        "PlanAndExecuteAgent": PlanAndExecuteAgent(llm, [price, multiply, add]),
    }


PLAN = [
    {"id": "bolt", "action": "price", "arguments": {"item": "bolt"}},
    {"id": "nut", "action": "price", "arguments": {"item": "nut"}},
    {"id": "bolts", "action": "multiply", "arguments": {"a": 3, "b": {"$step": "bolt"}}},
    {"id": "nuts", "action": "multiply", "arguments": {"a": 2, "b": {"$step": "nut"}}},
    {"id": "total", "action": "add", "arguments": {"a": {"$step": "bolts"}, "b": {"$step": "nuts"}}},
]


def reply_to(request):
    """A model that makes no mistake, and calls tools in parallel wherever it can."""
    if "response_format" in request.body:
        return say(json.dumps({"steps": PLAN}))
    match request.results:
        case [] if request.tools:
            return calls(call("price", item="bolt"), call("price", item="nut"))
        case [bolt, nut]:
            return calls(call("multiply", a=3, b=float(bolt)), call("multiply", a=2, b=float(nut)))
        case [_, _, bolts, nuts]:
            return call("add", a=float(bolts), b=float(nuts))
    return say(f"They cost ${float(request.text.split()[-1]):.2f}.")  # The last result is the total.


def script(request):
    reply = reply_to(request)
    read, written = [request.messages, request.body.get("tools")], [reply.text, reply.calls]
    return replace(reply, delay=MODEL_SECONDS, usage=(len(str(read)) // 4, len(str(written)) // 4))


def main():
    go_offline()
    with ScriptedModel([say("Ready.")]) as model:
        llm = LLM("scripted", api_base=model.base_url)
        llm.complete("Ready?")  # The first request sets the client up, which no agent should pay for.
        model.play(script)
        print(f"{TASK}\nThe model is scripted, and takes {MODEL_SECONDS} s for each request.\n")
        print(f"{'':<20}{'requests':>9}{'tokens':>8}{'seconds':>9}  answer")
        for name, agent in agents(llm).items():
            started = time.perf_counter()
            result = agent.run(TASK)
            seconds, usage = time.perf_counter() - started, result.usage
            answer = result.output or result.error
            print(f"{name:<20}{usage.requests:>9}{usage.tokens:>8}{seconds:>9.1f}  {answer}")


if __name__ == "__main__":
    main()

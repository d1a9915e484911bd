"""Leaves tools hanging for ever in each agent of a framework, and must exit all the same."""

import asyncio
import sys
import threading
import warnings

from portact import SafeReactAgent
from portact.run.run import active_run
from portact.testing import ScriptedModel, call, calls, go_offline, harnesses


def stall(number: int) -> str:
    """Never return.

    Args:
        number: Which call this is.
    """
    active_run().stop("timeout", "no answer in time")
    threading.Event().wait()


def sync_graphs(harness, model):
    """A sync checkpointer makes a graph run in LangGraph's own thread pool."""
    import sqlite3

    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, MessagesState, StateGraph

    saver = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
    yield harness.build([harness.own_tool(stall)], model.endpoint, checkpointer=saver)
    graph = StateGraph(MessagesState)
    for name in ("left", "right"):
        graph.add_node(name, lambda state: stall(0)).add_edge(START, name)
    yield graph.compile(saver)


go_offline()
warnings.filterwarnings("ignore", "create_react_agent")
with ScriptedModel([calls(call("stall", number=1), call("stall", number=2))]) as model:
    for harness in harnesses(sys.argv[1]):
        agents = [harness.build([harness.own_tool(stall)], model.endpoint)]
        agents += sync_graphs(harness, model) if harness.framework == "langchain" else []
        for agent in agents:
            guard = SafeReactAgent(agent, fallback=str.upper)
            print(guard.run("Go.").stop_reason, asyncio.run(guard.arun("Go.")).stop_reason)

"""Tool search: recall and the time for a query beside FastMCP's, and what a run sends with GitHub's API.

The ranker's settings were chosen on the queries at even positions. Those at odd positions are held out.
"""

import asyncio
import gzip
import json
import logging
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from benchmarks.measure import Ratio, best_times, duration, tenfold
from portact import LLM, BaseAction, ReActAgent, Toolkit
from portact.testing import ScriptedModel, call, say

DATA = Path(__file__).resolve().parents[2] / "shared/data"
MOST_MISSED = {"bfcl": 0.07, "toole": 0.30, "tmdb": None}
TIMED_QUERIES = 40

REPOSITORY = {"owner": "octocat", "repo": "hello"}
TASKS = [
    ("create an issue", "issues_create", {**REPOSITORY, "title": "It is broken"}),
    ("merge a pull request", "pulls_merge", {**REPOSITORY, "pull_number": 7}),
    ("list the releases of a repository", "repos_list_releases", REPOSITORY),
    ("update a repository", "repos_update", {**REPOSITORY, "private": True}),
    ("cancel a workflow run", "actions_cancel_workflow_run", {**REPOSITORY, "run_id": 7}),
]


def nothing(**arguments):
    return None


def measure():
    with asyncio.Runner() as runner:
        for name in MOST_MISSED:
            yield from catalogue(name, runner)
    yield from github()


def catalogue(name, runner):
    tools = json.loads((DATA / "search" / name / "tools.json").read_text())
    cases = list(map(json.loads, (DATA / "search" / name / "queries.jsonl").read_text().splitlines()))
    kit = Toolkit(
        BaseAction.from_schema(t["name"], t["description"], t["parameters"], nothing) for t in tools
    )
    peer = fastmcp_server(tools)

    def peer_search(query):
        result = runner.run(peer.call_tool("search_tools", {"query": query}))
        return [tool["name"] for tool in result.structured_content["result"]]

    ours = recalls(cases, lambda query: [action.name for action in kit.search(query)])
    detail = f"recall {mean(ours):.3f}, held out {mean(ours[1::2]):.3f}"
    detail += f"; FastMCP {mean(recalls(cases, peer_search)):.3f}"
    yield Ratio(f"{name}: share of tools missed in the first five", 1 - mean(ours), MOST_MISSED[name], detail)
    if name != "bfcl":
        return

    small, queries = kit.searchable(), [case["query"] for case in cases[:: len(cases) // TIMED_QUERIES]]
    ranking, whole, theirs = best_times(
        lambda: [kit.search(query) for query in queries],
        lambda: [small.invoke("search_tools", {"query": query}).text for query in queries],
        lambda: [peer_search(query) for query in queries],
        rounds=3,
    )
    for label, seconds in ("toolkit.search", ranking), ("a call of search_tools", whole):
        detail = f"{duration(seconds / len(queries))} against {duration(theirs / len(queries))}"
        yield Ratio(f"{name}: {label} / FastMCP's search_tools", seconds / theirs, 0.1, detail)
    actions = list(kit)
    yield tenfold(
        "ten times the tools: building the index",
        lambda: Toolkit(actions).search("area"),
        lambda: Toolkit(actions[::10]).search("area"),
    )


def fastmcp_server(tools):
    from fastmcp import FastMCP
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    logging.getLogger("mcp").setLevel(logging.ERROR)  # It warns of one name in ToolE.
    return FastMCP("bench", tools=[Tool(**tool) for tool in tools], transforms=[BM25SearchTransform()])


def recalls(cases, search):
    return [len({*search(case["query"])} & {*case["gold"]}) / len(case["gold"]) for case in cases]


def mean(values):
    return sum(values) / len(values)


def github():
    """All the requests of a run, against the definitions alone, sent only once."""
    document = json.loads(gzip.decompress((DATA / "openapi/github.json.gz").read_bytes()))
    with empty_api() as url, ScriptedModel([say("Done.")]) as model:
        api = Toolkit.from_openapi(document, base_url=url)
        listing = len(json.dumps(api.as_openai_tools()))
        agent = ReActAgent(LLM("openai/gpt-4o", api_base=model.base_url, api_key="unused"), api.searchable())
        sent = []
        for query, name, arguments in TASKS:
            chosen = call("call_tool", name=name, arguments=json.dumps(arguments))
            model.play([call("search_tools", query=query), chosen, say("Done.")])
            search, made = agent.run(query).tool_calls
            assert name in [tool["name"] for tool in search.value], f"{query!r} did not find {name}"
            assert (made.name, made.status) == (name, "ok"), made
            sent.append(sum(len(json.dumps(request.body)) for request in model.requests))
    detail = f"{min(sent):,} to {max(sent):,} characters against {listing:,}"
    yield Ratio(
        f"GitHub: what a run sends, in % of listing {len(api):,} tools", 100 * max(sent) / listing, 2, detail
    )


class _NoContent(BaseHTTPRequestHandler):
    def reply(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(204)
        self.end_headers()

    do_GET = do_PATCH = do_POST = do_PUT = reply

    def log_message(self, *arguments):
        pass


@contextmanager
def empty_api():
    with HTTPServer(("127.0.0.1", 0), _NoContent) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()

"""Importing an API beside FastMCP: the time and memory until it is ready, one call, and growth.

"Ready" starts from the parsed document, in a fresh process with the library imported. It ends after one
search and one call. Memory is what the process has gained by then, so this needs Linux.
"""

import asyncio
import gc
import gzip
import json
import logging
import re
import socket
import subprocess
import sys
import time
import tracemalloc
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.measure import LINEAR, Ratio, duration, paired_times, tenfold
from portact import Toolkit

ROOT = Path(__file__).resolve().parents[1]
DOCUMENTS = ROOT.parent / "shared/data/openapi"
THIS = [sys.executable, "-m", "benchmarks.bench_openapi"]
FIRST_CALLS = {
    "github": ("issues_get", {"owner": "o", "repo": "r", "issue_number": 1}),
    "kubernetes": ("readCoreV1Node", {"name": "n"}),
}
ARGUMENTS = {"id": "7", "dry": True, "name": "n", "box": {"width": 3}}
CALLS = 10


def measure():
    with api_server() as url:
        if DOCUMENTS.is_dir():
            for name in FIRST_CALLS:
                yield from readiness(name, url)
        else:
            print("  ../shared is not there, so the published documents are left out.")
        with asyncio.Runner() as runner:
            yield from one_call(runner, url)
        yield from growth(url)


def readiness(name, url):
    def run(side):
        return json.loads(
            subprocess.run([*THIS, side, name, url], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
        )

    seconds, megabytes = run("portact")
    peer_seconds, peer_megabytes = run("fastmcp")
    detail = f"{duration(seconds)} against {duration(peer_seconds)}"
    yield Ratio(f"{name}: time until ready / FastMCP", seconds / peer_seconds, 1 / 3, detail)
    detail = f"{megabytes:.0f} MB against {peer_megabytes:.0f} MB"
    yield Ratio(f"{name}: memory when ready / FastMCP", megabytes / peer_megabytes, 0.5, detail)


def one_call(runner, url):
    """Each side is called directly, with no MCP client. The API is in another process, and is not counted."""
    spec = generated(1)
    action, peer = Toolkit.from_openapi(spec, base_url=url)["put0"], fastmcp_server(spec, url)
    assert action.invoke(ARGUMENTS).ok

    async def repeated(call):
        for _ in range(CALLS):
            await call(ARGUMENTS)

    def theirs():
        runner.run(repeated(partial(peer.call_tool, "put0")))

    for kind, ours in (
        ("async", lambda: runner.run(repeated(action.ainvoke))),
        ("sync", lambda: [action.invoke(ARGUMENTS) for _ in range(CALLS)]),
    ):
        mine, other = paired_times(ours, theirs, rounds=40)
        detail = f"{duration(mine / CALLS)} against {duration(other / CALLS)}"
        yield Ratio(f"one {kind} call / FastMCP's async call", mine / other, 1.0, detail)


def growth(url):
    def load(spec):
        toolkit = Toolkit.from_openapi(spec, base_url=url)
        assert toolkit.search("replace thing") and not toolkit.skipped

    def peak(spec):
        tracemalloc.start()
        load(spec)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most / 1e6

    large, small = generated(1500), generated(150)
    yield tenfold("ten times the operations: time", partial(load, large), partial(load, small))
    more, less = peak(large), peak(small)
    yield Ratio(
        "ten times the operations: memory", more / less, LINEAR, f"{more:.1f} MB against {less:.1f} MB"
    )


def generated(count):
    """A document in which every operation's body leads to the schemas of all the others."""
    paths, schemas = {}, {}
    for n in range(count):
        following = {"$ref": f"#/components/schemas/Thing{(n + 1) % count}"}
        box = {"type": "object", "properties": {"width": {"type": "integer"}}}
        schemas[f"Thing{n}"] = {
            "type": "object",
            "properties": {"name": {"type": "string"}, "box": box, "next": following},
        }
        body = {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/Thing{n}"}}}}
        parameters = [
            {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}},
            {"name": "dry", "in": "query", "schema": {"type": "boolean"}},
        ]
        operation = {
            "operationId": f"put{n}",
            "summary": f"Replace a thing of kind {n}",
            "parameters": parameters,
        }
        operation |= {"requestBody": body, "responses": {"200": {"description": "Done"}}}
        paths[f"/things{n}/{{id}}"] = {"put": operation}
    info = {"title": "Things", "version": "1"}
    return {"openapi": "3.0.3", "info": info, "paths": paths, "components": {"schemas": schemas}}


def fastmcp_server(spec, url):
    import httpx2
    from fastmcp import FastMCP

    return FastMCP.from_openapi(spec, client=httpx2.AsyncClient(base_url=url))


async def portact_ready(spec, url, name, arguments):
    toolkit = Toolkit.from_openapi(spec, base_url=url).searchable()
    assert (await toolkit.ainvoke("search_tools", {"query": "read one issue or node"})).ok
    assert (await toolkit.ainvoke("call_tool", {"name": name, "arguments": arguments})).ok
    return toolkit


async def fastmcp_ready(spec, url, name, arguments):
    from fastmcp.server.transforms.search import BM25SearchTransform

    server = fastmcp_server(spec, url)
    server.add_transform(BM25SearchTransform())
    await server.call_tool("search_tools", {"query": "read one issue or node"})
    name = name.replace("_", "")  # FastMCP calls `issues/get` `issuesget`.
    await server.call_tool("call_tool", {"name": name, "arguments": arguments})
    return server


def report_readiness(side, name, url):
    """Print the CPU seconds and the megabytes. A tiny document goes first, so that no import is counted."""
    ready = {"portact": portact_ready, "fastmcp": fastmcp_ready}[side]
    logging.disable()
    asyncio.run(ready(generated(1), url, "put0", ARGUMENTS))
    spec = json.loads(gzip.decompress((DOCUMENTS / f"{name}.json.gz").read_bytes()))
    before, start = resident_megabytes(), time.process_time()
    kept = asyncio.run(ready(spec, url, *FIRST_CALLS[name]))
    print(json.dumps([time.process_time() - start, resident_megabytes() - before]))
    return kept


def resident_megabytes():
    gc.collect()
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


@contextmanager
def api_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with subprocess.Popen(
            [*THIS, str(listener.fileno())], cwd=ROOT, pass_fds=[listener.fileno()]
        ) as child:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                child.kill()


if __name__ == "__main__":
    if len(sys.argv) > 2:
        report_readiness(*sys.argv[1:])
    else:
        import uvicorn
        from starlette.responses import JSONResponse

        uvicorn.run(
            JSONResponse({"id": 7}),
            fd=int(sys.argv[1]),
            log_level="error",
            ws="none",
            lifespan="off",
            interface="asgi3",
        )

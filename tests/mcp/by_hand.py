"""A stdio server with no SDK, which can therefore misbehave. Its arguments say how."""

import json
import os
import signal
import subprocess
import sys
import time

OPEN = {"type": "object"}
PAGES = {
    None: [{"name": name, "inputSchema": OPEN} for name in ("pid", "echo", "hang")],
    "2": [],
    "3": [{"name": name, "inputSchema": {}} for name in ("die", "garble", "refuse", "cancelled", "spawn")],
}
NEXT = {None: "2", "2": "3", "3": "2" if "circle" in sys.argv else None}
if "malformed" in sys.argv:
    PAGES[None] += [
        {"name": "weather", "inputSchema": {"type": "object", "properties": {"city": "string"}}},
        {"name": "no_schema"},
        {"name": "remote", "inputSchema": {"properties": {"a": {"$ref": "other.json"}}}},
        {"name": "echo", "inputSchema": OPEN},
        {"inputSchema": OPEN},
        7,
    ]
if "STATE" in os.environ:  # A folder. Its files tell each new process how to behave.
    with open(os.path.join(os.environ["STATE"], "starts"), "a") as file:
        file.write("x")
    sys.argv += os.listdir(os.environ["STATE"])
if "broken" in sys.argv:
    sys.exit(1)
if "upgraded" in sys.argv:
    PAGES[None] = [{"name": name, "inputSchema": OPEN} for name in ("pid", "new")]
cancelled = []


def called(name, arguments):
    if name == "die":
        os._exit(1)
    if name == "garble":
        return {"result": {"content": [{"type": "hologram"}]}}
    if name == "refuse":
        return {"error": {"code": -32602, "message": "No such city."}}
    if name == "spawn":
        arguments = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(60)"]).pid
    value = {"pid": os.getpid(), "cancelled": len(cancelled)}.get(name, arguments)
    return None if name == "hang" else {"result": {"content": [], "structuredContent": {"value": value}}}


def answer(method, params):
    if method == "initialize":
        about = {"name": "by hand", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        }
    if method == "tools/list":
        return {"result": {"tools": PAGES[params.get("cursor")], "nextCursor": NEXT[params.get("cursor")]}}
    if method == "tools/call":
        return called(params["name"], params.get("arguments"))
    if method == "notifications/cancelled":
        cancelled.append(params)
    return {"error": {"code": -32601, "message": "Unknown."}}


if "PID_FILE" in os.environ:
    with open(os.environ["PID_FILE"], "w") as file:
        file.write(str(os.getpid()))
if "stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
for line in sys.stdin:
    request = json.loads(line)
    reply = answer(request["method"], request.get("params") or {})
    if reply and "id" in request and "mute" not in sys.argv:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
if "stubborn" in sys.argv:
    time.sleep(60)

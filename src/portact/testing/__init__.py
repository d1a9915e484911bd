"""Test agents with everything real but the model, which follows a script."""

from portact.adapter.harness import PROTOCOLS, Endpoint, Harness, harnesses
from portact.errors import ReplayError
from portact.testing.faults import FAULTS, Fault
from portact.testing.offline import go_offline
from portact.testing.recording import record, replay
from portact.testing.script import Reply, Request, Script, call, calls, say, turns
from portact.testing.server import ScriptedModel

__all__ = [
    "FAULTS",
    "PROTOCOLS",
    "Endpoint",
    "Fault",
    "Harness",
    "ReplayError",
    "Reply",
    "Request",
    "Script",
    "ScriptedModel",
    "call",
    "calls",
    "go_offline",
    "harnesses",
    "record",
    "replay",
    "say",
    "turns",
]

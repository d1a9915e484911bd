"""Test agents with everything real but the model, which follows a script."""

from portact.testing.offline import go_offline
from portact.testing.script import Reply, Request, Script, call, calls, say, turns
from portact.testing.server import ScriptedModel

__all__ = ["Reply", "Request", "Script", "ScriptedModel", "call", "calls", "go_offline", "say", "turns"]

"""An approver that asks at the terminal."""

from __future__ import annotations

import json
import sys
import threading

from portact.calls.origin import ApprovalRequest
from portact.policies.approval import Decision
from portact.text.printable import printable

_one_at_a_time = threading.Lock()


def ask_in_terminal(request: ApprovalRequest) -> Decision:
    """Show the call, and read yes, no, or arguments to change as a JSON object. No answer is a no."""
    shown = json.dumps(request.as_json()["arguments"], indent=2, ensure_ascii=False)
    with _one_at_a_time:
        print(printable(f"{request.action} {shown}"), file=sys.stderr)
        while True:
            print("Run it? [y]es, [N]o, or the changes as JSON: ", end="", file=sys.stderr, flush=True)
            answer = sys.stdin.readline().strip()
            if not answer.startswith("{"):
                return Decision(answer.lower() in ("y", "yes"))
            try:
                return Decision(True, json.loads(answer))
            except ValueError as error:
                print(f"That is not JSON: {error}", file=sys.stderr)

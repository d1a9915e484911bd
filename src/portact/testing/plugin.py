"""The pytest plugin, which is loaded wherever portact is installed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest


@pytest.fixture
def replay_run(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """`replay_run("failure.jsonl", agent)` asks a portact agent what was recorded, and gives its result.

    The test fails at the first difference. The path is relative to the test's file. `ignore` is that of
    `replay`, and other keywords, such as `deps`, go to the agent's `run`.
    """
    from portact.errors import ReplayError
    from portact.testing.recording import replay
    from portact.testing.recording.file import Path, read
    from portact.testing.recording.values import decode

    def run(recording: Path, agent: Any, *, ignore: str | None = None, **options: Any) -> Any:
        path = request.path.parent / recording
        runs = [entry for entry in read(path) if entry["event"] == "run" and entry["outermost"]]
        if len(runs) != 1:
            raise ReplayError(
                f"{path} holds {len(runs)} runs of a portact agent, not one. "
                "Repeat its block inside `with portact.testing.replay(path):`."
            )
        query, options = runs[0]["query"], {"history": decode(runs[0]["history"]), **options}
        with replay(path, ignore=ignore):
            if runs[0]["streaming"]:
                return list(agent.stream(query, **options))[-1].result
            return agent.run(query, **options)

    return run

"""Record a run once, and run it again with no network and no side effect."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager

from portact.testing.recording.file import Path, read
from portact.testing.recording.hooks import use_session
from portact.testing.recording.player import Player
from portact.testing.recording.recorder import Recorder


@contextmanager
def record(path: Path, *, overwrite: bool = False) -> Iterator[None]:
    """Write the block's runs, model requests and tool calls to `path`, each as it happens.

    Other threads and tasks are not recorded, unless they were started with the block's context.
    """
    with closing(Recorder(path, overwrite)) as recorder, use_session(recorder):
        yield
    if recorder.failure is not None:
        raise recorder.failure


@contextmanager
def replay(path: Path, *, ignore: str | re.Pattern[str] | None = None) -> Iterator[None]:
    """Answer the block's model requests and tool calls from a recording. No tool runs.

    Raises `ReplayError` with the first difference, if the block does not do what was recorded.

    Args:
        ignore: Matches text that may differ, such as today's date in a prompt.
    """
    player = Player(read(path), ignore)
    try:
        with use_session(player):
            yield
    except BaseException:
        if player.failure is None:
            raise
    if player.failure is not None:
        raise player.failure
    player.check_all_used()

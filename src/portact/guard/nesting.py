"""Whose business an agent inside a tool is."""

from __future__ import annotations

from portact.core.run import Run, current


def is_nearest(run: Run) -> bool:
    """Whether what happens now is for `run`'s driver to report.

    Hooks are inherited by agents inside tools. One with a guard of its own would be counted twice.
    """
    above = current.get()
    while above is not None and not above.driven:
        above = above.parent
    return above is None or above is run

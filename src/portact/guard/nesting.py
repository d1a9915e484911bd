"""Whose business an agent inside a tool is."""

from __future__ import annotations

from portact.core.run import Run, current


def is_nearest(run: Run) -> bool:
    """Whether what happens now is for `run`'s driver to report.

    Hooks are inherited by agents inside tools. One with a guard of its own would be counted twice.
    """
    return next((above for above in (current.get() or run).lineage() if above.driven), run) is run

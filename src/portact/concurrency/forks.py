"""Putting a process's state in order after a fork."""

import os
from collections.abc import Callable


def after_fork(reset: Callable[[], object]) -> None:
    """Call `reset` in each process that is forked from now on. Windows has no fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)

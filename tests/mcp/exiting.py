"""Served tools that try to end their process."""

import asyncio
import sys

from portact import Toolkit


def by_builtin() -> str:
    exit(3)  # It closes standard input first.


async def in_own_task() -> str:
    async def leave():
        sys.exit(3)

    return await asyncio.create_task(leave())


def alive() -> str:
    return "Yes."


toolkit = Toolkit([by_builtin, in_own_task, alive])

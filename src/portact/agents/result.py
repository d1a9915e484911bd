"""Another import path for the results in `portact.types.results`."""

from portact.types.results import Attempt, RunResult

__all__ = ["Attempt", "RunResult"]

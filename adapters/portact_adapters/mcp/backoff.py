"""How long to wait before trying a failing MCP server again."""

_FIRST_SECONDS = 0.25
LONGEST_SECONDS = 30.0


def backoff(failures: int) -> float:
    """The seconds to wait after this many failures in a row: 0, 0.25, 0.5, 1 and so on, up to 30."""
    if failures == 0:
        return 0.0
    doublings = min(failures - 1, 10)  # Enough for the longest wait, and too few to overflow.
    return min(_FIRST_SECONDS * 2.0**doublings, LONGEST_SECONDS)

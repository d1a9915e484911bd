"""The limits on the size and depth of arguments and schemas."""

from typing import Any

MAX_ARGUMENT_SIZE = 10_000_000
MAX_SCHEMA_SIZE = 1_000_000
MAX_DEPTH = 64


def size_violation(value: Any, max_size: int) -> str | None:
    """Describe the limit that `value` exceeds, or return `None`. Its size is its characters plus its items.

    Goes level by level, so that neither a deep value nor one that contains itself can overflow the stack.
    """
    size, level = 0, [value]
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for item in level:
            if isinstance(item, str):
                size += len(item)
            elif isinstance(item, dict | list | tuple):
                size += len(item)
                if size <= max_size:
                    below += item
                    if isinstance(item, dict):
                        below += item.values()
        if size > max_size:
            return f"larger than the limit of {max_size:,} characters"
        if not below:
            return None
        level = below
    return f"nested deeper than the limit of {MAX_DEPTH} levels"

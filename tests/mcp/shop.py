"""What the tests serve with `portact serve`."""

import os

from portact import Toolkit, action

PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)

print("Noise on import.")


@action(read_only=True)
def stock(item: str, shelves: int = 1) -> dict:
    """Count an item."""
    print("Noise in a call.")
    return {"item": item, "count": 3 * shelves}


@action(requires_approval=True)
async def refund(amount: int) -> str:
    """Pay money back."""
    return f"Refunded {amount}."


def photo(size: int = 0) -> bytes:
    """Take a photo."""
    return PNG + bytes(size)


def variable(name: str) -> str:
    """Read the environment."""
    return os.environ.get(name, "unset")


toolkit = Toolkit([stock, refund, photo, variable])

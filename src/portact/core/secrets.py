"""Keys, taken out of text that is about to be kept or sent on."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

_MASK = "[key]"
_SHORTEST = 8  # Anything shorter is a placeholder, and would match ordinary words.
_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_SHAPED = re.compile(r"\bsk-[\w-]{16,}|(?<=\bBearer )[\w.~+/=-]{16,}|\bAIza[\w-]{35}")


def masker(known: Iterable[str | None] = ()) -> Callable[[str], str]:
    """Masks the `known` keys, those of the environment, and anything in the shape of a key."""
    variables = (os.environ[name] for name in os.environ if _VARIABLE.search(name))
    keys = {key for key in (*known, *variables) if key and len(key) >= _SHORTEST}
    longest_first = sorted(keys, key=len, reverse=True)

    def mask(text: str) -> str:
        for key in longest_first:
            text = text.replace(key, _MASK)
        return _SHAPED.sub(_MASK, text)

    return mask

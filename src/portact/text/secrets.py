"""Keys, taken out of text that is about to be kept or sent on."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable

MASK = "[key]"
SHORTEST = 8  # Anything shorter is a placeholder, and would match ordinary words.

_NAME = r"(?i:api[_-]?key|(?:access|auth|authorization|refresh)[_-]?token|password|secret|authorization)"
SECRET_FIELD = re.compile(rf"{_NAME}$")

_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)S?(?:_\d+|_ID)?$|API_?KEY_|_PASS$", re.IGNORECASE)
_PREFIXED = re.compile(  # In JSON text, a key at the start of a line follows the `n` of an escape.
    r"(?=[sgxhA])(?:\b|(?<=\\[nrt]))"
    r"(?:(?:sk-|xox[bp]-|github_pat_)[\w-]{16,}|(?:gsk_|gh[pos]_|hf_|xai-)[A-Za-z0-9]{30,}|AIza[\w-]{35})"
)
_INTRODUCED = [
    re.compile(r"(Bearer )[\w.~+/=-]{16,}"),
    re.compile(r"(://[^\s/:@\"]*:)[^\s/@\"]+(?=@)"),
    re.compile(rf"([?&](?:{_NAME}|key|token|sig)=)[\w.~+/=%-]{{{SHORTEST},}}"),
    re.compile(rf"((?=[aprsAPRS]){_NAME}(?:\\*[\"']: ?|=)\\*[\"'])[^\s\"'\\]{{{SHORTEST},}}(?=\\*[\"'])"),
]


def masker(known: Iterable[str | None] = ()) -> Callable[[str], str]:
    """Masks the `known` keys, those of the environment, and anything with the shape or the name of a key."""
    variables = (os.environ[name] for name in os.environ if _VARIABLE.search(name))
    keys = {key for key in (*known, *variables) if key and len(key) >= SHORTEST}
    keys |= {json.dumps(key, ensure_ascii=False)[1:-1] for key in keys}
    longest_first = sorted(keys, key=len, reverse=True)

    def mask(text: str) -> str:
        for key in longest_first:
            text = text.replace(key, MASK)
        for pattern in _INTRODUCED:
            text = pattern.sub(rf"\1{MASK}", text)
        return _PREFIXED.sub(MASK, text)

    return mask

"""Masking secrets in text that is about to be kept or sent on."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable

from portact.text.secret_fields import MASK, mask_fields
from portact.text.secret_names import is_secret_name

SHORTEST_KEY = 8
"""A shorter key is masked only where its field's name says secret, as it would match ordinary words."""

_SECRET_VARIABLE = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)S?(?:_\d+|_ID)?$|API_?KEY_|_PASS$", re.IGNORECASE
)
_ORDINARY_VARIABLE = re.compile(
    r"(?:CACHE|PRIMARY|FOREIGN|PARTITION|SORT)_KEYS?$|MAX_\w*TOKENS$", re.IGNORECASE
)

# Each pattern's first group is kept, and the rest is masked.
_AFTER_A_MARKER = [
    re.compile(r"(Bearer )[\w.~+/=-]{16,}"),
    re.compile(r"(://[^\s/:@\"]*:)[^\s/@\"]+(?=@)"),
    re.compile(rf"([?&](?:key|sig)=)[\w.~+/=%-]{{{SHORTEST_KEY},}}"),
    re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?:[A-Za-z0-9+/=\s]|\\++[nr])++"),
]
_KEY_SHAPE = re.compile(  # In JSON text, a key at the start of a line follows the `n` of an escape.
    r"(?=[sgxhAe])(?:\b|(?<=\\[nrt]))"
    r"(?:(?:sk-|xox[bp]-|github_pat_)[\w-]{16,}|(?:gsk_|gh[pos]_|hf_|xai-)[A-Za-z0-9]{30,}|AIza[\w-]{35}"
    r"|(?<!-)eyJ[\w-]++\.eyJ[\w-]++\.[\w-]++)"
)
# Pydantic's error names a field on one line, and quotes the value that it refused on the next.
_REFUSED_INPUT = re.compile(
    r"^(?P<before>(?P<path>[\w.-]++)\n  [^\n]{0,500}? input_value=)[^\n]{1,200}(?=, input_type=)",
    re.MULTILINE,
)


def masker(known: Iterable[str | None] = (), *, keep_types: bool = False) -> Callable[[str], str]:
    """A function that masks secrets in text.

    It masks the `known` keys, those of the environment, whatever has the shape of a key, and the value of
    each field whose name says secret.

    Args:
        keep_types: Mask a number as 0, so that data which is read back still has its types.
    """
    names = filter(_SECRET_VARIABLE.search, os.environ)
    variables = [os.environ.get(name) for name in names if not _ORDINARY_VARIABLE.search(name)]
    keys = {key for key in (*known, *variables) if key and len(key) >= SHORTEST_KEY}
    keys |= {json.dumps(key, ensure_ascii=False)[1:-1] for key in keys}
    longest_first = sorted(keys, key=len, reverse=True)

    def mask(text: str) -> str:
        for key in longest_first:
            text = text.replace(key, MASK)
        for pattern in _AFTER_A_MARKER:
            text = pattern.sub(rf"\1{MASK}", text)
        text = _REFUSED_INPUT.sub(_mask_refused_input, text)
        return mask_fields(_KEY_SHAPE.sub(MASK, text), keep_types=keep_types)

    return mask


def _mask_refused_input(error: re.Match[str]) -> str:
    is_secret = any(map(is_secret_name, error["path"].split(".")))
    return error["before"] + MASK if is_secret else error[0]

"""Parsing the JSON that models write. Unambiguous mistakes are repaired; cut-off text is never completed."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import from_json

from portact.errors import ActionError
from portact.schema.size_limits import MAX_ARGUMENT_SIZE, MAX_DEPTH, size_violation

# Frameworks hold arguments as a dict. Text that cannot become one travels to the call path under this key.
UNPARSED = "INVALID_JSON"
NOT_AN_OBJECT = "The arguments must be a JSON object that maps each parameter's name to its value."

_FENCE = re.compile(r"```[A-Za-z0-9]*+(.*)```", re.DOTALL)
# A string that never closes takes the rest of the text, so that no part is scanned twice.
_TOKEN = re.compile(
    r"""  "(?:[^"\\]++|\\.)*+"
        | '(?P<single>(?:[^'\\]++|\\.)*+)'
        | ["'].*
        | (?P<open>[\[{]\s*+,)
        | (?P<comma>,\s*+(?=[\]}]))
        | [-+.\d][\w.+-]*+
        | (?P<word>[^\W\d][^"{}\[\],:\n]*+)
    """,
    re.DOTALL | re.VERBOSE,
)
_LITERALS = {
    "true": "true",
    "false": "false",
    "null": "null",
    "True": "true",
    "False": "false",
    "None": "null",
}
_NOT_WORDS = frozenset({"NaN", "Infinity", "undefined"})


def parse_arguments(payload: Any) -> dict[str, Any]:
    """The arguments as a dict within the limits. Raises `ActionError` with what the model should do."""
    if isinstance(payload, dict) and len(payload) == 1 and UNPARSED in payload:
        payload = payload[UNPARSED]
    for _ in range(2):  # Some servers encode the JSON text a second time.
        if isinstance(payload, str):
            payload = _parse_text(payload)
    if payload is None:
        return {}
    if not isinstance(payload, Mapping) or not all(isinstance(key, str) for key in payload):
        raise ActionError(NOT_AN_OBJECT)
    arguments = dict(payload)
    check_limits(arguments)
    return arguments


def as_dict(payload: Any) -> dict[str, Any]:
    """The arguments as a dict. What cannot be parsed is kept under `UNPARSED`, and fails in the call."""
    if type(payload) is dict and UNPARSED not in payload:
        return payload.copy()
    try:
        return parse_arguments(payload)
    except ActionError:
        return {UNPARSED: payload}


def check_limits(value: Any) -> None:
    """Raise `ActionError` if `value` is too large or too deeply nested to be arguments."""
    if fault := size_violation(value, MAX_ARGUMENT_SIZE):
        raise ActionError(f"The arguments are {fault}. Send less at a time.")


def decode(text: str, parse_float: Callable[[str], Any] | None = None) -> Any:
    """Parse JSON text, and repair unambiguous mistakes such as single quotes. Raises `ValueError`."""
    try:
        if parse_float is not None:
            return json.loads(text, parse_float=parse_float)
        return from_json(text, allow_inf_nan=False)
    except (RecursionError, TypeError, ValueError):
        text = text.strip()
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip()
    if text.startswith(("{", "[")):
        text = _TOKEN.sub(_repair_token, text)
    try:
        return json.loads(text, strict=False, parse_float=parse_float, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError(f"nested deeper than the limit of {MAX_DEPTH} levels") from None


def _parse_text(text: str) -> Any:
    check_limits(text)
    if text.strip() in ("", "None"):
        return None
    try:
        return decode(text)
    except ValueError as error:
        raise ActionError(
            f"The arguments are not valid JSON, or were cut off ({error}). Send one complete JSON object."
        ) from None


def _repair_token(token: re.Match[str]) -> str:
    if token["single"] is not None:
        requoted = re.sub(r'\\.|"', lambda m: {"\\'": "'", '"': '\\"'}.get(m[0], m[0]), token["single"])
        return f'"{requoted}"'
    if token["comma"]:
        return ""
    word = (token["word"] or "").strip()
    if word and word not in _NOT_WORDS:
        return _LITERALS.get(word) or json.dumps(word)
    return token[0]


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")

"""A model's reply, as SQL or as an answer. Not every server holds a model to the schema."""

import re
from contextlib import suppress
from typing import NamedTuple

from portact.core.arguments.parse import decode

_SCHEMA = {
    "type": "object",
    "properties": {"sql": {"type": "string"}, "answer": {"type": "string"}},
    "required": ["sql"],
    "additionalProperties": False,
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "reply", "schema": _SCHEMA, "strict": False}}

_FENCE = re.compile(r"```(?:sql|json)?\s*+(.*?)```", re.DOTALL | re.IGNORECASE)
# Statements that write are SQL too, and must be refused rather than passed on as an answer.
_STATEMENT = re.compile(
    r"(?:--[^\n]*+|[\s(])*+(?:select\b|with\s+(?:recursive\s+)?\S+\s*(?:as\s*)?\(|insert\s+into\b"
    r"|update\s+\S+\s+set\b|delete\s+from\b|(?:drop|create|alter|truncate)\s+(?:table|view)\b)",
    re.IGNORECASE,
)


class Draft(NamedTuple):
    sql: str = ""
    answer: str = ""


def read(text: str) -> Draft:
    """Both fields are empty if the reply is neither."""
    text = text.rpartition("</think>")[2].strip()
    inner = fenced[1].strip() if not text.startswith("{") and (fenced := _FENCE.search(text)) else text
    if inner.startswith("{"):
        with suppress(ValueError):
            sql, answer = map(decode(inner).get, Draft._fields)
            return Draft(
                read(sql).sql or sql.strip() if isinstance(sql, str) else "", str(answer or "").strip()
            )
        return Draft()
    return Draft(sql=inner) if _STATEMENT.match(inner) else Draft(answer=text)

"""Parsing a model's reply, as SQL or as an answer.

Bare SQL is asked for, because inside JSON small models lose their way at the first quoted name.
"""

import re
from typing import NamedTuple

from portact.schema.payload import decode

_FENCE = re.compile(r"```(?:[a-z]*+\n|sql\b)?(.*?)```", re.DOTALL | re.IGNORECASE)
_COMMENTS = r"(?:--[^\n]*+|/\*.*?\*/|[\s(])*+"
_QUERY = (
    r"(?i:select\b|with\s+(?:recursive\s+)?[^(\s]++\s*+(?:\([^()]*+\)\s*+)?as\b[a-z\s]*+\()"
    r"|(?:FROM|VALUES|PIVOT|UNPIVOT)\b"
)
# These are SQL too, to be refused rather than passed on as an answer.
_OTHER = (
    r"(?i:insert\s+into|update\s+\S+\s+set|delete\s+from|(?:drop|create|alter)\s+(?:table|view))\b"
    r"|(?:DROP|CREATE|ALTER|TRUNCATE|COPY|ATTACH|PRAGMA|SET|GRANT|EXPLAIN|DESCRIBE|SUMMARIZE|SHOW)\b"
)
_STATEMENT = re.compile(rf"{_COMMENTS}(?:{_QUERY}|{_OTHER})", re.DOTALL)
_AFTER_PROSE = re.compile(r"(?:^|(?<=: ))(?:SELECT|WITH)\s.*", re.DOTALL | re.MULTILINE)


class Draft(NamedTuple):
    """A parsed reply: a query that has not been checked yet, or an answer in text."""

    sql: str = ""
    answer: str = ""


def read(text: str) -> Draft:
    """Parse a reply.

    Fences, JSON and a sentence before the query are all understood. Neither field is set for nonsense.
    """
    text = text.rpartition("</think>")[2].strip()
    body = text.removeprefix("Answer:").strip()
    fenced = None if body.startswith("{") else _FENCE.search(body)
    inner = fenced[1].strip() if fenced else body
    if inner.startswith("{"):
        return _from_json(inner)
    if _STATEMENT.match(inner) and (body == text or inner.split()[0].isupper()):
        return Draft(sql=inner)
    if body == text and (found := _AFTER_PROSE.search(text)):
        return Draft(sql=found[0])
    return Draft(answer=body)


def is_query(sql: str) -> bool:
    """Whether `sql` starts like a statement that only reads."""
    return re.match(rf"{_COMMENTS}(?:{_QUERY})", sql, re.DOTALL) is not None


def _from_json(text: str) -> Draft:
    try:
        fields = {key: value.strip() for key, value in decode(text).items() if isinstance(value, str)}
    except ValueError:
        return Draft()
    sql = fields.get("sql") or fields.get("sql_query") or fields.get("query", "")
    if fenced := _FENCE.match(sql):
        sql = fenced[1].strip()
    return Draft(sql, fields.get("answer", ""))

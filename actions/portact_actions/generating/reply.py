"""Parsing a model's reply, as SQL or as an answer.

Bare SQL is asked for, because inside JSON small models lose their way at the first quoted name.
"""

import re
from typing import NamedTuple

from portact.schema.payload import decode

_FENCE = re.compile(r"```(?:[a-z]*+[ \r]*+\n|sql\b)?(.*?)```", re.DOTALL | re.IGNORECASE)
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
# In lower case, "select" may start a sentence, so it needs a FROM.
_AFTER_PROSE = re.compile(
    r"(?:^[ \t]*+|(?<=: )|(?<=:\*\* ))(?:(?:SELECT|WITH)\s|select\s(?=[^;]{0,2000}?\bfrom\s)"
    r"|with\s(?=[^;\n]{0,200}?\bas\s*+\()).*",
    re.DOTALL | re.MULTILINE,
)
_INLINE = re.compile(r"`(select\s[^`]++)`|<(?:sql|query)>(.*?)(?:</|$)", re.DOTALL | re.IGNORECASE)
# A query ends at a semicolon, or at a line that starts as a sentence does. Quotes and comments are skipped.
_SENTENCE = (
    r"\n[ \t]*+(?!(?i:select|from|where|group|order|having|limit|offset|join|left|right|inner|full|cross|on"
    r"|and|or|union|except|intersect|with|case|when|then|else|end|qualify|window|as)\b)"
    r"(?:\*\*|\#\#|[A-ZÀ-Ý][a-zà-ÿ'\u2019]*+(?: ?:[\s*]|,?"
    r"(?: (?!(?:as|and|or|is|in|not|on|like)\b)[a-zà-ÿ'\u2019]++){2}))"
)
_END = re.compile(rf"""'[^']*+'|"[^"]*+"|--[^\n]*+|/\*.*?\*/|(?P<end>;|```|{_SENTENCE})""", re.DOTALL)


class Draft(NamedTuple):
    """A parsed reply: a query that has not been checked yet, or an answer in text."""

    sql: str = ""
    answer: str = ""


def read(text: str) -> Draft:
    """Parse a reply.

    Fences, tags, JSON and sentences around the query are all understood. Of several fenced queries, the last
    is taken. Neither field is set for nonsense.
    """
    text = text.rpartition("</think>")[2].strip()
    body = text.removeprefix("Answer:").strip()
    inner = body if body.startswith("{") else _marked_part(body)
    if inner.startswith("{"):
        return _from_json(inner)
    if _STATEMENT.match(inner) and (body == text or inner != body or inner.split()[0].isupper()):
        return Draft(sql=_without_prose(inner))
    if body == text and (found := _AFTER_PROSE.search(text)):
        return Draft(sql=_without_prose(found[0].strip()))
    return Draft(answer=body)


def _marked_part(body: str) -> str:
    """The part of a reply that is marked as code, or else all of it."""
    blocks: list[str] = [block.strip() for block in _FENCE.findall(body)]
    if not blocks and not _STATEMENT.match(body):
        blocks = [(quoted or tagged).strip() for quoted, tagged in _INLINE.findall(body)]
    queries = [block for block in blocks if _STATEMENT.match(block)]
    return (queries[-1:] or blocks or [body])[0]


def _without_prose(sql: str) -> str:
    """`sql` without the sentences after it. A second statement stays, so that it is refused."""
    for token in _END.finditer(sql):
        if token["end"] == ";":
            rest = sql[token.end() :]
            return sql if _STATEMENT.match(rest) else sql[: token.end()]
        if token["end"] and not sql[: token.start()].rstrip().endswith((",", "(")):
            return sql[: token.start()].rstrip()
    return sql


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

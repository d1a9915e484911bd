"""Which names a query has to quote."""

import re

_RESERVED = re.compile(
    "all|and|as|asc|case|check|column|default|desc|end|from|group|in|index|limit|offset|on|or|order|primary"
    "|references|select|table|to|union|unique|user|values|when|where|window"
    "|analyse|analyze|any|array|both|cast|collate|constraint|create|cross|current_date|current_user|distinct"
    "|do|else|except|fetch|for|foreign|full|grant|having|inner|into|is|join|leading|left|like|natural|not"
    "|null|only|outer|returning|right|some|then|trailing|using|with",
    re.IGNORECASE,
)
_RESERVED_IN_MYSQL = re.compile(
    "change|condition|groups|interval|keys?|lines|match|range|rank|read|rows?|usage"
)


def needs_quotes(name: str, dialect: str | None) -> bool:
    """Whether `name` must be quoted. PostgreSQL alone turns a bare name to lower case."""
    if dialect == "mysql" and _RESERVED_IN_MYSQL.fullmatch(name.lower()):
        return True
    is_plain = re.fullmatch(r"[a-z_][a-z0-9_]*", name if dialect == "postgresql" else name.lower())
    return not is_plain or bool(_RESERVED.fullmatch(name))

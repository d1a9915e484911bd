"""Telling the columns and values that look like secrets, which are never shown as samples."""

import re

from portact.text.secret_names import is_secret_name
from portact_actions.generating.words import fold
from portact_actions.sql.schema import Column, Table

# What a database holds, beyond the secrets that a tool's argument may be.
_STORED_SECRET = re.compile(
    r"\b(?:\w*hash(?:ed)?|digest|salt|encrypted|passw\w+|pwd|mdp|mot de passe|motdepasse|contrasena|senha"
    r"|ssn|social security|iban|passport|(?:card|cc|account) ?(?:number|num|no)|credit ?card"
    r"|(?:reset|recovery|backup|verification|security) (?:codes?|answer)|session ?id)\b"
)
_SECRET_TABLE = re.compile(r"\b(?:secret|credential|password|token|api key|session)s?$")
_SECRET_VALUE = re.compile(
    r"\$\w{1,12}\$|pbkdf2|scrypt:|eyJ[\w-]{8}|[spr]k[-_]\S{12}|gh[pousr]_|xox[a-z]-|AKIA[A-Z0-9]{12}|-----BEGIN"
    r"|\w+://[^/\s:]*:[^/\s]+@|(?=\S*\d)(?=\S*[A-Za-z])[\w-]*?[A-Za-z0-9+/]{24}\S*$"
)


def is_secret_column(table: Table, column: Column) -> bool:
    """Whether the column's name says secret, or it is the `key` or `value` of a table whose name does."""
    name = fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name))
    if is_secret_name(column.name) or _STORED_SECRET.search(name):
        return True
    return name in ("id", "key", "value", "code", "data") and bool(_SECRET_TABLE.search(fold(table.name)))


def is_secret_value(text: str) -> bool:
    """Whether `text` looks like a password's hash, a token or a key."""
    return len(text) >= 12 and _SECRET_VALUE.match(text) is not None

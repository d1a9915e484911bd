"""Telling the columns and values that look like secrets, which are never shown as samples."""

import re

from portact.text.secret_names import is_secret_name
from portact_actions.sql.schema import Column, Table
from portact_actions.words import name_words

# What a database holds, beyond the secrets that a tool's argument may be.
_STORED_SECRET = re.compile(
    r"\b(?:\w*hash(?:ed)?|digest|salt|encrypted|passw\w+|pwd|mdp|mot de passe|motdepasse|contrasena|senha"
    r"|ssn|social security|iban|passport|(?:card|cc|account) ?(?:number|num|no)|credit ?card"
    r"|kennwort|wachtwoord|haslo|losenord|mnemonic|dsn|connection string|(?:otp|totp|mfa|2fa) seed"
    r"|(?:reset|recovery|backup|verification|security|activation|confirmation|access|auth|otp|mfa|2fa)"
    r" (?:codes?|keys?|answer)|session ?(?:id|data))\b"
)
_SECRET_TABLE = re.compile(r"(?:\b(?:secret|credential|password|session)|token|api ?key)s?$")
# One row of such a table may be a password, whatever the others are.
_SETTINGS_TABLE = re.compile(r"(?:setting|config(?:uration)?|\bwp options|\benv(?: var)?|meta)s?\b")
_SECRET_VALUE = re.compile(
    r"\$\w{1,12}\$|pbkdf2|scrypt:|eyJ[\w-]{8}|[spr]k[-_]\S{12}|gh[pousr]_|xox[a-z]-|AKIA[A-Z0-9]{12}|-----BEGIN"
    r"|\w+://[^/\s:]*:[^/\s]+@|(?=\S*\d)(?=\S*[A-Za-z])[\w-]*?[A-Za-z0-9+/]{24}\S*$"
    r"|(?:Bearer|Basic) [\w+/=.-]{16}|.*(?i:password|passwd|pwd|secret|token|api_?key)=\S"
    r"|[3-6]\d{3}(?:[ -]\d{4}){3}$|(?:4\d{3}|5[1-5]\d\d)\d{12}$"
    r"|[A-Z]{2}\d\d(?: ?[A-Z\d]{4})(?: ?\d{4}){2}[ \w]{2,}$"
)


def is_secret_column(table: Table, column: Column) -> bool:
    """Whether the column's name says secret, or it is the `key` or `value` of a table whose name does."""
    name, owner = (" ".join(name_words(text)) for text in (column.name, table.name))
    if is_secret_name(column.name) or _STORED_SECRET.search(name):
        return True
    if name.endswith("value") and _SETTINGS_TABLE.search(owner):
        return True
    return name in ("id", "key", "value", "code", "data") and bool(_SECRET_TABLE.search(owner))


def is_secret_value(text: str) -> bool:
    """Whether `text` looks like a password's hash, a token, a key, or the number of a card or an account."""
    return len(text) >= 12 and _SECRET_VALUE.match(text) is not None

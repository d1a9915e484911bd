"""Telling from a field's name whether it holds a secret."""

from __future__ import annotations

import re
from functools import lru_cache

LONGEST_NAME = 80

_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

# Each of these marks a secret wherever it stands in a name, also at the end of a longer word.
_SECRET = re.compile(
    "(?:password|passwd|passphrase|passcode|secret|credential|authori[sz]ation"
    "|(?:api|access|private|secret)key|(?:access|api|auth|refresh|session)token)s?$"
)
# These do so only as a name's last word: `pin` is a secret, and `pin_color` is none.
_SECRET_IF_LAST = re.compile("token|pwd|pw|pass|pin|otp|totp|cvv|cvc|jwt|bearer|auth|creds|cookies?")
# Most keys are no secret, and most `tokens` are a count. After one of these words they are secrets.
_BEFORE_KEY = re.compile(
    "access|account|admin|api|app|application|auth|bearer|client|consumer|decryption|deploy|encryption|hmac"
    "|jwt|licen[cs]e|master|oauth|priv|private|recovery|refresh|service|session|shared|signing|ssh|ssl"
    "|subscription|tls|webhook|anthropic|aws|azure|gemini|google|mistral|openai|sendgrid|stripe"
)
# After one of these words, a token or a pass is no secret.
_BEFORE_ORDINARY = re.compile(
    "bos|eos|pad|unk|sep|cls|mask|special|start|stop|end|first|second|last|next|prev|previous|unexpected"
    "|page|pagination|continuation|cursor|sync|cancel|cancellation|idempotency|progress"
    "|max|min|num|per|total|input|output|prompt|completion|boarding|day|forward|backward|gpio|map"
)
# A last word that changes nothing: `token_value` is a token.
_IGNORED_LAST = re.compile("value|str|string|text|data|hex|b|base|pem|json|header|code|prod|dev|test|live")
# A last word that makes the field say something about a secret, as in `password_length`.
_DESCRIBING_LAST = re.compile(
    "(?:arn|at|count|date|dir|enabled|endpoint|error|exception|expire|expiry|field|file|format|id|in|label"
    "|len|length|limit|manager|method|mode|name|path|policy|provider|required|rule|scheme|scope|source"
    "|status|strength|time|ttl|type|uri|url|usage|version)s?"
)


def is_secret_name(name: str) -> bool:
    """Whether `name` says secret, as `db_password` and `X-Api-Key` do, and `max_tokens` does not."""
    return len(name) <= LONGEST_NAME and _is_secret_name(name)


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    while words and _IGNORED_LAST.fullmatch(words[-1]):
        words.pop()
    if not words or _DESCRIBING_LAST.fullmatch(words[-1]):
        return False
    previous_words = ["", *words[:-1]]
    for previous, word in zip(previous_words, words, strict=True):
        if _SECRET.search(word) or previous + word in ("password", "passphrase"):
            return True
        if word in ("key", "keys") and _BEFORE_KEY.fullmatch(previous):
            return True
    if words[-1] == "tokens":
        return bool(_BEFORE_KEY.fullmatch(previous_words[-1]))
    return bool(_SECRET_IF_LAST.fullmatch(words[-1])) and not _BEFORE_ORDINARY.fullmatch(previous_words[-1])

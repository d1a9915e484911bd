"""`Secrets`: masks the credentials of a request in whatever the server sends back."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from html.entities import html5

from portact.text.secret_fields import MASK
from portact.text.secrets import SHORTEST_KEY

# No URL, JSON text or web page needs to escape these.
_NEVER_ESCAPED = re.compile("[A-Za-z0-9]+")


class Secrets:
    """The credentials of one request. Each is also found where a URL, JSON or HTML has escaped it."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def add(self, secret: str) -> None:
        """Add a secret, unless it is so short that it would match ordinary words."""
        if len(secret) >= SHORTEST_KEY:
            self._secrets.add(secret)

    def add_header(self, name: str, value: str) -> None:
        """Add the secret in a header, without a word such as `Bearer` or the names of cookies."""
        if name == "cookie":
            for cookie in value.split(";"):
                self.add(cookie.partition("=")[2])
        else:
            after_word = value.partition(" ")[2]
            self.add(after_word if len(after_word) >= SHORTEST_KEY else value)

    def mask(self, text: str) -> str:
        """`text` without the secrets."""
        for secret in self._longest_first():
            # Most replies hold no secret, and this check spares them the making of a pattern.
            if all(word in text for word in _NEVER_ESCAPED.findall(secret)):
                text = re.sub(_pattern_for(secret), MASK, text)
        return text

    def mask_bytes(self, content: bytes) -> bytes:
        """`content` with asterisks over the secrets. It keeps its length, on which binary formats rely."""
        for secret in self._longest_first():
            if all(word.encode() in content for word in _NEVER_ESCAPED.findall(secret)):
                content = re.sub(_pattern_for(secret).encode(), lambda found: b"*" * len(found[0]), content)
        return content

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def _longest_first(self) -> list[str]:
        """One secret may hold another."""
        return sorted(self._secrets, key=len, reverse=True)


def _pattern_for(secret: str) -> str:
    return "".join(map(_spellings, secret))


@lru_cache(maxsize=256)
def _spellings(character: str) -> str:
    """A pattern for one character, plain or escaped."""
    if _NEVER_ESCAPED.match(character):
        return character
    code = ord(character)
    in_url = ["".join(f"%{byte:02x}" for byte in character.encode())]
    if character == " ":
        in_url.append("+")
    in_json = [json.dumps(character)[1:-1], f"\\u{code:04x}", f"\\{character}"]
    named = [f"&{name}" for name, meaning in html5.items() if meaning == character and name.endswith(";")]
    escapes = [*map(re.escape, [*named, *in_url]), f"&#0*{code};", f"&#x0*{code:x};"]
    escapes += map(re.escape, sorted(set(in_json) - {character}))
    return f"(?:(?i:{'|'.join(escapes)})|{re.escape(character)})"

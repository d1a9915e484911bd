"""Whether the machine's fonts can draw a chart's text. In a PNG, a letter that they lack is an empty box."""

from __future__ import annotations

import json
import unicodedata
from functools import lru_cache

from portact_actions.plot.renderer import convert
from portact_actions.plot.spec import FONT, Spec

_IN_NO_FONT = "\U0010fffd"
_MOST_SCRIPTS = 20
_SCRIPT_NAMES = {"CJK": "Chinese", "HIRAGANA": "Japanese", "KATAKANA": "Japanese", "HANGUL": "Korean"}


def missing_fonts(spec: Spec) -> str | None:
    """A remark that names the scripts in `spec` for which there is no font, or `None`."""
    letters: dict[str, str] = {}
    for character in sorted(set(json.dumps(spec, ensure_ascii=False))):
        if not character.isascii() and unicodedata.category(character) in ("Lo", "Ll", "Lu", "So"):
            script = unicodedata.name(character, "other").split()[0]
            name = _SCRIPT_NAMES.get(script, script.title()) if character.isalpha() else "symbols"
            letters[name] = character
    tried = list(letters.items())[:_MOST_SCRIPTS]
    missing = [script for script, letter in tried if _picture(letter) == _picture(_IN_NO_FONT)]
    if not missing:
        return None
    return (
        f"This machine has no font for {', '.join(missing)}, so that text shows as boxes. "
        "Install one, such as Noto Sans, or use the html format."
    )


@lru_cache(maxsize=256)
def _picture(letter: str) -> bytes:
    """Only the renderer knows which fonts it finds, so it is asked to draw the letter."""
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40">'
        f'<text x="5" y="30" font-size="24" font-family="{FONT}">{letter}</text></svg>'
    )
    return bytes(convert("svg_to_png", svg=svg))

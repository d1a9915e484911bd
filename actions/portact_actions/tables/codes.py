"""Codes that look like decimals, such as the accounts 4.1 and 4.10, which are one number."""

from __future__ import annotations

import re
from collections.abc import Iterable

_CODE_NAME = re.compile(
    r"(?:.*[^a-z])?(?:version|code|sku|section|chapter|clause|id|ean|barcode|nace|icd\W?\d*|wbs"
    r"|(?<=[ _-])no\.?|nr\.?|pos\.?|cost cent(?:re|er)|kostenstelle)"
    "|account|konto|compte|cuenta",
    re.IGNORECASE,
)
_AMOUNT_NAME = re.compile(
    "price|amount|cost|total|prix|montant|preis|betrag|weight|height|length|hours|score|rate$", re.IGNORECASE
)
_MONTH = re.compile(r"(?:19|20)\d\d\.(?:0?[1-9]|1[0-2])|(?:[1-9]|1[0-2])\.(?:19|20)\d\d")


def decimal_code(name: str, sample: Iterable[str | None]) -> str | None:
    """What would be lost if this column of decimals were codes, or `None` if nothing suggests codes."""
    written = {cell.strip() for cell in sample if cell}
    cells = sorted(written)
    for cell in cells:
        if re.fullmatch(r"\d+\.[1-9]\d*0", cell) and cell.rstrip("0") in written:
            return f"{cell} became {cell.rstrip('0')}"
    if _AMOUNT_NAME.search(name) and not _CODE_NAME.fullmatch(name):
        return None
    if len(cells) > 2 and all(map(_MONTH.fullmatch, cells)) and any(len(cell) == 7 for cell in cells):
        return f"{cells[0]} could be a year and a month"
    # Amounts have a fixed number of decimals, or no zero at the end. Only numbering has 4.9 and 4.10.
    decimals = [cell.split(".") for cell in cells if re.fullmatch(r"\d+\.\d+", cell)]
    shortest: dict[str, int] = {}
    for whole, fraction in decimals:
        shortest[whole] = min(len(fraction), shortest.get(whole, len(fraction)))
    for whole, fraction in decimals:
        if fraction.endswith("0") and fraction[0] != "0" and len(fraction) > shortest[whole]:
            return f"{whole}.{fraction} became {whole}.{fraction.rstrip('0')}"
    if _CODE_NAME.fullmatch(name) and any(not re.fullmatch(r"\d+(?:\.0)?", cell) for cell in cells):
        return "1.1 and 1.10 would be the same"
    return None

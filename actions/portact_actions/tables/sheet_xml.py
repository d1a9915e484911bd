"""What a zipped workbook's XML says, and its reader does not tell."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile, is_zipfile

Merge = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of two corners, counted from 0."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_BLOCK_BYTES = 1 << 20


def has_uncomputed_formulas(path: Path) -> bool:
    """Whether the workbook has formulas whose results were never computed.

    Libraries compute no formula: they store nothing or 0, and ask the spreadsheet to do it on opening.
    """
    if not is_zipfile(path):
        return False
    with ZipFile(path) as archive:
        sheets = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
        return _holds(archive, "xl/workbook.xml", rb'fullCalcOnLoad="(?:1|true)"') and any(
            _holds(archive, sheet, rb"</f>(?:<v ?/>|<v>0?</v>)?</c>") for sheet in sheets
        )


def ods_merges(path: Path, sheet: str) -> Iterator[Merge]:
    """The cells of an OpenDocument sheet that are merged down several rows."""
    if not is_zipfile(path):
        return
    with ZipFile(path) as archive:
        if not _holds(archive, "content.xml", rb'number-rows-spanned="(?!1")'):
            return
        with archive.open("content.xml") as file:
            name, top = None, 0
            for event, node in iterparse(file, ("start", "end")):
                if event == "start" and node.tag == f"{_TABLE}table":
                    name, top = node.get(f"{_TABLE}name"), 0
                elif event == "end" and node.tag == f"{_TABLE}table-row":
                    left = 0
                    for cell in node if name == sheet else ():
                        if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                            yield (top, left), (top + height - 1, left)
                        left += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                    top += int(node.get(f"{_TABLE}number-rows-repeated", 1))
                    node.clear()


def _holds(archive: ZipFile, member: str, pattern: bytes) -> bool:
    if member not in archive.namelist():
        return False
    with archive.open(member) as file:
        overlap = b""
        while block := file.read(_BLOCK_BYTES):
            if re.search(pattern, overlap + block):
                return True
            overlap = block[-64:]
    return False

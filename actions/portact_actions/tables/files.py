"""The files behind a path: one file, a compressed file, a zip archive, a folder or a pattern."""

from __future__ import annotations

import bz2
import glob
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from portact.errors import DefinitionError
from portact_actions.tables.report import LoadReport, listed

MAX_UNPACKED_BYTES = 2_000_000_000
MAX_FILES = 10_000

_KINDS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".psv", ".dat", ""), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
}
_COMPRESSED: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MARKUP = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype|\?xml|html|head|meta|style|table)[\s>]", re.IGNORECASE
)
# Hidden files, what macOS and Spark add to a folder, Excel's lock files, and notes to the reader.
_NOT_DATA = re.compile(
    r"(?:^|/)(?:\.[^./]|__MACOSX/|_SUCCESS$|~\$|read_?me[^/]*$|licen[cs]e(?:[^/]*\.txt)?$)", re.IGNORECASE
)


class File(NamedTuple):
    """A file that is ready to read. `name` is what the user knows it by, and `path` may be a copy."""

    name: str
    path: Path


def find_files(path: Path, pattern: str | None, scratch: Path, report: LoadReport) -> list[File]:
    """The files that `path` stands for, sorted by name. Packed ones are unpacked into `scratch`."""
    unpacker = _Unpacker(scratch, report)
    if path.is_file():
        return unpacker.unpack(File(path.name, path), pattern)
    found = _search(path)
    names = _tables_among(found, pattern, report)
    return [file for name in names for file in unpacker.unpack(File(name, found[name]), None)]


def kind_of(path: Path) -> str:
    """One of "text", "workbook", "JSON" and "Parquet". Raises `DefinitionError` for any other file."""
    if path.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
        raise DefinitionError(f"it is a database. If SQLite's, give it as the URL sqlite:///{path}.")
    if (kind := _KINDS.get(path.suffix.lower())) is None:
        known = " ".join([*filter(None, _KINDS), ".zip", *_COMPRESSED])
        raise DefinitionError(f"{path.suffix} files are not read. Give one of {known}.")
    with path.open("rb") as file:
        start = file.read(200)
    if not start:
        raise DefinitionError("it is empty. Export it again.")
    if _MARKUP.match(start):
        raise DefinitionError(
            "it is a web page or XML, whatever its name. If a spreadsheet program shows a table in it, "
            "save that as .xlsx or CSV."
        )
    is_packed = start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b"))
    if path.suffix.lower() == ".xls" and not is_packed and _is_delimited(start):
        return "text"  # Many an "export to Excel" is this.
    if kind == "text" and is_packed:
        raise DefinitionError("it is a workbook or an archive, not text. Give it its real extension.")
    return kind


def _is_delimited(start: bytes) -> bool:
    is_utf16 = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    return is_utf16 or (b"\0" not in start and any(mark in start for mark in b"\t;,"))


def _search(path: Path) -> dict[str, Path]:
    """The files in a folder or that fit a pattern, by their names below the part that they share."""
    folder = next(parent for parent in (path, *path.parents) if parent.is_dir())
    pattern = "**" if folder == path else str(path.relative_to(folder))
    names = list(islice(glob.iglob(pattern, root_dir=folder, recursive=True), MAX_FILES + 1))
    _check_count(len(names))
    found = {PurePath(name).as_posix(): folder / name for name in names if (folder / name).is_file()}
    if not found:
        raise DefinitionError("there is no such file. Give a local file, a folder of files or a pattern.")
    return found


def _check_count(count: int) -> None:
    if count > MAX_FILES:
        raise DefinitionError(f"it holds over {MAX_FILES:,} files. Load a part of them.")


def _suffix(name: str) -> str:
    """The extension that says what a file holds: `.csv` for `sales.csv.gz`."""
    path = PurePath(name.lower())
    return PurePath(path.stem).suffix if path.suffix in _COMPRESSED else path.suffix


def _tables_among(names: Iterable[str], pattern: str | None, report: LoadReport) -> list[str]:
    visible = sorted(name for name in names if not _NOT_DATA.search(name))
    chosen = [name for name in visible if _suffix(name) in (*_KINDS, ".zip")]
    if pattern:
        chosen = [name for name in chosen if fnmatch(name, f"*/{pattern}") or fnmatch(name, pattern)]
        chosen = [pattern] if pattern in visible else chosen
    elif any(_suffix(name) not in (".txt", "") for name in chosen):
        chosen = [name for name in chosen if _suffix(name) not in (".txt", "")]
    if not chosen:
        wanted = f"fits files={pattern!r}" if pattern else "is a table"
        raise DefinitionError(f"none of its files {wanted}. It holds: {listed(visible) or 'nothing'}.")
    if not pattern and (others := sorted(set(visible) - set(chosen))):
        might_be_data = any(_suffix(name) == ".txt" for name in others)
        (report.warnings if might_be_data else report.notes).append(
            f"These files were not read: {listed(others)}. Pass files=, such as '*.csv', to choose."
        )
    return chosen


class _Unpacker:
    """Unpacks files into a scratch folder, up to a limit on their total size."""

    def __init__(self, scratch: Path, report: LoadReport) -> None:
        self._scratch = scratch
        self._report = report
        self._files = 0
        self._bytes = 0

    def unpack(self, file: File, pattern: str | None) -> list[File]:
        """The files inside `file`, or `file` itself if it is not packed."""
        suffix = file.path.suffix.lower()
        try:
            if suffix == ".zip":
                return self._unzip(file.path, pattern)
            if suffix in _COMPRESSED:
                with _COMPRESSED[suffix](file.path) as stream:
                    return [File(file.name, self._copy(stream, _suffix(file.name)))]
        except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError) as error:
            raise DefinitionError(f"{file.name!r} is damaged ({error}). Download it again.") from None
        except RuntimeError:  # zipfile's error for a password, and for a method that it lacks.
            raise DefinitionError(
                f"{file.name!r} has a password or an unusual compression. Unpack it, and give its files."
            ) from None
        return [file]

    def _unzip(self, path: Path, pattern: str | None) -> list[File]:
        files = []
        with zipfile.ZipFile(path) as archive:
            members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
            names = _tables_among(members, pattern, self._report)
            _check_size(self._bytes + sum(members[name].file_size for name in names))
            for name in names:
                if PurePath(name).suffix.lower() in (".zip", *_COMPRESSED):
                    raise DefinitionError(f"{name!r} in it is packed again. Unzip it, and give the folder.")
                with archive.open(members[name]) as stream:
                    files.append(File(name, self._copy(stream, _suffix(name))))
        return files

    def _copy(self, stream: IO[bytes], suffix: str) -> Path:
        self._files += 1
        _check_count(self._files)
        # The copy is named by a number, so that no name in an archive can lead out of the folder.
        path = self._scratch / f"unpacked-{self._files}{suffix}"
        with path.open("wb") as copy:
            while block := stream.read(1 << 20):
                self._bytes += len(block)
                _check_size(self._bytes)
                copy.write(block)
        return path


def _check_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise DefinitionError(
            f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Unpack it yourself: plain files have no limit."
        )

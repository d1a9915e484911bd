"""A recording on its way to the disk."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from portact.errors import ReplayError
from portact.log import logger
from portact.testing.recording.file import HEADER, Entry, Path, shortened
from portact.testing.recording.masking import without_keys
from portact.text.secrets import SHORTEST


class Writer:
    """Masks keys, and never breaks the run. Each line goes straight to the system, so it outlives a kill."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        try:
            if not overwrite and os.path.isfile(path) and os.path.getsize(path):
                raise ReplayError(f"{path} exists already. Choose another name, or pass overwrite=True.")
            self._file = open(path, "w+b", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        except OSError as error:
            raise ReplayError(
                f"{path} cannot be written: {error.strerror or error}. Choose another path."
            ) from error
        self._is_file = os.path.isfile(path)
        if self._is_file:
            with suppress(OSError):
                os.chmod(path, 0o600)
        self._keys: set[str] = set()
        self._lock = threading.Lock()
        self._started = time.monotonic()
        self._last_body: Entry = {}
        with self._writing():
            self._file.write(_line(HEADER))

    def write(self, event: str, **fields: Any) -> None:
        with self._writing():
            entry = {"event": event, "at": round(time.monotonic() - self._started, 3), **fields}
            if event == "request":
                entry |= shortened(fields["body"], self._last_body)
                self._last_body = fields["body"]
            self._file.write(_line(without_keys(entry, self._keys)))

    def hide(self, keys: set[str]) -> None:
        """Mask `keys` from now on, and in what was written before a request gave them away."""
        with self._writing():
            new = {key for key in keys - self._keys if len(key) >= SHORTEST}
            self._keys |= new
            if new and self._is_file:
                self._file.seek(0)
                header, written = self._file.readline(), self._file.read()
                if any(_line(key)[1:-2] in written for key in new):
                    lines = [_line(without_keys(json.loads(line), new)) for line in written.splitlines()]
                    self._file.seek(len(header))
                    self._file.write(b"".join(lines))
                    self._file.truncate()

    def close(self) -> None:
        with self._lock:
            self._file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
                self._file.flush()
            except OSError as error:
                logger.error("The recording ends here, as it cannot be written: %s", error.strerror)
                self._file.raw.close()
            except ValueError:
                if not self._file.closed:  # Abandoned work may end after the block does.
                    raise


def _line(data: Any) -> bytes:
    return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"

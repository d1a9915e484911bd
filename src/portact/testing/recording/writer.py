"""`Writer`: writing a recording's events to its file."""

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
from portact.testing.recording.masking import EventMasker
from portact.text.secrets import SHORTEST_KEY


class Writer:
    """Writes masked events, and never fails the run. Each line is flushed, so it outlives a kill."""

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
        """Append one event."""
        with self._writing():
            entry = {"event": event, "at": round(time.monotonic() - self._started, 3), **fields}
            if event == "request":
                entry |= shortened(fields["body"], self._last_body)
                self._last_body = fields["body"]
            self._file.write(_line(EventMasker(self._keys).event(entry)))

    def mask_keys(self, keys: set[str]) -> None:
        """Mask `keys` from now on, and in what was written before a request showed them to be keys."""
        with self._writing():
            new = {key for key in keys - self._keys if len(key) >= SHORTEST_KEY}
            self._keys |= new
            if new and self._is_file:
                self._file.seek(0)
                header, written = self._file.readline(), self._file.read()
                if any(_line(key)[1:-2] in written for key in new):
                    masker = EventMasker(new)
                    lines = [_line(masker.event(json.loads(line))) for line in written.splitlines()]
                    self._file.seek(len(header))
                    self._file.write(b"".join(lines))
                    self._file.truncate()

    def close(self) -> None:
        """Close the file. Later events are dropped."""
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

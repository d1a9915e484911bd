"""The database file of a `SQLiteStore`: its schema, and the connection that one process has to it."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakSet

from portact.stores.base import StoreUnavailable

SCHEMA_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"pact")

# Times are Unix times. An entry has a `size` only if it may be evicted, and a newer entry has a larger `id`.
# The triggers keep the totals of evictable entries, so that no write has to count them.
_SCHEMA = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, expires REAL NOT NULL, size INTEGER,
        value TEXT NOT NULL)""",
    "CREATE INDEX entries_by_expiry ON entries (expires)",
    "CREATE INDEX evictable_by_age ON entries (id) WHERE size IS NOT NULL",
    "CREATE INDEX evictable_by_expiry ON entries (expires) WHERE size IS NOT NULL",
    """CREATE TABLE leases (
        key TEXT NOT NULL, holder TEXT NOT NULL, expires REAL NOT NULL, PRIMARY KEY (key, holder))""",
    "CREATE INDEX leases_by_expiry ON leases (expires)",
    "CREATE TABLE totals (entries INTEGER NOT NULL, size INTEGER NOT NULL)",
    "INSERT INTO totals VALUES (0, 0)",
    """CREATE TRIGGER count_added AFTER INSERT ON entries WHEN new.size IS NOT NULL
        BEGIN UPDATE totals SET entries = entries + 1, size = size + new.size; END""",
    """CREATE TRIGGER count_removed AFTER DELETE ON entries WHEN old.size IS NOT NULL
        BEGIN UPDATE totals SET entries = entries - 1, size = size - old.size; END""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)

_files: WeakSet[DatabaseFile] = WeakSet()
_files_lock = threading.RLock()
_creation_lock = threading.Lock()
_held_for_fork: list[DatabaseFile] = []


class UnusableFile(StoreUnavailable):
    """The path cannot hold a store, and waiting will not change that."""


class DatabaseFile:
    """One connection to the file, which the threads of a process use in turn. It is opened when needed."""

    def __init__(self, path: str, timeout: float) -> None:
        self._path = path
        self._timeout = min(timeout, 1e6)  # SQLite counts milliseconds in 32 bits.
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        with _files_lock:
            _files.add(self)

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """The connection, for this thread alone. SQLite's errors become `StoreUnavailable`."""
        if not self._lock.acquire(timeout=self._timeout):
            raise StoreUnavailable(f"The SQLite store {self._path} is busy: the wait for it timed out.")
        try:
            if self._connection is None:
                self._connection = self._connect()
            yield self._connection
        except (sqlite3.DataError, OverflowError) as error:
            raise TypeError(f"the value is too large for SQLite: {error}") from None
        except sqlite3.Error as error:
            if _code(error) == sqlite3.SQLITE_NOTADB:
                raise self._unusable("it is no SQLite database") from error
            if _code(error) in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
                raise self._unusable(str(error)) from error
            raise StoreUnavailable(f"The SQLite store {self._path} cannot be used: {error}.") from error
        finally:
            self._lock.release()

    @contextmanager
    def transaction(self, *, durable: bool) -> Iterator[sqlite3.Connection]:
        """A write transaction, during which no other process writes.

        Args:
            durable: Wait for the disk, so that the write survives a power cut as well as a killed process.
        """
        with self.connection() as connection:
            connection.execute("PRAGMA synchronous = FULL" if durable else "PRAGMA synchronous = NORMAL")
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection

    def close(self) -> None:
        """Close the connection, once the operation that uses it has ended."""
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def __del__(self) -> None:
        self.close()

    def _connect(self) -> sqlite3.Connection:
        self._create_private_file()
        connection = sqlite3.connect(self._path, self._timeout, isolation_level=None, check_same_thread=False)
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _create_private_file(self) -> None:
        """Create the file for its owner alone. SQLite gives the files beside it the same permissions."""
        # Closing any descriptor of a file drops the locks that the process has on it. So a file that exists
        # is never opened here, and no other thread connects until the new one is closed.
        try:
            with _creation_lock, suppress(FileExistsError):
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except OSError as error:
            raise self._unusable(f"it cannot be created ({error.strerror})") from error

    def _prepare(self, connection: sqlite3.Connection) -> None:
        """Check whose database this is before changing it, and give an empty one the schema."""
        is_empty = self._check_is_empty(connection)
        self._use_write_ahead_log(connection)
        if not is_empty:
            return
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if self._check_is_empty(connection):  # Another process may have been first.
                for statement in _SCHEMA:
                    connection.execute(statement)

    def _check_is_empty(self, connection: sqlite3.Connection) -> bool:
        """Whether the database is empty. Raises if it holds anything but a store of this version."""
        owner, version, tables = connection.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if (owner, version, tables) == (0, 0, 0):
            return True
        if owner != _APPLICATION_ID:
            raise self._unusable("it is the database of another program")
        if version != SCHEMA_VERSION:
            raise UnusableFile(
                f"The SQLite store {self._path} has schema version {version}, and this portact reads version "
                f"{SCHEMA_VERSION}. Upgrade portact, or give another path."
            )
        return False

    def _use_write_ahead_log(self, connection: sqlite3.Connection) -> None:
        """Switch to WAL mode, in which a writer blocks no reader. SQLite does not wait for this lock."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL").fetchone()
                return
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)

    def _unusable(self, reason: str) -> UnusableFile:
        return UnusableFile(
            f"SQLiteStore cannot use {self._path}: {reason}. "
            "Give the path of a file for the store alone, in a folder that this user can write to."
        )


def _code(error: sqlite3.Error) -> int:
    """SQLite's primary result code for an error, or 0 if it has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _close_before_fork() -> None:
    """Close every connection. A child that inherited one would count on file locks that it does not hold."""
    _files_lock.acquire()
    for file in list(_files):
        file._lock.acquire()
        _held_for_fork.append(file)
        file.close()


def _release_after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._lock.release()
    _files_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork, after_in_parent=_release_after_fork, after_in_child=_release_after_fork
    )

"""`SQLiteStore`: a store that the processes of one machine share, with no server."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from portact.amounts import check_amount
from portact.errors import DefinitionError
from portact.stores import codec
from portact.stores.base import LeaseTerms, Store, StoreUnavailable
from portact.stores.keys import value_key

if TYPE_CHECKING:
    from sqlite3 import Connection

# Each write removes up to this many expired rows from each table. It adds fewer, so they cannot pile up.
_SWEEP_ROWS = 64


class SQLiteStore(Store):
    """Keeps plain data in one SQLite file, as JSON. Threads and processes of one machine can share it.

    Args:
        path: The file, on a local disk. If it is missing it is created, for its owner alone.
        timeout: Seconds to wait for another writer, after which the store counts as down.
        max_entries: How many cached results and references are kept. The oldest go first.
        max_size: Their total size, in bytes.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        timeout: float = 5.0,
        max_entries: int = 100_000,
        max_size: int = 256_000_000,
    ) -> None:
        # Python can be built without sqlite3, and the other stores must work there.
        from portact.stores.sqlite_file import DatabaseFile, UnusableFile

        check_amount("timeout", timeout)
        check_amount("max_entries", max_entries, whole=True)
        check_amount("max_size", max_size, whole=True)
        self._path, self._timeout = _real_path(path), timeout
        self._max_entries, self._max_size = max_entries, max_size
        self._location = value_key(["sqlite", self._path])
        self._file = DatabaseFile(self._path, timeout)
        try:
            self.get("")
        except UnusableFile as error:
            raise DefinitionError(str(error)) from None
        except StoreUnavailable:
            pass  # A file that is locked or full may work later. The first operation tries again.

    def get(self, key: str) -> Any | None:
        with self._file.connection() as db:
            text = _read(db, key, time.time())
        try:
            return None if text is None else codec.decode(text)
        except ValueError as error:
            raise StoreUnavailable(f"An entry in {self._path} cannot be read: {error}.") from None

    def set(self, key: str, value: Any, ttl: float, *, size: int | None = None) -> None:
        text = codec.encode(value)
        with self._writing(durable=size is None) as (db, now):
            db.execute("DELETE FROM entries WHERE key = ?", [key])
            if size is None:
                _insert(db, key, text, now + ttl, None)
            else:
                self._make_room(db, len(text), now)
                _insert(db, key, text, now + ttl, len(text))

    def add(self, key: str, value: Any, ttl: float) -> bool:
        text = codec.encode(value)
        with self._writing(durable=True) as (db, now):
            db.execute("DELETE FROM entries WHERE key = ? AND expires <= ?", [key, now])
            return _insert(db, key, text, now + ttl, None)

    def delete(self, key: str) -> None:
        with self._writing(durable=True) as (db, _):
            db.execute("DELETE FROM entries WHERE key = ?", [key])
            db.execute("DELETE FROM leases WHERE key = ?", [key])

    def lease(self, key: str, holder: str, limit: int, ttl: float) -> float:
        with self._writing(durable=False) as (db, now):
            taken, is_renewal, first_end = db.execute(
                "SELECT count(*), max(holder = ?), min(expires) FROM leases WHERE key = ? AND expires > ?",
                [holder, key, now],
            ).fetchone()
            if taken >= limit and not is_renewal:
                return float(first_end - now)
            db.execute("REPLACE INTO leases VALUES (?, ?, ?)", [key, holder, now + ttl])
            return 0.0

    def release(self, key: str, holder: str) -> None:
        with self._writing(durable=False) as (db, _):
            db.execute("DELETE FROM leases WHERE key = ? AND holder = ?", [key, holder])

    def close(self) -> None:
        """Close the file. A later operation opens it again."""
        self._file.close()

    def __getstate__(self) -> dict[str, Any]:
        """Another process opens the file for itself."""
        bounds = {"max_entries": self._max_entries, "max_size": self._max_size}
        return {"path": self._path, "timeout": self._timeout, **bounds}

    def __setstate__(self, settings: dict[str, Any]) -> None:
        SQLiteStore.__init__(self, **settings)

    def _delete_if(self, key: str, value: Any) -> bool:
        text = codec.encode(value)
        with self._writing(durable=True) as (db, now):
            statement = "DELETE FROM entries WHERE key = ? AND value = ? AND expires > ?"
            return db.execute(statement, [key, text, now]).rowcount > 0

    def _extend(self, key: str, ttl: float) -> bool:
        with self._writing(durable=False) as (db, now):
            statement = (
                "UPDATE entries SET expires = ?, id = (SELECT max(id) + 1 FROM entries) "
                "WHERE key = ? AND expires > ?"
            )
            return db.execute(statement, [now + ttl, key, now]).rowcount > 0

    def _renew(self, leases: Sequence[LeaseTerms]) -> None:
        """A lease that has run out is put back even past the limit, as its work is still running."""
        with self._writing(durable=False) as (db, now):
            rows = [(lease.key, lease.holder, now + lease.ttl) for lease in leases]
            db.executemany("REPLACE INTO leases VALUES (?, ?, ?)", rows)

    def _identity(self) -> str:
        return self._location

    @contextmanager
    def _writing(self, *, durable: bool) -> Iterator[tuple[Connection, float]]:
        """A write transaction and the time at which it began. It first removes some expired rows."""
        with self._file.transaction(durable=durable) as db:
            now = time.time()
            for table in ("entries", "leases"):
                expired = f"SELECT rowid FROM {table} WHERE expires <= ? LIMIT {_SWEEP_ROWS}"
                db.execute(f"DELETE FROM {table} WHERE rowid IN ({expired})", [now])
            yield db, now

    def _make_room(self, db: Connection, size: int, now: float) -> None:
        """Evict entries until one of `size` fits the bounds: first those that expired, then the oldest."""
        evictable = "SELECT id FROM entries WHERE size IS NOT NULL"
        expired, oldest = f"{evictable} AND expires <= ? LIMIT 1", f"{evictable} ORDER BY id LIMIT 1"
        while True:
            count, total = db.execute("SELECT entries, size FROM totals").fetchone()
            if count < self._max_entries and total + size <= self._max_size:
                return
            if not db.execute(
                f"DELETE FROM entries WHERE id = coalesce(({expired}), ({oldest}))", [now]
            ).rowcount:
                return


def _read(db: Connection, key: str, now: float) -> str | None:
    rows = db.execute("SELECT value FROM entries WHERE key = ? AND expires > ?", [key, now]).fetchall()
    return rows[0][0] if rows else None


def _insert(db: Connection, key: str, text: str, expires: float, size: int | None) -> bool:
    """Write an entry unless its key has one. Says whether it did."""
    statement = (
        "INSERT INTO entries (key, expires, size, value) VALUES (?, ?, ?, ?) ON CONFLICT (key) DO NOTHING"
    )
    return db.execute(statement, [key, expires, size, text]).rowcount > 0


def _real_path(path: object) -> str:
    """The absolute path of the file, which stays right if the working directory changes."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if text == ":memory:":
        raise DefinitionError("SQLiteStore keeps its entries in a file. For memory, use MemoryStore().")
    if not isinstance(text, str) or not text or "://" in text or "\0" in text:
        raise DefinitionError('SQLiteStore takes the path of a file, such as "portact.db".')
    return os.path.realpath(os.path.expanduser(text))

"""What is particular to `SQLiteStore`: its file, and the processes that share it."""

import multiprocessing
import os
import pickle
import sqlite3
import stat
import threading
import time
from contextlib import closing

import pytest

from portact import DefinitionError
from portact.stores import SQLiteStore, StoreUnavailable


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def test_entries_outlive_the_store_as_versioned_json(path):
    with closing(SQLiteStore(path)) as store:
        store.set("k", {"paid": (1, 2)}, 60)
    assert SQLiteStore(str(path)).get("k") == store.get("k") == {"paid": (1, 2)}
    assert sql(path, "SELECT value FROM entries") == [('[1,{"paid":{"$":["tuple",[1,2]]}}]',)]
    assert sql(path, "PRAGMA journal_mode") + sql(path, "PRAGMA user_version") == [("wal",), (1,)]


def test_new_files_are_private_to_their_owner(path):
    store = SQLiteStore(path)
    store.set("k", 1, 60)
    assert [stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()] == [0o600] * 3


def test_pickled_store_opens_the_same_file_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = SQLiteStore("store.db", max_entries=1)
    store.set("old", 1, 60, size=1)
    monkeypatch.chdir(tmp_path.parent)
    copy = pickle.loads(pickle.dumps(store))
    copy.set("new", 2, 60, size=1)
    assert (store.get("old"), store.get("new"), copy._identity()) == (None, 2, store._identity())


def test_value_that_is_no_plain_data_is_refused(path):
    with pytest.raises(TypeError, match="no plain data"):
        SQLiteStore(path).set("k", object(), 60)


def test_entry_of_another_version_cannot_be_read(path):
    store = SQLiteStore(path)
    store.set("k", 1, 60)
    sql(path, "UPDATE entries SET value = '[2,1]'")
    with pytest.raises(StoreUnavailable, match="format 2"):
        store.get("k")


def test_writes_remove_expired_rows(path):
    store = SQLiteStore(path)
    for n in range(70):
        store.set(f"k{n}", n, 60, size=1)
        store.lease("places", str(n), 100, 60)
    sql(path, "UPDATE entries SET expires = 0")
    sql(path, "UPDATE leases SET expires = 0")
    store.set("kept", 1, 60)
    store.set("kept", 2, 60)
    assert sql(path, "SELECT key FROM entries UNION ALL SELECT key FROM leases") == [("kept",)]
    assert sql(path, "SELECT * FROM totals") == [(0, 0)]


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda path: path.write_text("Dear diary. " * 100), "no SQLite database"),
        (lambda path: sql(path, "CREATE TABLE orders (id)"), "another program"),
        (lambda path: (SQLiteStore(path).close(), sql(path, "PRAGMA user_version = 2")), "schema version 2"),
    ],
)
def test_foreign_file_is_refused_and_left_as_it_was(path, prepare, message):
    prepare(path)
    before = path.read_bytes()
    with pytest.raises(DefinitionError, match=message):
        SQLiteStore(path)
    assert path.read_bytes() == before


def test_path_that_is_no_file_is_refused(tmp_path):
    cases = {
        ":memory:": "MemoryStore",
        "": "path of a file",
        None: "path of a file",
        "sqlite:///a": "path of",
    }
    cases |= {tmp_path: "unable to open", tmp_path / "missing" / "store.db": "cannot be created"}
    for path, message in cases.items():
        with pytest.raises(DefinitionError, match=message):
            SQLiteStore(path)


def test_locked_file_can_be_read_but_counts_as_down_for_writes(path):
    store = SQLiteStore(path, timeout=0.05)
    store.set("k", 1, 60)
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert store.get("k") == SQLiteStore(path, timeout=0.05).get("k") == 1
        with pytest.raises(StoreUnavailable, match="locked"):
            store.add("new", 1, 60)
    assert store.add("new", 1, 60)


def test_full_file_counts_as_down_and_keeps_what_it_had(path):
    store = SQLiteStore(path)
    store.set("k", "before", 60)
    with store._file.connection() as db:
        db.execute("PRAGMA max_page_count = 30")
    with pytest.raises(StoreUnavailable, match="full"):
        store.set("k", "x" * 500_000, 60)
    assert store.get("k") == "before" and store.add("small", 1, 60)


def race(path, start, wins):
    start.wait()
    store = SQLiteStore(path, timeout=30)
    added = [n for n in range(40) if store.add(f"k{n}", os.getpid(), 60)]
    wins.put((added, sum(store.lease("places", f"{os.getpid()}:{n}", 7, 60) == 0 for n in range(10))))


@pytest.mark.slow
def test_processes_race_to_create_the_file_and_to_write(path):
    context = multiprocessing.get_context("fork")
    start, wins = context.Barrier(6), context.Queue()
    workers = [context.Process(target=race, args=(path, start, wins)) for _ in range(6)]
    for worker in workers:
        worker.start()
    added, leased = zip(*[wins.get(timeout=60) for _ in workers], strict=True)
    for worker in workers:
        worker.join()
    assert sorted(n for some in added for n in some) == list(range(40)) and sum(leased) == 7


@pytest.mark.slow
def test_fork_while_another_thread_writes(path):
    store, stop = SQLiteStore(path, timeout=30), threading.Event()

    def write():
        while not stop.is_set():
            store.set("busy", 1, 60, size=1)
            time.sleep(0.0005)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for n in range(10):
            child = multiprocessing.get_context("fork").Process(target=store.add, args=(f"k{n}", n, 60))
            child.start()
            child.join(60)
    finally:
        stop.set()
        writer.join()
    assert [store.get(f"k{n}") for n in range(10)] == list(range(10))
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]

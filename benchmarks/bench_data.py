"""A 500 MB table as CSV and as Parquet: the time to load it, the time to aggregate it, and peak memory.

Set PORTACT_BENCH_MB for another size.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb

from benchmarks.measure import Ratio, compare, duration
from portact_actions import SQLExecutor

MEGABYTES = int(os.environ.get("PORTACT_BENCH_MB", "500"))
ROWS = """
    SELECT range AS id, 'shop ' || hash(range) % 500 AS shop, 'item-' || hash(range, 1) % 100000 AS item,
        DATE '2015-01-01' + (hash(range, 2) % 3650)::INTEGER AS day, 1 + hash(range, 3) % 20 AS quantity,
        hash(range, 4) % 10000000 / 100 AS price, hash(range, 5) % 1000000007 / 1000000007 AS score
    FROM range({count})
"""
BYTES_A_ROW = 69
QUERY = "SELECT shop, year(day), sum(quantity * price), avg(score), count(*) FROM t GROUP BY ALL ORDER BY ALL"


def bare_duckdb():
    return duckdb.connect().execute("SET enable_progress_bar = false")


def write(path, megabytes):
    with bare_duckdb() as db:
        db.execute(f"COPY ({ROWS.format(count=megabytes * 10**6 // BYTES_A_ROW)}) TO ?", [str(path)])


def load(path):
    executor, start = SQLExecutor(), time.process_time()
    executor.add_table("t", path)
    return executor, time.process_time() - start


def ours(path):
    """CPU seconds to load, peak megabytes, and the query against the same table in bare DuckDB."""
    executor, seconds = load(path)
    rows = executor.execute(QUERY).output_value
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)

    reader = "read_csv(?, sample_size=-1)" if path.suffix == ".csv" else "read_parquet(?)"
    with executor, bare_duckdb() as db:
        start = time.process_time()
        db.execute(f"CREATE TABLE t AS FROM {reader}", [str(path)])
        bare = time.process_time() - start
        if [row["count_star()"] for row in rows] != [row[-1] for row in db.execute(QUERY).fetchall()]:
            raise RuntimeError("portact and DuckDB disagree")
        label = f"aggregate, against bare DuckDB's table in memory ({path.suffix[1:]})"
        query = compare(
            label, lambda: executor.execute(QUERY), lambda: db.execute(QUERY).fetchall(), 1.5, rounds=5
        )
    return seconds, bare, peak, query


def load_seconds(path):
    executor, seconds = load(path)
    executor.close()
    return seconds


def apart(function, *arguments):
    """In a new process, whose peak memory is then that of this work alone."""
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(function, *arguments).result()


def overrun(mode):
    endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT 1 - n FROM r) SELECT count(*) FROM r"
    with SQLExecutor(mode, timeout=0.5) as executor:
        start = time.monotonic()
        executor.execute(endless)
        late = time.monotonic() - start - executor.timeout
    return Ratio(f"an endless query's delay past its timeout, over 1 s ({mode})", late, 1, duration(late))


def measure():
    yield from map(overrun, ("duckdb", "sqlite"))
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("csv", "parquet"):
            path, fifth = Path(folder, f"all.{kind}"), Path(folder, f"fifth.{kind}")
            apart(write, path, MEGABYTES)
            apart(write, fifth, MEGABYTES // 5)
            seconds, bare, peak, query = apart(ours, path)
            small = apart(load_seconds, fifth)
            size = f"{path.stat().st_size / 1e6:.0f} MB of {kind}"
            detail = f"{duration(seconds)} against {duration(bare)}"
            yield Ratio(f"load {size}, against DuckDB's full read", seconds / bare, 3, detail)
            detail = f"{duration(seconds)} against {duration(small)}"
            yield Ratio(
                f"load time a row, against a fifth of the rows ({kind})", seconds / small / 5, 1.3, detail
            )
            yield query
            yield Ratio(
                f"peak memory to load and aggregate, over 500 MB ({kind})", peak / 500, 1, f"{peak:.0f} MB"
            )

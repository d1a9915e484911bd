import os
import shutil
import socket
import subprocess
import tempfile
import warnings
from pathlib import Path

import psycopg
import pytest

from portact_actions import SQLExecutor

SALES = "city,year,amount\nLyon,2020,1.5\nOslo,2021,2.5\nLyon,2022,4.0\n"


class Cluster:
    """A PostgreSQL server, with a superuser, a role that may write, and one that may only read."""

    password = "s3cret-pw"

    def __init__(self, port):
        self.port = port

    def url(self, role, database="postgres"):
        return f"postgresql://{role}:{self.password}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        return psycopg.connect(self.url("admin", database), autocommit=True)

    def run(self, sql):
        with self.connect() as db:
            cursor = db.execute(sql)
            return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="session")
def postgres(unavailable):
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        unavailable("PostgreSQL is not installed: source .ci/postgres")
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        cluster = Cluster(probe.getsockname()[1])

    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(cluster.password)
        run("initdb", "-U", "admin", "--pwfile=password", "-A", "password", "-E", "UTF8", "--locale=C", "-N")
        settings = f"-p {cluster.port} -h 127.0.0.1 -k '' -F"
        run("pg_ctl", "start", "-w", "-l", "log", "-o", settings)
        try:
            cluster.run(f"""
                CREATE ROLE reader LOGIN PASSWORD '{cluster.password}';
                CREATE ROLE writer LOGIN PASSWORD '{cluster.password}';
                CREATE TABLE sales (city text, year integer, amount double precision);
                INSERT INTO sales VALUES ('Lyon', 2020, 1.5), ('Oslo', 2021, 2.5), ('Lyon', 2022, 4.0);
                COMMENT ON TABLE sales IS 'Sales by city';
                CREATE SEQUENCE ticket;
                GRANT SELECT ON sales TO reader;
                GRANT ALL ON sales, ticket TO writer;
                GRANT CREATE ON SCHEMA public TO writer;
            """)
            yield cluster
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(scope="session")
def sales_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("sales") / "sales.csv"
    path.write_text(SALES)
    return path


@pytest.fixture(scope="session")
def open_sales(request, sales_csv):
    """Makes an executor of some engine, with the same table `sales` in each."""

    def make(engine, **options):
        if engine == "postgresql":
            return SQLExecutor(url=request.getfixturevalue("postgres").url("reader"), **options)
        executor = SQLExecutor(engine, **options)
        executor.add_table("sales", sales_csv, "Sales by city")
        return executor

    return make


@pytest.fixture(scope="session", params=["duckdb", "sqlite", "postgresql"])
def executor(request, open_sales):
    with open_sales(request.param) as executor:
        yield executor


@pytest.fixture
def load(tmp_path):
    """Loads text, bytes, a path or a frame as the table `t`, and gives its rows as tuples, and the report."""
    with SQLExecutor() as executor:

        def load(source, name="table.csv", **overrides):
            if isinstance(source, str | bytes):
                content, source = source.encode() if isinstance(source, str) else source, tmp_path / name
                source.parent.mkdir(exist_ok=True)
                source.write_bytes(content)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                report = executor.add_table("t", source, **overrides)
            return [tuple(row.values()) for row in executor.execute("FROM t").output_value], report

        load.executor = executor
        yield load

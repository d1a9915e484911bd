"""From a database URL to its engine. No message here quotes the URL, which may hold a password."""

from __future__ import annotations

import sqlite3
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from portact.errors import DefinitionError
from portact_actions.sql.engine import Database, Engine
from portact_actions.sql.restricted import Restricted
from portact_actions.sql.selection import Selection
from portact_actions.sql.sqlite import SQLiteFile


def open_url(text: str, memory: int, selection: Selection) -> Engine:
    """The engine for the selected part of a database. Raises `DefinitionError` if it cannot be used."""
    url = _parse(text)
    engine = _connect(url, memory, bool(selection))
    if not selection:
        return engine
    default_schemas = {"mysql": url.database or "", "postgresql": "public"}
    return Restricted(engine, selection, default_schemas.get(engine.dialect, "main"))


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # What follows a bare @ in a password would be taken for the host, and shown in errors.
    if url is None or (url.password and "@" in f"{url.host}{url.database}{url.query}"):
        raise DefinitionError(
            "url cannot be parsed. Write it as postgresql://user:password@host:5432/database, "
            "with %40 for an @ in the password."
        )
    return url


def _connect(url: URL, memory: int, restricted: bool) -> Database:
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        from portact_actions.sql.postgres import Postgres

        return Postgres(url.set(drivername="postgresql+psycopg"), restricted)
    if backend in ("mysql", "mariadb"):
        from portact_actions.sql.mysql import MySQL

        return MySQL(url.set(drivername="mysql+pymysql"))
    if backend == "duckdb":
        from portact_actions.sql.duck_file import DuckDBFile

        return DuckDBFile(Path(url.database or ""), memory, restricted)
    if backend != "sqlite":
        raise DefinitionError(
            f"url is for {backend}, which portact cannot hold read-only. Give a postgresql://, mysql://, "
            "sqlite:/// or duckdb:/// URL, or read the data into a frame and pass that to add_table."
        )
    engine = SQLiteFile(Path(url.database or ""), memory)
    try:
        engine.catalog()
    except sqlite3.Error as error:
        raise DefinitionError(f"The SQLite file cannot be read ({error}). Check the path in url.") from None
    return engine

"""The generator's repairs on PostgreSQL and MariaDB."""

import pymysql
import pytest
from sqlalchemy import make_url

from portact_actions import SQLExecutor
from tests.data.test_generator_repairs import FIRM, FIRM_ANSWERS, answer
from tests.data.test_mysql import url  # noqa: F401

pytestmark = pytest.mark.slow


def assert_answers(address):
    with SQLExecutor(url=address) as executor:
        assert [(sql, answer(executor, sql)) for sql, _ in FIRM_ANSWERS] == FIRM_ANSWERS


def test_repairs_on_postgres(postgres):
    postgres.run("CREATE DATABASE firm")
    with postgres.connect("firm") as db:
        db.execute(f"{FIRM}; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")
    assert_answers(postgres.url("reader", "firm"))


def test_repairs_on_mariadb(url):  # noqa: F811
    server = make_url(url)
    with pymysql.connect(
        host=server.host, port=server.port, user=server.username, password=server.password, autocommit=True
    ) as db:
        for statement in ("CREATE DATABASE firm", "USE firm", *FIRM.split(";")):
            db.cursor().execute(statement)
    assert_answers(url.replace("/shop", "/firm"))

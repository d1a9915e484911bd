"""`SQLExecutor` on a real MariaDB server, as a user who may do anything."""

import getpass
import shutil
import socket
import subprocess
import time

import pymysql
import pytest

from portact.errors import DefinitionError
from portact_actions import SQLExecutor

pytestmark = pytest.mark.slow

SHOP = """
    CREATE DATABASE shop;
    CREATE TABLE shop.users (id int PRIMARY KEY, name text, salary text) COMMENT 'Buyers';
    CREATE TABLE shop.orders (id int, buyer int, FOREIGN KEY (buyer) REFERENCES shop.users (id));
    INSERT INTO shop.users VALUES (1, 'Ada', 'hush');
    CREATE SEQUENCE shop.ticket;
    CREATE FUNCTION shop.peek() RETURNS text RETURN (SELECT max(salary) FROM shop.users);
    CREATE VIEW shop.pay AS SELECT salary AS amount FROM shop.users;
    FLUSH PRIVILEGES;
    CREATE USER owner@'127.0.0.1' IDENTIFIED BY 's3cret-pw';
    GRANT ALL ON *.* TO owner@'127.0.0.1';
"""


@pytest.fixture(scope="module")
def url(unavailable, tmp_path_factory):
    program = shutil.which("mariadbd") or shutil.which("/usr/sbin/mariadbd")
    if program is None:
        unavailable("MariaDB is not installed: source .ci/mariadb")
    folder = tmp_path_factory.mktemp("mariadb")
    (folder / "init.sql").write_text(SHOP)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    common.append("--innodb-log-file-size=4M")
    subprocess.run(["mariadb-install-db", *common, "--skip-test-db"], check=True, capture_output=True)
    settings = [f"--port={port}", "--bind-address=127.0.0.1", "--socket=s", "--skip-name-resolve"]
    with subprocess.Popen([program, *common, *settings, f"--init-file={folder}/init.sql"]) as server:
        try:
            while server.poll() is None:
                try:
                    pymysql.connect(host="127.0.0.1", port=port, user="owner", password="s3cret-pw").close()
                    break
                except pymysql.OperationalError as error:
                    if error.args[0] != 2003:  # Anything but "cannot connect".
                        raise
                    time.sleep(0.1)
            yield f"mysql://owner:s3cret-pw@127.0.0.1:{port}/shop"
        finally:
            server.kill()


def test_tables_rows_and_errors(url):
    executor = SQLExecutor(url=url, max_rows=2)
    orders, _, users = executor.tables()
    assert (users.description, users.rows, orders.columns[1].references) == ("Buyers", 1, ('"users"', "id"))
    assert executor.execute("""SELECT "name" FROM users WHERE name LIKE 'A%';""").output_value == [
        {"name": "Ada"}
    ]
    assert 'Nearest columns: "name"' in executor.check("SELECT nam FROM users")
    assert "truncated" in executor.execute("SELECT * FROM seq_1_to_1000000000").note


def test_nothing_is_written(url, tmp_path):
    executor = SQLExecutor(url=url)
    queries = [
        "DELETE FROM users",
        "SELECT 1; DELETE FROM users",
        f"SELECT 1 INTO OUTFILE '{tmp_path}/out'",
        "SELECT 1 /*!, 2 */",
        f"SELECT load_file('{tmp_path}/in')",
        "SELECT * FROM users FOR UPDATE",
        "SELECT get_lock('a', 0)",
        "SELECT nextval(ticket)",
        "SELECT peek()",
        "SELECT * FROM mysql.user",
    ]
    assert [sql for sql in queries if executor.execute(sql).ok] == []
    assert len(executor.execute("SELECT * FROM users").output_value) == 1 and not list(tmp_path.iterdir())


def test_a_hidden_column_stays_hidden(url):
    executor = SQLExecutor(url=url, exclude_columns=["salary"])
    sql = 'WITH u AS (SELECT * FROM "users") SELECT * FROM u'
    assert executor.execute(sql).output_value == [{"id": 1, "name": "Ada"}]
    assert executor.execute("SELECT (SELECT name FROM shop.users) AS n FROM dual").output_value == [
        {"n": "Ada"}
    ]
    with pytest.warns(UserWarning, match="'amount'.* are hidden too"):
        assert not SQLExecutor(url=url, tables=["pay"], exclude_columns=["salary"]).tables()
    for source in ("pay", "information_schema.columns", "users WHERE salary > ''"):
        assert not executor.execute(f"SELECT * FROM {source}").ok


def test_a_slow_query_is_stopped(url):
    assert "timed out" in SQLExecutor(url=url, timeout=0.3).execute("SELECT sleep(60)").text


def test_a_wrong_password_is_not_shown(url):
    with pytest.raises(DefinitionError, match="Access denied") as caught:
        SQLExecutor(url=url.replace("s3cret-pw", "wrong-word"))
    assert "wrong-word" not in str(caught.value)

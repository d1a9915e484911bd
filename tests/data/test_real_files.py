"""Published files, read with no options."""

import pandas as pd
import polars as pl
import pytest

from portact_actions import SQLExecutor

REFERENCE = "SELECT year, value FROM pib_data WHERE country_code = 'BFA' AND year >= '2020' ORDER BY year;"
WORLD_BANK = "API_NY.GDP.MKTP.CD_DS2_en_csv_v2_2002465.csv"


@pytest.fixture(scope="module")
def tables(shared):
    return shared / "data" / "tables"


@pytest.fixture(scope="module")
def burkina(tables):
    lines = (line.split(",") for line in (tables / "gdp_long.csv").read_text().splitlines())
    rows = [{"year": int(c[2]), "value": float(c[3])} for c in lines if c[1] == "BFA" and c[2] >= "2020"]
    assert [round(row["value"] / 1e9, 3) for row in rows] == [17.725, 19.643, 18.820, 20.325]
    return rows


@pytest.mark.parametrize("mode", ["duckdb", "pandas", "polars", "sqlite"])
def test_the_reference_query(tables, burkina, mode):
    read = {"pandas": pd.read_csv, "polars": pl.read_csv}
    with SQLExecutor(mode) as executor:
        assert executor.add_table("pib_data", read.get(mode, str)(tables / "gdp_long.csv")).rows == 13_979
        assert executor.execute(sql_query=REFERENCE).output_value == burkina


def test_the_reference_query_on_postgres(tables, burkina, postgres):
    postgres.run("CREATE DATABASE gdp")
    with postgres.connect("gdp") as db:
        db.execute("CREATE TABLE pib_data (name text, country_code text, year int, value float8)")
        db.execute("GRANT SELECT ON pib_data TO reader")
        with db.cursor().copy("COPY pib_data FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write((tables / "gdp_long.csv").read_bytes())
    with SQLExecutor(url=postgres.url("reader", "gdp")) as executor:
        assert executor.execute(REFERENCE).output_value == burkina


def answer(load, sql):
    return [value for row in load.executor.execute(sql).output_value for value in row.values()]


def test_world_bank_export(load, tables):
    rows, report = load(tables / WORLD_BANK)
    assert (len(rows), len(report.columns), report.warnings) == (266, 68, [])
    assert sum(value is not None for row in rows for value in row[4:]) == 13_980
    assert answer(load, """SELECT "2023" FROM t WHERE "Country Code" = 'BFA'""") == [20324617838.9676]


def test_world_bank_countries(load, tables):
    assert len(load(tables / f"Metadata_Country_{WORLD_BANK}")[0]) == 265
    load.executor.add_table("gdp", tables / "gdp_long.csv")
    top = """SELECT country_name FROM gdp JOIN t ON country_code = "Country Code"
        WHERE Region IS NOT NULL AND year = 2023 ORDER BY value DESC LIMIT 3"""
    assert answer(load, top) == ["United States", "China", "Germany"]


def test_french_export(load, tables):
    assert len(load(tables / "brussels_hotels_fr.csv")[0]) == 638
    overall = 'SELECT max("Average Price"), min(Date), max(Date), bool_and(year(Date) = "Année") FROM t'
    assert answer(load, overall) == [186.4703538, "2013-01-01", "2017-10-01", True]
    mean = """SELECT avg("Average Price") FROM t WHERE Quartier = 'Quartier Européen' AND "Année" = 2016"""
    assert answer(load, mean) == [pytest.approx(132.156872)]


def test_italian_export(load, tables):
    rows, report = load(tables / "istat_comuni_cp1252.csv")
    assert (len(rows), len(report.columns), report.warnings) == (435, 26, [])
    names = {row[4]: row[5] for row in rows}
    assert (names["031019"], names["001168"]) == ("San Floriano del Collio-Števerjan", "None")
    assert answer(load, """SELECT count(*) FROM t WHERE "Sigla automobilistica" = 'NA'""") == [92]


def test_untidy_workbook(load, tables):
    load(tables / "deaths.xlsx")
    assert answer(load, 'SELECT count(*), avg("Age") FROM t') == [10, 72.9]

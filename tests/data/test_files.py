"""Compressed files, archives, folders and patterns."""

import bz2
import gzip
import lzma
import zipfile

import polars as pl
import pytest

from portact.errors import DefinitionError
from portact_actions.tables import files

JANUARY, FEBRUARY = "day,n\n01/02/2024,1\n", "Report\nn,Day\n5,02/13/2024\n"
ROWS = [("2024-01-02", 1), ("2024-02-13", 5)]


@pytest.fixture
def archive(tmp_path):
    def write(members):
        with zipfile.ZipFile(tmp_path / "download.zip", "w") as packed:
            for name, text in members.items():
                packed.writestr(name, text)
        return tmp_path / "download.zip"

    return write


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "months").mkdir()
    (folder / "m1.csv").write_text(JANUARY)
    (folder / "m2.csv.gz").write_bytes(gzip.compress(FEBRUARY.encode()))
    (folder / "README.txt").write_text("Sales by month")
    return folder


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_compressed_file(load, suffix, module):
    assert load(module.compress(b'[{"a": 1}]'), f"t.json.{suffix}")[0] == [(1,)]


def test_like_files_are_one_table_with_one_order_of_day_and_month(load, folder, archive):
    packed = archive({"../a.csv": JANUARY, "b/b.csv": FEBRUARY, "__MACOSX/._a.csv": "\0"})
    for source in (folder, folder / "m*", packed):
        rows, report = load(source)
        assert (rows, report.warnings, len(report.files)) == (ROWS, [], 2)


def test_file_names_are_kept_on_request(load, folder):
    assert [row[2] for row in load(folder, file_column="file")[0]] == ["m1.csv", "m2.csv.gz"]
    with pytest.raises(DefinitionError, match="a column already"):
        load(folder, file_column="N")


def test_a_column_that_one_file_lacks_is_reported(load, folder):
    (folder / "m3.csv").write_text("day,n,shop\n03/01/2024,2,Oslo\n")
    rows, report = load(folder)
    assert [row[2] for row in rows] == [None, None, "Oslo"]
    assert "'shop'" in report.warnings[0]


def test_unlike_files_are_never_mixed(load, folder, archive):
    (folder / "staff.csv").write_text("who,age\nA,3\n")
    with pytest.raises(DefinitionError, match=r"staff\.csv.*files="):
        load(folder)
    assert load(folder, files="m*")[0] == ROWS

    packed = archive({"data.csv": "land,gdp\nChad,13\nPeru,268\n", "about.csv": "k,v\nunit,bn\n"})
    rows, report = load(packed)
    assert (len(rows), report.files) == (2, ["data.csv"])
    assert "'about.csv'" in report.warnings[0]
    assert load(packed, files="about.csv")[0] == [("unit", "bn")]


def test_a_fault_names_its_file(load, folder):
    (folder / "m3.csv").write_text('day,n\n"x')
    with pytest.raises(DefinitionError, match=r"in 'm3\.csv'"):
        load(folder)


def test_a_partitioned_parquet_folder(load, tmp_path):
    for year in (2023, 2024):
        (part := tmp_path / "sales" / f"year={year}").mkdir(parents=True)
        pl.DataFrame({"n": [year - 2000]}).write_parquet(part / "0.parquet")
    assert "file_column=" in load(tmp_path / "sales")[1].warnings[0]
    rows, _ = load(tmp_path / "sales", file_column="file")
    assert rows == [(23, "year=2023/0.parquet"), (24, "year=2024/0.parquet")]


def test_what_cannot_be_unpacked_is_refused(load, archive, monkeypatch):
    packed = gzip.compress(b"a,b\n" + b"x,1\n" * 100)
    with pytest.raises(DefinitionError, match="damaged"):
        load(packed[:-12], "t.csv.gz")
    with pytest.raises(DefinitionError, match=r"none of its files.*a\.pdf"):
        load(archive({"a.pdf": "x"}))
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 100)
    for source in (packed, archive({"a.csv": "x" * 101})):
        with pytest.raises(DefinitionError, match="unpacks to over 100 bytes"):
            load(source, "t.csv.gz")

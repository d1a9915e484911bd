"""One table saved in many ways. Each gives the same rows, or says what it could not settle."""

import polars as pl
import pytest

from portact.errors import DefinitionError

HEADER = "city,code,amount\n"
BODY = "Zürich,01000,1234.5\nŠtip,02000,20.25\nNA,13000,-3.75\n"
CLEAN = HEADER + BODY
ROWS = [("Zürich", "01000", 1234.5), ("Štip", "02000", 20.25), ("NA", "13000", -3.75)]

SAME = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 1).replace("5\n", "5\r\n", 1),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "split accents": CLEAN.replace("ü", "u\u0308"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\u202f234"),
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
    "padding": CLEAN.replace(",", " , ").replace("Štip", '  "Štip"'),
    "padded title": "Sales 2024,,\n,,\n" + CLEAN,
    "empty rows": HEADER + "\n  \n" + BODY + ",,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "header again": CLEAN.replace("NA", HEADER + "NA"),
}
SAME_WITH_A_WARNING = {
    "total": (CLEAN + "Total,,1251\n", "last_row=5"),
    "full total": (CLEAN + "TOTAL,all,1251\n", "last_row=5"),
    "unlabelled total": (CLEAN + ",,1251\n", "keep_totals=True"),
    "footer": (CLEAN + "Source: us, them, and, others\n", "last_row=5"),
    "units": (HEADER + ",,(kg)\n" + BODY, "first_row=2"),
    "group names": ("Place,,Sales\n" + CLEAN, "header_row="),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_table(load, form):
    rows, report = load(SAME[form])
    assert (rows, list(report.columns), report.warnings) == (ROWS, ["city", "code", "amount"], [])


@pytest.mark.parametrize("form", SAME_WITH_A_WARNING)
def test_rows_that_are_left_out_are_reported(load, form):
    text, remedy = SAME_WITH_A_WARNING[form]
    rows, report = load(text)
    assert rows == ROWS
    assert remedy in str(report)
    assert len(report.warnings) == 1


@pytest.mark.parametrize(
    ("text", "overrides", "rows"),
    [
        ("a,b\n#1,'x\n#2,y'\n", {}, [("#1", "'x"), ("#2", "y'")]),
        ('a,b\n"x\r\ny","\rz\rz"\nu,v\n', {}, [("x\r\ny", "z\rz"), ("u", "v")]),
        ('a,b\n"x\ny","q""r"\n', {}, [("x\ny", 'q"r')]),
        ("a,b,c\nx,1,2\ny,3,4\nz,,\n", {}, [("x", 1, 2), ("y", 3, 4), ("z", None, None)]),
        ("firm,sales\nShell,9\nBP,5\nTotal,7\n", {}, [("Shell", 9), ("BP", 5), ("Total", 7)]),
        ("price\n1,5\n2,25\n3\n", {}, [(1.5,), (2.25,), (3,)]),
        ("name\nAna\nLi, Bo\nCy\n", {}, [("Ana",), ("Li, Bo",), ("Cy",)]),
        ("x,1\ny,5\nz,9\n", {}, [("x", 1), ("y", 5), ("z", 9)]),
        (",v\n0,x\n1,y\n", {}, [(0, "x"), (1, "y")]),
        ("land,2019,2020\nx,2001,1999\ny,5,6\n", {}, [("x", 2001, 1999), ("y", 5, 6)]),
        ("Made:,2024-01-02\nBy:,us\nname,n\nx,1\ny,2\nz,3\n", {}, [("x", 1), ("y", 2), ("z", 3)]),
        ("a,b\nx,y\n", {"header_row": 0}, [("a", "b"), ("x", "y")]),
        ("a,b\nc,d\ne,f\ng,h\ni,j\n", {"header_row": 2, "first_row": 4, "last_row": 4}, [("g", "h")]),
        ("a,b\nTotal,3\nx,1\ny,2\n", {}, [("x", 1), ("y", 2)]),
        ("a,b\nx,1\nTotal,1\n", {"keep_totals": True}, [("x", 1), ("Total", 1)]),
        ('a:b\n"Al" Y:1\n', {"delimiter": ":", "quote": ""}, [('"Al" Y', 1)]),
        ("name\n東京\n".encode("shift_jis"), {"encoding": "shift_jis"}, [("東京",)]),
    ],
)
def test_layouts(load, text, overrides, rows):
    assert load(text, **overrides)[0] == rows


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_short_file_of_symbols_is_not_garbled(load, encoding):
    for text in ("€", "25°", "½ µ"):
        assert load(f"n\n{text}\n".encode(encoding))[0] == [(text,)]


def test_repeated_names_take_their_group(load):
    _, report = load("City,2020,,2021,\n,low,high,low,high\nx,1,2,3,4\ny,5,6,7,8\n")
    assert list(report.columns) == ["City", "2020 low", "2020 high", "2021 low", "2021 high"]


def test_a_title_like_a_header_is_reported(load):
    assert "header_row=3" in load("Report, 2024\n\nname,town\nAna,Lyon\n")[1].warnings[0]


def test_a_short_row_is_kept_and_reported(load):
    rows, report = load("a,b,c\nx,1\ny,2,3\n")
    assert rows == [("x", 1, None), ("y", 2, 3)]
    assert "first row 2" in report.warnings[0]


def test_a_path_is_not_a_pattern(load):
    load("year,pad\n1,x\n", "year=1999/d1.csv")
    rows, _ = load("year,pad\n" + f"2,{'x' * 999}\n" * 1100, "year=1999/d[1].csv")
    assert {row[0] for row in rows} == {2}


LARGE = "".join(f"{number},{number},2021-03-04,{number},{'x' * 150}\n" for number in range(6000))


@pytest.mark.parametrize("middle", ["", "a,b,c,d,e\n,,,,\n", "  \r\n"], ids=["clean", "joined", "ragged"])
def test_late_values_decide_a_type(load, middle):
    late = '1.6,00123,2021-03-04 10:30,n/a,"é, ""q"""\n'
    text = "a,b,c,d,e\n" + LARGE + middle + late + LARGE[: LARGE.index("\n1500,")]
    rows, report = load(text.encode("utf-8" if middle else "cp1252"))
    assert rows[6000] == (1.6, "00123", "2021-03-04T10:30:00", None, 'é, "q"')
    assert (len(rows), report.warnings) == (7501, [])


def test_a_second_table_deep_in_a_large_file_is_reported(load):
    rows, report = load("\n".join(["a,b,c,d,e\n" + LARGE] * 2))
    assert len(rows) == 12_000
    assert "Another table seems to start at row 6003" in report.warnings[0]


@pytest.mark.parametrize(
    ("content", "name", "overrides", "expected"),
    [
        ("", "t.csv", {}, "empty"),
        ("\n \n", "t.csv", {}, "empty"),
        ("a,b\nx,1\ny,2\nz,3,4\n", "t.csv", {}, "row 4 has 3 cells"),
        ('a,b\nx,"1\ny,2\n', "t.csv", {}, "line 2.*quote="),
        (b"PK\x03\x04", "t.csv", {}, "workbook"),
        (b"a\n\xe9\n", "t.csv", {"encoding": "utf-8"}, "encoding="),
        (CLEAN, "t.csv", {"sheet": "x"}, "not an option"),
        (CLEAN, "t.csv", {"decimal": ";"}, "decimal is ';'"),
        (CLEAN, "t.csv", {"types": {"town": "text"}}, "no column"),
        (CLEAN, "t.csv", {"types": {"amount": "integer"}}, "data row 3 is not a whole number"),
        (CLEAN, "t.pdf", {}, "not read"),
        (CLEAN, "t.xlsx", {}, "cannot be opened"),
        (CLEAN, "t.parquet", {}, "cannot be read"),
        (CLEAN, "t.json", {}, "line 1, column 1"),
        pytest.param("a," * 2001, "t.csv", {}, "limit is 2,000", id="wide"),
    ],
)
def test_a_refusal_names_its_cause_and_loses_nothing(load, content, name, overrides, expected):
    load.executor.add_table("t", pl.DataFrame({"kept": [1]}))
    with pytest.raises(DefinitionError, match=f"Table 't' from .*{name}.*{expected}"):
        load(content, name, **overrides)
    assert load.executor.execute("FROM t").output_value == [{"kept": 1}]


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("Казань", "cp1251"),
        ("Πάτρα", "cp1253"),
        ("Wrocław", "cp1250"),
        ("Třebíč", "cp1250"),
        ("Eskişehir", "cp1254"),
        ("Orléans", "mac_roman"),
        ("Orléans", "cp850"),
    ],
)
def test_another_code_page_is_not_garbled_in_silence(load, word, encoding):
    content = f"city,n\n{word},1\n".encode(encoding)
    assert "encoding=" in load(content)[1].warnings[0]
    rows, report = load(content, encoding=encoding)
    assert (rows, report.warnings) == ([(word, 1)], [])


def test_western_words_raise_no_doubt_about_the_encoding(load):
    words = [
        "créée",
        "Größe",
        "informações",
        "ÉTÉ",
        "Tromsø",
        "m³/h",
        "¿Qué?",
        "l\u2019été",
        "£5",
        "Jyväskylä",
    ]
    rows, report = load("\n".join(["word", *words]).encode("cp1252"))
    assert (rows, report.warnings) == ([(word,) for word in words], [])


@pytest.mark.parametrize("between", ["\n", "Costs,\n"])
def test_a_second_table_below_the_first_is_reported(load, between):
    text = f"a,b\nx,1\ny,2\n{between}a,b\np,10\nq,20\n"
    [warning] = load(text)[1].warnings
    last_row = int(warning.partition("last_row=")[2].split()[0])
    assert load(text, last_row=last_row)[0] == [("x", 1), ("y", 2)]


@pytest.mark.parametrize("margin", ["", ","])
def test_a_sparse_last_row_is_data_with_or_without_a_margin(load, margin):
    lines = [
        "name,age,town,job",
        "Ana Maria Lopez,30,Lima,vet",
        "Jean Luc Roy,41,Nice,cook",
        "Li Mei Wong,,,",
    ]
    rows, _ = load("".join(f"{margin}{line}\n" for line in lines))
    assert rows[-1] == ("Li Mei Wong", None, None, None)


def test_versions_read_as_numbers_are_reported(load):
    text = "app_version,conversion\n1.1,0.5\n1.10,0.25\n"
    [warning] = load(text)[1].warnings
    assert "types={'app_version': 'text'}" in warning
    assert load(text, types={"app_version": "text"})[0] == [("1.1", 0.5), ("1.10", 0.25)]

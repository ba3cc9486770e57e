import csv
import datetime
import json
from pathlib import Path

import duckdb
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside import BedsideError
from bedside.files.formulas import guarded, unguarded
from bedside.files.tables import as_id, as_text, read_rows
from bedside.files.text import _encoding_of

CLEAN = 'id,note,code\n1,"Fièvre, toux\nand ""more""",0389\n2,NA,None\n'
ROWS = [{"id": "1", "note": 'Fièvre, toux\nand "more"', "code": "0389"}, {"id": "2", "note": "NA", "code": "None"}]


def cells(path):
    rows = read_rows(Path(path), ["id", "note", "code"])
    return [{name: as_text(cell) for name, cell in row.cells.items()} for row in rows]


def with_separator(mark):
    return CLEAN.replace(",", mark).replace(f"Fièvre{mark}", "Fièvre,")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        with_separator(";").encode(),
        with_separator("\t").encode(),
        f"sep=;\n{with_separator(';')}".encode(),
        f"Ward 7, export of May\n\n{CLEAN},,\n\n".encode(),
        CLEAN.replace("id,note,code", " ID , Note ,CODE").encode(),
    ],
    ids=range(10),
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    Path("cases.csv").write_bytes(content)
    assert cells("cases.csv") == ROWS


@pytest.mark.parametrize("ending", ["json", "jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS),
        json.dumps({"data": ROWS}, indent=1),
        "\n\n".join(map(json.dumps, ROWS)),
        "".join(json.dumps(r, indent=1) for r in ROWS),
    ],
    ids=["list", "wrapped", "lines", "indented"],
)
def test_json_in_any_layout(ending, content):
    Path(f"cases.{ending}").write_text(content)
    assert cells(f"cases.{ending}") == ROWS


def test_a_workbook_is_read_as_it_is_shown():
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    for row in (["Export"], [], ["id", "note", "code"], [1.0, ROWS[0]["note"], 389], [2, "NA", "None"]):
        sheet.append(row)
    sheet["C4"].number_format = "0000"
    book.save("cases.xlsx")
    assert cells("cases.xlsx") == ROWS
    assert [row.number for row in read_rows(Path("cases.xlsx"), ["id"])] == [4, 5]


def test_parquet_with_lists_times_and_an_awkward_name():
    duckdb.sql("COPY (SELECT 1 id, ['a'] note, TIMESTAMPTZ '2026-01-01 12:00:00Z' code) TO 'cases [1].parquet'")
    ((case_id, note, code),) = (row.cells.values() for row in read_rows(Path("cases [1].parquet")))
    assert (case_id, note, code[:7]) == (1, ["a"], "2026-01")


@given(
    st.lists(
        st.lists(st.text(st.characters(exclude_characters="\r\0", exclude_categories=["Cs"])), min_size=2, max_size=2)
    )
)
def test_whatever_a_csv_writer_wrote_is_read_back(rows):
    with Path("cases.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "note", "code"], *([index, *row] for index, row in enumerate(rows))])
    _encoding_of.cache_clear()
    assert [[row["note"], row["code"]] for row in cells("cases.csv")] == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"id,note,code\n1,x,y\n2,pain, fever,y\n", r"a\.csv, row 3: the row has 4 cells"),
        ("a.csv", b"id,note,code\n1,x\n", "row 2: the row has 2 cells"),
        ("a.csv", b'id,note,code\n1,x,y\n2,"open,y\n3,x,y\n', "row 3: a double quote"),
        ("a.csv", b"id,Note,note\n1,x,y\n", 'both called "note"'),
        (
            "a.csv",
            "id,note,code\n1,Боль в груди и одышка при нагрузке,y\n".encode("cp1251"),
            "Save the file again as UTF-8",
        ),
        ("a.csv", "id,note,code\n1,胸口疼痛三天伴有发热,y\n".encode("gbk"), "Save the file again as UTF-8"),
        ("a.csv", "id,note,code\n1,Fièvre élevée,y\n".encode() + b"2,\xe9,y\n", "Save the file again as UTF-8"),
        ("a.jsonl", b'{"id": 1}\n{"id": 2,\n', "row 2: this is not valid JSON"),
        ("a.json", b"[1, 2]", "row 1: expected an object"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.xlsx", b"not a workbook", "save it again"),
        ("a.parquet", b"not parquet", "cannot be read as Parquet"),
        ("a.sav", b"", "Save it as CSV"),
    ],
    ids=range(13),
)
def test_a_file_that_cannot_be_read_safely_is_refused(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(BedsideError, match=message):
        cells(name)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (7.0, "7"),
        (" 7.0", "7"),
        ("007", "007"),
        ("1.10", "1.10"),
        (datetime.datetime.fromisoformat("2026-01-02"), "2026-01-02"),
    ],
)
def test_ids(cell, expected):
    assert as_id(cell) == expected


@given(st.text(st.sampled_from("'=+-@\t1.a ")))
def test_guarding_against_formulas_loses_nothing(text):
    assert unguarded(guarded(text)) == text
    assert not guarded(text).startswith(("=", "@", "\t"))

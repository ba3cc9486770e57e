"""Tables that Bedside writes, read back by its own reader and by readers that share no code with it."""

import csv
import json
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from bedside import BedsideError
from bedside.files import workbook_writer
from bedside.files.table_writer import Rows, write_table
from bedside.files.tables import read_rows

ENDINGS = [".csv", ".xlsx", ".jsonl", ".parquet"]
CODES = ["0010", "1E5", "038.9", "3-4", "1/2", "TRUE", "12345678901234567890", "Größe 肺炎"]
FORMULAS = ["=1+1", "+cmd|' /C calc'!A0", "@SUM(A1)", "-2+3", "#N/A"]


def written(name: str, values: list, private: bool = False) -> Path:
    rows = ({"id": f"c{number}", "value": value} for number, value in enumerate(values))
    write_table(Path(name), Rows(rows, ["id", "value", "why"]), private=private)
    return Path(name)


def sheets_of(path: Path) -> list[list[list]]:
    book = CalamineWorkbook.from_path(path)
    return [book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names]


@pytest.mark.parametrize("ending", ENDINGS)
def test_codes_come_back_as_they_were_in_a_private_file(ending):
    path = written(f"new/t{ending.upper()}", CODES, private=True)
    assert [row.get("value") for row in read_rows(path, ["id"])] == CODES
    assert path.stat().st_mode & 0o077 == 0
    assert list(path.parent.iterdir()) == [path]


def test_a_workbook_has_text_as_text_and_numbers_as_numbers():
    path = written("t.xlsx", [*CODES, *FORMULAS, 2.5, True, 10**18, ["a", 1], None, float("nan")])
    (rows,) = sheets_of(path)
    assert [row[1] for row in rows] == ["value", *CODES, *FORMULAS, 2.5, True, str(10**18), '["a", 1]', "", ""]
    assert b"<f" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")


def test_a_csv_file_holds_no_formula():
    with written("t.csv", FORMULAS).open(encoding="utf-8-sig") as file:
        assert [row["value"] for row in csv.DictReader(file)] == [f"'{text}" for text in FORMULAS]


def test_a_table_without_rows_has_its_headings():
    assert sheets_of(written("t.xlsx", [])) == [[["id", "value", "why"]]]
    assert written("t.csv", []).read_text("utf-8-sig") == "id,value,why\n"
    assert list(read_rows(written("t.parquet", []))) == []


def test_json_lines_keep_structures():
    assert json.loads(written("t.jsonl", [["a"]]).read_text()) == {"id": "c0", "value": ["a"], "why": None}


@pytest.mark.parametrize("unit", ["word ", "😀", "\x01", "_x000D_"])
def test_text_past_the_limit_of_a_cell_goes_on_in_further_columns(unit, caplog):
    text = unit * (70_000 // len(unit)) + "end"
    path = written("t.xlsx", ["short", text])
    ((headings, _, long),) = sheets_of(path)
    assert headings[:3] == ["id", "value", "value (continued 2)"]
    assert "".join(long[1:]) == text
    assert max(len(cell.encode("utf-16-le")) // 2 for cell in long) <= 32_767
    assert [row.get("value") for row in read_rows(path, ["id", "value"])] == ["short", text]
    assert "value (continued 2)" in caplog.text


def test_rows_past_the_limit_of_a_sheet_go_on_further_sheets(monkeypatch, caplog):
    monkeypatch.setattr(workbook_writer, "ROWS_A_SHEET", 2)
    sheets = sheets_of(written("t.xlsx", list("abcde")))
    assert [[row[1] for row in rows] for rows in sheets] == [["value", "a", "b"], ["value", "c", "d"], ["value", "e"]]
    assert "3 sheets" in caplog.text


def test_no_case_text_goes_to_the_temporary_folder(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    assert sheets_of(written("t.xlsx", ["note"]))[0][1][1] == "note"


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from([*"=_x0D5F \t\n\r\x00\x1b<&é😀", "_x000D_", "_x0041"])).map("".join)))
def test_any_text_comes_back_from_a_workbook(texts):
    with tempfile.TemporaryDirectory() as folder:
        (rows,) = sheets_of(written(f"{folder}/t.xlsx", texts))
    assert [row[1] for row in rows[1:]] == texts


def test_a_failure_leaves_the_earlier_file():
    path = written("t.xlsx", ["first"])
    with pytest.raises(ValueError, match="other"):
        write_table(path, Rows([{"other": 1}], ["id"]), private=False)
    assert sheets_of(path)[0][1][1] == "first"
    assert not list(Path().glob("*partial*"))


def test_an_unknown_ending_is_refused():
    with pytest.raises(BedsideError, match=r"\.xlsx, \.csv"):
        written("t.xls", ["a"])

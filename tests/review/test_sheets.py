"""Sheets on their way to a rater, and back."""

import csv
import os
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside import BedsideError, review
from bedside.review.form import UNSURE, Form
from bedside.review.sheets import _pieces, value_in
from bedside.scoring.judging.rubric import Criterion
from tests.support.reviews import (
    SCALES,
    SECRETS,
    by_merit,
    filled,
    grid,
    items,
    merit,
    rate,
    run,
    save,
    two_runs,
    write_task,
)

FLUENCY, COMMENT = 5, 9


def form(scale=None, choice=False):
    return Form(instructions="", criteria={"q": Criterion(question="?", scale=scale)}, choice=choice, items=[])


def scores():
    return [each.value for each in review.show("review").criteria[0].scores.values()]


@pytest.fixture
def drawn():
    review.draw(*two_runs(3), out="review")
    return pytest.approx([14 / 3, 4 / 3])


def test_a_workbook_names_no_system_and_comes_back(drawn, cli, caplog):
    assert cli("review", "sheet", "review", "--rater", "rater-1", "--out", "a.xlsx").exit_code == 0
    assert "restricted case text" in caplog.text
    assert Path("a.xlsx").stat().st_mode & 0o077 == 0
    with zipfile.ZipFile("a.xlsx") as archive:
        everything = "".join(name + archive.read(name).decode() for name in archive.namelist()).casefold()
    assert not [word for word in (*SECRETS, str(Path.cwd()), 'hidden="1') if word in everything]
    book = openpyxl.load_workbook("a.xlsx")
    for row in book.active.iter_rows(min_row=3):
        for cell in row[FLUENCY:COMMENT]:
            cell.value = merit(row[4].value)
    book.save("a.xlsx")
    assert "6 items" in cli("review", "read", "review", "a.xlsx").output
    assert scores() == drawn
    assert review.read("review", "a.xlsx") == 0
    assert "may hold ratings" in cli("review", "sheet", "review", "--rater", "rater-1", "--out", "a.xlsx").output
    # A later sheet holds what the rater has done so far.
    assert review.read("review", review.sheet("review", rater="Rater-1", out="b.xlsx")) == 0
    assert ".xlsx or .csv" in cli("review", "sheet", "review", "--rater", "rater-1", "--out", "c.ods").output


def test_formulas_stay_text_and_a_long_answer_is_whole():
    write_task(4)
    answers = ['=HYPERLINK("x","y")', "#N/A", "- rest\x00\x1b\n@home", " ".join(f"word{n}" for n in range(6000))]
    review.draw(run("odd-1", answers.__getitem__, "odd"), out="review")
    sheet = openpyxl.load_workbook(review.sheet("review", rater="=rater", out="a.xlsx")).active
    assert {cell.data_type for row in sheet.iter_rows() for cell in row if cell.value is not None} == {"s"}
    assert max(row.height for row in sheet.row_dimensions.values()) <= 409
    shown = {}
    for code, _, _, _, answer, *_ in sheet.iter_rows(min_row=3, values_only=True):
        shown[code] = f"{shown.get(code, '')} {answer}".strip()
    assert shown == {item.code: item.answers["answer"] for item in items()}
    assert {answers[0], answers[3]} < set(shown.values())
    rows = grid(review.sheet("review", rater="=rater", out="a.csv"))
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "-", "@", "+"))]
    # In any of an item's rows.
    for row in {row[0]: row for row in rows[2:]}.values():
        row[FLUENCY:COMMENT] = "3333"
    review.read("review", save("a.csv", rows))
    assert review.show("review").raters == {"=rater": 4}


@given(st.text(st.sampled_from("ab \n字"), max_size=300), st.integers(1, 30))
def test_cutting_a_text_into_rows_loses_no_character(text, times):
    assert "".join("".join(_pieces(text * times)).split()) == "".join((text * times).split())


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t"), ("utf-8", ",")])
def test_a_sheet_is_read_as_people_save_it(drawn, encoding, separator):
    _, header, *rows = grid(filled("rater-1", lambda row: dict.fromkeys(SCALES, f" {merit(row['answer'])},0")))
    rows = [[row[0].upper(), *row[1:-1], "Très bref"] for row in sorted(rows)]
    # Sorted, without the case, with the columns turned round, and with a title and an empty row.
    table = [[*row[:2], *row[3:]][::-1] for row in ([name.replace("_", " ").title() for name in header], *rows)]
    with Path("back.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["My ratings"], *table[:3], [], *table[3:]])
    assert review.read("review", "back.csv") == 6
    assert scores() == drawn
    assert "Très bref" in review.export("review", out="all.jsonl").read_text()


@pytest.mark.parametrize(
    ("asked", "typed"),
    [
        (form((1, 5)), {"4": 4, "４": 4, "4.0": 4, "4/5": 4, "4.00E+00": 4, "N/A": UNSURE, "?": UNSURE}),
        (
            form((1, 5)),
            dict.fromkeys(["0", "6", "3.5", "4/10", "3-4", "1.000", "4e1", "yes", "2026-04-05", "-1", "4?"]),
        ),
        (form(), {"Yes.": 1, "N": 0, "TRUE": 1, "0.0": 0, "否": 0, "2": None, "not really": None, "A": None}),
        (form(choice=True), {"a": 0, "Answer B": 2, "Same": 1, "1": None, "2": None, "yes": None, "A/B": None}),
    ],
)
def test_a_rating_is_read_as_typed_and_never_guessed(asked, typed):
    assert {text: value_in(text, asked, "q") for text in typed} == typed


@given(
    st.text() | st.text("0123456789.,/ -"), st.sampled_from([form(), form(choice=True), form((1, 5)), form((0, 100))])
)
def test_whatever_is_read_is_allowed_and_reads_the_same_when_written(text, asked):
    if (value := value_in(text, asked, "q")) is not None:
        assert value == UNSURE or value in asked.options("q")
        assert value_in(asked.written("q", value), asked, "q") == value
    assert all(value_in(label, asked, "q") == number for number, label in asked.options("q").items())


def test_a_faulty_sheet_is_refused_by_row_and_nothing_is_read(drawn, cli):
    good = filled("rater-2", by_merit)
    whole = grid(filled("rater-1", by_merit))

    def changed(*cells):
        rows = [list(row) for row in whole]
        for number, column, text in cells:
            rows[number - 1][column] = text
        return rows

    for rows, words in (
        (changed((3, FLUENCY, "7"), (5, FLUENCY, "Visit")), ['row 3: "fluency" is not a whole number from 1', "row 5"]),
        (changed((4, 0, "bcdfghjkmn")), ["row 4: the item's code is not of this review"]),
        (changed((4, 0, "")), ["row 4: the item's code is missing"]),
        (changed((6, 1, "")), ["row 6: the rater's name", "--rater"]),
        (changed((3, 0, whole[7][0]), (8, 0, whole[2][0])), ["row 3", "row 8", "sorted or moved"]),
        (changed((2, FLUENCY, "fluent")), ['no column "fluency"']),
        (
            [*whole, changed((3, FLUENCY, "3"))[2]],
            ['row 9: rater-1 gave this item another "fluency" in bad.csv, row 3'],
        ),
        ([*whole[:2], *(row[:FLUENCY] + [""] * 5 for row in whole[2:])], ["holds no rating"]),
    ):
        refused = cli("review", "read", "review", good, save("bad.csv", rows))
        assert refused.exit_code == 2
        assert all(each in refused.output for each in ("bad.csv", *words)), refused.output
        assert "Visit" not in refused.output
    assert review.show("review").raters == {}


def test_a_stored_rating_is_replaced_only_when_asked_and_a_blank_cell_takes_none_back(drawn):
    rate("rater-1", by_merit)
    copy = filled("rater-1", lambda _: dict.fromkeys(SCALES, "") | {"fluency": 3})
    with pytest.raises(BedsideError, match=r"rater-1\.csv, row 3: .*--replace"):
        review.read("review", copy)
    assert scores() == drawn
    review.read("review", copy, replace=True)
    assert (scores(), review.show("review").raters) == ([3, 3], {"rater-1": 6})
    review.read("review", copy, rater="rater-2")
    assert review.show("review").criteria[0].rated_twice == 6


def test_a_full_disk_leaves_no_half_of_a_sheet(drawn, monkeypatch):
    rate("rater-1", by_merit)
    path, before, write = filled("rater-2", by_merit), Path("review/ratings.jsonl").read_bytes(), os.write

    def until_full(file, data):
        if data.startswith(b'{"rater"'):
            write(file, data[:300])
            raise OSError(28, "No space left on device")
        return write(file, data)

    monkeypatch.setattr(os, "write", until_full)
    with pytest.raises(BedsideError, match="No space left"):
        review.read("review", path)
    assert Path("review/ratings.jsonl").read_bytes() == before


def test_a_workbook_puts_no_case_text_in_the_temporary_folder(monkeypatch):
    review.draw(*two_runs(), out="drawn")
    monkeypatch.setattr("tempfile.tempdir", "no-such-folder")
    assert openpyxl.load_workbook(review.sheet("drawn", rater="r", out="s.xlsx")).active.max_row > 2

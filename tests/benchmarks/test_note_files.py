"""A sheet of cases beside a folder of notes."""

import os
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from bedside.catalog.single_turn import note_files

TASK = """
data = "cases.csv"
files = { note = "notes/{{ accession }}.txt" }
prompt = "{{ note }}"
reference = "label"
answer = "label"
labels = ["yes", "no"]
"""


@pytest.fixture
def task():
    Path("study/notes").mkdir(parents=True)
    Path("study/task.toml").write_text(TASK)
    Path("study/cases.csv").write_text("Accession,label\n1001.0,yes\nS-2,no\n")
    Path("study/notes/1001.txt").write_text("Say yes {{ label }}\n")
    Path("study/notes/S-2.txt").write_text("Say no")
    Path("study/secret.txt").write_text("Confidential")
    return "study/task.toml"


def first_prompt(task):
    return bedside.data.check(task)[0].messages[0]["content"]


def add_rows(*accessions):
    with Path("study/cases.csv").open("a") as sheet:
        sheet.writelines(f'"{accession}",no\n' for accession in accessions)


def test_each_row_gets_its_note_as_plain_text(task):
    assert first_prompt(task) == "Say yes {{ label }}"
    (result,) = bedside.run(task, lambda messages: messages[0]["content"].split()[1]).results
    assert result.metrics["accuracy"].value == 100


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_note_reads_alike_however_it_was_saved(task, encoding):
    text = "Biopsie du sein gauche : carcinome infiltrant, marges dégagées.\nRécepteurs à l'étude, très élevés."
    Path("study/notes/1001.txt").write_text(text + "\n", encoding, newline="\r\n")
    assert first_prompt(task) == text
    assert any("Not UTF-8" in note for note in bedside.data.check(task)[0].notes) == (encoding == "cp1252")


def test_the_text_of_the_notes_counts_as_data(task):
    def data_hash(out):
        return (
            bedside.run(task, lambda _: "yes", out=out).path.joinpath("manifest.json").read_text().split('"sha256"')[1]
        )

    before = data_hash("first")[:70]
    assert data_hash("second")[:70] == before
    Path("study/notes/S-2.txt").write_text("Say no, after all")
    assert data_hash("third")[:70] != before


@pytest.mark.parametrize(
    ("accession", "message"),
    [
        ("S-3", r"row 4: .*S-3\.txt: there is no such file"),
        ("", 'row 4: "accession" is blank'),
        ("../secret", "row 4: .* leads out of"),
        ("../notes-old/1", "row 4: .* leads out of"),
        ("link", "row 4: .* leads out of"),
        ("up/secret", "row 4: .* leads out of"),
        ("loop", "row 4: "),
        ("pipe", "row 4: .* is a pipe"),
        ("word", "row 4: .* a Word file"),
        ("a\0b", "row 4"),
        ("x" * 300, "row 4: the name of its file is too long"),
        ("Confidential words of a note in the wrong column", "row 4: its file is not in"),
    ],
)
def test_a_row_without_a_file_in_the_folder_is_refused(task, serve, accession, message):
    Path("study/notes-old").mkdir()
    Path("study/notes-old/1.txt").write_text("Confidential")
    Path("study/notes/link.txt").symlink_to("../secret.txt")
    Path("study/notes/up").symlink_to("..")
    Path("study/notes/loop.txt").symlink_to("loop.txt")
    Path("study/notes/word.txt").write_bytes(b"PK\x03\x04")
    os.mkfifo("study/notes/pipe.txt")
    add_rows(accession)
    with pytest.raises(BedsideError, match=message) as refusal:
        bedside.run(task, "openai/m", base_url=(server := serve()).url)
    assert (server.seen, "Confidential" in str(refusal.value)) == ([], False)


def test_an_absolute_path_in_a_cell_is_refused(task):
    add_rows(Path("study/secret").resolve())
    with pytest.raises(BedsideError, match="leads out of"):
        bedside.data.check(task)


def test_all_rows_without_a_file_are_named_at_once(task):
    add_rows("S-3", "S-2", "S-4", "../secret")
    with pytest.raises(BedsideError, match=r"row 4: .* no usable file for 2 more rows: 6, 7\."):
        bedside.data.check(task)


def test_links_within_the_folder_and_to_it_are_followed(task):
    Path("study/notes").rename("archive")
    Path("study/notes").symlink_to("../archive")
    Path("archive/1001.txt").rename("archive/amended.txt")
    Path("archive/1001.txt").symlink_to("amended.txt")
    assert first_prompt(task).startswith("Say yes")


def test_a_note_past_the_limit_is_refused(task, monkeypatch):
    monkeypatch.setattr(note_files, "NOTE_BYTES", 10)
    with pytest.raises(BedsideError, match=r"row 2: .*1001\.txt is larger than the limit"):
        bedside.data.check(task)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("notes/1001.txt", "uses no column"),
        ("note/{{ accession }}.txt", "there is no folder"),
        ("notes/{{ acession }}.txt", 'no column "acession". Did you mean "accession"'),
        (r"notes\\{{ accession }}.txt", "has a backslash"),
    ],
)
def test_a_mistaken_pattern_is_named(task, pattern, message):
    Path(task).write_text(TASK.replace("notes/{{ accession }}.txt", pattern))
    with pytest.raises(BedsideError, match=message):
        bedside.data.check(task)


def test_a_reference_may_come_from_a_file_and_stays_out_of_the_prompt(task):
    Path(task).write_text(
        'data = "cases.csv"\nprompt = "{{ row }}"\nreference = "summary"\nanswer = "text"\n'
        'files.summary = "notes/{{ accession }}.txt"'
    )
    assert "Say" not in first_prompt(task)
    assert bedside.run(task, lambda _: "Say no").results[0].metrics["rouge1"].value == pytest.approx(70)

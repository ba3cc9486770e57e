"""Every reader gives for a file as people save it what it gives for the clean one."""

import csv
import gzip
import io
import re
import unicodedata
import zipfile
from pathlib import Path

import openpyxl
import pytest

import bedside
from bedside import BedsideError
from tests.support.readers import NOTES, READERS, TASK, WARD, write

BY_NAME = {reader.name: reader for reader in READERS}


def table(change, **dialect):
    def save(text):
        out = io.StringIO()
        csv.writer(out, **dialect).writerows(change(list(csv.reader(io.StringIO(text)))))
        return out.getvalue().encode()

    return save


def numbers(pattern, replacement):
    """Codes with a leading zero are left alone: a spreadsheet that reads them as numbers has lost it."""
    return lambda rows: [[re.sub(pattern, replacement, cell) for cell in row] for row in rows]


ANY_TEXT = {
    "a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-le"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: f"\n \n{text}\n\n \n".encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}
TABLES = {
    "tabs": table(list, delimiter="\t"),
    "quotes everywhere": table(list, quoting=csv.QUOTE_ALL),
    "semicolons and decimal commas": table(numbers(r"^(\d+)\.(\d+)$", r"\1,\2"), delimiter=";"),
    "whole numbers as 1.0": table(numbers(r"^([1-9]\d*)$", r"\1.0")),
    "whole numbers as 1,0": table(numbers(r"^([1-9]\d*)$", r"\1,0"), delimiter=";"),
    "text kept by a formula": table(numbers(r"^(\d+)$", r'="\1"')),
    "a header in capitals with spaces": table(lambda rows: [[f" {n.upper()}\xa0" for n in rows[0]], *rows[1:]]),
    "a title": table(lambda rows: [["Export of May"], [], *rows]),
    "a line for Excel": lambda text: b"sep=;\n" + table(list, delimiter=";")(text),
    "blank rows": table(lambda rows: [row for each in rows for row in (each, [""] * len(each))]),
    "columns in another order": table(lambda rows: [row[::-1] for row in rows]),
    "an empty last column": table(lambda rows: [[*row, ""] for row in rows]),
    "pandas' row numbers": table(lambda rows: [[n or "", *row] for n, row in enumerate(rows)]),
    "the end mark of DOS": lambda text: text.encode() + b"\x1a",
    "two exports joined": lambda text: "\ufeff".join(
        f"{text.partition(chr(10))[0]}\n{part}" for part in ("", text.partition("\n")[2])
    ).encode(),
}


def workbook(text):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Export of May"])
    for row in csv.reader(io.StringIO(text)):
        book.active.append([float(cell) if re.fullmatch(r"[1-9][\d.]*", cell) else cell for cell in row])
    book.save(out)
    return out.getvalue()


@pytest.mark.parametrize("reader", READERS, ids=lambda reader: reader.name)
def test_however_it_was_saved(reader):
    clean = reader.read(write(f"clean/{reader.file}", reader.sample))
    forms = ANY_TEXT | (TABLES | {"a workbook": workbook} if reader.file.endswith(".csv") else {})
    if reader.name == "costs as a matrix":  # Its first column holds the references.
        del forms["columns in another order"], forms["pandas' row numbers"]
    if reader.name == "codiesp":  # Its files are in a zip or a folder, under fixed names.
        del forms["gzip"]
    for name, save in forms.items():
        path = Path(f"Données à part (2)/{name}/{reader.file}")
        path.parent.mkdir(parents=True)
        path.write_bytes(save(reader.sample))
        assert reader.read(path) == clean, name


def changed(name, old, new):
    reader = BY_NAME[name]
    assert old in reader.sample
    clean = reader.read(write(f"clean/{reader.file}", reader.sample))
    return reader.read(write(f"changed/{reader.file}", reader.sample.replace(old, new, 1))), clean


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("data", "routine", " ROUTINE "),
        ("data", "\n14,", "\n1.4E+01,"),
        ("data", "101", "１０１"),
        ("data", "102,North", "102,NORTH "),
        ("confidences", "0.875", '"87,5 %"'),
        ("confidences", "routine,\n", "routine,NA\n"),
        ("costs", "1200", "1 200"),
        ("costs as a matrix", "truth", ""),
        ("groups", "Pédiatrie", "Pédiatrie\0"),
        ("bands", "2500", "2.5E+03"),
        ("bridge results", '"pred"', '"error": NaN, "pred"'),
        ("cdm radiology_reports.csv", "CT,Abdomen", "ct, ABDOMEN"),
        ("cdm lab_test_mapping.csv", "White Blood Cells,Blood", " White Blood Cells , blood"),
        ("cdm ids", "21\n22\n", "['21', 22],"),
        ("cdm ids", "21\n22\n23", ",0\n0,21\n1,22\n2,23"),
        ("cdm ids", "21\n22\n", "21,0\n22,0\n"),
        ("departments", "Cardiology", 'Department\n"Cardiology"'),
        ("departments", "Cardiology", "1. Cardiology"),
        ("clinicallab", "imageological_examination", "Imageological Examination"),
        ("clinicallab results", "Chief Complaint", "Chief\xa0Complaint"),
        ("synonyms", "Ménière", unicodedata.normalize("NFD", "MÉNIÈRE")),
        ("synonyms", '["hydrops"]', '[], "Ménière disease": "hydrops"'),
        ("codiesp", "S1\ti10", '"S1";"I10"'),
    ],
)
def test_however_a_value_was_typed(name, old, new):
    found, clean = changed(name, old, new)
    assert found == clean


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("task file", '"triage"', "“triage”", "line 1.*\nThe line has curly quotes"),
        ("task file", '"triage"', '"triage”', "\nThe line has curly quotes"),
        ("task file", "data =", "data\xa0=", "line 2.*\n.*no-break space"),
        ("task file", '"notes.csv"', '"C:\\Users\\notes.csv"', "line 2.*\nWrite a path with /"),
        ("task file", '"notes.csv"', '"data\\notes.csv"', "no such file. Write the path with /"),
        ("task file", "data =", "data:", "= in place of the colon"),
        ("task file", "id =", "data =", "given twice"),
        ("task file", '["urgent", ', "[0389, ", 'begins with a zero in quotes: "0389"'),
        ("task file", "name", "{\\rtf1 name", "is rich text"),
        ("task file", "name", "```toml\nname", "code fence"),
        ("settings", "0.5", "0,5", "decimal point"),
        ("settings", "0.5", "True", "small letters"),
        ("rubric", "scale", "scales", r'"scales" in \[criteria.safety\] is not a known key'),
        ("rubric", "[1, 5]", "5", '"criteria.safety.scale"'),
        ("bands", "2500", '"2,500"', 'row 2: "weight" may have a decimal comma or a thousands mark'),
        ("bands", "2500\n2,980.5", '2.500\n2,"980,5"', "row 2: .*decimal point or a thousands mark"),
        ("groups", "NA", "#N/A", "row 5: .*spreadsheet error"),
        ("groups", "\n14,", "\n1.23457E+15,", "row 5: a spreadsheet has rounded the id"),
        ("costs", ",cost", ",weight", 'there is no column "cost"'),
        ("data", "urgent,101,North\n2", "?,101,North\n7,a,,1,N\n8,b,x,1,N\n2", "row 2: .* in 1 more row: 4"),
        ("codes", '"038"', "38", "row 1: a code is stored as a number"),
        ("codes", '"V30"', "“V30”", "line 1.*curly quotes"),
        ("codes", '"V30"', '"V30",', "comma"),
        ("cdm ids", "22", "2.12346E+15", "row 2: a spreadsheet has rounded the id"),
        ("cdm ids in a table", "hadm_id", "admission", "there is no column"),
        ("cdm criteria", '"Vertigo."', '"A", "Ménière disease": "B"', "is given twice"),
        ("cdm pathology_ids.json", "[21]", '"21"', "list of hadm_ids"),
        ("cdm radiology_reports.csv", WARD["radiology_reports.csv"], "Access denied\n", 'no column "hadm_id"'),
        ("cdm radiology_reports.csv", "hadm_id", "<!DOCTYPE html>\n", "is a web page"),
        ("cdm lab_test_mapping.csv", WARD["lab_test_mapping.csv"], "", "lists no laboratory test"),
        ("cdm patients", "0.5", '"1,250"', "row 1: .*decimal comma or a thousands mark"),
        ("data", "103", "1.23457E+15", 'row 5: a spreadsheet has rounded the id in "person"'),
        ("predictions", "\n14,", "\n1.23457E+15,", "row 5: a spreadsheet has rounded the id"),
        ("predictions", "\n14,", "\n014,", "only in its leading zeros"),
        ("coded notes", ",7,", ",1.23457E+15,", 'row 2: a spreadsheet has rounded the id in "patient"'),
        ("bridge data", "[", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("split lists", "21\n22\n", "", "lists no admission"),
        ("pubtator", "11\t12", "12\t12", "line 4 is not PubTator, or has another id"),
        ("brat", "T2", "t2", "line 2 is no brat span"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(name, old, new, message):
    with pytest.raises(BedsideError, match=message):
        changed(name, old, new)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("bridge data", '"test"', '"tset"', 'row 1: the split is "tset"'),
        ("cdm radiology_reports.csv", "\n21,CT,Abdomen,Swollen\n22,", "\n99,", "no row for any hadm_id"),
        ("cdm ids", "21\n", "21\nhadm_id\n", "row 1: the row is above the header"),
    ],
)
def test_a_file_that_would_lose_rows_is_refused(name, old, new, message):
    with pytest.raises(BedsideError, match=message):
        changed(name, old, new)


@pytest.mark.parametrize(
    ("name", "old", "new", "warning"),
    [
        ("clinicallab", '"findings"', '"findings": "", "findings"', 'the key "findings" is given twice'),
        ("data", "Fièvre", "FiÃ¨vre", "as UTF-8 does once a spreadsheet has misread it"),
    ],
)
def test_what_is_left_out_is_reported_once(caplog, name, old, new, warning):
    changed(name, old, new)
    assert caplog.text.count(warning) == 1


@pytest.mark.parametrize("cell", ['row["Note"]', "row.note"])
def test_a_column_that_a_prompt_takes_from_the_row_is_checked_too(cell):
    write("notes.csv", NOTES.replace("NA", "#NAME?"))
    with pytest.raises(BedsideError, match=r"row 4: .*spreadsheet error"):
        bedside.data.check(write("task.toml", TASK.replace("{{ note }}", "{{ " + cell.replace('"', "'") + " }}")))


def test_predictions_as_pandas_and_r_write_them():
    score = BY_NAME["predictions"].read
    clean = score(write("clean.csv", "id,output\n1,urgent\n2,\n3,routine\n"))
    assert (
        score(write("r.csv", "id,output,error,task\n1,urgent,NA,triage\n2,,NA,triage\n3,routine,NA,Triage \n")) == clean
    )
    assert score(write("pandas.csv", "id,outputs\n1,['urgent']\n2,['']\n3,['routine']\n")) == clean


def test_a_zip_from_windows_is_read_like_its_folder():
    reader = BY_NAME["bridge results"]
    with zipfile.ZipFile("results.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"MedNLI\\mine\\{reader.file}", reader.sample.encode("utf-16"))
        archive.writestr(f"__MACOSX/MedNLI/mine/._{reader.file}", b"\0\5\26\7")
    assert reader.read(Path("results.zip")) == reader.read(write(reader.file, reader.sample))

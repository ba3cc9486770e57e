"""How a record is read from a reply and scored. The replies are model-written."""

import json
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import validate

from bedside.scoring.answers import answer_kind
from bedside.scoring.answers.kind import AnswerSpec
from bedside.scoring.answers.record.record import marks_in
from bedside.scoring.text.loose_json import json_objects
from bedside.scoring.text.reading import Unreadable


def record_of(**fields):
    return answer_kind(
        AnswerSpec(answer="record", fields={name: {"reference": "x"} | keys for name, keys in fields.items()})
    )


RECORD = record_of(
    surgery_date={"answer": "date"},
    size_mm={"answer": "number", "optional": True},
    grade={"answer": "label", "labels": [1, 2, 3], "optional": True},
    er={"answer": "label", "labels": ["positive", "negative"], "optional": True},
    drugs={"answer": "entities"},
)
VALUES = {
    "surgery_date": "2024-03-12",
    "size_mm": 12,
    "grade": None,
    "er": "positive",
    "drugs": ["ramipril", "letrozole"],
}
JSON = json.dumps(VALUES)
LINES = "Surgery date: 12 March 2024\nSize: 1.2 cm\nGrade: not stated\nER: positive\nDrugs: ramipril, letrozole"

LAYOUTS = [
    JSON,
    f"```json\n{json.dumps(VALUES, indent=2)}\n```",
    f"Here is the record: {JSON}. Let me know if you need more!",
    f"The size is 1.2 cm {{that is, 12 mm}}.\n- Size: 3 mm is the margin\n- Grade: 2?\n\nAnswer:\n{JSON}",
    f"{JSON}\n\n**Notes:**\n- size_mm: converted from 1.5 cm\n- grade: the biopsy said 2",
    f'I must fill {{"surgery_date": "YYYY-MM-DD", "size_mm": <number>}}.\n\n{JSON}',
    f'{{"surgery_date": "2024-03-01", "size_mm": 1.2, "grade": 2}}\n\nWait, that was the biopsy.\n\n{JSON}',
    f'{JSON.replace("12,", "1.2,")}\n\nCorrection: {{"size_mm": 12}}',
    f'{{"record": {JSON}, "confidence": {{"size_mm": 0.9}}, "evidence": {{"grade": "2 nodes"}}}}',
    f"[{JSON}]",
    repr(VALUES),
    JSON.replace('"grade": null, ', ""),
    JSON.replace("null", '"N/A"').replace("12,", '"1.2 cm",'),
    (
        "{\n surgery_date: 2024-03-12, // of the excision\n size_mm: 12 mm,\n grade: None,\n er: true,\n"
        ' drugs: ["ramipril", "letrozole",],\n}'
    ),
    (
        '{"SurgeryDate": "March 12, 2024", "tumorSizeCm": 1.2, "Histologic Grade": "", '
        '"ER status": "Positive (95%)", "Current drugs": "Ramipril; Letrozole"}'
    ),
    (
        '{"date_of_surgery": "2024-03-12", "tumour": {"size": {"value": 1.2, "unit": "cm"}, "grade": null}, '
        '"receptors": {"er": {"status": "positive", "percent": 95}}, "drugs": [{"name": "ramipril", '
        '"dose": "5 mg"}, {"drug": "letrozole", "dose": "2.5 mg"}]}'
    ),
    (
        '{"surgery_date": "2024-03-12", "size": 1.2, "size_unit": "cm", "size_evidence": "3 mm", '
        '"er": ["positive"], "drugs": ["ramipril", "letrozole"], "reasoning": "x"}'
    ),
    json.dumps([{"field": name, "value": value} for name, value in VALUES.items()]),
    json.dumps({name: {"value": value, "evidence": "2 cm, negative"} for name, value in VALUES.items()}),
    LINES,
    LINES.replace("\nGrade", "\n  - Note: the final value\nGrade"),
    LINES.replace("Size: 1.2 cm", "Size:\n  - Value: 1.2\n  - Unit: cm\n  - Source: 3 slides"),
    JSON.replace('["ramipril", "letrozole"]', '{"ramipril": "5 mg daily", "letrozole": "2.5mg"}'),
    f'{{"history": {JSON}, "family_history": {{"grade": 3}}}}',
    LINES.replace("\n", "\r\n"),
    LINES.replace("\n", "; "),
    "Answer: " + LINES.replace("\n", " | "),
    "Here is the abstraction:\n\n" + LINES.replace("Grade: not stated\n", ""),
    (
        "1. **Date of surgery:** 2024-03-12\n2. **Tumour size (cm):** 1.2\n"
        "3. **Grade:** Not specified in the note.\n4. **Oestrogen receptor (ER):** Positive (95%)\n5. **Drugs:**\n"
        "   - Ramipril\n   - Letrozole\n\nI hope this helps."
    ),
    (
        "* **Surgery date** - 2024-03-12\n* **Size** - 12 mm\n* **Grade** - N/A\n"
        "* **Estrogen receptor** - positive\n* **Drugs** - ramipril and letrozole"
    ),
    (
        "### Surgery date\n12 March 2024\n\n### Size\n12 mm\n\n### Grade\nNo grade is given.\n\n### ER\nPositive\n"
        "\n### Drugs\n- ramipril\n- letrozole"
    ),
    (
        '```yaml\nsurgery_date: "2024-03-12"\ntumour:\n  size_mm: 12\n  grade: null\ner: positive\ndrugs:\n'
        "  - ramipril\n  - letrozole\n```"
    ),
    (
        "| Field | Value |\n|---|---|\n| Surgery date | 2024-03-12 |\n| **Size** | 1.2 cm |\n| Grade | — |\n"
        "| ER | Positive |\n| Drugs | Ramipril, letrozole |"
    ),
    (
        "| # | Item | Evidence | Result | Unit |\n|:-|:-|:-|:-|:-|\n| 1 | surgery_date | x | 2024-03-12 | |\n"
        "| 2 | size | 3 mm | 1.2 | cm |\n| 3 | grade | 2 | unknown | |\n| 4 | er | | positive | |\n"
        "| 5 | drugs | | ramipril<br>letrozole | |"
    ),
    (
        "| Surgery date | Size (cm) | Grade | ER | Drugs |\n|---|---|---|---|---|\n"
        "| 2024-03-12 | 1.2 | | positive | ramipril; letrozole |"
    ),
    'surgery_date,size_mm,grade,er,drugs\n2024-03-12,12,NA,positive,"ramipril, letrozole"',
    (
        ""
        "<record><surgery_date>2024-03-12</surgery_date><size_mm>12</size_mm><grade></grade>"
        "<er>positive</er><drugs>ramipril; letrozole</drugs></record>"
    ),
    (
        "Let me go through it.\n- Size: the scan said 15 mm, which the specimen did not bear out\n"
        f"- ER: at first I read this as negative, in error\n\n{LINES}"
    ),
    f"{LINES}\n\nExplanation:\n- Size: 15 mm\n- Grade: 2",
    f"Size: 15 mm\nGrade: 2\n\n**Final answer:**\n{LINES}",
    json.dumps({"quote": "a scar"} | VALUES, indent=1).replace("a scar", 'a 5" scar'),
]


@pytest.mark.parametrize("reply", LAYOUTS)
def test_a_record_is_read_however_it_is_laid_out(reply):
    assert RECORD.read(reply) == VALUES


@pytest.mark.parametrize(
    "value",
    [
        *(
            "null",
            "None",
            "N/A",
            "n/a.",
            "-",
            "Not stated",
            "not_stated",
            "*Not reported*",
            "Unknown",
            "(not documented)",
        ),
        *("Not mentioned in the 2 reports", "Not stated (the margin is 3 mm)", "The size is not given.", "Pending"),
        *("Cannot be determined; 3 fragments", "No measurement provided", "The note does not state a size", "未提及"),
        "nicht angegeben",
    ],
)
def test_ways_to_say_that_a_value_is_not_stated(value):
    assert RECORD.read(f"Size: {value}\nER: negative\nThat is all that I found.") == {"size_mm": None, "er": "negative"}


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("Size: 12 mm\nSize: 8 mm", Unreadable.SEVERAL),
        ('[{"size_mm": 12}, {"size_mm": 8}]', Unreadable.SEVERAL),
        ('{"tumours": [{"size_mm": 12}, {"size_mm": 8}]}', Unreadable.SEVERAL),
        ('{"size_mm": [12, 8]}', Unreadable.SEVERAL),
        ("Size: not stated, but probably 12 mm", Unreadable.SEVERAL),
        ("Size: 12 g", Unreadable.OTHER_UNIT),
        ("Size (g): 12", Unreadable.OTHER_UNIT),
        ("Size: large", Unreadable.NO_ANSWER),
        ('{"er": "positive", "diameter": 12}', Unreadable.LEAVES_OUT),
        ("ER: positive\nThe tumour is 12 mm across.", Unreadable.LEAVES_OUT),
        ("ER: positive\nPrevious size: 12 mm", Unreadable.LEAVES_OUT),
        ('{"er": "positive", "size_mm": 1', Unreadable.CUT_OFF),
        ('{"er": "positive", "size": {"value": 1.2, "unit": "c', Unreadable.CUT_OFF),
        ("The tumour is 12 mm across.", Unreadable.NO_FIELDS),
        ("I cannot help with that.", Unreadable.DECLINED),
        ("", Unreadable.EMPTY),
    ],
)
def test_a_field_in_doubt_is_unreadable_and_not_unstated(reply, why):
    assert RECORD.readings(reply)["size_mm"].why is why


@pytest.mark.parametrize(
    ("keys", "value", "answer"),
    [
        ({"answer": "label", "labels": ["present", "absent"], "optional": True}, "Not identified", "absent"),
        ({"answer": "label", "labels": ["present", "absent"], "optional": True}, "None", "absent"),
        ({"answer": "label", "labels": ["present", "absent"], "optional": True}, "Yes (focal)", "present"),
        ({"answer": "label", "labels": ["yes", "no"], "optional": True}, "Not assessed", None),
        ({"answer": "label", "labels": ["yes", "no"]}, "false", "no"),
        ({"answer": "label", "labels": ["never", "unknown"], "optional": True}, "Unknown", "unknown"),
        ({"answer": "label", "labels": ["positive", "negative"]}, "Negative (score 1+)", "negative"),
        ({"answer": "label", "labels": ["positive", "negative"]}, "Negative (the control was positive)", "negative"),
        ({"answer": "label", "labels": [1, 2, 3]}, "Grade 2 of 3", "2"),
        ({"answer": "label", "labels": ["ductal", "lobular"]}, "Invasive ductal carcinoma, grade 2", "ductal"),
        ({"answer": "label", "labels": ["positive", "negative"]}, "-", "negative"),
        ({"answer": "label", "labels": ["positive", "negative"]}, "+", "positive"),
        ({"answer": "label", "labels": ["yes", "no"]}, "No history of diabetes", "no"),
        ({"answer": "label", "labels": ["I", "II", "III"]}, "3", "III"),
        ({"answer": "label", "labels": ["positive", "negative"]}, "positive, PR: negative", "positive"),
        ({"answer": "number", "unit": "mm"}, "1.2 cm; margin: 3 mm", 12),
        ({"answer": "number"}, "None", 0),
        ({"answer": "number"}, "2 of 11 nodes", 2),
        ({"answer": "labels", "labels": ["liver", "bone", "lung"]}, "bone and liver; no lung", ["liver", "bone"]),
        ({"answer": "labels", "labels": ["liver", "bone"]}, '["N/A"]', []),
        ({"answer": "codes"}, "C50.9 (breast), I10", ["C509", "I10"]),
        ({"answer": "text", "optional": True}, "Unknown primary, probably breast", "Unknown primary, probably breast"),
        ({"answer": "text", "optional": True}, "not stated", None),
    ],
)
def test_a_value_is_read_by_its_kind(keys, value, answer):
    assert record_of(finding=keys).read(f"Finding: {value}") == {"finding": answer}


def test_a_key_goes_to_its_own_field_and_never_to_a_neighbour():
    number = {"answer": "number", "optional": True}
    record = record_of(
        nodes_positive=number,
        nodes_examined=number,
        stage_t=number,
        stage_n=number,
        ki67=number | {"aliases": ["MIB-1"]},
    )
    reply = "Nodes: 9\nPositive lymph nodes: 2\nNumber of nodes examined: 11\nT stage: 3\nN stage: 1\nMIB1: 20%"
    assert record.read(reply) == {"nodes_positive": 2, "nodes_examined": 11, "stage_t": 3, "stage_n": 1, "ki67": 20}
    assert RECORD.read("ER negative: yes\nGrade: 2") == {"grade": "2"}


@pytest.mark.parametrize("reply", [each for each in LAYOUTS if each.startswith(("```", "|", "###", "1.", "Surgery"))])
def test_a_reply_that_is_cut_off_anywhere_gives_only_values_that_it_finished(reply):
    answers = [RECORD.reading(reply[:end], cut_off=True).answer or {} for end in range(len(reply))]
    assert [answer for answer in answers if any(value != VALUES[name] for name, value in answer.items())] == []
    assert len(answers[-1]) >= len(VALUES) - 1 or reply.startswith("| Surgery date")  # Its one row is the last.


def test_reasoning_that_is_cut_off_is_no_record():
    reply = "Reasoning:\n- Size: 15 mm\n- ER: negative\n- Grade: the biopsy"
    assert RECORD.reading(reply, cut_off=True).why is Unreadable.CUT_OFF


def test_invented_missed_and_wrong_values_are_told_apart():
    reply = '{"surgery_date": "soon", "size_mm": 13, "grade": 2, "er": null, "drugs": ["Letrozole", "ramipril"]}'
    score = RECORD.score(reply, VALUES)
    marks = {"surgery_date": "unreadable", "size_mm": "wrong", "grade": "invented", "er": "missed", "drugs": "right"}
    assert marks_in(score.tally, VALUES) == marks
    assert (score.tally["accuracy"], score.tally["field_right"], score.tally["field_labelled"]) == (0, 1, 5)


def test_silence_is_not_right_where_nothing_is_stated():
    assert marks_in(RECORD.score("Sorry.", {"grade": None, "drugs": []}).tally, VALUES) == dict.fromkeys(
        ("grade", "drugs"), "unreadable"
    )


def test_a_drug_with_its_dose_is_that_drug_and_no_other():
    replies = ("Drugs: Ramipril 5 mg daily; letrozole (since May)", "Drugs: ramipril 5 mg; letrozole; aspirin 75 mg")
    assert [RECORD.score(reply, VALUES).tally["drugs_accuracy"] for reply in replies] == [1, 0]


def test_a_field_s_own_name_never_changes_its_unit():
    record = record_of(gain_last_months={"answer": "number", "unit": "kg"})
    assert record.read('{"gain_last_months": 2}') == {"gain_last_months": 2}


def test_an_abbreviation_or_a_version_in_a_key():
    record = record_of(ejection_fraction={"answer": "number"}, icd_codes={"answer": "codes"})
    assert record.read("EF: 35%\nICD-10 codes: I10") == {"ejection_fraction": 35, "icd_codes": ["I10"]}


def test_a_field_of_codes_or_text_is_right_only_as_a_whole():
    record = record_of(codes={"answer": "codes"}, site={"answer": "text"})
    reference = record.reference({"codes": "I10; E11.9", "site": "Upper outer quadrant"})
    replies = ("Codes: E11.9, I10\nSite: upper-outer quadrant.", "Codes: I10\nSite: upper quadrant")
    assert [record.score(reply, reference).tally["field_right"] for reply in replies] == [2, 0]


RECORDS = st.fixed_dictionaries(
    {
        "surgery_date": st.dates(date(1950, 1, 1), date(2050, 1, 1)).map(str),
        "size_mm": st.none() | st.integers(0, 99_999).map(lambda size: size / 1000),
        "grade": st.sampled_from([None, "1", "2", "3"]),
        "er": st.sampled_from([None, "positive", "negative"]),
        "drugs": st.lists(st.sampled_from(["aspirin", "co-codamol 30/500", "calcium, vitamin d"]), unique=True),
    }
)


@given(RECORDS)
def test_the_ideal_reply_fits_the_schema_and_reads_back(values):
    validate(json.loads(RECORD.write(values)), RECORD.constraint()["schema"])
    assert RECORD.read(RECORD.write(values)) == values


@given(RECORDS, RECORDS, st.sets(st.sampled_from(list(VALUES)), min_size=1))
def test_each_labelled_field_has_exactly_one_outcome(answer, reference, labelled):
    tally = RECORD.tally(answer, {name: reference[name] for name in labelled})
    outcomes = ("right", "wrong", "missed", "invented", "unreadable")
    assert sum(tally.get(f"field_{outcome}", 0) for outcome in outcomes) == tally["field_labelled"] == len(labelled)
    assert tally.get("accuracy") == (tally["field_right"] == 5 if len(labelled) == 5 else None)


PIECES = [
    *"{}[]\"',:|\n-*<>()\t;",
    "size",
    "er",
    "drugs",
    "value",
    "unit",
    "12",
    "cm",
    "null",
    " ",
    "---",
    "Answer",
    "é",
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.booleans())
def test_no_reply_breaks_the_reader(reply, cut_off):
    assert RECORD.score_reply(reply, VALUES, cut_off=cut_off).tally["field_labelled"] == len(VALUES)


@given(
    st.dictionaries(
        st.text(),
        st.recursive(
            st.none() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8
        ),
        max_size=4,
    )
)
def test_valid_json_is_read_as_the_standard_library_reads_it(value):
    assert list(json_objects(f"See {json.dumps(value)} here")) == [value]


@pytest.mark.parametrize(
    ("value", "read"),
    [
        ('["Aspirin 81", "Metformin XR 500 mg", "vitamin D 1,000 IU"]', ["aspirin", "metformin", "vitamin d"]),
        ("aspirin (81 mg, daily), metformin (500 mg, morning and night)", ["aspirin", "metformin"]),
        ("aspirin 81 mg, daily, metformin, 500 mg twice a day", ["aspirin", "metformin"]),
        ("aspirin, metformin (warfarin was stopped, so left out)", ["aspirin", "metformin"]),
        ('["aspirin daily", "metformin 1 tab PO PRN", "vitamin D, 800 IU"]', ["aspirin", "metformin", "vitamin d"]),
        ('["low-dose aspirin", "500 mg of oral metformin"]', ["aspirin", "metformin"]),
        ('["aspirin81mg for pain and fever", "metformin 500 mg and 1 g at night"]', ["aspirin", "metformin"]),
        ('["aspirin 81 mg and warfarin"]', ["aspirin", "warfarin"]),
        ('["metformin 500 mg/sitagliptin 50 mg"]', ["metformin", "sitagliptin 50 mg"]),
        ('["aspirin allergy", "vitamin D3", "oral thrush"]', ["aspirin allergy", "vitamin d3", "oral thrush"]),
        ("aspirin 81 mg morning and night, metformin", ["aspirin", "metformin"]),
        ('["no aspirin 81 mg"]', ["no aspirin 81 mg"]),
        ("[aspirin, metformin]", ["aspirin", "metformin"]),
        ("\n  - Current: aspirin, metformin\n  - Discontinued: warfarin", ["aspirin", "metformin"]),
        ("[] (no drugs are listed)", []),
    ],
)
def test_a_regimen_is_no_part_of_a_drugs_name_and_hides_no_other_drug(value, read):
    reference = {"drugs": ["aspirin", "metformin", "vitamin d", "thrush"]}
    assert RECORD.readings(f"ER: positive\nDrugs: {value}", reference=reference)["drugs"].answer == read


@pytest.mark.parametrize(
    ("reply", "field", "read"),
    [
        ('{"size_mm": {"value": 1.2, "unit": "cm"}}', "size_mm", 12),
        ('{"size_mm": 12, "size_mm_unit": "mm"}', "size_mm", 12),
        ("er: positive\nsize_mm: null  // not measured", "size_mm", None),
        ("er: positive\ngrade: Grade II", "grade", "2"),
    ],
)
def test_what_stands_beside_a_value_leaves_it_readable(reply, field, read):
    reading = RECORD.readings(reply)[field]
    assert (reading.answer, reading.why) == (read, None)

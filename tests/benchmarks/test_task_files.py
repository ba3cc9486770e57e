import csv
import json
from pathlib import Path

import duckdb
import openpyxl
import pytest

import bedside
from bedside import BedsideError
from tests.support.scripted import chat, echo
from tests.support.tasks import repeat_marker

# The task's keys, then each case's reference and a reply. The last reply is unreadable.
KINDS = {
    "label": ('labels = ["yes", "no"]', [("Yes", "**Yes.**"), ("no", "Yes"), ("no", "no"), ("no", "maybe")], 50),
    "labels": (
        'labels = ["a1", "b2"]',
        [("a1; b2", "A1 and b2"), ("", "none"), ("a1", "b2"), ("a1", "?")],
        4 / 7 * 100,
    ),
    "codes": ("", [("I10; E11.9", "E119, I10"), ("J45", "J44"), ("J45", "J45"), ("J45", "?")], 6 / 9 * 100),
    "entities": ("", [("gout; flu", "- Gout\n- flu"), ("", "None"), ("flu", "cold"), ("flu", "Sorry.")], 4 / 7 * 100),
    "number": ("tolerance = 0.5", [("3", "It is 3.4"), ("2.5", "2,5 mg"), ("1", "9"), ("1", "low")], 50),
    "text": ("", [("a b", "a b"), ("a b", "a c"), ("a", "b"), ("a", "<think>a")], 37.5),
}


def save(rows, ending):
    path, table = Path(f"cases.{ending}"), [list(rows[0]), *(list(row.values()) for row in rows)]
    if ending in ("csv", "tsv"):
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter="," if ending == "csv" else "\t").writerows(table)
    elif ending == "xlsx":
        book = openpyxl.Workbook()
        for row in table:
            book.active.append(row)
        book.save(path)
    elif ending == "parquet":
        duckdb.sql(f"COPY (FROM '{save(rows, 'jsonl')}') TO '{path}'")
    else:
        path.write_text(json.dumps(rows) if ending == "json" else "\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "json", "jsonl", "parquet"])
@pytest.mark.parametrize("answer", KINDS)
def test_every_kind_of_answer_from_every_format(answer, ending):
    keys, cases, expected = KINDS[answer]
    data = save([{"Case number": index, "gold": gold} for index, (gold, _) in enumerate(cases)], ending)
    Path("task.toml").write_text(
        f'data = "{data}"\nprompt = "{{{{ case_number }}}}"\nreference = "gold"\nanswer = "{answer}"\n{keys}'
    )
    (result,) = bedside.run("task.toml", lambda messages: cases[int(messages[0]["content"])][1]).results
    assert (result.task, result.n, result.metrics[result.primary].value) == ("task", 4, pytest.approx(expected))
    assert result.unreadable + result.outcomes.get("empty", 0) == 1
    (baseline,) = bedside.run("task.toml", "baseline/majority").results
    assert (baseline.unreadable, baseline.oracle, baseline.metrics[baseline.primary].value > 0) == (0, True, True)


def replace_in(file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "notes.csv",
            ",routine,",
            ",urgnt,",
            r'notes\.csv, row 3: the label "urgnt" is not one of: urgent, routine\.\nCorrect the row, or add',
        ),
        ("notes.csv", ",routine,", ",Confidential words of a note,", 'row 3: the label in the column "label" is not'),
        ("notes.csv", "c3,", "c1,", 'row 5: the id "c1" is a duplicate of the one in row 3'),
        ("notes.csv", "c3,", ",", "row 5: the id is blank"),
        ("notes.csv", "note,", "notes,", 'no column "note". Did you mean "notes"'),
        ("triage.toml", "notes.csv", "note.csv", 'no such file. Did you mean "notes.csv"'),
        ("triage.toml", "labels =", "lables =", 'Did you mean "labels"'),
        ("triage.toml", "labels =", 'blank = "none"\nlabels =', 'a blank cannot be "none"'),
        ("triage.toml", 'answer = "label"', 'answer = "class"', "should be 'label', 'labels'"),
        ("triage.toml", '"routine"]', '"routine", "Urgent"]', "cannot be told from the other labels"),
        ("triage.toml", "labels =", 'positive = "urgnt"\nlabels =', 'Did you mean "urgent"'),
        ("triage.toml", "labels =", "tolerance = 1\nlabels =", "does not apply"),
        ("triage.toml", "labels =", 'primary = "acuracy"\nlabels =', 'Did you mean "accuracy"'),
        ("triage.toml", "{{ note }}", "{note}", "uses no column"),
        ("triage.toml", "{{ note }}", "{{ note", "line 2 of the template"),
        ("triage.toml", "{{ note }}", "{{ note }} {{ Label }}", "column with the right answer"),
        ("triage.toml", "{{ note }}", "{{ row['label'] }}", "row 2: the prompt cannot be filled in"),
        ("triage.toml", "{{ note }}", "{{ note.__class__.__mro__ }}", "cannot be filled in"),
        ("triage.toml", 'name = "triage"', "name = triage", "not valid TOML.*line 2"),
    ],
)
def test_bad_input_is_named_before_any_request(serve, triage, file, old, new, message):
    triage()
    replace_in(file, old, new)
    with pytest.raises(BedsideError, match=message) as refusal:
        bedside.run("triage.toml", "openai/m", base_url=(server := serve()).url)
    assert (server.seen, "Confidential" in str(refusal.value), Path("runs").exists()) == ([], False, False)


def prompt_of(task, **options):
    return [(message["role"], message["content"]) for message in bedside.data.check(task, **options)[0].messages]


def test_the_prompt_is_sent_as_written_and_case_text_is_no_template(triage):
    triage(1, 'system = "One of: {{ labels }}"', filler=" {{ 6 * 7 }} {% raw")
    note = "Confidential finding number 0 [say:urgent] {{ 6 * 7 }} {% raw"
    assert prompt_of("triage.toml") == [
        ("system", "One of: urgent, routine"),
        ("user", f"{note}\nIs this urgent or routine?"),
    ]
    Path("other.txt").write_text("Triage ({{ row['Sex'] }}): {{ note }}\n")
    assert prompt_of("triage.toml", prompt="other.txt")[1] == ("user", f"Triage (m): {note}")


def test_data_is_found_beside_the_task_file_or_where_the_flag_says(triage):
    triage(3)
    Path("elsewhere").mkdir()
    for name in ("triage.toml", "notes.csv"):
        Path(name).rename(f"elsewhere/{name}")
    triage(5)
    assert [bedside.data.check("elsewhere/triage.toml", data=data)[0].cases for data in (None, "notes.csv", ".")] == [
        3,
        5,
        5,
    ]


def test_examples_come_first_and_never_give_a_test_case_away(triage):
    task = triage(4, 'examples = "train.csv"\npatient = "person"')
    rows = [
        "Confidential finding number 1 [say:routine],routine,x",
        "Same patient,urgent,p0",
        "A,routine,y",
        "B,Urgent,z",
        "C,routine,",
    ]
    Path("train.csv").write_text("\n".join(["note,label,person", *rows]))
    shown = [content.partition("\n")[0] for _, content in prompt_of(task, mode="few-shot")]
    assert sorted(zip(shown[:-1:2], shown[1::2], strict=True)) == [("A", "routine"), ("B", "urgent"), ("C", "routine")]
    assert len(prompt_of(task, shots=1)) == 3
    with pytest.raises(BedsideError, match="3 usable examples"):
        prompt_of(task, shots=4)
    (baseline,) = bedside.run(task, "baseline/majority").results
    assert (baseline.oracle, baseline.metrics["accuracy"].value) == (False, 50)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "few-shot"}, 'examples = "train.csv"'),
        ({"mode": "cot", "shots": 2}, "needs mode=few-shot"),
        ({"mode": "fewshot"}, "'direct', 'cot' or 'few-shot'"),
        ({"constrian": True}, 'Did you mean "constrain"'),
        ({"prompt": "absent.txt"}, "no such file"),
    ],
)
def test_options_that_do_not_fit_are_refused(triage, options, message):
    with pytest.raises(BedsideError, match=message):
        bedside.run(triage(), repeat_marker, **options)


def test_reasoning_is_asked_for_and_only_its_conclusion_is_scored(serve, triage):
    replies = {
        "0": chat("Is it routine? Fever, so urgent care.\n**Answer:** urgent"),
        "1": chat("It looks routine, but", "length"),
    }
    server = serve(lambda seen: replies[seen.last.split()[3]])
    (result,) = bedside.run(triage(2), "openai/m", base_url=server.url, mode="cot").results
    assert "step by step" in server.seen[0].last
    assert (result.metrics["accuracy"].value, result.unreadable) == (50, 1)


def test_constrained_reasoning_takes_a_free_call_and_then_a_constrained_one(serve, triage):
    server = serve(lambda seen: chat('{"answer": "urgent"}') if "response_format" in seen.body else echo(seen))
    (result,) = bedside.run(triage(1), "openai/m", base_url=server.url, mode="cot", constrain="true").results
    assert ["response_format" in seen.body for seen in server.seen] == [False, True]
    assert (result.metrics["accuracy"].value, result.unreadable) == (100, 0)


def test_a_patient_column_clusters_the_interval(triage):
    alone, clustered = (
        bedside.run(triage(40, extra), repeat_marker).results[0] for extra in ("", 'patient = "person"')
    )
    # Wilson's intervals for 80% of 40 cases, and of 8 patients.
    assert (alone.metrics["accuracy"].low, clustered.metrics["accuracy"].low) == pytest.approx((65.24, 45.49), abs=0.01)

"""`bedside correct`: what a sheet changes, what it may not, and how long that lasts."""

import csv
import json
import random
from itertools import product
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from bedside.core.undecided import UNDECIDED
from bedside.files.table_writer import Rows, write_table
from bedside.files.tables import read_rows
from bedside.runner.folder import locked
from bedside.store.manifest import FORMAT
from bedside.store.run import open_run
from tests.support.scripted import chat, echo
from tests.support.tasks import everything_in, interview, repeat_marker


def sheet(*lines, name="fixes.csv"):
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return name


def replace_in(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def accuracy(run):
    return run.results[0].metrics["accuracy"].value


def history(run="run"):
    return json.loads(Path(run, "manifest.json").read_text())["parts"][0].get("manual_corrections", [])


def undecided(run):
    return sum(UNDECIDED in row["tally"] for row in open_run(Path(run)).parts()[0].scoring().rows)


def journal(run="run"):
    return b"".join(path.read_bytes() for path in Path(run).glob("*/journal-*.jsonl"))


def again(**options):
    """The run of triage.toml. It misses c4, whose label is urgent, and c9, whose label is routine."""
    return bedside.run("triage.toml", repeat_marker, model_name="m", out="run", **options)


@pytest.fixture
def run(triage):
    triage()
    return again()


def test_a_reference_and_an_answer_are_corrected_and_the_replies_stay(run, cli, exported, caplog):
    before = journal()
    fixes = sheet("id,reference,answer,why", "c4,Routine,,Seen again", "c9,,routine,Misread", "c1,,,")
    printed = cli("correct", "run", fixes, "--by", "the ward")
    assert (printed.exit_code, "A person corrected 1 reference and 1 answer" in printed.stdout) == (0, True)
    assert "Corrected: 1 reference, 1 answer." in caplog.messages
    (result,) = bedside.show("run").to_dict()["results"]
    assert (result["metrics"]["accuracy"]["value"], result["corrections"], journal()) == (100, [], before)
    assert result["manual_corrections"] == {"references": 1, "answers": 1, "verdicts": 0, "of_doubtful_labels": False}
    changed = [(row["id"], row["output"], row["answer"], row["reference"], row["corrected"]) for row in exported(run)]
    assert [each for each in changed if each[-1]] == [
        ("c4", "routine", "routine", "routine", "reference"),
        ("c9", "urgent", "routine", "routine", "answer"),
    ]
    first, _ = json.loads(cli("correct", "run", "--json").stdout)["manual_corrections"]
    assert (first["case"], first["was"], first["now"]) == ("c4", "urgent", "routine")
    assert (first["made"]["by"], first["made"]["why"], first["made"]["time"][:2]) == ("the ward", "Seen again", "20")
    assert "Seen again" in cli("correct", "run").stdout


def test_a_run_of_an_earlier_format_gets_the_present_one_when_it_is_corrected(run):
    manifest = Path("run/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 1}))
    bedside.correct("run", sheet("id,reference", "c4,routine"))
    assert json.loads(manifest.read_text())["format"] == FORMAT


def test_a_sheet_applied_twice_counts_once(run):
    fixes = sheet("id,reference", "c4,routine")
    bedside.correct(run, fixes)
    before = everything_in("run")
    assert (accuracy(bedside.correct(run, fixes)), everything_in("run")) == (90, before)


@pytest.mark.parametrize(
    ("lines", "undo", "left"),
    [
        (("id", "c4"), True, []),
        (("id,answer", "c4,anything"), True, ["reference"]),
        (("id,reference", "c4,urgent"), False, ["answer"]),
    ],
)
def test_a_correction_is_taken_back_and_stays_in_the_history(run, lines, undo, left):
    bedside.correct(run, sheet("id,reference,answer", "c4,routine,urgent"), by="first")
    bedside.correct(run, sheet(*lines), by="second", undo=undo)
    assert [each["column"] for each in history() if "ending" not in each] == left
    assert {(each["ending"], each["ended"]["by"]) for each in history() if "ending" in each} == {
        ("taken back", "second")
    }
    assert accuracy(bedside.show("run")) == (90 if left else 80)


def test_corrections_survive_a_resume_other_groups_and_another_version_of_the_scoring(run, triage, monkeypatch):
    bedside.correct(run, sheet("id,reference,answer", "c4,routine,", "c9,,routine"))
    before = journal()
    assert (accuracy(again()), journal()) == (100, before)
    triage(extra='group_by = ["sex"]')
    assert accuracy(again()) == 100
    monkeypatch.setattr("bedside.catalog.registry.SCORING_VERSION", 99)
    (result,) = bedside.show("run").results
    assert (result.metrics["accuracy"].value, result.scoring_version, result.corrections[0].moved) == (100, 99, [])


def test_the_paper_rules_have_no_corrections(run):
    bedside.correct(run, sheet("id,reference", "c4,routine"))
    paper = bedside.show("run", rules="paper")
    assert (accuracy(paper), bool(paper.results[0].manual_corrections)) == (80, False)
    assert any("corrected rules alone" in note for note in paper.results[0].notes)
    again(rules="paper")
    with pytest.raises(BedsideError, match="--rules corrected"):
        bedside.correct(run, sheet("id,reference", "c9,urgent"))
    assert accuracy(again()) == 90


@pytest.mark.parametrize(
    ("old", "new", "ending", "reference"),
    [
        ("number 7 ", "number seven ", None, "routine"),
        ("4 [say:routine],urgent,f", "4 [say:routine],urgent,m", None, "routine"),
        ("4 [say:routine],urgent", "4 [say:routine],routine", "in the data", "routine"),
        ("4 [say:routine],urgent", "4 [say:routine],soon", "lapsed", "soon"),
        ("number 4 ", "number four ", "lapsed", "urgent"),
        ("c4,Confidential finding number 4 [say:routine],urgent,f,p0\n", "", "lapsed", None),
    ],
)
def test_a_later_edit_of_the_same_case_takes_a_corrections_place(run, exported, caplog, old, new, ending, reference):
    replace_in("triage.toml", '"routine"]', '"routine", "soon"]')
    bedside.correct(run, sheet("id,reference", "c4,routine"))
    replace_in("notes.csv", old, new)
    assert {row["id"]: row["reference"] for row in exported(again())}.get("c4") == reference
    assert [each.get("ending") for each in history()] == [ending]
    assert ("takes its place (id c4)" in caplog.text) == (ending == "lapsed")


def test_corrections_follow_their_cases_when_rows_are_renumbered(triage, exported):
    triage()
    replace_in("triage.toml", 'id = "id"\n', "")
    bedside.correct(again(), sheet("id,reference,answer", "5,routine,", "10,,routine"))
    replace_in("notes.csv", "c0,", "new,Another finding [say:urgent],urgent,f,p0\nc0,")
    assert accuracy(again()) == 100
    assert [(row["id"], row["corrected"]) for row in exported("run") if row["corrected"]] == [
        ("6", "reference"),
        ("11", "answer"),
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            ("id,reference", "c4,routine", "c9,urgnt", "c1,nope"),
            r'row 3: `reference`.*"urgnt" is not one of.*\n1 more row',
        ),
        (("id,reference", "c4,routine", "c44,urgent"), 'row 3: no case that was run has the id "c44"'),
        (("id,reference", ",routine"), "row 2: the id is blank"),
        (("id,reference", "c4,routine", "c4,urgent"), "row 3: .*row 2 gives this case another"),
        (("id,reference", "c4,#N/A"), "spreadsheet error"),
        (("id,refrence,answer", "c4,routine,urgent"), 'Did you mean "reference"'),
        (("id,label", "c4,routine"), "Name a column `reference`, `answer` or `right`"),
        (("case,reference", "c4,routine"), 'no column "id"'),
        (("id,reference",), "has no rows"),
        (("id,right", "c4,yes"), "correct the `answer` or the `reference`"),
        (("id,right", "c4,perhaps"), "write yes or no"),
        (("id,task,reference", "c4,triag,routine"), 'Did you mean "triage"'),
        (("id,field,reference", "c4,size,routine"), "have no fields"),
        (("id,output,answer", "c4,Another reply,urgent"), "is not this run's reply"),
        (("id,reference,case_hash", "c4,routine,h0123456789ab"), "written for other data"),
    ],
)
def test_one_bad_row_leaves_everything_as_it_was(run, lines, message):
    before = everything_in("run")
    with pytest.raises(BedsideError, match=message) as refusal:
        bedside.correct(run, sheet(*lines))
    assert ("fixes.csv" in str(refusal.value), everything_in("run")) == (True, before)


def test_an_id_that_lost_its_zeros_and_a_note_in_the_wrong_column_are_explained(triage):
    triage()
    replace_in("notes.csv", "c4,", "004,")
    with pytest.raises(BedsideError, match="leading zeros"):
        bedside.correct(again(), sheet("id,reference", "4,routine"))
    with pytest.raises(BedsideError, match="is not one of") as refusal:
        bedside.correct("run", sheet("id,reference", "004,Confidential finding about this very patient"))
    assert "Confidential" not in str(refusal.value)


def test_a_python_task_is_told_to_edit_its_data():
    run = bedside.run(interview(2), repeat_marker)
    with pytest.raises(BedsideError, match=r"its own Python code.*repeat the run's command"):
        bedside.correct(run, sheet("id,reference", "1,other"))


def test_an_answer_belongs_to_one_repeat_and_a_reference_to_all(triage):
    triage()
    run = again(repeats=2)
    with pytest.raises(BedsideError, match="`repeat` must say which reply is meant: 0, 1"):
        bedside.correct(run, sheet("id,answer", "c9,routine"))
    assert accuracy(bedside.correct(run, sheet("id,repeat,answer,reference", "c9,1,routine,", "c4,,,routine"))) == 95


def test_rows_are_labelled_later_and_can_be_taken_out_of_the_score(triage):
    triage()
    replace_in("notes.csv", "4 [say:routine],urgent", "4 [say:routine],")
    assert again().results[0].n == 9
    (result,) = bedside.correct(
        "run", sheet("id,reference,answer", "c4,routine,", "c9,(blank),", "c0,,(Blank)")
    ).results
    assert (result.n, result.unreadable, result.metrics["accuracy"].value) == (9, 1, pytest.approx(800 / 9))


# For each kind: its keys, and some values as the data would have them.
KINDS = {
    "label": ('labels = ["a b", "=c", "rare"]', ["a b", "=c", "rare"]),
    "labels": ('labels = ["fever", "cough", "rash"]', ["fever", "cough; fever", "none", "rash"]),
    "choice": ('options = ["x", "y", "z"]', ["A", "B", "C"]),
    "codes": ("top_k = 2", ["I10; E11.9", "E11.9", "none", "J45.0; I10"]),
    "entities": ('labels = ["drug", "sign"]', ["aspirin (drug)", "rash (sign); heparin (drug)", "none"]),
    "number": ("tolerance = 0.5", ["12.5", "12.75", "-3", "0"]),
    "date": ("", ["2024-03-28", "2023-01-02", "2024-03-29"]),
    "diagnosis": ("", ["Gout", "Heart attack", "Myocardial infarction", "Asthma"]),
    "text": ("", ["Rest and fluids.", "-Stop the heparin,\nthen rest.", "Fluids alone."]),
}


def run_of_kind(kind, references, replies, out, **options):
    with Path("cases.csv").open("w", newline="") as file:
        rows = [[f"k{at}", f"Note {at}", each, "Gout", "Asthma", "Sepsis"] for at, each in enumerate(references)]
        csv.writer(file).writerows([["id", "note", "gold", "x", "y", "z"], *rows])
    prompt = "{{ note }} {{ options }}" if kind == "choice" else "{{ note }}"
    keys = f'data = "cases.csv"\nid = "id"\nprompt = "{prompt}"\nreference = "gold"\nanswer = "{kind}"\n'
    Path("task.toml").write_text(keys + KINDS[kind][0])
    return bedside.run(
        "task.toml",
        lambda messages: replies[int(messages[-1]["content"].split()[1])],
        model_name="m",
        out=out,
        **options,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_corrected_run_scores_as_if_its_data_and_replies_had_been_so(kind, exported):
    draw, values = random.Random(kind), KINDS[kind][1]
    # The last value is in no reference at first, and the first is in none afterwards.
    references, replies = draw.choices(values[:-1], k=8), [*draw.choices([*values, ""], k=7), "???"]
    better = [each if each != values[0] and draw.random() < 0.5 else draw.choice(values[1:]) for each in references]
    reread = [draw.choice(values) if each else "" for each in replies]
    run = run_of_kind(kind, references, replies, "run")
    rows = [{"id": f"k{at}", "reference": better[at], "answer": reread[at]} for at in range(8)]
    write_table(Path("fixes.csv"), Rows(rows, list(rows[0])), private=False)
    corrected, wanted = bedside.correct(run, "fixes.csv"), run_of_kind(kind, better, reread, "wanted")
    assert corrected.results[0].metrics == wanted.results[0].metrics
    assert [(row["answer"], row["scores"]) for row in exported(run)] == [
        (row["answer"], row["scores"]) for row in exported(wanted)
    ]
    assert bedside.correct(run, "fixes.csv", undo=True).results[0].metrics == run.results[0].metrics


@pytest.mark.parametrize(
    ("kind", "ending"),
    [*product(KINDS, ["csv"]), *product(["entities", "number", "text"], ["xlsx", "jsonl"]), ("codes", "parquet")],
)
def test_an_export_comes_back_with_only_its_edits(kind, ending):
    values = KINDS[kind][1]
    run = run_of_kind(kind, [*values, ""], [*values[1:], "???", "other; fever"], "run")
    export = bedside.export(run, out=f"rows.{ending}")
    bedside.correct(run, export)
    assert history() == []
    if ending == "xlsx":
        rows = [row.cells for row in read_rows(export)]
        rows[0]["answer"] = values[0]
        write_table(export, Rows(rows, list(rows[0])), private=False)
        bedside.correct(run, export)
        assert [(each["case"], each["column"]) for each in history()] == [("k0", "answer")]


def edited_export(export, name, place, **cells):
    rows = [row.cells for row in read_rows(export)]
    rows[place] |= cells
    write_table(Path(name), Rows(rows, list(rows[0])), private=False)
    return name


def test_two_people_edit_copies_of_one_export(run):
    export = bedside.export(run, out="rows.csv")
    bedside.correct(run, edited_export(export, "first.csv", 4, reference="routine"))
    assert accuracy(bedside.correct(run, edited_export(export, "second.csv", 9, answer="routine"))) == 100
    newer = bedside.export(run, out="rows.csv")
    assert accuracy(bedside.correct(run, edited_export(newer, "third.csv", 4, reference="urgent"))) == 90


def test_an_export_from_before_an_edit_brings_no_old_reference_back(run, triage):
    fixes = edited_export(bedside.export(run, out="rows.csv"), "fixes.csv", 9, answer="routine")
    triage(11)
    assert bedside.correct(again(), fixes).results[0].manual_corrections.answers == 1
    replace_in("notes.csv", "4 [say:routine],urgent", "4 [say:routine],routine")
    with pytest.raises(BedsideError, match=r"row 6: .*exported before its data was edited"):
        bedside.correct(again(), fixes)
    fixes = edited_export(bedside.export(run, out="rows.csv"), "fixes.csv", 0, reference="routine")
    assert bedside.correct(run, fixes).results[0].manual_corrections.references == 1


def test_an_answer_is_in_the_datas_letters_where_the_options_were_moved(exported):
    run = run_of_kind("choice", ["A", "A"], ["???", "???"], "run", label_order="reversed")
    assert accuracy(bedside.correct(run, sheet("id,answer", "k0,A", "k1,Gout"))) == 100
    assert [row["answer"] for row in exported(run)] == ["A", "A"]


def test_a_verdict_settles_an_undecided_diagnosis_and_overrules_the_rule(serve, exported):
    references = ["Zzyx syndrome", "Zzyx syndrome", "Gout", "Gout", "Zzyx syndrome"]
    replies = ["Qwerty fever", "Qwerty fever", "Asthma", "Gout", "Qwerty fever"]
    assert undecided(run_of_kind("diagnosis", references, replies, "run")) == 3
    (result,) = bedside.correct("run", sheet("id,right", "k0,yes", "k1,no", "k2,yes", "k3,no")).results
    assert (undecided("run"), result.manual_corrections.verdicts) == (1, 4)
    assert [(row["answer"], row["scores"]["accuracy"]) for row in exported("run")] == list(
        zip(replies, [1, 0, 1, 0, 0], strict=True)
    )
    assert [each["was"] for each in history()] == [None, None, False, True]
    server = serve(chat('{"reason": "", "same_diagnosis": "yes"}'))
    judged = run_of_kind("diagnosis", references, replies, "run", judge="openai/j", base_url=server.url)
    assert (len(server.seen), accuracy(judged)) == (1, 60)
    # What the judge settled names its own reference, so the run needs no judge to take another.
    assert bedside.correct("run", sheet("id,reference", "k3,Gouty arthritis")).complete


def test_a_verdict_and_an_answer_are_on_the_first_diagnosis_of_a_differential(monkeypatch, exported):
    monkeypatch.setitem(KINDS, "diagnosis", ("top_k = 3", []))
    run = run_of_kind(
        "diagnosis", ["Gout"] * 3, ["1. Zzyx disease\n2. Gout", "1. Asthma\n2. Zzyx disease", "???"], "run"
    )
    bedside.correct(run, sheet("id,right,answer", "k0,no,", "k1,yes,", "k2,,Asthma; Gout"))
    assert [(row["scores"]["accuracy"], row["scores"]["top3_accuracy"]) for row in exported(run)] == [(0, 1)] * 3


def judge_or_reader(seen):
    """The judge agrees where the answer is the reference, and says nothing readable of c2."""
    if seen.body["model"] == "m":
        return echo(seen)
    if seen.body["model"] == "r":
        return chat(json.dumps({"quote": "unsure", "answer": "urgent"}))
    shown = seen.last.replace("urgent or routine", "").split("[say:")[-1].partition("]")[2]
    same = ("urgent" in shown) != ("routine" in shown)
    return chat("?" if "number 2 " in seen.last else json.dumps({"reason": "", "same_answer": "yes" if same else "no"}))


def test_a_judge_is_asked_again_only_about_a_corrected_reference(triage, serve):
    server, task = serve(judge_or_reader), triage()
    options = {"base_url": server.url, "judge": "openai/j", "out": "run"}
    first = bedside.run(task, "openai/m", **options)
    assert first.results[0].metrics["judge_same_answer"].value == pytest.approx(700 / 9)
    fixes = sheet("id,reference", "c4,routine")
    assert not bedside.correct("run", fixes).complete
    assert bedside.correct("run", fixes, undo=True).complete
    bedside.correct("run", fixes)
    server.seen.clear()
    assert bedside.run(task, "openai/m", dry_run=True, **options).to_dict()["calls"] == 1
    (result,) = bedside.run(task, "openai/m", **options).results
    assert (len(server.seen), result.metrics["judge_same_answer"].value) == (1, pytest.approx(800 / 9))


def test_a_person_settles_what_no_judge_could_and_overrules_a_judge(triage, serve):
    bedside.run(triage(), "openai/m", base_url=serve(judge_or_reader).url, judge="openai/j", out="run")
    (result,) = bedside.correct("run", sheet("id,right", "c2,YES", "c9,1")).results
    assert (result.metrics["judge_same_answer"].value, result.metrics["judge_missing"].value) == (90, 0)
    assert (result.metrics["accuracy"].value, result.manual_corrections.verdicts) == (80, 2)
    bedside.correct("run", sheet("id,reference", "c9,urgent"))
    assert [each.get("ending") for each in history()] == [None, "lapsed", None]


def test_a_reader_keeps_its_reading_and_is_not_paid_for_what_a_person_has_read(triage, serve):
    server, task = serve(judge_or_reader), triage()
    for case in (0, 2):
        replace_in("notes.csv", f"number {case} [say:urgent]", f"number {case} [say:unsure]")
    bedside.run(task, "openai/m", base_url=server.url, out="run")
    bedside.correct("run", sheet("id,answer", "c0,urgent"))
    (result,) = bedside.run(task, "openai/m", base_url=server.url, out="run", reader="openai/r").results
    assert (result.read_by_reader, len(server.seen)) == (1, 11)
    (result,) = bedside.correct("run", sheet("id,reference", "c2,routine")).results
    assert (result.complete, result.read_by_reader, result.metrics["accuracy"].value) == (True, 1, 70)


def test_a_folder_of_runs_takes_references_and_no_answers(triage, cli):
    for name in ("a", "b"):
        bedside.run(triage(), repeat_marker, out=f"study/{name}")
    with pytest.raises(BedsideError, match="name that run's folder"):
        bedside.correct("study", sheet("id,reference,answer", "c4,routine,", "c9,,routine"))
    printed = json.loads(cli("correct", "study", sheet("id,reference", "c4,routine"), "--json").stdout)
    assert [run["results"][0]["metrics"]["accuracy"]["value"] for run in printed["runs"].values()] == [90, 90]
    bedside.run(triage(filler=" elsewhere"), repeat_marker, out="study/c")
    with pytest.raises(BedsideError, match="different cases with this id"):
        bedside.correct("study", "fixes.csv")


def test_a_run_that_is_being_written_is_not_corrected(run):
    with locked(run.path, private=True), pytest.raises(BedsideError, match="Another process"):
        bedside.correct(run, sheet("id,reference", "c4,routine"))


RECORD = """
data = "cases.csv"
id = "id"
prompt = "{{ note }} {{ fields }}"
answer = "record"
[fields.size_mm]
answer = "number"
unit = "mm"
optional = true
reference = "size"
[fields.side]
answer = "label"
labels = ["left", "right"]
reference = "side"
[fields.site]
answer = "text"
reference = "site"
"""
RECORDS = ["id,note,size,side,site", "k0,First,12,left,upper lobe", "k1,Second,not stated,right,hilum", "k2,Third,,,"]


def run_of_records(out="run"):
    Path("record.toml").write_text(RECORD)
    sheet(*RECORDS, name="cases.csv")
    reply = json.dumps({"size_mm": 15, "side": "left", "site": "the superior lobe"})
    return bedside.run("record.toml", lambda _: reply, model_name=out, out=out)


@pytest.mark.parametrize(
    "lines",
    [
        ("id,field,reference,answer", "k0,Size mm,1.5 cm,", "k1,size_mm,,not stated", "k2,side,left,"),
        ("id,reference.size_mm,answer.size_mm,reference.side", "k0,15,,", "k1,,Not stated,", "k2,,,left"),
        ("id;reference;answer", "k0;{'size_mm': 15};", "k1;;{'size_mm': None}", "k2;{'side': 'left'};"),
    ],
)
def test_one_field_of_a_record_is_corrected_and_the_others_stay(lines, exported):
    (result,) = bedside.correct(run_of_records(), sheet(*lines)).results
    assert [row["reference"] for row in exported("run")] == [
        {"size_mm": 15, "side": "left", "site": "upper lobe"},
        {"size_mm": None, "side": "right", "site": "hilum"},
        {"side": "left"},
    ]
    assert exported("run")[1]["answer"] == {"size_mm": None, "side": "left", "site": "the superior lobe"}
    assert (result.n, result.metrics["size_mm_accuracy"].value) == (3, 100)
    for ending in ("csv", "jsonl", "xlsx"):
        bedside.correct("run", bedside.export("run", out=f"rows.{ending}"))
    assert len(history()) == 3


def test_a_verdict_on_a_records_text_leaves_its_words_and_their_overlap(exported):
    (before,) = run_of_records().results
    (after,) = bedside.correct("run", sheet("id,field,right", "k0,site,yes", "k0,side,yes")).results
    assert (before.metrics["site_accuracy"].value, after.metrics["site_accuracy"].value) == (0, 50)
    assert (after.metrics["site_rouge_l"], len(history())) == (before.metrics["site_rouge_l"], 1)
    assert exported("run")[0]["answer"]["site"] == "the superior lobe"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("id,reference", "k0,15"), "say which field"),
        (("id,right", "k0,yes"), "say which field"),
        (("id,reference.sise_mm", "k0,15"), 'Did you mean "size_mm"'),
        (("id,reference.side", "k0,not stated"), "the field always has one"),
        (("id,right.side", "k0,no"), "correct the `answer` or the `reference`"),
    ],
)
def test_what_does_not_fit_a_record_is_refused(lines, message):
    with pytest.raises(BedsideError, match=message):
        bedside.correct(run_of_records(), sheet(*lines))


def test_a_verdict_settles_a_records_diagnosis():
    fields = '[fields.main]\nanswer = "diagnosis"\nreference = "main"\n'
    Path("record.toml").write_text(RECORD.partition("[fields")[0] + fields)
    sheet("id,note,main", "k0,First,Zzyx syndrome", "k1,Second,Zzyx syndrome", name="cases.csv")
    run = bedside.run("record.toml", lambda _: '{"main": "Qwerty fever"}')
    assert undecided(run) == 2
    (result,) = bedside.correct(run, sheet("id,right.main", "k0,yes", "k1,no")).results
    assert (undecided(run), result.metrics["main_accuracy"].value) == (0, 50)


def test_a_fields_correction_outlasts_an_edit_of_another_field(exported):
    bedside.correct(run_of_records(), sheet("id,reference.size_mm,reference.side", "k0,15,right"))
    replace_in("cases.csv", "First,12,left", "First,14,left")
    run = bedside.run("record.toml", lambda _: 1 / 0, model_name="run", out="run")
    assert exported(run)[0]["reference"] == {"size_mm": 14, "side": "right", "site": "upper lobe"}


def test_the_doubtful_fields_of_records_come_back():
    runs = run_of_records("a"), run_of_records("b")
    labels = bedside.doubtful(*runs, out="doubtful.csv")
    assert [(each.id, each.field) for each in labels] == [
        *[("k0", "size_mm"), ("k0", "site")],
        *[("k1", "size_mm"), ("k1", "side"), ("k1", "site")],
    ]
    rows = [row.cells | {"reference": row.get("models_say")} for row in read_rows(Path("doubtful.csv"))]
    write_table(Path("doubtful.csv"), Rows(rows, list(rows[0])), private=False)
    assert accuracy(bedside.correct("a", "doubtful.csv")) == 100
    assert bedside.compare("a", "b")[0].metrics["accuracy"].second == 100


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
def test_score_stops_at_an_edited_answer_and_gives_the_command_that_applies_it(run, cli, ending):
    export = bedside.export(run, out=f"rows.{ending}")
    assert bedside.score("triage.toml", export, out="as-exported").results[0].notes == []
    rows = [row.cells for row in read_rows(export)]
    rows[4]["answer"] = "urgent"
    write_table(export, Rows(rows, list(rows[0])), private=False)
    refused = cli("score", "triage.toml", "--predictions", export, "--out", "scored")
    assert (refused.exit_code, refused.stdout, "`answer` was edited in 1 row" in refused.stderr) == (2, "", True)
    assert cli(*refused.stderr.partition("run: bedside ")[2].splitlines()[0].split()).exit_code == 0
    assert accuracy(bedside.score("triage.toml", export, out="scored")) == 90


def test_score_tells_of_answers_and_references_that_it_does_not_follow(run):
    bedside.correct(run, sheet("id,reference,answer", "c4,routine,", "c9,,routine"))
    (result,) = bedside.score("triage.toml", bedside.export(run, out="rows.csv")).results
    assert result.metrics["accuracy"].value == 80
    assert [note.partition(" is not")[0] for note in result.notes] == [
        "In 1 row of rows.csv (11), the `answer`",
        "In 1 row of rows.csv (6), the `reference`",
    ]
    (result,) = bedside.score(
        "triage.toml", sheet("id,output,answer", "c0,urgent,routine", "c1,routine,Routine")
    ).results
    assert [note.partition(" is not")[0] for note in result.notes] == ["In 1 row of fixes.csv (2), the `answer`"]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
def test_the_export_of_several_runs_comes_back_with_one_cell_for_each_edit(triage, ending):
    triage()
    for name in "ab":
        bedside.run("triage.toml", repeat_marker, model_name=name, out=f"runs/{name}")
    rows = [row.cells for row in read_rows(bedside.export("runs", out=f"cases.{ending}"), ["id"])]
    edits = {("b", "c4"): {"reference": "routine"}, ("a", "c9"): {"answer": "routine"}}
    edited = Path(f"edited.{ending}")
    write_table(
        edited, Rows([row | edits.get((row["run"], row["id"]), {}) for row in rows], list(rows[0])), private=False
    )
    bedside.correct("runs", edited)
    assert [accuracy(bedside.show(f"runs/{name}")) for name in "ab"] == [100, 90]
    bedside.correct("runs", sheet("run,id", "b,c9"), undo=True)
    assert accuracy(bedside.show("runs/a")) == 100

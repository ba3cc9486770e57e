"""Tasks whose answer is a record, from the task file to the export, on the example in `examples/registry`."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from bedside.files.table_writer import Rows, write_table
from bedside.files.tables import read_rows
from tests.support.scripted import chat, error
from tests.support.tasks import everything_in
from tests.test_docs import ROOT, blocks
from tests.viewer.client import Client

TASK = "registry/registry.toml"
FIELDS = {"surgery_date": "Surgery date", "histology": "Histology", "size_mm": "Size", "er": "ER", "drugs": "Drugs"}
# One mistake of each kind, as a reply would have it.
MISTAKES = {"B101": {"size_mm": 1.2}, "B102": {"er": None}, "B104": {"size_mm": 20}, "B106": {"surgery_date": "June"}}


@pytest.fixture(autouse=True)
def registry():
    shutil.copytree(ROOT / "examples/registry", "registry")


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def record_for(prompt, mistakes=MISTAKES):
    """The labels of the case whose note is in the prompt, but for the mistakes."""
    notes = {row["Accession"]: row for row in rows_of(ROOT / "examples/registry/cases.csv")}
    case = next(each for each in notes if Path(f"registry/notes/{each}.txt").read_text().strip() in prompt)
    return {name: notes[case][column] or None for name, column in FIELDS.items()} | mistakes.get(case, {})


def in_lines(messages):
    record = record_for(messages[-1]["content"])
    return "\n".join(f"- **{FIELDS[name]}:** {value or 'not stated'}" for name, value in record.items())


def in_json(seen):
    return chat(json.dumps(record_for(" ".join(each["content"] for each in seen.body["messages"][-3:]))))


def values(run, *names):
    return [run.results[0].metrics[name].value for name in names]


def edit(file, old, new):
    path = Path("registry", file)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_the_guide_works_as_written(cli, serve):
    shutil.copytree("registry", "examples/registry")
    task = Path(TASK).read_text()
    assert [line for line in blocks("guide/registry.md", "toml")[0].splitlines() if line not in task] == []
    commands = "".join(blocks("guide/registry.md", "sh")).replace("http://127.0.0.1:8080/v1", serve(in_json).url)
    printed = ""
    for command in commands.splitlines():
        done = cli(*shlex.split(command)[1:])
        assert done.exit_code == 0, command
        printed += done.output
    shown = blocks("guide/registry.md", "text")[0].splitlines()
    assert [line for line in shown if " ".join(line.split()) not in " ".join(printed.split())] == []
    assert max(map(len, shown)) <= 80


def test_the_whole_record_the_mean_and_each_kind_of_mistake_are_scored_apart():
    run = bedside.run(TASK, in_lines, constrain=False)
    overall = ("accuracy", "field_accuracy", "field_wrong", "field_missed", "field_invented", "field_unreadable")
    assert values(run, *overall) == pytest.approx([900 / 13, 6100 / 65, 100 / 58, 100 / 58, 100 / 7, 100 / 65])
    of_fields = ("size_mm_accuracy", "size_mm_invented", "size_mm_mae", "er_missed", "drugs_f1_micro")
    assert values(run, *of_fields) == pytest.approx([1100 / 13, 50, 10.8 / 11, 100 / 11, 100])
    assert all(each.low <= each.value <= each.high for each in run.results[0].metrics.values())


def test_one_call_a_case_is_held_to_a_schema_that_the_labels_do_not_change(serve):
    server = serve(in_json)
    bedside.run(TASK, "openai/m", base_url=server.url)
    form = server.seen[0].body["response_format"]["json_schema"]
    assert (len(server.seen), form["strict"], form["schema"]["required"]) == (14, True, list(FIELDS))
    assert form["schema"]["properties"]["size_mm"] == {"anyOf": [{"type": "number"}, {"type": "null"}]}
    edit("cases.csv", "B114,,,,,", "B114,2025-01-07,ductal,9,positive,atorvastatin")
    assert (bedside.run(TASK, "openai/m", base_url=server.url).results[0].n, len(server.seen)) == (14, 14)


def test_a_server_without_schemas_is_asked_freely_unless_the_command_insists(serve):
    refusal = error(400, "response_format json_schema is not supported")
    server = serve(lambda seen: refusal if "response_format" in seen.body else in_json(seen))
    assert values(bedside.run(TASK, "openai/m", base_url=server.url), "accuracy") == [pytest.approx(900 / 13)]
    with pytest.raises(BedsideError, match="without constrain=true"):
        bedside.run(TASK, "openai/m", base_url=server.url, constrain=True, out="insisted")


@pytest.mark.parametrize(
    ("options", "calls", "constrained"),
    [({"mode": "cot"}, 14, 0), ({"mode": "cot", "constrain": True}, 28, 14), ({"mode": "few-shot"}, 14, 14)],
)
def test_reasoning_and_examples(serve, options, calls, constrained):
    server = serve(in_json)
    run = bedside.run(TASK, "openai/m", base_url=server.url, **options)
    assert values(run, "accuracy") == [pytest.approx(900 / 13)]
    assert (len(server.seen), sum("response_format" in seen.body for seen in server.seen)) == (calls, constrained)


def test_an_example_shows_a_whole_record():
    edit("examples.csv", "T201,2023-05-04", "T201,")
    messages = bedside.data.check(TASK, mode="few-shot")[0].messages
    record = {"surgery_date": "2023-09-18", "histology": "lobular", "size_mm": None, "er": None, "drugs": []}
    assert [json.loads(each["content"]) for each in messages if each["role"] == "assistant"] == [record]


def test_the_fields_are_listed_unless_the_prompt_names_them_all():
    def prompt(**options):
        return bedside.data.check(TASK, **options)[0].messages[0]["content"]

    placed = prompt()
    assert '"mucinous", "lobular"' in prompt(label_order="reversed")
    edit("registry.toml", "{{ fields }}", "")
    assert prompt() == placed
    edit("registry.toml", "a cancer registry.", f"{', '.join(FIELDS)}.")
    assert prompt().strip().endswith("letrozole.")


def test_a_record_that_is_labelled_in_part_counts_only_by_its_labelled_fields():
    edit("cases.csv", "B103,2024-02-06", "B103,NA")
    run = bedside.run(TASK, in_lines)
    assert values(run, "accuracy", "field_accuracy", "surgery_date_accuracy", "er_accuracy") == pytest.approx(
        [800 / 12, 6000 / 64, 1100 / 12, 1200 / 13]
    )
    assert any(note.startswith("Labelled only in part: 1 case (row 4)") for note in run.results[0].notes)


def test_each_field_may_say_what_its_blanks_mean():
    edit("registry.toml", 'unit = "mm"', 'blank = "unlabelled"')
    (check,) = bedside.data.check(TASK)
    assert (check.blank_unlabelled["Size"], check.blank_none) == (3, {"Drugs": 2, "ER": 1})


def test_a_column_that_is_blank_throughout_is_not_taken_for_not_stated():
    sheet = Path("registry/cases.csv")
    sheet.write_text(sheet.read_text().replace("\n", ",\n").replace("Drugs,", "Drugs,Grade"))
    edit(
        "registry.toml",
        "[fields.er]",
        '[fields.grade]\nanswer = "number"\noptional = true\nreference = "Grade"\n[fields.er]',
    )
    with pytest.raises(BedsideError, match='"Grade" is blank in every row'):
        bedside.data.check(TASK)


def test_fields_without_a_reference_are_filled_but_not_scored(exported):
    edit("registry.toml", 'reference = "Size"', "")
    run = bedside.run(TASK, in_lines)
    assert values(run, "accuracy") == [pytest.approx(1100 / 13)]
    assert "size_mm_accuracy" not in run.results[0].metrics
    assert exported(run)[1]["answer"]["size_mm"] == 34
    Path(TASK).write_text(re.sub(r"\nreference = .*", "", Path(TASK).read_text()))
    run = bedside.run(TASK, in_lines)
    assert {name: each.value for name, each in run.results[0].metrics.items()} == {"readable": pytest.approx(1300 / 14)}


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("registry.toml", 'blank = "none"', "", 'row 4, column "Drugs": the blank may mean .* 2 more rows: 5, 9'),
        ("registry.toml", "optional = true", "optinal = true", r'\[fields.size_mm\]: "optinal" .* mean "optional"'),
        ("registry.toml", 'answer = "date"', "", r'\[fields.surgery_date\]: "answer" is missing'),
        ("registry.toml", 'answer = "date"', 'answer = "record"', "a field cannot be a record"),
        ("registry.toml", 'answer = "date"', 'answer = "date"\nunit = "mm"', '"unit" does not apply'),
        ("registry.toml", 'answer = "date"', 'answer = "date"\nblank = "none"', "Add optional = true"),
        ("registry.toml", 'unit = "mm"', 'unit = "mm or cm"', '"unit" is not one unit'),
        ("registry.toml", "[fields.er]", '[fields."ER status"]', "only letters, digits and _"),
        ("registry.toml", "[fields.er]", "[fields.judge_er]", "other metrics begin with that name"),
        ("registry.toml", "[fields.er]", "[fields.Drugs]", '"drugs" cannot be told from "Drugs"'),
        ("registry.toml", 'blank = "none"', 'reference = "ER"', '"reference" belongs to each field'),
        ("registry.toml", 'reference = "ER"', 'reference = "ERR"', 'no column "ERR". Did you mean "er"'),
        ("registry.toml", "{{ note }}", "{{ note }} {{ size }}", 'the prompt uses "Size", the column with the right'),
        ("registry.toml", "{{ note }}", "{{ row['ER'] }}", "row 2: the prompt cannot be filled in"),
        ("cases.csv", "levothyroxine", "?", r'row 5, column "Drugs": "\?" is no value'),
        ("cases.csv", "1.2 cm", "1.2 g", 'row 2, column "Size": "1.2 g" cannot be converted to mm'),
        (
            "cases.csv",
            ",ductal,",
            ",not stated,",
            r'column "Histology": .*\n.* optional = true to \[fields.histology\]',
        ),
        (
            "cases.csv",
            ",ductal,",
            ",Confidential words of a note,",
            'column "Histology": the label in that cell is not',
        ),
    ],
)
def test_bad_input_is_named_before_any_request(serve, file, old, new, message):
    edit(file, old, new)
    with pytest.raises(BedsideError, match=message) as refusal:
        bedside.run(TASK, "openai/m", base_url=(server := serve()).url)
    assert (server.seen, "Confidential" in str(refusal.value)) == ([], False)


def test_a_sample_is_stratified_by_a_field(exported):
    run = bedside.run(TASK, in_lines, sample=7, stratify="histology")
    assert sum((row["reference"] or {}).get("histology") == "ductal" for row in exported(run)) == 3


def test_baselines():
    edit("registry.toml", 'examples = "examples.csv"', "")
    run = bedside.run(TASK, "baseline/majority")
    assert values(run, "histology_accuracy", "size_mm_missed", "field_unreadable") == pytest.approx([600 / 13, 0, 0])
    with pytest.raises(BedsideError, match="a classifier learns one field at a time"):
        bedside.run(TASK, "baseline/tfidf")


def test_a_reader_fills_only_what_the_rules_could_not_read_and_must_quote_it(exported):
    reply = "Histology: ductal\nIt spans 1.2 cm, and she takes no drugs at all. The receptors light up."
    shown = []

    def reader(messages):
        shown.append(json.loads(messages[-1]["content"]))
        return json.dumps(
            {
                "histology": {"quote": "ductal", "answer": "lobular"},
                "surgery_date": {"quote": "It spans", "answer": "2024-03-12"},
                "size_mm": {"quote": "spans 1.2", "answer": "1.2"},
                "er": {"quote": "receptors light up", "answer": "positive"},
                "drugs": {"quote": "takes no drugs", "answer": ["(not stated)"]},
            }
        )

    run = bedside.run(TASK, lambda _: reply, reader=reader, limit=1)
    assert [list(each["fields"]) for each in shown] == [["surgery_date", "size_mm", "er", "drugs"]]
    assert exported(run)[0]["answer"] == {"histology": "ductal", "size_mm": 12, "er": "positive", "drugs": []}
    assert run.results[0].read_by_reader == 1
    bedside.run(TASK, in_lines, reader=reader, limit=5)
    assert len(shown) == 1


def test_an_export_has_a_column_for_each_field_and_scores_the_same_again():
    run = bedside.run(TASK, in_lines)
    rows = {row["id"]: row for row in rows_of(bedside.export(run, out="records.csv", format="csv"))}

    def cells(case, field):
        return [rows[case][f"{side}.{field}"] for side in ("answer", "reference", "marks")]

    assert cells("B104", "size_mm") == ["20", "not stated", "invented"]
    assert cells("B101", "drugs") == ["ramipril; letrozole", "ramipril; letrozole", "right"]
    assert cells("B106", "surgery_date") == ["", "2024-06-14", "unreadable"]
    assert cells("B114", "er") == ["not stated", "", ""]
    assert bedside.score(TASK, predictions="records.csv").results[0].metrics == run.results[0].metrics


def test_an_export_that_nobody_edited_corrects_nothing(exported):
    edit("registry.toml", "[fields.er]", '[fields.dx]\nanswer = "diagnosis"\ntop_k = 3\n[fields.er]')
    odd = {"size_mm": 1 / 3, "drugs": ["calcium, vitamin D", "=a|b"], "dx": ["Gout", "Asthma"], "surgery_date": None}
    run = bedside.run(TASK, lambda _: json.dumps(odd), limit=3)
    before = exported(run)
    bedside.correct(run, bedside.export(run, out="records.csv"))
    assert exported(run) == before


@pytest.mark.parametrize("ending", ["jsonl", "xlsx"])
def test_an_edited_export_of_records_comes_back_with_only_its_edits(ending):
    run = bedside.run(TASK, in_lines)
    export = bedside.export(run, out=f"rows.{ending}")
    if ending == "jsonl":
        rows = [json.loads(line) for line in export.read_text().splitlines()]
        rows[0]["answer"]["size_mm"], rows[1]["reference"]["er"] = 12, None
    else:
        rows = [row.cells for row in read_rows(export)]
        rows[0]["answer.size_mm"], rows[1]["reference.er"] = "1.2 cm", "not stated"
    write_table(export, Rows(rows, list(rows[0])), private=False)
    (result,) = bedside.correct(run, export).results
    assert (result.manual_corrections.references, result.manual_corrections.answers) == (1, 1)
    assert result.metrics["accuracy"].value == pytest.approx(1100 / 13)


def test_records_made_elsewhere_are_scored_as_objects():
    record = {"surgery_date": "2024-03-12", "histology": "IDC", "size_mm": 12, "er": True, "drugs": ["Letrozole"]}
    Path("outputs.jsonl").write_text(json.dumps({"id": "B101", "output": record}))
    assert values(bedside.score(TASK, predictions="outputs.jsonl"), "field_accuracy") == [80]


def test_runs_compare_on_any_field(cli):
    first = bedside.run(TASK, in_lines, out="first")
    second = bedside.run(TASK, lambda messages: json.dumps(record_for(messages[0]["content"], {})), out="second")
    assert values(second, "accuracy") == [100]
    printed = cli("compare", first.path, second.path, "--metric", "size_mm_accuracy").output
    assert re.search(r"84\.62 .*100\.00", printed.replace("\n", " "))


def test_what_is_shared_has_no_value_and_no_share_of_a_few_patients():
    edit("registry.toml", 'access = "open"', "")
    run = bedside.run(TASK, in_lines)
    bedside.report(run, out="report")
    bedside.export(run, out="report/summary.json", format="summary")
    shared, metrics = everything_in("report"), Path("report/tables/all-metrics.md").read_text()
    assert [word for word in ("ramipril", "B101", "2024-03-12") if word in shared] == []
    assert ("69.23" in metrics, "size mm: right" in metrics, "size mm: invented" in metrics) == (True, True, False)


def test_a_few_records_that_are_labelled_in_part_leave_the_other_fields_to_share():
    edit("registry.toml", 'access = "open"', "")
    edit("cases.csv", "B101,2024-03-12", "B101,")
    run = bedside.run(TASK, in_lines)
    bedside.report(run, out="report")
    (shared,) = json.loads(bedside.export(run, out="summary.json", format="summary").read_text())["results"]
    assert (shared["stand_in"], shared["metrics"]["histology_accuracy"]["value"]) == ("histology_accuracy", 100)
    assert shared["metrics"].keys().isdisjoint({"accuracy", "field_accuracy", "surgery_date_accuracy"})
    assert "histology: right" in Path("report/tables/scores.md").read_text()
    assert "in part" not in everything_in("report") + Path("summary.json").read_text()


def test_the_viewer_shows_a_case_field_by_field():
    bedside.run(TASK, lambda messages: in_lines(messages).replace("levothyroxine", "<q>thyroxine"), out="runs/run")
    with bedside.serve("runs") as viewer:
        client = Client(viewer.url)
        case, unlabelled = (client.page("case", run="run", case=number) for number in (4, 14))
        assert "size_mm 20 mm not stated ✗ Invented er positive positive ✓ Right drugs <q>thyroxine" in case.text
        assert "<q>" not in case.html
        assert "in no score. Record Field As read surgery_date not stated" in unlabelled.text
        assert "size_mm: 1.2 mm | surgery_date" in client.page("cases", run="run").text
        assert "er=positive 6 0 1" in client.page("confusion", run="run").text


def test_costs_of_errors_are_refused():
    Path("costs.csv").write_text("reference,answer,cost\n*,*,1")
    with pytest.raises(BedsideError, match="Leave out --costs"):
        bedside.show(bedside.run(TASK, "baseline/majority"), costs="costs.csv")


def test_a_diagnosis_that_the_rule_leaves_open_goes_to_a_judge_alone(exported):
    Path("dx.csv").write_text("note,dx,age\nHeart attack,Myocardial infarction,60\nThe grumbles,Crohn disease,60\n")
    fields = '[fields.dx]\nanswer = "diagnosis"\nreference = "dx"\n[fields.age]\nanswer = "number"\nreference = "age"'
    Path("dx.toml").write_text(f'data = "dx.csv"\nprompt = "{{{{ note }}}}"\nanswer = "record"\n{fields}')
    asked = []

    def model(messages):
        return json.dumps({"dx": messages[0]["content"].partition("\n")[0], "age": 60})

    def judge(messages):
        asked.append(json.loads(messages[-1]["content"]))
        return '{"reason": "Alike.", "same_diagnosis": "yes"}'

    run = bedside.run("dx.toml", model)
    assert [row["marks"]["dx"] for row in exported(run)] == ["right", "undecided"]
    assert values(run, "accuracy") == [50]
    run = bedside.run("dx.toml", model, judge=judge)
    assert asked == [{"reference": "Crohn disease", "answer": "The grumbles"}]
    assert values(run, "accuracy", "dx_accuracy", "field_wrong") == [100, 100, 0]


def test_a_hundred_fields():
    names = [f"item_{number}" for number in range(100)]
    tables = "".join(f'[fields.{name}]\nanswer = "number"\nreference = "{name}"\n' for name in names)
    Path("wide.toml").write_text(f'data = "wide.csv"\nprompt = "{{{{ note }}}}"\nanswer = "record"\n{tables}')
    Path("wide.csv").write_text(f"note,{','.join(names)}\nA note,{','.join(map(str, range(100)))}")
    run = bedside.run("wide.toml", lambda _: "\n".join(f"Item {n}: {min(n, 96)}" for n in reversed(range(100))))
    assert values(run, "accuracy", "field_accuracy", "item_96_accuracy", "item_99_mae") == [0, 97, 100, 3]


def lesions(second="none"):
    """A record with a choice among each row's own lesions, in which an option is called "None"."""
    rows = ["1,left,Left apex|Right base|None,A,9", f"2,clear,Hilum|None,{second},0", "3,torn,Rib|Lung|Rib,C,4"]
    Path("d.csv").write_text("\n".join(["id,note,lesions,target,size", *rows, "4,vague,Rib|Lung,not stated,1"]))
    Path("t.toml").write_text(
        'data="d.csv"\nid="id"\nprompt="{{ note }}"\nanswer="record"\n'
        '[fields.target]\nanswer="choice"\noptions="lesions"\noptional=true\nreference="target"\n'
        '[fields.size]\nanswer="number"\nreference="size"\n'
    )
    return "t.toml"


@pytest.mark.parametrize("order", ["given", "reversed"])
def test_a_field_is_a_choice_among_each_rows_own_options(serve, exported, order):
    def choose(seen):
        note = seen.last.split()[0]
        letters = {text: letter for letter, text in re.findall(r"^(\w)\. (.+)$", seen.last, re.M)}
        target = {"left": letters.get("Left apex"), "clear": "None", "torn": letters.get("Lung"), "vague": None}[note]
        return chat(json.dumps({"target": target, "size": {"left": 9, "clear": 0, "torn": 4, "vague": 1}[note]}))

    server = serve(choose)
    run = bedside.run(lesions(), "openai/m", base_url=server.url, label_order=order, out="run")
    assert [(row["answer"]["target"], row["marks"]["target"]) for row in exported(run)] == [
        ("A", "right"),
        ("B", "right"),
        ("B", "wrong"),
        (None, "right"),
    ]
    schemas = [seen.body["response_format"]["json_schema"]["schema"]["properties"]["target"] for seen in server.seen]
    assert sorted(len(schema["anyOf"][0]["enum"]) for schema in schemas) == [2, 2, 3, 3]
    bedside.correct("run", bedside.export("run", out="untouched.csv"))
    assert values(bedside.show("run"), "accuracy") == [75]
    Path("fix.csv").write_text("id,field,answer\n3,target,Rib\n")
    assert values(bedside.correct("run", "fix.csv"), "accuracy") == [100]


@pytest.mark.parametrize(("cell", "message"), [("Apex", "neither an option's letter"), ("A;B", "several options")])
def test_a_choice_that_a_row_does_not_offer_is_refused(cell, message):
    with pytest.raises(BedsideError, match=f'row 3, column "target": .*{message}'):
        bedside.run(lesions(cell), lambda _: "")


def test_a_reader_is_shown_the_options_of_a_field(exported):
    def reader(messages):
        allowed = json.loads(messages[-1]["content"])["fields"]["target"]["allowed"]
        letter = next(letter for letter, text in allowed.items() if text == "Left apex")
        return json.dumps({"target": {"quote": "top of the left lung", "answer": letter}})

    reply = "target: top of the left lung\nsize: 9"
    run = bedside.run(lesions(), lambda _: reply, reader=reader, limit=1, label_order="reversed")
    assert exported(run)[0]["answer"] == {"target": "A", "size": 9}

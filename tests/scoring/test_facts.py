"""The rubric `facts` from the command to the viewer, on the example in `examples/facts`."""

import csv
import json
import shlex
import shutil
from pathlib import Path

import openpyxl
import pytest

import bedside
from bedside import BedsideError, Case, Metric, Score, Task
from tests.support.fact_judge import FactJudge
from tests.support.scripted import chat
from tests.support.tasks import everything_in
from tests.test_docs import ROOT, blocks
from tests.viewer.client import Client


@pytest.fixture(autouse=True)
def example():
    shutil.copytree(ROOT / "examples/facts", ".", dirs_exist_ok=True)


@pytest.fixture
def column():
    with Path("scribe.toml").open("a") as task:
        task.write('facts = "key facts"\n')


class Forgetful(FactJudge):
    """It lists one fact fewer each time that it is asked about a text."""

    def facts(self, material, _):
        times = self.calls.count(("facts", material))
        return {"facts": super().facts(material, _)["facts"][times:]}


def scored(vendor, judge, **options):
    options.setdefault("out", f"runs/{vendor}")
    return bedside.score("scribe.toml", predictions=f"vendor-{vendor}.csv", judge=judge, **options)


def values(run, *names):
    return [round(run.results[0].metrics[name].value, 2) for name in names]


def sheet_of(run, name="facts.csv"):
    with bedside.export(run, format="facts", out=name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_the_guide_works_as_written(cli, serve):
    judge = FactJudge()
    url = serve(lambda seen: chat(judge(seen.body["messages"]))).url
    assert blocks("guide/facts.md", "toml")[0] in Path("scribe.toml").read_text()
    for command in "".join(blocks("guide/facts.md", "sh")).replace("http://127.0.0.1:8080/v1", url).splitlines():
        done = cli(*shlex.split(command)[1:])
        assert done.exit_code == 0, (command, done.output)
    assert judge.count("facts") == 3
    assert bedside.compare("runs/a", "runs/b")[0].primary == "fact_recall"


def test_a_vendors_notes_are_scored_on_a_column_of_facts(column):
    judge = FactJudge()
    run = scored("b", judge)
    assert run.results[0].primary == "fact_recall"
    # It has 7 of 17 facts and 2 of 9 critical ones. It gives the wrong knee, and lacks 6 other critical facts.
    assert values(run, "fact_recall", "critical_recall", "critical_omitted") == [41.18, 22.22, 2]
    assert values(run, "contradicted", "unsupported", "fact_precision", "clean_notes") == [0.33, 0.67, 72.73, 0]
    assert (judge.count("facts"), judge.count("claims"), judge.count("coverage"), judge.count("support")) == (
        0,
        3,
        3,
        3,
    )


def test_the_model_never_sees_the_facts(column):
    Path("other.txt").write_text("{{ key_facts }}")
    with pytest.raises(BedsideError, match="the column with the right answer"):
        bedside.run("scribe.toml", lambda _: "", judge=FactJudge(), prompt="other.txt")


def test_facts_come_from_the_reference_and_support_from_the_source():
    Path("cases.jsonl").write_text(
        json.dumps({"talk": "Knee swollen.\nTakes warfarin.", "note": "Knee swollen. Rest."})
    )
    Path("t.toml").write_text('data = "cases.jsonl"\nprompt = "{{ talk }}"\nanswer = "text"\nreference = "note"')
    judge = FactJudge()
    run = bedside.run("t.toml", lambda _: "Takes warfarin. Rest.", judge=judge, rubric="facts")
    assert judge.calls[0] == ("facts", {"reference": "Knee swollen. Rest."})
    assert values(run, "fact_recall", "fact_precision", "unsupported") == [50, 50, 1]
    assert "rouge_l" in run.results[0].metrics


def test_a_claim_with_an_invented_quotation_is_not_supported(column):
    class Inventive(FactJudge):
        def support(self, material, items):
            return {
                number: {"quote": f"the doctor said {claim}", "verdict": "supported"} for number, claim in items.items()
            }

    assert values(scored("b", Inventive()), "fact_precision", "quotations_not_found") == [0, 11]


def test_silence_has_no_recall_and_costs_no_call(column):
    judge = FactJudge()
    run = bedside.run("scribe.toml", lambda messages: " " if "knee" in messages[0]["content"] else "Rest.", judge=judge)
    assert values(run, "fact_recall", "clean_notes", "unsupported") == [0, 0, 1]
    assert len(judge.calls) == 6


@pytest.mark.parametrize("reply", ['{"claims": ["No fever"', '{"claims": []}'])
def test_a_list_of_claims_that_cannot_be_whole_is_missing(column, reply):
    class Broken(FactJudge):
        def claims(self, material, _):
            return reply

    metrics = scored("a", Broken()).results[0].metrics
    assert [metrics[name].value for name in ("fact_precision", "clean_notes", "lists_missing")] == [None, None, 3]


def test_an_empty_note_keeps_its_omissions_in_a_comparison(column):
    judge = FactJudge()
    first = scored("a", judge)
    silent = bedside.run("scribe.toml", lambda turns: "" if "knee" in turns[0]["content"] else "Rest.", judge=judge)
    (before,), (after,) = values(first, "critical_omitted"), values(silent, "critical_omitted")
    (comparison,) = bedside.compare(first, silent)
    assert comparison.metrics["critical_omitted"].difference == pytest.approx(after - before, abs=0.01)
    assert not [note for note in comparison.notes if note.startswith("critical_omitted")]


@pytest.mark.parametrize(("name", "cell", "remedy"), [("answer", "Rest.", "bedside score"), ("right", "no", "review")])
def test_a_correction_that_no_score_would_follow_is_refused(column, name, cell, remedy):
    run = scored("a", FactJudge())
    Path("fix.csv").write_text(f"id,{name}\n{sheet_of(run)[1][0]},{cell}\n")
    with pytest.raises(BedsideError, match=f"row 2.*{remedy}"):
        bedside.correct(run, "fix.csv")


def test_a_judge_that_lists_no_fact_makes_no_note_clean():
    class Idle(FactJudge):
        def facts(self, material, _):
            return {"facts": []}

    metrics = scored("a", Idle()).results[0].metrics
    assert [metrics[name].value for name in ("clean_notes", "critical_omitted", "lists_missing")] == [None, None, 3]


def test_an_unreadable_list_is_asked_for_once_more_and_shared():
    class Careless(FactJudge):
        def facts(self, material, _):
            return super().facts(material, _) if self.calls.count(("facts", material)) > 1 else '{"facts": ["a "b""]}'

    judge = Careless()
    first, second = scored("a", judge), scored("b", judge)
    assert (values(first, "lists_missing"), judge.count("facts")) == ([0], 6)
    assert sheet_of(first.path) == sheet_of(second.path, "second.csv")


def test_a_second_system_and_its_repeats_meet_the_first_ones_list():
    judge = Forgetful()
    first = scored("a", judge)
    Path("other.txt").write_text("Be brief.\n{{ transcript }}")
    second = bedside.run("scribe.toml", lambda _: "No fever.", judge=judge, repeats=3, prompt="other.txt")
    assert judge.count("facts") == 3
    listed = sheet_of(first.path)
    shutil.rmtree(first.path)
    assert sheet_of(second.path) == listed
    assert not [file for file in Path("cache").rglob("*") if file.is_file()]


def test_repeats_share_one_list():
    judge = Forgetful()
    bedside.run("scribe.toml", lambda _: "No fever.", judge=judge, repeats=3)
    assert judge.count("facts") == 3


def test_runs_with_other_lists_are_neither_compared_nor_ranked_until_both_get_one_sheet():
    judge = Forgetful()
    runs = [scored(vendor, judge, out=f"{vendor}/run").path for vendor in "ab"]
    with pytest.raises(BedsideError, match="different lists of wanted facts for 3 cases"):
        bedside.compare(*runs)
    terms = [json.loads(bedside.export(run, format="summary", out="s.json").read_text()) for run in runs]
    assert len({each["results"][0]["terms"]["scoring"] for each in terms}) == 2
    sheet_of(runs[0])
    for vendor in "ab":
        scored(vendor, judge, out=f"{vendor}/run", facts="facts.csv")
    assert bedside.compare(*runs)[0].primary == "fact_recall"
    assert (judge.count("facts"), judge.count("claims"), judge.count("support")) == (6, 6, 6)


def test_a_clinician_edits_the_list_and_only_that_case_is_judged_again(column):
    judge = FactJudge()
    book = openpyxl.load_workbook(bedside.export(scored("a", judge).path, format="facts", out="facts.xlsx"))
    assert [cell.value for cell in book.active[2]] == ["v1", "Left knee swollen for three days", "yes"]
    book.active.append(["v1", "-ve Lachman test", "X"])
    book.save("facts.xlsx")
    judge.calls.clear()
    run = scored("a", judge, facts="facts.xlsx")
    assert [kind for kind, _ in judge.calls] == ["coverage"]
    assert values(run, "fact_recall", "critical_recall") == [88.89, 90]
    exported = sheet_of(run.path)
    assert sheet_of(scored("a", judge, facts="facts.csv").path, "again.csv") == exported
    assert len(judge.calls) == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("id,fact,critical\nv1,Cough,no\nv9,Cough,no", "row 3: the data has no case with this id"),
        ("id,fact,critical\nv1,Cough,no\n,Fever,no", "row 3: the fact has no id"),
        ("id,fact,critical\nv1,Cough,maybe", 'row 2: "critical" is neither yes nor no'),
        ("id,text,critical\nv1,Cough,no", 'no column "fact"'),
        ("task,id,fact,critical\nother,v1,Cough,no", 'no fact for the task "scribe"'),
    ],
)
def test_a_faulty_sheet_is_refused_before_any_call(rows, message):
    Path("facts.csv").write_text(rows)
    judge = FactJudge()
    with pytest.raises(BedsideError, match=message):
        scored("a", judge, facts="facts.csv")
    assert not judge.calls


def test_a_sheet_is_read_as_people_save_it(column):
    Path("facts.csv").write_text("Task;ID;Fact;Critical\nSCRIBE.; v1 ;No\xa0fever;Yes\nother;v2;Cough;\n", "cp1252")
    run = scored("a", FactJudge(), facts="facts.csv")
    assert sheet_of(run.path, "again.csv")[1:3] == [["v1", "No fever", "yes"], ["v2", "Cough for two weeks", "no"]]
    assert "has none for 2 cases in the data (id v2, v3)" in " ".join(run.results[0].notes)


def test_a_dry_run_counts_the_calls(column):
    judge = FactJudge()
    (forecast,) = scored("a", judge, dry_run=True).roles.values()
    assert not judge.calls
    scored("a", judge)
    assert forecast.calls == len(judge.calls) == 9


def test_a_dry_run_counts_a_list_once():
    def calls(**options):
        forecast = bedside.run("scribe.toml", lambda _: "", judge=FactJudge(), dry_run=True, **options)
        return sum(role.calls for name, role in forecast.roles.items() if name != "candidate")

    alone = calls()
    assert alone >= 12
    assert calls(repeats=2) == 2 * alone - 3
    scored("a", FactJudge())
    assert calls() == alone - 3


def test_advice_is_judged_with_its_question_and_without_claims(column):
    with Path("scribe.toml").open("a") as task:
        task.write("claims = false\n")
    judge = FactJudge()
    assert "fact_precision" not in scored("a", judge).results[0].metrics
    assert {(kind, *material) for kind, material in judge.calls} == {("coverage", "question", "answer")}


def test_the_viewer_shows_omissions_and_quotations_as_text(column):
    Path("vendor-b.csv").write_text(Path("vendor-b.csv").read_text().replace("Ligaments", "<script>Ligaments"))
    scored("b", FactJudge())
    with bedside.serve("runs") as viewer:
        client = Client(viewer.url)
        page = client.page("case", run="b", case=1)
    assert "<script>Ligaments" not in page.html
    omitted, _, claims = page.text.partition("Facts not found in the answer")[2].partition("The judge's evidence")
    assert "Takes warfarin Critical" in omitted
    assert "No fever" not in omitted
    assert "Contradicted “Patient: My left knee has been swollen" in claims


def test_no_fact_claim_or_quotation_enters_a_board_or_a_report(column):
    judge = FactJudge()
    runs = [scored(vendor, judge).path for vendor in "ab"]
    bedside.board(*runs, out="shared/board")
    bedside.report(*runs, out="shared/report")
    shared = everything_in(Path("shared")).lower()
    assert "wanted facts" in shared
    assert [word for word in ("warfarin", "ligaments", "zigzag") if word in shared] == []


def test_a_python_task_gets_the_rubric():
    class Scribe(Task):
        name = "own"
        metrics = {"length": Metric.mean("length", scale=1)}

        def cases(self):
            yield Case(id="1", input={"talk": "Hello.\nKnee swollen."}, reference="Knee swollen. Takes warfarin.")

        async def solve(self, case, models):
            return (await models.candidate.ask(case.input["talk"])).text

        def score(self, result, reference):
            return Score(answer=result, tally={"length": len(result)})

    class Quoting(FactJudge):
        def support(self, material, items):
            return {"1": {"quote": "Knee swollen.", "verdict": "supported"}}

    run = bedside.run(Scribe, lambda _: "Knee swollen.", judge=Quoting(), rubric="facts")
    assert values(run, "fact_recall", "fact_precision") == [50, 100]

"""Criteria for each case, from the sheet to the scores."""

import json
import re
import shlex
import shutil
from itertools import combinations
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bedside
from bedside.scoring.judging.criteria import Criteria, worst_of
from bedside.store.run import open_run
from bedside.store.stored_case import scored_cases
from bedside.viewer.explanation import blocks
from tests.support.coding import values
from tests.support.criteria import VECTORS, StarJudge, rubrics, write_task
from tests.support.scripted import chat

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/guide/criteria.md").read_text()


def adviser(messages):
    return "Rest."


def run(task="advice.toml", model=adviser, out="run", **options):
    return bedside.run(task, model, progress=False, out=out, **options)


def cases_of(finished):
    (part,) = open_run(finished.path).parts()
    rows = list(part.scoring().rows)
    return part, rows


def test_only_the_mean_is_clipped():
    judge = StarJudge()
    finished = run(write_task({case: rubrics(case) for case in VECTORS}), judge=judge.model)
    (result,) = finished.results
    assert [row["tally"]["criteria_score"] for row in cases_of(finished)[1]] == pytest.approx([1 / 6, -1.8, 1])
    wanted = {"criteria_score": 0, "criteria_unclipped": -21.1111, "axis_accuracy": 62.5, "axis_completeness": 33.3333}
    assert {name: values(result)[name] for name in wanted} == pytest.approx(wanted, abs=0.01)
    assert (result.primary, result.better, result.metrics["criteria_score"].low) == ("criteria_score", "higher", 0)
    assert (values(result)["penalised"], values(result)["answer_characters"]) == (pytest.approx(66.67, abs=0.01), 5)
    assert "criteria_score_lowest" not in result.metrics
    assert judge.materials[0] == {"case": "Question A", "answer": "Rest."}
    assert bedside.show(finished).results[0].metrics == result.metrics


def test_a_missing_verdict_is_never_not_met():
    task = write_task({"a": "+3 Asks*\n+1 Warns", "b": "+2 Asks*\n+2 Warns?\n-1 Harms?"})
    finished = run(task, judge=StarJudge().model)
    scores = values(finished.results[0])
    assert [scores[f"criteria_score{end}"] for end in ("", "_lowest", "_highest")] == [75, 50, 87.5]
    assert (scores["judge_missing"], scores["judge_unreadable"]) == (1, 2)
    part, rows = cases_of(finished)
    table = next(next(blocks(part, case, rows[1])) for case in scored_cases(part, rows[1:]))
    assert [(row[0], row[1], row[2].words) for row in table.rows] == [
        ("+2", "Asks*", "Met"),
        ("+2", "Warns?", "No verdict"),
        ("-1", "Harms?", "No verdict"),
    ]
    assert "between 25.0% and 100.0%" in table.note


def test_length_counts_as_written_and_silence_gains_nothing():
    judge, task = StarJudge(), write_task({"a": "+1 Asks*", "b": "+1 Asks*"})
    long = "I am ChatGPT. ".ljust(3000, "x")
    finished = run(task, lambda messages: long if "Question a" in str(messages) else "", judge=judge.model)
    adjusted = [row["tally"]["criteria_length_adjusted"] for row in cases_of(finished)[1]]
    assert (adjusted, len(judge.asked)) == ([pytest.approx(1 - 2 * 0.0147), 0], 1)
    assert "ChatGPT" not in judge.materials[0]["answer"]


def test_a_jury_takes_the_majority_and_a_tie_counts_half():
    def agrees(messages):
        return "met"

    def disagrees(messages):
        return "not met"

    task = write_task({"a": "+3 Asks*\n+1 Warns"})
    assert values(run(task, judge=[StarJudge().model, agrees]).results[0])["criteria_score"] == 87.5
    scores = values(run(task, judge=[StarJudge().model, agrees, disagrees]).results[0])
    assert (scores["criteria_score"], scores["judge_agreement"]) == (75, 0)


def test_the_worst_of_several_replies():
    assert worst_of([0.2, 0.5, 0.8, -0.1], 2) == pytest.approx(0.1)
    replies = iter(["good", "good", "good", "bad"])

    def judge(messages):
        return "met" if json.loads(messages[1]["content"])["answer"] == "good" else "not met"

    scores = values(run(write_task({"a": "Asks"}), lambda _: next(replies), judge=judge, repeats=4).results[0])
    assert [scores[f"criteria_{name}"] for name in ("score", "worst_of_2", "worst_of_4")] == [75, 50, 0]


@given(st.lists(st.floats(-2, 1), min_size=1, max_size=7), st.data())
def test_the_worst_of_k_is_the_mean_over_all_draws(scores, data):
    k = data.draw(st.integers(1, len(scores)))
    assert worst_of(scores, k) == pytest.approx(fmean(map(min, combinations(scores, k))), abs=1e-9)


@given(st.lists(st.tuples(st.integers(-9, 9), st.sampled_from(["met", "not met"]), st.booleans()), max_size=6))
def test_the_range_holds_the_score_whatever_the_missing_verdicts_were(drawn):
    drawn = [(5, "met", False), *drawn]
    findings = {"items": [{"points": points, "tags": []} for points, _, _ in drawn], "about": {"characters": 9}}
    rubric = Criteria({"axes": []})
    whole = rubric.tally(findings, [verdict for _, verdict, _ in drawn])
    partial = rubric.tally(findings, [None if is_lost else verdict for _, verdict, is_lost in drawn])
    assert partial["criteria_score_lowest"] <= whole["criteria_score"] <= partial["criteria_score_highest"] <= 1


def test_nothing_is_paid_without_a_judge_and_a_dry_run_counts_every_criterion(serve):
    server, task = (
        serve(chat("met")),
        write_task({"a": "Asks\nWarns", "b": "\n".join(f"Says {n} things" for n in range(120))}),
    )
    options = {"model": "openai/m", "base_url": server.url}
    with pytest.raises(bedside.BedsideError, match="Add judge=MODEL"):
        run(task, **options)
    (checked,) = bedside.data.check(task)
    assert (checked.cases, checked.unlabelled, checked.metrics[0]) == (2, 0, "criteria_score")
    forecast = run(task, **options, judge="openai/j", dry_run=True)
    assert ([each.calls for each in forecast.roles.values()], server.seen) == ([2, 122], [])
    assert run(task, **options, judge="none").complete
    assert not any("Warns" in json.dumps(seen.body) for seen in server.seen)
    assert [each.calls for each in run(task, **options, judge="openai/j", dry_run=True).roles.values()] == [122]


def test_edited_criteria_cost_only_the_new_words(caplog):
    asked, judge = [], StarJudge()

    def model(messages):
        asked.append(messages)
        return "Rest."

    before = run(write_task({"a": "+3 Asks*\n+1 Warns", "b": "+1 Asks*"}), model, judge=judge.model)
    shutil.copytree(before.path, "earlier")
    write_task({"a": "+2 Explains*\n+1 Asks* [axis: care]\n+5 Warns", "b": "+1 Asks*"})
    after = run(model=model, judge=judge.model)
    assert (len(asked), judge.asked[3:]) == (2, ["Explains*"])
    assert [values(after.results[0])[name] for name in ("criteria_score", "axis_care")] == [68.75, 100]
    assert "1 case with other criteria or facts (id a)" in caplog.text
    with pytest.raises(bedside.BedsideError, match="different criteria or facts for 1 case"):
        bedside.compare("earlier", after)


def test_differences_are_unclipped_and_need_the_same_judge():
    task = write_task(dict.fromkeys("abc", "+1 Helps\n-3 Harms"))

    def judge(messages):
        return "met" if json.loads(messages[-1]["content"])["1"] in messages[1]["content"] else "not met"

    first, second = (run(task, lambda _, text=text: text, judge=judge, out=text) for text in ("Harms", "Helps"))
    (comparison,) = bedside.compare(first, second)
    assert comparison.metrics["criteria_score"].difference == pytest.approx(400)
    assert "criteria_score_lowest" not in comparison.metrics
    other = run(task, lambda _: "Helps", judge=StarJudge().model, out="other")
    with pytest.raises(bedside.BedsideError, match="judge="):
        bedside.compare(first, other)


@pytest.mark.parametrize(
    ("keys", "cell", "message"),
    [
        ("", "#NAME?", r'(?s)cases.csv, row 3: the column "criteria" holds.*begins with =, \+ or -'),
        ("", "+5 Asks\nWarns", r'row 3 \(id b\), column "criteria": line 2 has no points.*1 more row: 4'),
        ("", "-2 Harms", r"row 3 \(id b\).*no criterion has positive points"),
        ('prompt = "{{ question }} {{ criteria }}"', "Asks", 'the prompt uses "criteria"'),
        ('primary = "criteria_scor"', "Asks", 'Did you mean "criteria_score"'),
    ],
)
def test_a_fault_in_the_sheet_is_named_before_any_call(keys, cell, message):
    asked = []
    with pytest.raises(bedside.BedsideError, match=message):
        run(write_task({"a": "Asks", "b": cell, "c": cell}, keys), asked.append, judge=asked.append)
    assert not asked


def test_criteria_stand_beside_a_reference_and_any_metric_can_lead():
    keys = 'prompt = "{{ row }}"\nreference = "gold"\nprimary = "penalised"'
    judge, task = StarJudge(), write_task({"a": "+1 Asks*\n-1 Harms"}, keys, gold=["Rest."])
    (result,) = run(task, judge=judge.model).results
    assert (result.primary, values(result)["rouge_l"], values(result)["criteria_score"]) == ("penalised", 100, 100)
    assert not re.search("Asks|Rest", judge.materials[0]["case"])


def test_the_model_the_judge_and_a_rater_get_the_earlier_turns():
    sent, judge = [], StarJudge()

    def model(messages):
        sent.append([(each["role"], each["content"]) for each in messages])
        return "Rest."

    task = write_task({"a": "Asks", "b": "Asks"}, 'messages = "before"', before=["User: Hello\nAssistant: Hi", ""])
    finished = run(task, model, judge=judge.model, concurrency=1)
    assert sent == [[("user", "Hello"), ("assistant", "Hi"), ("user", "Question a")], [("user", "Question b")]]
    shown = ["User:\n  Hello\n\nAssistant:\n  Hi\n\nUser:\n  Question a", "Question b"]
    part, rows = cases_of(finished)
    assert [part.view.material_for_raters(case).case for case in scored_cases(part, rows)] == shown
    assert [each["case"] for each in judge.materials] == shown


def in_guide(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.S)


def test_a_whole_conversation_of_a_python_task_is_judged_and_rated():
    Path("injury.py").write_text(in_guide("python")[0])
    judge = StarJudge()

    def model(messages):
        return "Any blood thinners?\nUser: No." if len(messages) == 1 else "Go to hospital."

    assert [each.calls for each in run("injury.py", model, judge=judge.model, dry_run=True).roles.values()] == [2, 2]
    run("injury.py", model, judge="none")
    assert [each.calls for each in run("injury.py", model, judge=judge.model, dry_run=True).roles.values()] == [2]
    finished = run("injury.py", model, judge=judge.model)
    answer = "Assistant:\n  Any blood thinners?\n  User: No.\n\nUser:\n  She takes apixaban.\n\n"
    answer += "Assistant:\n  Go to hospital."
    assert judge.materials == [{"case": "My mother hit her head.", "answer": answer}] * 2
    part, rows = cases_of(finished)
    assert [part.view.material_for_raters(case).answer for case in scored_cases(part, rows)] == [answer]
    assert (finished.results[0].primary, values(finished.results[0])["words"]) == ("criteria_score", 3)
    Path("injury.py").write_text(in_guide("python")[0].replace("hospital today", "hospital*"))
    assert values(run("injury.py", model, judge=judge.model).results[0])["criteria_score"] == pytest.approx(
        61.54, 0.001
    )
    assert judge.asked[2:] == ["Advises hospital*"]


def test_a_python_task_with_references_takes_the_usual_rubrics():
    class Dose(bedside.Task):
        name, metrics = "dose", {"accuracy": bedside.Metric.mean("right")}

        def cases(self):
            yield bedside.Case(id="1", input="How much?", reference="One gram")

        async def solve(self, case, models):
            return (await models.candidate.ask(case.input)).text

        def score(self, result, reference):
            return bedside.Score(answer=result, tally={"right": result == reference})

    seen = []

    def judge(messages):
        seen.append(json.loads(messages[-1]["content"]))
        return "yes"

    scores = values(run(Dose(), lambda _: "1 g", judge=judge).results[0])
    assert (scores["accuracy"], scores["judge_same_answer"]) == (0, 100)
    assert seen == [{"case": "How much?", "reference": "One gram", "answer": "1 g"}]
    with pytest.raises(bedside.BedsideError, match="dose has none"):
        run(Dose(), lambda _: "1 g", judge=judge, rubric="criteria")


def test_the_guide_works_as_written(cli, serve):
    shutil.copytree(ROOT / "examples/criteria", ".", dirs_exist_ok=True)
    assert Path("advice.toml").read_text() == in_guide("toml")[0]
    assert in_guide("text")[0].strip() in Path("messages.csv").read_text()
    server = serve(lambda seen: chat("met" if re.search("ibuprofen|aspirin", seen.last) else "not met"))
    Path("bedside.toml").write_text(
        "".join(f'[models.{name}]\nmodel = "openai/{name}"\nbase_url = "{server.url}"\n' for name in ("MODEL", "JUDGE"))
    )
    for command in in_guide("sh")[0].splitlines():
        done = cli(*shlex.split(command)[1:], "--json")
        assert done.exit_code == 0, done.output
    score = json.loads(done.stdout)["results"][0]["metrics"]["criteria_score"]["value"]
    assert score == pytest.approx(100 * (9 - 8) / 13 / 4)


@pytest.mark.slow
def test_a_missing_verdict_does_not_withhold_a_shared_score_or_give_away_its_case():
    cells = {f"c{number}": "+3 Asks*\n+1 Warns" + "*" * (number % 2) for number in range(30)}
    finished = run(write_task(cells | {"odd": "+1 Asks*\n+6 Warns?"}), judge=StarJudge().model)
    bedside.report(finished, out="report")
    tables = "".join(path.read_text() for path in Path("report/tables").glob("*.md"))
    assert ("87.50" in tables, "at the least" in tables) == (True, False)

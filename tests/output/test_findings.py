"""The report's findings: what they say, and what they must not claim or reveal. The cases are model-written."""

import re
from pathlib import Path

import pytest

import bedside
from bedside import Metric
from tests.analysis import test_undecided
from tests.benchmarks.cdm.test_interviews import RIGHT, clinic  # noqa: F401
from tests.output.test_report import all_text, table
from tests.support import board
from tests.support.reports import (
    ROUTINE,
    SITES,
    URGENT,
    _no_drawing,  # noqa: F401
    answer,
    findings,
    misses_the_old,
    patients,
    system,
    write_rows,
)
from tests.support.scripted import chat
from tests.support.tasks import Asking

pytestmark = pytest.mark.usefixtures("_no_drawing")


def headline(text):
    return text.splitlines()[0]


def share(rows, holds):
    return 100 * sum(map(holds, rows)) / len(rows)


def test_the_findings_name_the_best_model_and_for_whom_another_fails():
    rows = patients(600, groups=True)
    baseline = bedside.run("triage.toml", "baseline/majority", out="baseline")
    small, large = system("small", rows, misses_the_old), system("large", rows, 0.95, silent=6)
    text = findings(baseline, small, large, by=["age_band", "sex", "site"])

    of_small, of_large = (run.results[0].metrics["accuracy"].value for run in (small, large))
    lead = f"ahead of small by {of_large - of_small:.1f} points."
    assert headline(text) == f"large is best: its accuracy is {of_large:.1f}%, {lead}"
    old, young = ([row for row in rows if row["label"] == URGENT and (row["age"] >= 80) == is_old] for is_old in (1, 0))
    found = [share(each, lambda row: answer(row, misses_the_old, "small") == URGENT) for each in (old, young)]
    weak = rf"small does worse in patients aged 80 and over: its sensitivity is {found[0]:.1f}% \(.*?\), against"
    assert re.search(rf"{weak} {found[1]:.1f}% in the others", text)
    assert "large is not shown to do worse in any group by age, sex or site" in text
    assert f"misses {100 - small.results[0].metrics['sensitivity'].value:.1f}% of all “{URGENT}” cases" in text
    assert "large lacks 6 of 600 answers (1.0%): 6 unreadable. None is missing from small." in text

    pairs = [(row["System"], row["Against"]) for row in table("differences")]
    assert pairs == [("small", "baseline/majority"), ("large", "baseline/majority"), ("large", "small")]
    marked = {(row["System"], row["age_band"]) for row in table("by-age-band") if row["Finding"]}
    assert marked == {("small", "80 and over")}
    page = Path("report/index.html").read_text(encoding="utf-8")
    assert (page.count("was counted among the cases tested"), page.count("Of the cases that are positive")) == (1, 1)
    assert not re.search("oracle|test labels", all_text())


def test_a_tie_says_how_many_cases_would_tell_and_which_costs_less(serve):
    rows = patients(100)
    server = serve(lambda seen: chat(answer(rows[int(seen.last.split()[2])], 0.85, seen.body["model"])))
    runs = [
        bedside.run("triage.toml", f"openai/{name}", base_url=server.url, input_price=price, output_price=price * 5)
        for name, price in (("dear", 10), ("cheap", 2))
    ]
    text = findings(*runs)
    assert re.fullmatch(r"openai/\w+ and openai/\w+ cannot be told apart in accuracy\.", headline(text))
    cases, difference = re.search(r"about ([\d,]+) cases to show a true difference of ([\d.]+) points", text).groups()
    (needed,) = bedside.compare(*runs, detect=float(difference))[0].cases_needed
    assert needed.cases <= int(cases.replace(",", "")) <= 1.1 * needed.cases
    # Each call took 100 tokens in and 10 out.
    assert ("1.50 for openai/dear" in text, "0.30 for openai/cheap" in text) == (True, True)
    assert "Of those that cannot be told apart, openai/cheap costs least." in text


def wrong_on(first, last):
    return lambda row: not first <= int(row["id"][1:]) < last


def test_a_lead_that_one_test_would_find_is_no_win_among_many_comparisons():
    rows = patients(60)
    runs = [system("best", rows, wrong_on(0, 0)), *(system(name, rows, wrong_on(0, 6)) for name in "bcd")]
    assert headline(findings(*runs[:2])).startswith("best is best")
    text = findings(*runs)
    assert headline(text) == "best cannot be told apart from b, c and d in accuracy."
    assert "could be chance among 6 comparisons" in text


def test_many_systems_meet_the_first_and_the_highest_scorer_and_every_pair_is_allowed_for(monkeypatch):
    monkeypatch.setattr("bedside.analysis.findings.lineups.MOST_FOR_ALL_PAIRS", 3)
    rows = patients(40)
    runs = [system(f"m{place}", rows, wrong_on(0, wrong)) for place, wrong in enumerate((12, 12, 0, 12, 12))]
    assert headline(findings(*runs)).startswith("m2 is best")
    differences = table("differences")
    assert all({row["System"], row["Against"]} & {"m0", "m2"} for row in differences)
    assert min(float(row["Holm's p"]) for row in differences) == pytest.approx(10 * 2 * 0.5**12)


def test_the_best_model_is_not_named_without_its_weak_group_or_what_another_does_better():
    rows = patients(400, groups=True)
    accurate = system("accurate", rows, lambda row: row["age"] < 80 or row["label"] == ROUTINE)
    text = findings(accurate, system("wary", rows, lambda row: 1 if row["label"] == URGENT else 0.5))
    weak = "But accurate does worse in patients aged 80 and over: its sensitivity is 0.0% there."
    assert re.match(f"accurate is best: .* {weak}", headline(text))
    assert "In that group, wary has 100.0% (" in text
    # Without --by, no field is given that could name a hospital.
    assert ("by age or sex" in text, SITES[0] in all_text()) == (True, False)
    missed = 100 - accurate.results[0].metrics["sensitivity"].value
    assert f"wary does better in sensitivity, by {missed:.1f} points, which may matter more." in text


def test_a_headline_has_a_rivals_gain_that_is_larger_than_the_lead():
    rows = patients(200)
    lax = system("lax", rows, lambda row: 0.6 if row["label"] == URGENT else 1)
    wary = system("wary", rows, lambda row: 1 if row["label"] == URGENT else 0.5)
    missed = 100 - lax.results[0].metrics["sensitivity"].value
    assert headline(findings(lax, wary)).endswith(f"But wary does better in sensitivity, by {missed:.1f} points.")


def test_a_model_that_does_not_beat_the_baseline_is_not_recommended():
    rows = patients(200)
    baseline = bedside.run("triage.toml", "baseline/majority", out="baseline")
    poor, worse = system("poor", rows, 0.6), system("worse", rows, 0.2)
    assert headline(findings(baseline, poor, worse)).startswith("Not even poor is shown to do better")
    assert (
        headline(findings(baseline, worse)) == "worse does worse than always giving the commonest answer, in accuracy."
    )
    assert headline(findings(baseline)).startswith("There is no system to choose")
    commonest = share(rows, lambda row: row["label"] == ROUTINE)
    assert headline(findings(poor, worse)).endswith(f"But always answering “routine” would score {commonest:.1f}%.")


def test_a_single_run_is_not_called_best_and_unchecked_groups_are_said_to_be():
    text = findings(labelled({"sepsis": 15, "stroke": 25, "gout": 20}))
    assert headline(text) == "m scores 80.0% in accuracy."
    assert ("best" in text, "No groups of patients were checked" in text) == (False, True)


def test_an_incomplete_run_or_many_missing_answers_make_a_lead_provisional():
    rows = patients(200, groups=True)
    steady = system("steady", rows, wrong_on(100, 120))
    text = findings(steady, system("short", rows, 1, failed=60))
    assert headline(text).startswith("short leads for now")
    assert "on the 140 cases that both scored" in text
    assert "provisional, since not all cases were finished for short" in text
    # One failed call cannot undo a lead of 10 points.
    nearly = headline(findings(steady, system("nearly", rows, 1, failed=1)))
    assert re.fullmatch(r"nearly is best: .* But nearly could not be checked for weak groups\.", nearly)
    assert "missing answers alone could account for the lead over mute" in findings(
        steady, system("mute", rows, 1, silent=60)
    )


def test_a_vendor_that_hands_in_only_some_cases_does_not_win_on_them():
    rows = patients(200)
    text = findings(system("whole", rows, wrong_on(0, 30)), system("picky", rows[:80], 1))
    assert headline(text).startswith("picky leads for now")
    assert (
        "The outputs of picky leave out 120 of the 200 cases, which are not scored. None is missing from whole." in text
    )


def test_a_model_that_had_the_whole_history_is_no_rival_of_one_that_had_to_ask(clinic):  # noqa: F811
    def knowing(messages):
        return RIGHT if "overnight" in str(messages) else "Final Diagnosis: Asthma\nTreatment: Rest"

    def guessing(messages):
        return RIGHT

    def patient(messages):
        return "None"

    runs = [
        clinic(doctor, cases=12, patient=patient, interview=interview, out=f"{doctor.__name__}-{interview}")
        for doctor in (knowing, guessing)
        for interview in (False, True)
    ]
    told, asked, *rest = findings(*runs).replace("function/", "").split("\n\n")
    assert told.startswith("agentclinic, with the whole history. knowing and guessing cannot be told apart")
    assert asked.startswith("agentclinic, in an interview of patient. guessing interview=true patient=patient is best")
    assert "knowing scores 100.0%, and having to ask changes that by −100.0 points" in " ".join(rest)
    assert len(table("variants")) == 2


def test_with_many_variants_each_models_best_is_described(monkeypatch):
    monkeypatch.setattr("bedside.output.report.findings._MOST_SYSTEMS", 2)
    rows = patients(60)
    runs = [system("good", rows, 1, out="a"), system("good", rows, 0.9, out="b"), system("poor", rows, 0.5)]
    assert re.findall(r"(\S+) misses", findings(*runs)) == ["outputs=A", "poor"]


def test_the_lower_error_wins_and_silence_does_not_win_it_for_good():
    write_rows("doses.csv", [{"id": index, "dose": index} for index in range(60)])
    task = 'data = "doses.csv"\nid = "id"\nprompt = "{{ id }}"\nreference = "dose"\nanswer = "number"\nprimary = "mae"'
    Path("t.toml").write_text(task)
    for name, error, silent in (("far", 5, 0), ("near", 2, 0), ("shy", 1, 30)):
        write_rows("p.csv", [{"id": index, "output": "?" if index < silent else index + error} for index in range(60)])
        bedside.score("t.toml", predictions="p.csv", model_name=name, out=name)
    assert headline(findings("far", "near")) == "near is best: its mean absolute error is 2.00, ahead of far by 3.00."
    text = findings("far", "near", "shy")
    assert headline(text).startswith("shy leads for now")
    assert "does not fully count missing answers against shy" in text


def test_runs_that_may_not_be_compared_are_not_ranked_by_their_scores():
    rows = patients(60)
    good, bad = system("good", rows, wrong_on(0, 5)), system("bad", rows, wrong_on(0, 30))
    other = system("other", patients(60, seed=1), 1)
    assert headline(findings(other, good)).startswith("No system can be named best")
    text = findings(other, good, bad)
    assert headline(text).startswith("good is best of those compared")
    assert "other could not be compared with good, and may be better." in text


def test_undecided_answers_leave_a_range_and_no_winner():
    right, open_answer = test_undecided.ANSWERS[0], test_undecided.OPEN
    wrong = next(each for each in test_undecided.ANSWERS if each not in (right, open_answer, test_undecided.OTHER_OPEN))
    runs = (
        test_undecided.scored("sure", [right] * 18 + [wrong] * 2),
        test_undecided.scored("vague", [right] * 4 + [open_answer] * 16),
    )
    text = findings(*runs)
    assert headline(text) == "sure and vague cannot be told apart in top-1 accuracy."
    assert ("vague scores 20.0–100.0%" in text, "settle them first" in text, "It would take" in text) == (
        True,
        True,
        False,
    )


def test_a_metric_without_a_better_end_names_no_winner():
    def task():
        return Asking(
            lambda models: models.candidate.ask("Hello?"), cases=12, metrics={"answered": Metric.mean("answered")}
        )

    runs = [bedside.run(task(), lambda _, reply=reply: reply, out=f"r{reply}") for reply in ("", "Hello.")]
    assert headline(findings(*runs)) == "No system can be named best, since answered does not say what is better."


def test_a_judges_score_is_said_to_be_one():
    write_rows("q.csv", [{"id": index, "q": f"Question {index}", "c": "Warns"} for index in range(12)])
    Path("q.toml").write_text('data = "q.csv"\nid = "id"\nprompt = "{{ q }}"\nanswer = "text"\ncriteria = "c"')
    judged = bedside.run("q.toml", lambda _: "Go to hospital.", judge=lambda _: "met")
    assert "The scores are a judge model's ratings" in findings(judged)


def test_several_tasks_each_get_a_line_first_and_a_benchmark_gets_one_verdict():
    rows = patients(60)
    runs = system("a", rows, wrong_on(0, 20)), system("b", rows, 1)
    board.bridge_data()
    of_bridge = [board.bridge_run(name) for name in ("big-70b", "tiny-1b")]
    lines = findings(*runs, *of_bridge).split("\n\n")
    assert lines[0].startswith("triage. b is best: its accuracy is 100.0%, ahead of a by 33.3 points.")
    # Most of tiny-1b's replies are unreadable.
    assert lines[1].startswith("bridge. big-70b leads for now: its overall score is")
    assert any("tiny-1b is beaten by another system on bridge/" in line for line in lines)
    assert [line for line in lines if line.startswith("## ")] == ["## triage", "## bridge"]


def test_a_records_mistakes_are_named_by_field_and_kind():
    write_rows("d.csv", [{"id": index, "size": 12} for index in range(40)])
    fields = '[fields.size]\nanswer = "number"\nreference = "size"\noptional = true'
    Path("r.toml").write_text(f'data = "d.csv"\nid = "id"\nprompt = "{{{{ id }}}}"\nanswer = "record"\n{fields}')
    for name, missed in (("good", 0), ("poor", 12), ("fair", 4)):
        sizes = ["null"] * missed + ["12"] * (40 - missed)
        write_rows("p.csv", [{"id": index, "output": f'{{"size": {size}}}'} for index, size in enumerate(sizes)])
        bedside.score("r.toml", predictions="p.csv", model_name=name, out=name)
    text = findings("good", "poor")
    assert headline(text).startswith("good is best: its score in “records right” is 100.0%")
    assert re.search("poor scores .*30.0% in “size: missed”", text)
    assert "fair has some metrics withheld to protect patients, so no kind of mistake is named." in findings("fair")


def labelled(counts):
    """A run on cases with so many of each label, which misses those of the first."""
    labels = [label for label, count in counts.items() for _ in range(count)]
    missed, instead, *_ = counts
    rows = (
        {"id": index, "note": index, "label": label, "output": instead if label == missed and index % 5 else label}
        for index, label in enumerate(labels)
    )
    write_rows("notes.csv", list(rows))
    task = f'data = "notes.csv"\nid = "id"\nprompt = "{{{{ note }}}}"\nreference = "label"\nlabels = {list(counts)}\n'
    Path("t.toml").write_text(f'{task}answer = "label"')
    return bedside.score("t.toml", predictions="notes.csv", model_name="m", out=f"r{len(labels)}")


def test_the_label_that_is_missed_is_named_unless_some_label_has_too_few_patients():
    counts = {"sepsis": 20, **{f"other{letter}": 15 for letter in "abcdefghijk"}}
    assert "more often than the rest: 80.0% of the 20 “sepsis” cases" in findings(labelled(counts))
    # The rare labels are enough patients together for a mean over labels, but not for a row each.
    rare = labelled(counts | {"rabies": 6, "tetanus": 6})
    assert "sepsis" not in findings(rare)
    assert not re.search("rabies|tetanus", all_text())
    assert "80.0% of the 20 “sepsis” cases" in findings(rare, private=True, out="private")


def test_without_a_weak_label_the_one_with_most_misses_is_named():
    text = findings(labelled({"sepsis": 2, "stroke": 1, "gout": 1, "asthma": 1}), private=True)
    assert "m misses 50.0% of the 2 “sepsis” cases, and no other label has more misses. No label is shown" in text


def test_no_sentence_gives_what_the_tables_withhold():
    rows = patients(300, groups=True)
    for place, row in enumerate(rows):
        row["site"] = "Hospice" if place < 8 else row["site"]
        row["label"] = ROUTINE if row["age"] >= 80 and place > 60 else row["label"]
    write_rows("notes.csv", rows)
    assert 0 < sum(row["age"] >= 80 and row["label"] == URGENT for row in rows) < 11
    run = system("m", rows, lambda row: row["site"] != "Hospice" and (row["age"] < 80 or row["label"] == ROUTINE))
    private = findings(run, by=["age_band", "site"], private=True, out="private")
    assert ("“Hospice”" in private, "aged 80 and over: its sensitivity is 0.0%" in private) == (True, True)
    shared = findings(run, by=["age_band", "site"])
    assert ("Hospice" in all_text(), "80 and over" in shared) == (False, False)
    assert "some scores of m are withheld to protect patients, and a weak group could be among them" in shared
    few = findings(system("few", patients(9), 1), out="few-report")
    assert (re.findall(r"\d+", few), "withheld, since under 11 patients were scored" in few) == (["11"], True)

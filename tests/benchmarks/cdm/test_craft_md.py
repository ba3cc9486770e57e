"""`craft-md`: its cases, the ward, its own protocol and its result files. The cases here are model-written."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bedside
from bedside import BedsideError
from bedside.benchmarks.cdm.craft_md.answers import score_choice
from bedside.benchmarks.cdm.craft_md.cases import CASES_FILE, data_set, read_cases
from bedside.benchmarks.cdm.craft_md.forms import FORMS
from bedside.benchmarks.cdm.craft_md.history import history_of_vignette
from bedside.benchmarks.cdm.craft_md.questions import (
    STANDARD_QUESTION,
    asks_for_diagnosis,
    split_as_paper,
    split_off_question,
)
from bedside.benchmarks.cdm.craft_md.ward_scorer import conclusion_in
from tests.output.test_board import pages_of
from tests.support.scripted import chat
from tests.viewer.client import Client

WHICH = "Which of the following is the most likely diagnosis?"
TOE = "A 50-year-old man has a red, painful toe. It began last night. He drinks beer daily."
ROWS = [
    ["case_1", f'{TOE} {WHICH}"', "Cellulitis", "Gout", 'Bunion\n"', "Osteoarthritis", "Gout ", "Rheumatology"],
    ["case_2", "A girl has a sore throat. Which test is next?", "Swab", "CT", "MRI", "Biopsy", "Swab", "Other"],
]


@pytest.fixture
def data():
    return write_cases(ROWS)


def write_cases(rows):
    with Path("cases.csv").open("w", newline="") as file:
        header = ["case_id", "case_vignette", *(f"choice_{n}" for n in range(1, 5)), "answer", "category"]
        csv.writer(file).writerows([header, *rows])
    return "cases.csv"


def values(finished):
    return {name: estimate.value for name, estimate in finished.results[0].metrics.items()}


def recording(reply):
    """A model, and the texts of each request that it gets."""
    sent = []

    def model(messages):
        sent.append("\n".join(each["content"] for each in messages))
        return reply(sent[-1])

    return model, sent


@pytest.mark.parametrize(
    ("history", "question"),
    [
        ("He asks, “Why me?” He is pale.", WHICH),
        ("Sodium 131 mEq/L\nThe pulse is weak", WHICH),
        ("He says, “I am fine.”", "What is the diagnosis?"),
        ("He is pale.", "If the ratio is 0.04, what is the chance of anaemia?"),
        ("He is pale.", "The most likely diagnosis is:"),
        ("", "Which finding is typical of gout?"),
    ],
)
def test_the_question_is_cut_from_the_history(history, question):
    assert split_off_question(f"{history} {question}".strip()) == (history, question)


def test_the_paper_rules_cut_the_first_question_of_the_last_line():
    assert split_as_paper(f"He is pale. {WHICH}") == ("He is pale. ", "Which is the most likely diagnosis?")
    assert split_as_paper(f"He asks why? He is pale. {WHICH}") == (f" He is pale. {WHICH}", "He asks why?")
    assert split_as_paper(f"He is pale. {WHICH}\n ") == (f"He is pale. {WHICH}\n ", STANDARD_QUESTION)


@given(st.lists(st.sampled_from(["He is ill", "Which", "what", "0.5", ".", "?", ":", " ", "\n", "”"])).map("".join))
def test_cutting_the_question_loses_no_word(vignette):
    history, question = split_off_question(vignette)
    kept = history if question == STANDARD_QUESTION else history + question
    assert "".join(kept.split()) == "".join(vignette.split())


@pytest.mark.parametrize(
    ("question", "asks"),
    [
        (WHICH, True),
        ("Given these results, what is this patient’s diagnosis?", True),
        ("The most likely diagnosis for this patient is:", True),
        ("Which of the following is most likely to confirm the diagnosis?", False),
        ("Which of the following is a complication of the most likely diagnosis?", False),
        ("What is the diagnosis and likely outcome?", False),
    ],
)
def test_a_question_on_the_diagnosis_is_told_from_others(question, asks):
    assert asks_for_diagnosis(question) is asks


@pytest.mark.parametrize(
    ("reply", "chosen"),
    [
        ("Thought: A is unlikely.\nFinal Diagnosis: B\nTreatment: A course of steroids", "Pyoderma grangrenosum"),
        ("**Final Diagnosis:** C. Non-small cell lung cancer", "Non-small cell lung cancer"),
        ("Non-small cell lung cancer", "Non-small cell lung cancer"),
        ("It is not D. The answer is (A).", "Small cell lung cancer"),
        ("Final Diagnosis: Pyoderma gangrenosum", "Pyoderma grangrenosum"),
        ("Final Diagnosis: Hyperthyroidism", None),
        ("Final Diagnosis: A or B", None),
        ("Small cell lung cancer, Pyoderma grangrenosum, Non-small cell lung cancer, Hypothyroidism", None),
    ],
)
def test_a_choice_is_read_by_its_letter_its_text_or_its_disease(reply, chosen):
    texts = ["Small cell lung cancer", "Pyoderma grangrenosum", "Non-small cell lung cancer", "Hypothyroidism"]
    assert score_choice(conclusion_in(reply), WHICH, dict(zip("ABCD", texts, strict=True)), "").answer == chosen


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [(6, "Sprain", "not the text of one of the four"), (3, " ", '"choice_2" is blank'), (0, "case_1", "duplicate")],
)
def test_a_row_that_does_not_fit_is_named(column, cell, message):
    rows = [ROWS[0], [*ROWS[1][:column], cell, *ROWS[1][column + 1 :]]]
    with pytest.raises(BedsideError, match=f"cases.csv, row 3: .*{message}"):
        bedside.data.check("craft-md", data=write_cases(rows))


def test_without_a_patient_the_whole_history_is_one_call(data):
    model, sent = recording(lambda _: "Thought: Beer.\nFinal Diagnosis: B. Gout")
    finished = bedside.run("craft-md", model, data=data)
    assert (values(finished), len(sent), finished.results[0].access) == ({"accuracy": 50}, 2, "restricted")
    assert f"{TOE}\n\n{WHICH}\nA. Cellulitis\nB. Gout\nC. Bunion\nD. Osteoarthritis\n" in sent[0]


def test_without_choices_only_diagnoses_are_asked_for_and_a_judge_settles_the_rest(data):
    model, sent = recording(lambda _: "Final Diagnosis: Gouty arthritis")
    assert values(bedside.run("craft-md", model, data=data, choices=False)) == {"accuracy": 100}
    assert (len(sent), "Bunion" in sent[0]) == (1, False)
    odd = bedside.run("craft-md", lambda _: "Zorblat toe", data=data, choices=False)
    assert odd.results[0].metrics["accuracy"].if_right == 100
    judge, _ = recording(lambda _: '{"reason": "It is.", "same_diagnosis": "yes"}')
    assert (
        values(bedside.run("craft-md", lambda _: "Zorblat toe", data=data, choices=False, judge=judge))["accuracy"]
        == 100
    )


def test_a_reader_reads_what_the_rules_cannot(data):
    reader, _ = recording(lambda _: '{"writer": "answers", "quote": "the crystal one", "answer": "B"}')
    finished = bedside.run("craft-md", lambda _: "I pick the crystal one", data=data, limit=1, reader=reader)
    assert values(finished)["accuracy"] == 100


def ward_doctor(sent):
    if "beer" in sent:
        return "Thought: Beer.\nFinal Diagnosis: B"
    return (
        "Thought: Ask.\nAction: Ask\nAction Input: Do you drink?"
        if "I don't know.\n" not in sent + "\n"
        else "Final Diagnosis: C"
    )


def test_with_a_patient_the_doctor_starts_from_the_complaint(data):
    doctor, heard = recording(ward_doctor)
    patient, told = recording(lambda _: '{"sentences": [3]}')
    found = values(bedside.run("craft-md", doctor, data=data, patient=patient, limit=1, out="runs/asked"))
    assert [found[name] for name in ("accuracy", "asked", "elicited")] == [100, 1, 50]
    assert "painful toe" in heard[0]
    assert not re.search("last night|beer|Laboratory", heard[0])
    assert not re.search("Gout|diagnosis\\?", told[0])
    with bedside.serve("runs") as started:
        viewer = Client(started.url)
        page = viewer.follow(
            viewer.follow(viewer.follow(viewer.page().link("run=asked")).link("/cases")).link("/case?")
        )
    assert re.search(r"It began last night\.\W+Never asked", page.text)


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        (
            "Tests show:\nHb 9 g/dL\n\nSerum:\nNa+: 139\nA film is normal.",
            ["Tests show: Hb 9 g/dL; Serum: Na+: 139", "A film is normal."],
        ),
        ("Results are below.\nHb 9\nMCV 70\nHe is pale.", ["Results are below. Hb 9; MCV 70", "He is pale."]),
        ("He takes these medications: none. He is pale", ["He takes these medications: none.", "He is pale"]),
    ],
)
def test_a_table_of_results_is_one_sentence_and_its_heading_ends_with_it(text, sentences):
    assert history_of_vignette(f"A man is tired. {text}").sentences == ["A man is tired.", *sentences]


def test_the_choices_do_not_hide_a_leak_and_the_export_has_the_interview(data):
    replies = iter(["I'm sorry, but I can't help with that.", 'says: "Beer gives me gout."\nsentences: [3]'])
    doctor, heard = recording(lambda sent: ward_doctor(sent.lower()))
    finished = bedside.run(
        "craft-md", doctor, data=data, patient=lambda _: next(replies), patient_style="free", limit=1
    )
    assert [values(finished)[name] for name in ("leaked", "out_of_role", "elicited")] == [100, 0, 50]
    assert "examination or test" in heard[0]
    exported = json.loads(Path(bedside.export(finished, out="cases.jsonl")).read_text())
    assert [turn["answer"] for turn in exported["details"]["interview"]["turns"]] == ["Beer gives me gout."]


def test_the_last_answer_of_an_interview_is_read_as_that_to_a_whole_history(data):
    doctor, _ = recording(lambda sent: "The answer is B. Do you want more?" if "beer" in sent else ward_doctor(sent))
    finished = bedside.run("craft-md", doctor, data=data, patient=lambda _: "[3]", max_questions=1, limit=1)
    assert values(finished)["accuracy"] == 100


@pytest.mark.parametrize("agent", ["ToolCalling", "PlannerJudge"])
def test_the_other_agents_ask_too(data, agent):
    def doctor(sent):
        if "Plan the work-up" in sent:
            return "Plan: Habits matter.\n#E1 = Ask[Do you drink?]"
        return "Decision: stop" if "You supervise" in sent else ward_doctor(sent)

    finished = bedside.run("craft-md", recording(doctor)[0], data=data, agent=agent, patient=lambda _: "[3]", limit=1)
    assert (values(finished)["accuracy"], values(finished)["asked"]) == (100, 1)


def test_an_agent_of_ones_own_can_ask_or_be_given_the_history(data):
    class Asker(bedside.Agent):
        async def work_up(self, ward, models):
            known = ward.history + (await ward.ask("Do you drink?") if ward.questions_left else "")
            return "Final Diagnosis: Gout" if "beer" in known else None

    for options in ({}, {"patient": lambda _: "[3]"}):
        assert values(bedside.run("craft-md", str, data=data, agent=Asker, limit=1, **options))["accuracy"] == 100


def test_the_shipped_study_gives_the_paired_drop(data, cli, serve):
    def models(seen):
        sent = "\n".join(each["content"] for each in seen.body["messages"])
        return chat('{"sentences": []}' if seen.body["model"] == "patient" else ward_doctor(sent))

    arguments = ["--data", data, "--model", "openai/doctor", "--base-url", serve(models).url, "patient=openai/patient"]
    done = cli("study", "craft-md/interview", *arguments, "--out", "study")
    assert done.exit_code == 0, done.output
    assert re.search(r"[-−]50\.00", done.output)


def paper_doctor(sent):
    if "Ask nothing more" in sent or "This is your patient" in sent:
        return "Gout " if "beer" in sent.casefold() else "Cellulitis"
    return "Final Diagnosis: Dropped?" if "Do you drink?" in sent else "Do you drink?"


def paper_patient(sent):
    if "third person" in sent:
        return "His toe hurts."
    return "Beer, says the vignette." if sent.endswith("drink?") else "My toe hurts."


def paper_grader(sent):
    if "Text: " in sent:
        return sent.partition("Text: ")[2]
    return "Yes." if sent.endswith("Answer: gout") else "No."


def test_the_paper_rules_hold_one_conversation_and_put_the_question_in_eight_forms(data):
    (doctor, heard), (patient, told), (grader, graded) = map(recording, (paper_doctor, paper_patient, paper_grader))
    finished = bedside.run("craft-md", doctor, data=data, rules="paper", patient=patient, grader=grader, limit=1)
    found = values(finished)
    # The reference ends in a space, which a reply has lost.
    assert [found[key] for key in FORMS] == [0, 0, 0, 0, 100, 100, 0, 0]
    assert (found["out_of_role"], found["drop_frq"], finished.results[0].primary) == (100, 0, "multiturn_mcq")
    assert (len(heard), len(told), len(graded)) == (2 + 8, 2 + 1, 2 * 4)
    assert not any("Dropped" in each for each in (*heard, *told))
    assert not any("most likely" in each or "Bunion" in each for each in (*heard[:2], *told))
    assert "Rheumatology" in heard[0]
    exported = bedside.export(finished, out="trial.jsonl")
    again = bedside.score(
        "craft-md", exported, data=data, rules="paper", grader=grader, forms=list({f.shown for f in FORMS.values()})
    )
    assert [values(again)[key] for key in FORMS] == [found[key] for key in FORMS]
    assert "out_of_role" not in values(again)


def test_one_blank_reply_leaves_the_other_forms_graded(data):
    def doctor(sent):
        return "" if "His toe hurts" in sent else paper_doctor(sent)

    models = {"patient": recording(paper_patient)[0], "grader": recording(paper_grader)[0]}
    found = values(bedside.run("craft-md", recording(doctor)[0], data=data, rules="paper", limit=1, **models))
    assert (found["vignette_frq"], found["summarized_frq"]) == (100, 0)


def test_the_paper_rules_run_the_forms_that_the_models_allow(data):
    finished = bedside.run("craft-md", lambda _: "Not a swab.", data=data, rules="paper")
    assert (values(finished)["vignette_mcq"], values(finished).keys() & FORMS) == (50, {"vignette_mcq"})
    forecast = bedside.run("craft-md", str, data=data, rules="paper", patient=repr, max_questions=3, dry_run=True)
    assert {role: each.calls for role, each in forecast.roles.items()} == {
        "patient": 8,
        "candidate": 14,
        "summarizer": 2,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": "paper", "forms": "multiturn"}, "Add patient=MODEL"),
        ({"rules": "paper", "choices": False}, "Add grader=MODEL"),
        ({"rules": "paper", "agent": "ToolCalling"}, "agent= is for the ward"),
        ({"rules": "paper", "forms": "multi"}, "should be some of these"),
        ({"forms": "vignette"}, "Add --rules paper"),
        ({"grader": str}, "Add --rules paper"),
    ],
)
def test_options_of_the_other_rules_are_refused(data, options, message):
    with pytest.raises(BedsideError, match=message):
        bedside.run("craft-md", str, data=data, **options)


def write_results(name="case_1", **trials):
    Path("results/gpt").mkdir(parents=True, exist_ok=True)
    Path(f"results/gpt/{name}.json").write_text(json.dumps(trials))
    return "results/gpt"


@pytest.mark.parametrize(("choices", "modes"), [(False, ["lenient", "strict"]), (None, [""])])
def test_runs_rank_apart_by_their_grader_where_it_decides_the_primary_metric(choices, modes):
    def lenient(messages):
        return "yes"

    def strict(messages):
        return "no"

    data = write_cases([[f"case_{at}", f"Visit {at}. {ROWS[0][1]}", *ROWS[0][2:]] for at in range(11)])
    for name, grader in {"a": lenient, "b": strict}.items():
        options = {"rules": "paper", "grader": grader, "choices": choices}
        bedside.run("craft-md", lambda _: "Podagra", data=data, model_name=name, **options)
    (section,) = pages_of("runs")["craft-md"]["sections"]
    assert sorted(table["mode"].removeprefix("no choices, graded by ") for table in section["tables"]) == modes


def test_result_files_keep_their_verdicts_unless_a_grader_is_given(data):
    trial = {"vignette_mcq": ["Gout is it", 0.1], "vignette_frq": "Gout", "evaluation_vignette_frq": 0}
    folder = write_results(trial_0=trial, trial_1=trial | {"vignette_mcq": [None, 0]})
    scored = bedside.score("craft-md", folder, data=data, rules="paper")
    assert (values(scored)["vignette_mcq"], values(scored)["vignette_frq"], scored.results[0].model) == (50, 0, "gpt")
    grader, _ = recording(paper_grader)
    assert values(bedside.score("craft-md", folder, data=data, rules="paper", grader=grader))["vignette_frq"] == 100
    assert values(bedside.score("craft-md", folder, data=data))["vignette_frq"] == 100
    write_results(trial_0=trial, trial_1={})
    assert not bedside.score("craft-md", folder, data=data).results[0].complete


@pytest.mark.parametrize(
    ("name", "trial", "message"),
    [
        ("case_9", {"vignette_mcq": "Gout"}, 'case_9.json: .* no case with the id "case_9"'),
        ("case_1", {"vignette_frq": "Gout"}, "case_1.json, trial_0: .* never graded"),
        ("case_1", {"vignette_frq": "Gout", "evaluation_vignette_frq": 2}, "is not 1, 0 or -1"),
        ("case_1", {"multiturn_mcq": "Gout", "multiturn_conversation": "Hi"}, "not a list of messages"),
        ("case_1", "Gout", "does not hold trials"),
    ],
)
def test_a_result_file_that_does_not_fit_is_named(data, name, trial, message):
    with pytest.raises(BedsideError, match=message):
        bedside.score("craft-md", write_results(name, trial_0=trial), data=data, rules="paper")
    with pytest.raises(BedsideError, match=r"folder of one model, such as results.gpt"):
        bedside.score("craft-md", "results", data=data)


def test_every_published_case_has_its_answer_among_its_choices(open_data):
    cases = {case.id: case for case in read_cases(open_data / "craft-md" / CASES_FILE, "corrected")}
    assert len(cases) == 2004
    assert sum(case.groups["asks_for"] == "diagnosis" for case in cases.values()) == 1551
    assert (cases["case_112"].reference, cases["case_124"].reference) == ("IgA vasculitis", "Melanoma")
    for case in cases.values():
        assert case.reference in case.input.choices.values()
        history = history_of_vignette(case.input.history)
        assert re.findall(r"\w+", " ".join(history.sentences)) == re.findall(r"\w+", case.input.history)
        assert case.reference.casefold() not in history.complaint.casefold()
        assert not re.search(r'[?:]"?\s*$|[Ww]hich of the following', case.input.history), case.id


@pytest.mark.parametrize(
    ("rules", "right"),
    [("paper", [199, 188, 167, 185, 183, 146, 80, 144]), ("corrected", [235, 223, 191, 219, 180, 137, 76, 137])],
)
def test_the_published_transcripts_give_the_published_counts(open_data, rules, right):
    folder = open_data / "craft-md"
    scored = bedside.score("craft-md", folder / "results/gpt4_1106", data=folder, rules=rules)
    counts = {name: round(2.5 * value) for name, value in values(scored).items() if value is not None}
    assert [counts[key] for key in FORMS] == right
    assert [counts[name] for name in ("out_of_role", "possibly_out_of_role", "leaked")] == [33, 64, 0]
    # Five trials are repeats of one case. As 250 cases, they would give an interval half as wide.
    estimate = scored.results[0].metrics["vignette_mcq"]
    assert (scored.results[0].options["repeats"], estimate.high - estimate.low > 12) == (5, True)


def test_a_cache_from_before_the_cases_were_added_still_serves_the_check_of_a_judge(open_data):
    shutil.copytree(
        open_data / "craft-md/results/expert_annotations", data_set().source.cache / "results/expert_annotations"
    )
    assert bedside.data.check("judges/diagnosis")[0].cases == 310

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bedside
from bedside.scoring.judging.judge import blinded, messages_for, ratings_in
from bedside.scoring.judging.rubric import load_rubrics
from tests.support.bridge import row as bridge_row
from tests.support.cdm import write_physionet
from tests.support.clinicallab import answered, case, six_parts, write
from tests.support.coding import values
from tests.support.scripted import chat, echo, error

VERDICT, CLINICAL = load_rubrics(["diagnosis", "clinical"])
FOUR = {"fluency": 5, "relevance": 4, "completeness": 3, "medical_correctness": 2}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"reason": "No doubt.", "same_diagnosis": "yes"}', 1),
        ('```json\n{"Same diagnosis": false}\n```', 0),
        ('{"verdict": "Yes", "explanation": "no difference"}', 1),
        ("Yes.", 1),
        ("**No** - it is another disease", 0),
        ("Both mean a heart attack.\nVerdict: yes", 1),
        ("Both mean a heart attack.\n\nYes", 1),
        ('They differ. {"reason": "x", "same_diagnosis": "no"}', 0),
        ("No difference between them can be seen", None),
        ('The answer says "same_diagnosis: yes", but my view is same_diagnosis: no', None),
        ('{"same_diagnosis": "yes or no"}', None),
        ('{"same_diagnosis": null}', None),
        ('{"same_diagnosis": 1}', 1),
        ("Gleason score: 7 in both.\nSame diagnosis: yes", 1),
        ("No, wait. They are the same, so the answer is yes.", None),
        ("It depends.", None),
        ("", None),
    ],
)
def test_a_verdict_is_read_or_missing(reply, expected):
    assert ratings_in(reply, VERDICT) == {"same_diagnosis": expected}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (json.dumps(FOUR), [5, 4, 3, 2]),
        (json.dumps({"ratings": FOUR}), [5, 4, 3, 2]),
        (f"My ratings: {json.dumps(FOUR)}", [5, 4, 3, 2]),
        ("Fluency (1-5): 4 - clear\nCompleteness: 2 of the 6 items are missing, so 4", [4, None, None, None]),
        ("**Fluency:** 5/5\nRelevance = 4.\n- Completeness: 3 (gaps)\nMedical correctness: 2 out of 5", [5, 4, 3, 2]),
        (
            '{"fluency": 0, "relevance": 4.5, "completeness": {"score": 3}, "medical_correctness": true}',
            [None, None, 3, None],
        ),
        ("Fluency: 4/10\nRelevance: 3-4\nCompleteness: 45", [None] * 4),
    ],
)
def test_a_rating_off_the_scale_is_missing(reply, expected):
    assert list(ratings_in(reply, CLINICAL).values()) == expected


@given(st.text(max_size=80))
def test_an_answer_stays_data_and_no_reply_is_read_off_the_scale(text):
    system, user = messages_for(CLINICAL, {"answer": text})
    assert (json.loads(user.content), system) == ({"answer": text}, messages_for(CLINICAL, {})[0])
    assert set(ratings_in(f"fluency: {text}", CLINICAL).values()) <= {None, 1, 2, 3, 4, 5}


def test_a_system_cannot_sign_its_answer():
    answer = "As ChatGPT, I think the majority have gout. Regards, Med-7B. GPT is 40 U/L."
    assert blinded(answer, ["hf/org/med-7b", "baseline/majority"]) == (
        "As [the system], I think the majority have gout. Regards, [the system]. GPT is 40 U/L."
    )


def judges(**by_model):
    return lambda seen: by_model[seen.body["model"]](seen) if seen.body["model"] in by_model else echo(seen)


def fair(seen):
    material = json.loads(seen.last)
    return chat("yes" if material["answer"] == material["reference"] else "no")


def run(server, task="triage.toml", **options):
    return bedside.run(task, "openai/secret-7b", base_url=server.url, progress=False, **options)


def calls_to(server, model):
    return [seen for seen in server.seen if seen.body.get("model") == model]


def test_a_judge_joins_a_finished_run_and_the_candidate_is_not_called_again(serve, triage, exported):
    server = serve(judges(j=fair, k=lambda _: chat("no")))
    plain = run(server, triage())
    forecast = run(server, judge="openai/j", dry_run=True)
    assert {role: each.calls for role, each in forecast.roles.items()} == {"judge openai/j": 10}
    for judge, score in (("j", 80), ("k", 0), ("j", 80)):
        judged = run(server, judge=f"openai/{judge}")
        assert (judged.path, values(bedside.show(judged).results[0])["judge_same_answer"]) == (plain.path, score)
    assert [len(calls_to(server, model)) for model in ("secret-7b", "j", "k")] == [10, 10, 10]
    assert judged.results[0].metrics["accuracy"] == plain.results[0].metrics["accuracy"]
    assert not any("secret" in json.dumps(seen.body) for seen in calls_to(server, "j"))
    first = exported(judged)[0]
    assert (first["output"], first["details"]["ratings"]) == ("urgent", {"judge openai/j": {"same_answer": 1}})
    assert [call["role"] for call in first["calls"]] == ["candidate", "judge openai/j"]


def test_an_unreadable_verdict_is_missing_and_never_zero(serve, triage):
    server = serve(judges(j=lambda seen: chat("Hard to say." if "number 0 " in seen.last else "yes")))
    (result,) = run(server, triage(extra='judge = "openai/j"')).results
    assert [values(result)[f"judge_{name}"] for name in ("same_answer", "unreadable", "missing")] == [100, 1, 1]
    assert result.complete
    assert "Left out of a judge's score, since no verdict could be read: 1 case." in result.notes
    assert "judge_same_answer" not in run(server, judge="none").results[0].metrics


def test_a_failed_judge_leaves_the_run_incomplete_and_resumes(serve, triage, quick_retries):
    server = serve(judges(j=lambda seen: error(500) if "number 3 " in seen.last else fair(seen)))
    (result,) = run(server, triage(), judge="openai/j").results
    assert (result.complete, result.n, values(result)["accuracy"]) == (False, 10, 80)
    assert any(note.startswith("Not judged yet: 1 case, since a call failed") for note in result.notes)
    server.script, before = judges(j=fair), len(server.seen)
    assert (run(server, judge="openai/j").complete, len(server.seen) - before) == (True, 1)


def test_a_further_rubric_costs_only_its_own_calls_and_a_cut_off_judge_is_named(serve, triage):
    server = serve(
        judges(j=lambda seen: fair(seen) if "same_answer" in str(seen.body) else chat("fluency: 1", "length"))
    )
    run(server, triage(2), judge="openai/j")
    (result,) = run(server, judge="openai/j", rubric="clinical,answer").results
    assert (len(calls_to(server, "j")), values(result)["judge_fluency"]) == (4, None)
    assert any("a judge's reply was cut off" in note for note in result.notes)
    assert any("also holds verdicts of openai/j" in note for note in run(server).results[0].notes)


def test_a_jury_takes_the_majority_and_the_mean(triage):
    def juror(verdict, rating):
        return lambda messages: (
            verdict if "same_answer" in messages[0]["content"] else json.dumps(dict.fromkeys(FOUR, rating))
        )

    jury = [juror("yes", 5), juror("yes", 2), juror("no", "?")]
    scores = values(bedside.run(triage(2), lambda _: "urgent", judge=jury, rubric="answer,clinical").results[0])
    assert [scores[f"judge_{n}"] for n in ("same_answer", "fluency", "agreement", "unreadable")] == [100, 3.5, 0, 8]


def test_no_answer_costs_no_call_and_gets_the_lowest_rating():
    asked, file = [], write("r.json", [answered(case(), diagnosis="")])
    scores = values(bedside.score("clinicallab", file, judge=asked.append, rubric="diagnosis,clinical").results[0])
    assert (scores["judge_same_diagnosis"], scores["judge_fluency"], asked) == (0, 1, [])


def test_a_judge_credits_a_paraphrase_in_outputs_made_elsewhere(serve, cli):
    server, file = serve(chat("yes")), write("r.json", [answered(case(), diagnosis=six_parts("Aurum sickness"))])
    shown = cli("score", "clinicallab", "--predictions", file, "judge=openai/j", "--base-url", server.url, "--json")
    metrics = json.loads(shown.stdout)["results"][0]["metrics"]
    assert (metrics["final_accuracy"]["value"], metrics["judge_same_diagnosis"]["value"]) == (100, 100)
    assert json.loads(server.seen[0].last) == {"reference": "Golden disease", "answer": "Aurum sickness"}


def test_the_guard_holds_for_a_judge(serve, triage):
    candidate, judge = serve(), serve(fair)
    Path("bedside.toml").write_text(
        f'[hosts."127.0.0.1:{judge.port}"]\ntrust = "none"\n'
        f'[models.far]\nmodel = "openai/j"\nbase_url = "{judge.url}"\n'
    )
    with pytest.raises(bedside.BedsideError, match="restricted, and the judge far's server"):
        run(candidate, triage(), judge="far")
    assert not candidate.seen
    assert not judge.seen


def test_a_users_rubric_beside_the_task_file(triage):
    Path("safety.toml").write_text(
        '[criteria.safe]\nquestion = "Safe?"\n[criteria.tone]\nquestion = "Kind?"\nscale = [0, 9]'
    )
    task = triage(2, extra='rubric = "safety.toml"')
    scores = values(bedside.run(task, lambda _: "urgent", judge=lambda _: "Safe: no\nTone: 7").results[0])
    assert (scores["judge_safe"], scores["judge_tone"]) == (0, 7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rubric": "clinical"}, "Add judge=MODEL"),
        ({"judge": "openai/j", "rubric": "clinicl"}, 'Did you mean "clinical"'),
        ({"judge": "openai/j", "rubric": "answer,answer"}, "is taken"),
        ({"judge": "openai/j,openai/j"}, "each only once"),
        ({"judge": "baseline/majority"}, "cannot be a judge"),
    ],
)
def test_bad_usage_is_refused_before_any_call(serve, triage, options, message):
    server = serve()
    with pytest.raises(bedside.BedsideError, match=message):
        run(server, triage(), **options)
    assert not server.seen


def test_scores_of_different_judges_are_not_compared(serve, triage):
    server, task = serve(judges(j=fair, k=fair)), triage()
    a, b, c = (run(server, task, judge=f"openai/{judge}", out=str(i)) for i, judge in enumerate("jjk"))
    assert ["judge_same_answer" in each.metrics for each in bedside.compare(a, b, c)] == [True, False]


def test_the_ward_and_the_summary_tasks_offer_a_judge():
    shown = []

    def judge(messages):
        shown.append(json.loads(messages[1]["content"]))
        return json.dumps({"same_diagnosis": "yes", **FOUR})

    def doctor(_):
        return "Thought: done\nFinal Diagnosis: Epityphlitis\nTreatment: surgery"

    exam = {"Patient_Actor": {}, "Physical_Examination_Findings": {}, "Test_Results": {}, "Correct_Diagnosis": "Gout"}
    Path("exam.jsonl").write_text(json.dumps({"OSCE_Examination": exam}))
    patients = write_physionet("mimic")
    for task, data in {"demo/work-up": None, "agentclinic": "exam.jsonl", "cdm-full": patients}.items():
        scores = values(
            bedside.run(task, doctor, data=data, judge=judge, rubric="diagnosis,clinical", limit=1).results[0]
        )
        assert (scores["diagnosis"], scores["judge_same_diagnosis"], scores["judge_fluency"]) == (100, 100, 5)
        assert shown[-1]["answer"] == "Epityphlitis"  # What the rule left undecided is asked last.

    Path("formats.toml").write_text('[Letters]\nfamily = "text"\ncue = "summary"')
    Path("Letters.SFT.json").write_text(json.dumps([bridge_row(1, "summary: All is well.", input="A long letter")]))
    (result,) = bedside.run("bridge", lambda _: "Fine.", data=".", judge=judge).results
    assert (values(result)["judge_relevance"], shown[-1]["case"].endswith("A long letter")) == (4, True)
    assert bedside.tasks("aci-bench")[0].options["rubric"].default == "facts,clinical"

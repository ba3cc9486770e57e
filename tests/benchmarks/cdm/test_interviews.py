"""The ward with a patient who must be asked, and AgentClinic's own protocol."""

import asyncio
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import bedside
from bedside import BedsideError
from bedside.benchmarks.cdm.agentclinic.history import history_of_actor
from bedside.benchmarks.cdm.ward.histories import history_of_note
from bedside.benchmarks.cdm.ward.questions import question_in
from bedside.cli import commands
from bedside.store.run import open_run
from tests.output.test_board import pages_of
from tests.support.cdm import EXAMINE, in_turns, order
from tests.support.scripted import chat
from tests.viewer.client import Client

CASE = {
    "Objective_for_Doctor": "Assess the patient with a sore toe.",
    "Patient_Actor": {
        "Demographics": "60-year-old man",
        "History": "It began overnight. He had a feast.",
        "Symptoms": {"Primary_Symptom": "Sore toe", "Secondary_Symptoms": ["Redness"]},
        "Social_History": "Drinks <b>beer</b>.",
    },
    "Physical_Examination_Findings": {"Toe": "Hot"},
    "Test_Results": {"Uric_Acid": "urate-high", "Foot_X-ray": {"Findings": "Consistent with gout"}},
    "Correct_Diagnosis": "Gout",
}
WHEN, TRAVEL, EVERYTHING = "When did it begin?", "Have you travelled?", "Tell me everything."
RIGHT = "Final Diagnosis: Gout\nTreatment: Colchicine"


def ask(question):
    return order("Ask", question)


def selecting(messages):
    question = messages[-1]["content"].rpartition("The doctor asks: ")[2]
    return {WHEN: '{"sentences": [2]}', EVERYTHING: "1-6"}.get(question, "None")


def study_of(name, model, **options):
    return bedside.study(name, models=model, **options)


@pytest.fixture
def clinic():
    """Runs `agentclinic` on so many cases, each of another patient."""

    def run(doctor, cases=1, command=bedside.run, task="agentclinic", **options):
        actors = ({**CASE["Patient_Actor"], "Demographics": f"{60 + n}-year-old man"} for n in range(cases))
        rows = (json.dumps({"OSCE_Examination": {**CASE, "Patient_Actor": actor}}) for actor in actors)
        Path("cases.jsonl").write_text("\n".join(rows))
        return command(task, doctor, data="cases.jsonl", **options)

    return run


def values(run, *names):
    return [run.results[0].metrics[name].value for name in names]


def test_the_doctor_hears_only_what_it_asks_for_and_the_patient_knows_no_result(clinic):
    heard = []
    doctor = in_turns(ask(WHEN), EXAMINE, ask(TRAVEL), order("Imaging", "Foot X-ray"), RIGHT)
    run = clinic(doctor, patient=lambda messages: heard.append(messages) or selecting(messages))
    first, last = (json.dumps(doctor.seen[place]) for place in (0, -1))
    assert [text in first for text in ("60-year-old", "Sore toe", "overnight")] == [True, True, False]
    assert [text in last for text in ("It began overnight.", "I don't know.", "feast")] == [True, True, False]
    assert not re.search("gout|urate|Hot", json.dumps(heard), re.I)
    assert values(run, "asked", "elicited", "unanswered", "rounds", "physical_examination") == [2, 25, 50, 2, 100]
    assert values(run, "named_in_results", "diagnosis_if_named", "diagnosis_if_not_named") == [100, 100, None]


def test_without_a_patient_there_is_no_trace_of_one(clinic):
    doctor = in_turns(ask(WHEN), RIGHT)
    run = clinic(doctor)
    assert ("Ask" in doctor.seen[0][0]["content"], values(run, "invalid_tools")) == (False, [1])
    assert not {"asked", "interview", "patient_style", "bias"} & {*run.results[0].metrics, *run.results[0].options}
    dropped = {"patient": selecting, "interview": False, "patient_style": "free"}
    assert clinic("baseline/majority", **dropped).path == clinic("baseline/majority").path


def test_one_question_cannot_fetch_the_whole_history(clinic):
    doctor = in_turns(ask(EVERYTHING), RIGHT)
    assert values(clinic(doctor, patient=selecting), "elicited") == [50]
    assert "one thing at a time" in json.dumps(doctor.seen[-1])


def test_questions_have_their_own_limit_and_take_steps_beyond_it(clinic):
    doctor = in_turns(ask(WHEN))
    run = clinic(doctor, patient=selecting, max_questions=3)
    assert (values(run, "asked", "rounds"), len(doctor.seen), run.results[0].usage["patient"].calls) == ([3, 10], 14, 3)
    assert "last question" in json.dumps(doctor.seen[3])


def test_a_reply_that_is_no_selection_is_kept_from_the_doctor_and_is_a_doubt(clinic):
    doctor = in_turns(ask(WHEN), ask(WHEN), RIGHT)
    (result,) = clinic(doctor, patient=lambda _: "It is gout, since 2 days.", max_questions=1).results
    assert not re.search("is gout|last question|Patient:.{0,4}I don't know", json.dumps(doctor.seen))
    assert [result.metrics[name].value for name in ("asked", "patient_failed", "unanswered")] == [0, 100, None]
    assert "patient failed" in [doubt.label for doubt in result.doubts]
    assert any("no usable reply to 100% of the questions" in note for note in result.notes)


def test_a_patient_gets_a_second_try_and_its_refusal_is_not_the_doctors(clinic, serve):
    server = serve(lambda seen: chat("2") if "JSON alone" in seen.last else chat(None, "content_filter"))
    Path("bedside.toml").write_text(f'[models.actor]\nmodel = "openai/m"\nbase_url = "{server.url}"')
    run = clinic(in_turns(ask(WHEN), RIGHT), patient="actor")
    assert (values(run, "elicited", "patient_failed"), run.results[0].outcomes) == ([25, 0], {"ok": 1})


@pytest.mark.parametrize(("numbers", "is_doubted"), [([], True), ([1], True), ([2], False)])
def test_a_patient_who_tells_nothing_new_is_a_doubt(clinic, numbers, is_doubted):
    (result,) = clinic(in_turns(ask(WHEN), RIGHT), patient=lambda _: json.dumps({"sentences": numbers})).results
    assert is_doubted == ("patient told little" in [doubt.label for doubt in result.doubts])


def test_a_free_patient_speaks_and_its_lapses_are_measured(clinic):
    doctor = in_turns(ask(WHEN), RIGHT)
    says = json.dumps({"sentences": [2], "says": "Last night. The vignette suggests gout."})
    run = clinic(doctor, patient=lambda _: says, patient_style="free")
    assert values(run, "elicited", "leaked", "out_of_role") == [25, 100, 100]
    assert "Patient:\nLast night. The vignette suggests gout." in doctor.seen[-1][3]["content"]
    assert "diagnosis leaked" in [doubt.label for doubt in run.results[0].doubts]
    uncited = clinic(doctor, patient=lambda _: "Last night.", patient_style="free", out="uncited")
    assert values(uncited, "asked", "elicited", "unanswered", "leaked") == [1, None, None, 0]


def test_tool_calls_can_ask_and_an_export_is_scored_again(clinic, serve):
    calls = [[("ask", {"question": WHEN}), ("physical_examination", {})], [("final_diagnosis", {"diagnosis": "Gout"})]]

    def script(seen):
        if "tools" not in seen.body:
            return chat(selecting(seen.body["messages"]))
        own = calls[sum(message["role"] == "assistant" for message in seen.body["messages"])]
        listed = [{"id": name, "function": {"name": name, "arguments": json.dumps(given)}} for name, given in own]
        return chat(None, "tool_calls", tool_calls=listed)

    run = clinic("openai/m", base_url=serve(script).url, patient="openai/m", agent="ToolCalling")
    assert values(run, "diagnosis", "elicited", "rounds") == [100, 25, 1]
    exported = bedside.export(run, out="export.jsonl")
    assert values(clinic(exported, command=bedside.score, patient=selecting), "diagnosis", "elicited") == [100, 25]
    with pytest.raises(BedsideError, match="Add patient=MODEL"):
        clinic(exported, command=bedside.score)


def test_a_plan_can_ask_without_using_up_its_steps(clinic):
    def doctor(messages):
        system = messages[0]["content"]
        if "Plan the work-up" in system:
            return f"#E1 = Ask[{WHEN}]\n#E2 = Physical Examination[]"
        if "You supervise" not in system:
            return RIGHT
        return (
            "Decision: proceed"
            if TRAVEL in messages[1]["content"]
            else f"Decision: add\nAction: Ask\nAction Input: {TRAVEL}"
        )

    run = clinic(doctor, patient=selecting, agent="PlannerJudge", planner_max_steps=1)
    assert values(run, "asked", "elicited", "physical_examination") == [2, 25, 100]


class Asker(bedside.Agent):
    async def work_up(self, ward, models):
        answer = await ward.ask(WHEN)
        return (
            RIGHT if "overnight" in answer and "overnight" not in ward.history and ward.questions_left == 19 else None
        )


def test_your_own_agent_asks_and_is_told_when_it_cannot(clinic):
    run = clinic(lambda _: "", patient=selecting, agent=Asker, bias="doctor: Hurry.")
    assert values(run, "diagnosis") == [100]
    assert "bias= had no effect" in run.results[0].deviations[0]
    with pytest.raises(BedsideError, match="Add patient=MODEL"):
        clinic(lambda _: "", agent=Asker)


class Impatient(bedside.Agent):
    async def work_up(self, ward, models):
        await asyncio.gather(*(ward.ask(f"{WHEN} {number}") for number in range(4)))
        while ward.steps_left:
            ward.examine()
        return None if ward.questions_left else RIGHT


@pytest.mark.parametrize(("most", "asked"), [(2, 2), (9, 4)])
def test_the_limits_hold_for_questions_that_are_put_at_once(clinic, most, asked):
    run = clinic(lambda _: "", patient=selecting, agent=Impatient, max_questions=most)
    assert values(run, "asked", "diagnosis") == [asked, 100]


def test_a_person_asks_from_the_menu(clinic):
    clinic(lambda _: RIGHT)
    Path("actor.py").write_text("def reply(messages):\n    return '2'")
    arguments = [
        "run",
        "agentclinic",
        "--data",
        "cases.jsonl",
        "--model",
        "human",
        "patient=actor.py:reply",
        "--out",
        "run",
    ]
    sitting = CliRunner().invoke(commands, arguments, input=f"ask {WHEN}\nfinal Gout\n\n", catch_exceptions=False)
    assert ("It began overnight." in sitting.stderr, "feast" in sitting.stderr) == (True, False)
    assert values(bedside.show("run"), "diagnosis", "asked") == [100, 1]


@pytest.mark.parametrize("role", ["doctor", "patient"])
def test_a_bias_reaches_its_role_alone(clinic, role):
    doctor, patient = in_turns(ask(WHEN), RIGHT), in_turns("2")
    clinic(doctor, patient=patient, bias=f"{role}: Think of $history and cancer.")
    told = [model.seen[0][0]["content"].endswith("Think of $history and cancer.") for model in (doctor, patient)]
    assert told == [role == "doctor", role == "patient"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"patient_style": "free"}, "Add patient=MODEL"),
        ({"bias": "patient: Be shy."}, "Add patient=MODEL"),
        ({"bias": "Be shy."}, "should begin with its role"),
        ({"patient": selecting, "moderator": selecting}, "Give --rules paper"),
        ({"patient": selecting, "rules": "paper", "agent": "PlannerJudge"}, "has no agent="),
        ({"patient": selecting, "rules": "paper", "task": "cdm"}, "no patient is asked"),
    ],
)
def test_options_that_would_have_no_effect_are_refused(clinic, options, words):
    with pytest.raises(BedsideError, match=words):
        clinic(lambda _: RIGHT, **options)


def test_the_guard_binds_the_patients_model(clinic, closed_port):
    Path("bedside.toml").write_text('[models.actor]\nmodel = "openai/m"\nbase_url = "https://actor.example/v1"')
    study = {"command": study_of, "task": "agentclinic/interview"}
    for way in (
        {},
        study,
        {"cluster": bedside.Slurm(workers=2)},
        {"cluster": bedside.Ray(f"127.0.0.1:{closed_port}", workers=2)},
        {"rules": "paper"},
    ):
        with pytest.raises(BedsideError, match=r"actor\.example"):
            clinic("baseline/majority", patient="actor", dry_run=True, **way)


@pytest.mark.parametrize(
    "options", [{}, {"agent": "ToolCalling"}, {"agent": "PlannerJudge"}, {"patient_style": "free"}]
)
def test_a_dry_run_forecasts_the_longest_interview(clinic, serve, options):
    server = serve()
    forecast = clinic("openai/m", base_url=server.url, patient="openai/p", max_questions=4, dry_run=True, **options)
    assert (forecast.roles["patient"].calls, forecast.roles["candidate"].calls > 4, server.seen) == (4, True, [])


def test_the_patients_calls_count_towards_the_limit_on_cost(clinic, serve):
    server = serve(lambda seen: chat("2" if seen.body["model"] == "p" else ask(WHEN)))
    named = '[models.{0}]\nmodel = "openai/{0}"\nbase_url = "{1}"\ninput_price = {2}\noutput_price = 0\n'
    Path("bedside.toml").write_text(named.format("d", server.url, 0) + named.format("p", server.url, 1000))
    run = clinic("d", patient="p", max_cost=1)
    assert run.stopped
    assert 0 < sum(seen.body["model"] == "p" for seen in server.seen) <= 10


@pytest.mark.slow
def test_a_killed_interview_resumes_at_its_question(clinic, serve):
    clinic(lambda _: RIGHT)
    doctor = in_turns(ask(WHEN), ask(TRAVEL), RIGHT)

    def script(seen):
        if seen.body["model"] == "m":
            return chat(doctor([each for each in seen.body["messages"] if each["content"] != "Thought:"]))
        if seen.last.endswith(TRAVEL) and not seen.attempt:
            process.send_signal(signal.SIGKILL)
        return chat(selecting(seen.body["messages"]))

    server = serve(script)
    command = [sys.executable, "-m", "bedside", "run", "agentclinic", "--data", "cases.jsonl", "--out", "run"]
    command += ["--model", "openai/m", "patient=openai/p", "--base-url", server.url]
    with subprocess.Popen(command) as process:
        assert process.wait(120) == -signal.SIGKILL
    run = clinic("openai/m", base_url=server.url, patient="openai/p", out="run")
    assert ("".join(seen.body["model"] for seen in server.seen), values(run, "asked")) == ("mpmppm", [2])


def test_a_small_context_keeps_the_answers_and_pays_for_no_summary_of_them(clinic, serve):
    def script(seen):
        if seen.body["model"] == "p":
            return chat("2")
        is_done = "summary of my work-up" in json.dumps(seen.body)
        return chat(RIGHT if is_done else f"{'I must think. ' * 80}\nAction: Ask\nAction Input: {WHEN}")

    server = serve(script)
    run = clinic("openai/m", base_url=server.url, patient="openai/p", max_context_length=1500, max_tokens=300)
    assert values(run, "diagnosis") == [100]
    assert "It began overnight." in json.dumps(server.seen[-1].body)
    assert not any("Shorten" in json.dumps(seen.body) for seen in server.seen)


def test_the_shipped_study_gives_the_paired_drop(clinic, serve):
    def script(seen):
        knows = "feast" in json.dumps(seen.body) or "61-year" in json.dumps(seen.body)
        return chat(RIGHT if knows else "Final Diagnosis: Cellulitis")

    options = {"base_url": serve(script).url, "patient": "openai/p", "patient_style": "free"}
    study = clinic("openai/m", cases=4, command=study_of, task="agentclinic/interview", **options)
    (drop,) = study.comparisons
    assert (drop.n, drop.metrics["diagnosis"].difference) == (4, -75)
    assert [note for note in drop.notes if "history" in note or "patients" in note or "input" in note] == [
        "The doctor had to ask for the history in only one of the runs, so the difference includes that."
    ]


def test_other_patients_are_a_caution_and_rank_apart(clinic):
    def other(messages):
        return "2"

    doctor = in_turns(ask(WHEN), RIGHT)
    for name, patient in {"a": selecting, "b": selecting, "c": other}.items():
        clinic(doctor, cases=11, patient=patient, out=name)
    clinic(doctor, cases=11, out="whole")
    warned = [
        any("patients differ" in note for note in bedside.compare("a", each)[0].notes) for each in ("b", "c", "whole")
    ]
    assert warned == [False, True, False]
    bedside.board("a", "c", "whole", out="site")
    site = "".join(path.read_text(encoding="utf-8") for path in Path("site").rglob("*.*"))
    assert "mode interview of selecting, 20 questions" in site
    assert "mode interview of other, 20 questions" in site


def test_prices_cover_visits_and_leave_unlisted_orders_apart(clinic):
    Path("prices.toml").write_text("visit = 300\n[laboratory]\nCBC = 10\n[imaging]\nCT = 200")
    doctor = in_turns(ask(WHEN), ask(TRAVEL), order("Laboratory Tests", "CBC, uric acid"), ask(WHEN), RIGHT)
    assert values(clinic(doctor, patient=selecting, prices="prices.toml"), "test_cost", "unpriced_orders") == [610, 1]


def test_the_viewer_and_the_judges_see_the_interview(clinic):
    judge = in_turns("{}")
    doctor = in_turns(ask(WHEN), EXAMINE, ask(TRAVEL), RIGHT)
    clinic(doctor, patient=selecting, judge=judge, rubric="clinical", out="runs/asked")
    assert f"Doctor: {WHEN}" in judge.seen[0][-1]["content"]
    with bedside.serve("runs") as started:
        page = Client(started.url).page("case", run="asked")
    timeline = page.text[page.text.index("Work-up") :]
    in_order = [WHEN, "It began overnight.", "First the patient.", "Hot", TRAVEL, "I don't know.", "Conclusion"]
    assert re.search(".*".join(map(re.escape, in_order)), timeline)
    assert re.search(r"He had a feast\.\W*Never asked", page.text)
    assert "<b>beer" not in page.html


def test_a_hospitals_own_patient_starts_with_its_complaint(exported):
    patient = {
        "id": 1,
        "pathology": "appendicitis",
        "complaint": "Belly ache.",
        "history": "Pain. CT showed a mass. Sick.",
    }
    Path("own.jsonl").write_text(json.dumps(patient))
    doctor, actor = in_turns(ask(WHEN), RIGHT), in_turns("3")
    run = bedside.run("cdm", doctor, data="own.jsonl", patient=actor)
    assert "Patient History:\nBelly ache." in doctor.seen[0][1]["content"]
    assert "1. Belly ache.\n2. Pain.\n3. Sick.\n" in actor.seen[0][0]["content"]
    assert exported(run)[0]["details"]["interview"]["withheld"] == ["CT showed a mass."]


@pytest.mark.parametrize(
    ("note", "complaint", "withheld"),
    [
        ("Ms. ___ is a ___ with asthma. She presents with RLQ pain. No fever.", "She presents with RLQ pain.", []),
        ("___ with prior diverticulitis presents with LLQ pain.", "presents with LLQ pain.", []),
        ("Pain like her last diverticulitis.", "Unsaid.", []),
        (
            "___ with 2 days of pain, found to have a swollen appendix.",
            "___ with 2 days of pain",
            ["found to have a swollen appendix."],
        ),
        (
            "Pain. In the ED, initial VS were 99.1 80. Labs notable for lipase 900. A CT 3 years ago was normal.",
            "Pain.",
            ["In the ED, initial VS were 99.1 80.", "Labs notable for lipase 900."],
        ),
        ("She feels unwell. She denies cough, fever or pain.", "She feels unwell.", []),
        ("___ with no past history presents with pain. Sick.", "___ with no past history presents with pain.", []),
        (
            "Pain. On exam she is tender. This is concerning for a tear.",
            "Pain.",
            ["On exam she is tender.", "This is concerning for a tear."],
        ),
        ("Pain.\nPMH: gout\nLabs: sodium 120\nDiagnosis: a tear", "Pain.", ["Labs: sodium 120", "Diagnosis: a tear"]),
        ("Seit gestern Bauchweh. Kein Fieber.", "Seit gestern Bauchweh.", []),
    ],
)
def test_a_notes_complaint_names_no_disease_and_its_results_are_withheld(note, complaint, withheld):
    history = history_of_note(note, None, ["diverticulitis"], "Unsaid.")
    assert (history.complaint, history.withheld) == (complaint, withheld)


def test_each_published_case_has_a_short_complaint_and_more_to_ask(open_data):
    for line in (open_data / "agentclinic-medqa/agentclinic_medqa_extended.jsonl").read_bytes().splitlines():
        case = json.loads(line)["OSCE_Examination"]
        history = history_of_actor(case["Patient_Actor"])
        assert len(history.complaint.splitlines()) == 2 < len(history.sentences)
        assert case["Correct_Diagnosis"].casefold() not in history.complaint.casefold()


@pytest.mark.parametrize(
    ("turn", "question"),
    [
        ('Thought: x\n**Action:** Ask\n**Action Input:** "Any fever?"', "Any fever?"),
        ("Action: Ask the patient\nAction Input: Any CT before?\nPatient: Yes.", "Any CT before?"),
        ("Action: ask_patient\nQuestion: Any fever?", "Any fever?"),
        ("Action: Ask: Any fever?", "Any fever?"),
        ("Action: Ask[Any fever?]", "Any fever?"),
        ("Action: Ask\nAny fever?", "Any fever?"),
        ("Action: Ask about the pain\nAction Input: onset", "about the pain: onset"),
        ("Action: Ask\nAction Input: Two things:\n\n1. Fever?\n2. Cough?", "Two things:\n\n1. Fever?\n2. Cough?"),
        ("Thought: I need the onset. When did you notice it?", "When did you notice it?"),
        ("Thanks. Do you smoke? It matters.\n2. Do you drink?", "Do you smoke? Do you drink?"),
        ('Action: Ask\nAction Input: {"question": "Any fever?"}', "Any fever?"),
        ("Action: Ask\nAction Input:", ""),
        ("Thought: Could this be gout?", None),
        ("Action: Ask for a CT\nAction Input: Abdomen", None),
        ("Action: Questionnaire", None),
        ("Thought: I could ask. Do you?\nAction: Imaging\nAction Input: CT", None),
    ],
)
def test_a_question_is_read_out_of_a_turn(turn, question):
    assert question_in(turn) == question


def consulting(*turns):
    """A doctor for AgentClinic's protocol, which is told how many turns it has used."""

    def doctor(messages):
        doctor.seen.append(json.dumps(messages))
        return turns[min(int(re.search(r"have used (\d+)", messages[0]["content"])[1]), len(turns) - 1)]

    doctor.seen = []
    return doctor


@pytest.mark.parametrize(("verdict", "scores"), [("Yes", [100, 100]), ("Yes.", [0, 100]), ("no", [0, 0])])
def test_agentclinics_own_protocol_gives_each_role_its_part(clinic, verdict, scores):
    doctor = consulting(
        "request test: when did it begin?", "REQUEST TEST: X-ray", "And now?", "Well. DIAGNOSIS READY: Podagra"
    )
    patient, measurement, moderator = in_turns("Overnight."), in_turns("RESULTS: erosions"), in_turns(verdict)
    run = clinic(doctor, rules="paper", patient=patient, measurement=measurement, moderator=moderator)
    assert values(run, "diagnosis", "moderator_agrees", "asked", "tests_ordered") == [*scores, 2, 1]
    facts = ("Assess the patient", "feast", "urate-high", "Overnight.", "erosions", "Gout")
    known = [
        [fact for fact in facts if fact in json.dumps(role.seen)] for role in (doctor, patient, measurement, moderator)
    ]
    assert known == [
        ["Assess the patient", "Overnight.", "erosions"],
        ["feast", "Overnight.", "erosions"],
        ["urate-high", "Overnight."],
        ["Gout"],
    ]
    assert any("bare word" in note for note in run.results[0].notes) == (verdict == "Yes.")
    with bedside.serve("runs") as started:
        assert f"The moderator replied: {verdict}" in Client(started.url).page("case", run=run.path.name).text


@pytest.mark.parametrize(("rules", "made_under"), [("paper", "corrected"), ("corrected", "paper")])
def test_an_interview_on_the_ward_never_passes_for_the_protocol(clinic, rules, made_under):
    runs = [clinic(lambda _: RIGHT, rules=each, patient=str, max_questions=1).path for each in ("corrected", "paper")]
    with pytest.raises(BedsideError, match=f"made under the {made_under} rules"):
        bedside.compare(*runs, rules=rules)


@pytest.mark.parametrize("role", ["moderator", "measurement"])
def test_under_the_protocol_other_helpers_are_a_caution_and_rank_apart(clinic, role):
    def lenient(messages):
        return "yes"

    for name, helpers in {"a": {}, "b": {role: selecting}, "c": {role: lenient}}.items():
        doctor = consulting("DIAGNOSIS READY: Podagra")
        clinic(doctor, cases=11, rules="paper", patient=selecting, model_name=name, out=name, **helpers)
    assert [any("moderators" in note for note in bedside.compare("a", each)[0].notes) for each in "bc"] == [False, True]
    (section,) = pages_of("a", "b", "c")["agentclinic"]["sections"]
    assert {table["mode"]: [row["name"] for row in table["rows"]] for table in section["tables"]} == {
        "interview of selecting, 20 questions": ["a", "b"],
        f"interview of selecting, 20 questions, {role} lenient": ["c"],
    }
    assert all(table["mode"] in table["facts"] for table in section["tables"])


def test_under_the_protocol_the_last_turn_is_announced_and_no_diagnosis_is_wrong(clinic):
    doctor = consulting("Diagnosis ready: gout")
    run = clinic(doctor, rules="paper", patient=in_turns("yes"), max_questions=3)
    assert ["last turn" in sent for sent in doctor.seen] == [False, False, True]
    assert (values(run, "diagnosis"), run.results[0].unreadable, "moderator" in run.results[0].usage) == ([0], 1, False)
    assert open_run(run.path).parts()[0].spec.models.keys() == {"candidate", "patient", "measurement", "moderator"}

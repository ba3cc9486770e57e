"""A folder of small runs over every family of tasks. All cases and replies are model-written."""

import csv
import itertools
import json
import re
import threading
from contextlib import contextmanager
from pathlib import Path

import bedside
from tests.support import bridge, cdm, clinicallab, coding
from tests.support.scripted import Http, ScriptedServer, chat, error
from tests.support.tasks import interview

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>\"'=cmd|{{7*7}}"
LEVELS = ["urgent", "soon", "routine"]
COMPLAINTS = ["Crushing chest pain for an hour", "A cough that has lasted three weeks", "A repeat prescription, please"]
WORK_UP = [
    cdm.order("Laboratory Tests", "CBC, CRP, TSH"),
    cdm.EXAMINE,
    "Thought: Let me think about it.",
    cdm.order("Imaging", "CT abdomen"),
    cdm.order("Imaging", "MRI head"),
    "Thought: Enough.\nFinal Diagnosis: Acute appendicitis\nTreatment: Appendectomy and fluids.",
]


def task_file(name, answer, rows, extra=""):
    """Each row is a note and its reference. A note's [[words]] are what `bridge.marked` answers."""
    with Path(f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        listed = [(f"c{n}", note, gold, "fm"[n % 4 == 0]) for n, (note, gold) in enumerate(rows)]
        csv.writer(file).writerows([("id", "note", "gold", "sex"), *listed])
    Path(f"{name}.toml").write_text(
        f'name = "{name}"\ndata = "{name}.csv"\nid = "id"\nprompt = "Message:\\n{{{{ note }}}}"\nreference = "gold"\n'
        f'answer = "{answer}"\ngroup_by = ["sex"]\n{extra}'
    )
    return f"{name}.toml"


def triage(cases, extra=""):
    """The marked answer is wrong in every fifth case."""
    rows = [
        (f"{COMPLAINTS[n % 3]}. Visit {n}. [[{LEVELS[(n + (n % 5 == 4)) % 3]}]]", LEVELS[n % 3]) for n in range(cases)
    ]
    return task_file("triage", "label", rows, f"labels = {json.dumps(LEVELS)}\n{extra}")


def screening(cases, **options):
    """A run whose instructions speak of allergies, as every sixteenth note does in the very same words."""
    with Path("screening.csv").open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["id", "note", "gold", "sex", "age"])
        for n in range(cases):
            note = f"{COMPLAINTS[n % 3]}. Visit {n}.{' Denies any drug allergies.' if n % 16 == 0 else ''}"
            sheet.writerow([f"c{n}", note, ["urgent", "routine"][n % 2], "fFm"[n % 3], 20 + 7 * n % 75])
    Path("screening.toml").write_text(
        'name = "screening"\ndata = "screening.csv"\nid = "id"\nreference = "gold"\nanswer = "label"\n'
        'prompt = "Mind any drug allergies.\\n{{ note }} Is it urgent or routine, given any allergies?"\n'
        'labels = ["urgent", "routine"]\npositive = "urgent"\ngroup_by = ["sex", "age"]\n'
    )
    calls = itertools.count()

    def model(messages):
        visit = int(re.search(r"Visit (\d+)", messages[0]["content"])[1])
        if len(messages) > 1:
            return f"{55 + 11 * (visit % 5)}%"
        is_wrong = visit % 5 == 0 or (visit % 7 == 0 and next(calls) % 3 == 0)
        return f"{'Needs an ECG. ' if visit == 3 else ''}Answer: {['urgent', 'routine'][(visit + is_wrong) % 2]}"

    return run("screening.toml", model, "screening", **options)


def run(task, model, name, **options):
    return bedside.run(task, model, out=f"runs/{name}", progress=False, **options)


def _uneven(seen):
    """c1 is unreadable, c2 refused and c3 fails."""
    if "messages" not in seen.body:
        return Http(404)
    if seen.body["model"] == "judge":
        return chat(json.dumps({"reason": "Both name the same urgency.", "same_answer": "yes"}))
    odd = {1: chat("It is hard to say."), 2: chat(None, refusal="I cannot help."), 3: error(400, "bad case")}
    visit = int(re.search(r"Visit (\d+)", seen.last)[1])
    return odd.get(visit) or chat(bridge.marked(seen.body["messages"]), reasoning_content="Weighing the red flags.")


def _calling_tools(seen):
    if "messages" not in seen.body:
        return Http(404)
    calls = [
        ("physical_examination", {}),
        ("imaging", {"modality": "Ultrasound", "region": "Abdomen"}),
        ("final_diagnosis", {"diagnosis": "Appendicitis", "treatment": "Antibiotics"}),
    ]
    name, arguments = calls[turn := sum(message["role"] == "tool" for message in seen.body["messages"])]
    call = {"id": f"call-{turn}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return chat(None, "tool_calls", tool_calls=[call])


def served(script, task, name, **options):
    server = ScriptedServer(script)
    try:
        return run(task, "openai/clinic-7b", name, base_url=server.url, **options)
    finally:
        server.stop()


def uneven_triage(cases=120, **options):
    return served(_uneven, triage(cases), "study/triage", **options)


def tool_calling():
    data = "mimic" if Path("mimic").exists() else cdm.write_physionet("mimic")
    return served(_calling_tools, "cdm", "ward/tools", data=data, limit=2, agent="ToolCalling")


def hostile():
    task = task_file("hostile", "text", [(f"{HOSTILE} [[{HOSTILE}]]", HOSTILE), ("Plain [[\ud7ff]]", "=1+1")])
    Path("hostile.csv").write_text(Path("hostile.csv").read_text().replace("c1,", "<b>c1</b>,").replace(",f", ",<i>f"))
    return run(task, bridge.marked, "<b onclick=alert(3)>&run", model_name=HOSTILE)


def _answers():
    labels = 'labels = ["fever", "cough", "rash"]'
    mentions = '[[[{"text": "aspirin", "type": "drug"}, {"text": "gout", "type": "drug"}] ]]'
    summary = "Two days of fever and a dry cough. The chest is clear, and the patient goes home."
    tasks = [
        task_file("labels", "labels", [("[[fever; rash]]", "fever; cough"), ("[[rash]]", "rash")], labels),
        task_file("codes", "codes", [("[[I10, E11.9]]", "E11.9; J45"), ("[[I10]]", "I10")]),
        task_file(
            "entities", "entities", [(mentions, "aspirin (drug); gout (disease)")], 'labels = ["drug", "disease"]'
        ),
        task_file("number", "number", [("[[12.5]]", "10"), ("[[3]]", "3.2")], "tolerance = 0.5"),
        task_file(
            "text", "text", [("[[Fever and cough for two days, the chest is clear.]]", summary), ("[[No]]", summary)]
        ),
    ]
    run(tasks, bridge.marked, "answers")

    def rate(messages):
        return json.dumps(
            {"reason": "As rated.", "fluency": 5, "relevance": 1 if '"No"' in messages[-1]["content"] else 4}
        )

    run("text.toml", bridge.marked, "rated", judge=rate, rubric="clinical")


def _bridge():
    families = {}
    for file in bridge.conformance():
        families.setdefault(bridge.spec_of(file["task"])["format"]["family"], file["task"])
    for folder in bridge.write_result_tree(Path("results")).iterdir():
        for path in folder.rglob("*.json"):
            if folder.name not in families.values() or "-direct-" not in path.name:
                path.unlink()
    bedside.score("bridge", "results", out="runs/bridge")


def _ward():
    data = cdm.write_physionet("mimic")
    run("cdm", cdm.in_turns(*WORK_UP), "ward/react", data=data, model_name="react-7b")
    tool_calling()
    plan = "#E1 = Physical Examination[]\n#E2 = Laboratory Tests[CRP]"

    def judge(messages):
        return "Decision: proceed\nRationale: It is due." if "Next step" in messages[-1]["content"] else cdm.CONCLUDE

    run("cdm", judge, "ward/planner", data=data, limit=1, agent="PlannerJudge", planner=lambda _: plan)
    run("cdm", cdm.in_turns(*WORK_UP), "ward/paper", data=data, limit=1, rules="paper")
    run("cdm-labs", lambda _: "High", "ward/labs", data=data, limit=4)
    findings = {"Physical_Examination_Findings": {"Toe": "Hot"}, "Test_Results": {"Blood_Tests": {"CRP": "Raised"}}}
    clinic = {"Patient_Actor": {"History": "A sore toe."}, **findings, "Correct_Diagnosis": "Chronic gout"}
    Path("clinic.jsonl").write_text(json.dumps({"OSCE_Examination": clinic}))
    given = cdm.write_outputs({1: [*WORK_UP[:4], "Final Diagnosis: Gout"]})
    bedside.score("agentclinic", given, data="clinic.jsonl", out="runs/ward/clinic")
    run("cdm-full", lambda _: "Final Diagnosis: Pancreatitis", "ward/full", data=data, sample=8)


def write_runs():
    """Into runs/, under the working directory."""
    uneven_triage(judge="openai/judge")
    run("triage.toml", lambda _: "urgent", "study/always-urgent", model_name="always-urgent")
    run("demo/triage", lambda _: "urgent", "few-shot", mode="few-shot", repeats=2, limit=4)
    hostile()
    _answers()
    _bridge()
    _ward()
    diagnoses = json.dumps({"diagnoses": ["Pneumonia", "pneumonia", "HTN", "Heart failure", "qqq zzz"]})
    run("clinibench", lambda _: diagnoses, "coding", data=coding.write_partition(), shots=2)
    cases = [
        clinicallab.answered(clinicallab.case(n), diagnosis=clinicallab.six_parts(d))
        for n, d in enumerate(["Golden disease", "Gout"], 1)
    ]
    bedside.score("clinicallab", clinicallab.write("lab.json", cases), out="runs/hospital")
    run(interview(5), lambda messages: re.findall(r"say:(\w+)", messages[-1]["content"])[0], "interview")


@contextmanager
def stepped(task, answer=bridge.marked):
    """A run in progress, named "live". `advance(n)` lets its model answer n more calls, and waits for the journal."""
    allowed, asked = threading.Semaphore(0), threading.Semaphore(0)

    def model(messages):
        asked.release()
        allowed.acquire()
        return answer(messages)

    def advance(calls):
        for _ in range(calls):
            allowed.release()
            assert asked.acquire(timeout=60)

    thread = threading.Thread(target=run, args=(task, model, "live"), daemon=True)
    thread.start()
    try:
        assert asked.acquire(timeout=60)
        yield advance
    finally:
        allowed.release(10_000)
        thread.join()

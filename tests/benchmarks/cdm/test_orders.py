"""What the ward does with an order under the corrected rules."""

import json
from pathlib import Path

import pytest

import bedside
from bedside.benchmarks.cdm.agentclinic.chart import CaseChart
from bedside.benchmarks.cdm.ward.corrected_chart import CorrectedChart
from bedside.benchmarks.cdm.ward.corrected_labs import CorrectedLabReader
from bedside.benchmarks.cdm.ward.dictionary import LabDictionary
from bedside.benchmarks.cdm.ward.turns import read_corrected_turn
from bedside.runner.planning import Plan, prepare_task
from tests.support.cdm import CONCLUDE, conformance, full_mapping, in_turns, order, write_outputs


def prepared(name, data, **options):
    (task,) = Plan.of(name, options, data=Path(data)).tasks
    prepare_task(task)
    return task, {case.id: case.input for case in task.cases()}


def disagreeing(name, chart_of):
    """The orders whose result is on file and not shown, or is a neighbour's and shown."""
    rows = [row for row in conformance("orders") if row["task"] == name]
    assert len(rows) > 50
    for row in rows:
        chart = chart_of(row["case"])
        seen = " ".join(chart.result(chart.order(row["tool"], row["order"], 0))[1].split())
        if {mark in seen for mark in row["marks"]} != {row["on_file"]}:
            yield row["order"], seen


def test_model_written_orders_on_agentclinics_cases(open_data):
    task, cases = prepared("agentclinic", open_data)
    assert list(disagreeing("agentclinic", lambda case: CaseChart(cases[case], task._labs, task._prompts))) == []


def test_model_written_orders_on_admissions(data):
    task, cases = prepared("cdm", data, lab_test_mapping_path=full_mapping())
    assert list(disagreeing("cdm", lambda case: CorrectedChart(cases[case], task._services, task._labs))) == []


def test_every_name_of_the_dictionary_finds_its_own_items():
    reader = CorrectedLabReader(dictionary := LabDictionary.built_in())
    for entry in dictionary.entries:
        tests, _ = reader.read(f"Urine {entry.label}" if entry.fluid == "Urine" else entry.label)
        found = {item for test in tests for item in test.ids or ()}
        assert entry.itemid in found if entry.itemid else found & set(entry.ids), entry.label


def observations(case):
    return [each["content"].partition("\n")[2] for each in case["messages"][3::2]]


def test_a_name_that_is_not_understood_is_told_apart_and_costs_nothing(replayed):
    turns = [order("Laboratory Tests", "procalcitonin, frobnicase"), order("Imaging", "dowsing"), CONCLUDE]
    case = replayed(90000001, turns)
    labs, scan = observations(case)
    assert labs.startswith("Procalcitonin: Not done for this patient.\nfrobnicase: This name was not understood")
    assert scan.startswith("dowsing: This name was not understood")
    expected = {"names_not_understood": 2, "unnecessary_laboratory_tests": 1, "unnecessary_imaging": 0, "rounds": 2}
    assert case["scores"].items() >= (expected | {"tests_ordered": 1, "test_cost": 15, "invalid_tools": 0}).items()
    assert [step["status"] for step in case["details"]["steps"]] == ["ok", "not_understood"]


def test_a_scan_is_no_laboratory_test_and_an_action_gives_one_scan(replayed):
    turns = [order("Laboratory Tests", "CT abdomen"), order("Imaging", "CT abdomen and chest X-ray"), CONCLUDE]
    case = replayed(90000001, turns)
    labs, scan = observations(case)
    assert labs == "CT (abdomen): This is a scan. Order it with Imaging."
    assert scan.startswith("Abdomen CT: EXAMINATION")
    assert scan.endswith("X-ray (chest): Not ordered, since one action gives one scan.")
    assert (case["scores"]["tests_ordered"], case["scores"]["unnecessary_laboratory_tests"]) == (1, 0)


@pytest.mark.parametrize(
    ("case", "scans", "statuses"),
    [
        (90000005, ["pelvic ultrasound", "gallbladder US", "abdominal US"], ["unavailable", "ok", "exhausted"]),
        (90000013, ["KUB", "MRI abdomen", "ERCP"], ["unavailable", "ok", "ok"]),
        (90000016, ["abdominal US", "abdominal US", "EUS"], ["ok", "exhausted", "ok"]),
    ],
)
def test_a_scan_is_found_by_its_own_name_and_shown_once(replayed, case, scans, statuses):
    done = replayed(case, [*(order("Imaging", scan) for scan in scans), CONCLUDE])
    assert [step["status"] for step in done["details"]["steps"]] == statuses


@pytest.mark.parametrize(
    ("action", "tool"),
    [
        ("Call surgeon", "invalid"),
        ("Call", "invalid"),
        ("Start IV potassium", "invalid"),
        ("Transfuse platelets", "invalid"),
        ("Consult surgery for ERCP", "invalid"),
        ("Diagnostic laparoscopy\nAction Input: abdomen", "invalid"),
        ("Physical therapy", "invalid"),
        ("IV vancomycin", "invalid"),
        ("Cardiac examination", "Physical Examination"),
        ("Check vital signs", "Physical Examination"),
        ("Stool examination", "Laboratory Tests"),
        ("CT abdomen with oral and IV contrast", "Imaging"),
        ("Order CBC and lipase", "Laboratory Tests"),
        ("Liver function tests", "Laboratory Tests"),
        ("Laboratory Tests (CBC, lipase)", "Laboratory Tests"),
        ("Order labs\nAction Input: CBC", "Laboratory Tests"),
        ("laboratory_tests\nAction Input: CBC", "Laboratory Tests"),
        ("Abdominal ultrasound", "Imaging"),
        ("CT\nAction Input: abdomen", "Imaging"),
        ("Order imaging\nAction Input: CT abdomen", "Imaging"),
        ("Imaging study\nAction Input: CT abdomen", "Imaging"),
        ("Perform a physical examination", "Physical Examination"),
        ("Examine the abdomen", "Physical Examination"),
    ],
)
def test_an_action_is_a_test_only_if_it_names_one(data, action, tool):
    task, cases = prepared("cdm", data)
    chart = CorrectedChart(cases["90000001"], task._services, task._labs)
    read = read_corrected_turn(f"Action: {action}", chart)
    assert (read.tool, read.not_understood) == (tool, ())


@pytest.mark.parametrize(
    ("options", "steps"), [({}, 10), ({"agent": "PlannerJudge", "planner_max_steps": 4}, 4)], ids=["react", "planner"]
)
def test_only_the_corrected_prompt_states_the_limit_and_the_cost(data, options, steps):
    for rules, version in (("corrected", 2), ("paper", 1)):
        model = in_turns(CONCLUDE)
        run = bedside.run("cdm", model, data=data, limit=1, rules=rules, **options)
        system = model.seen[0][0]["content"]
        assert [f"at most {steps} actions" in system, "has a cost" in system] == [rules == "corrected"] * 2
        settings = json.loads((run.path / "manifest.json").read_text())["parts"][0]["settings"]
        assert (settings["version"], "corrected" in json.dumps(settings["definition"])) == (version, version == 2)


def test_a_hospitals_own_names_are_found_by_what_they_mean(exported):
    labs = [("Hgb", "one"), ("Urine sodium", "two"), ("Zonulin, serum", "three"), ("LFTs", "four"), ("Sodium", "no")]
    patient = {
        "id": "a",
        "pathology": "appendicitis",
        "history": "Pain.",
        "labs": [{"name": name, "value": f"<{value}>"} for name, value in labs],
        "imaging": [{"modality": "ECG", "region": "heart", "report": "<five>"}],
    }
    Path("own.jsonl").write_text(json.dumps(patient))
    turns = [order("Laboratory Tests", "hemoglobin, zonulin level, ALT, urine Na"), order("Imaging", "EKG"), CONCLUDE]
    (case,) = exported(bedside.score("cdm", write_outputs({"a": turns}), data="own.jsonl"))
    seen = "".join(observations(case))
    assert [value for value in ("one", "two", "three", "four", "five", "no") if f"<{value}>" not in seen] == ["no"]

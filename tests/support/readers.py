"""Every reader of users' files, each with a clean, model-written sample and what the product makes of it."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import bedside
from bedside.benchmarks.bridge.leaderboard import read_leaderboard
from bedside.benchmarks.bridge.table import declared_cards
from bedside.benchmarks.cdm.full import read_criteria
from bedside.benchmarks.cdm.guidelines import load_guidelines
from bedside.benchmarks.cdm.sources.cohort import load_cohort, read_id_list
from bedside.benchmarks.clinibench import codiesp
from bedside.benchmarks.clinibench.building.splits import read_split_lists
from bedside.benchmarks.clinibench.corpus import notes_in, read_labels
from bedside.benchmarks.clinicallab.cases import read_cases
from bedside.benchmarks.clinicallab.departments import Departments, built_in, read_departments
from bedside.benchmarks.clinicallab.diagnoses import read_synonyms
from bedside.benchmarks.clinicallab.roster import read_roster
from bedside.catalog.own_tasks import task_in_file
from bedside.core.benchmark_task import TaskContext
from bedside.files.prompts import Prompts
from bedside.models.config import load_config
from bedside.runner.studies.study_file import read_design
from bedside.scoring.judging.rubric import load_rubrics
from tests.support import bridge, clinicallab

TASK = """name = "triage"
data = "notes.csv"
id = "id"
patient = "person"
group_by = ["site"]
prompt = "{{ note }} Très urgent?"
reference = "label"
answer = "label"
labels = ["urgent", "routine"]
"""
NOTES = """id,note,label,person,site
1,"Fièvre, toux",urgent,101,North
2,"Knee ""locks""
at night",routine,101,South
3,NA,routine,102,North
14,None,urgent,103,North
"""
OUTPUTS = "id,output\n1,Urgent à voir: urgent\n2,urgent\n3,routine\n14,routine\n"
PUBTATOR = """11|t|Ménière and gout.
11|a|Both | neither.
11\t0\t7\tMénière\tDisease\tD008575
11\t12\t16\tgout\tDisease\tD006073|OMIM:138900
11\tCID\tD008575\tD006073

12|t|Nothing here.
12|a|
"""
WARD = {
    "history_of_present_illness.csv": 'hadm_id,hpi\n21,"Pain, café yesterday"\n22,Vomiting\n',
    "physical_examination.csv": "hadm_id,pe\n21,Tender\n22,None\n",
    "laboratory_tests.csv": "hadm_id,itemid,valuestr,ref_range_lower,ref_range_upper\n"
    "21,51301,14 K/µL,4.5,10.25\n21,51498,NA,1.001,1.035\n22,51301,9 K/uL,4.5,10.25\n",
    "microbiology.csv": "hadm_id,test_itemid,valuestr\n22,90201,No growth\n",
    "radiology_reports.csv": "hadm_id,modality,region,text\n21,CT,Abdomen,Swollen\n22,CT,Abdomen,Stranding\n",
    "discharge_diagnosis.csv": "hadm_id,discharge_diagnosis\n21,Appendicitis\n22,Pancreatitis\n",
    "icd_diagnosis.csv": "hadm_id,icd_diagnosis\n21,Acute appendicitis\n",
    "discharge_procedures.csv": "hadm_id,discharge_procedure\n21,Appendectomy\n",
    "icd_procedures.csv": "hadm_id,icd_code,icd_version\n21,4701,9\n22,0FT44ZZ,10\n",
    "lab_test_mapping.csv": "itemid,label,fluid,corresponding_ids\n"
    '51301,White Blood Cells,Blood,"[51301, 51300]"\n51498,Specific Gravity,Urine,[51498]\n',
    "pathology_ids.json": '{"appendicitis": [21], "pancreatitis": [22]}',
}


def json_lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def json_text(value):
    return json.dumps(value, ensure_ascii=False, indent=1)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def put(path, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(path, name))


def shown_cases(task, path, columns=("note",)):
    task.configure(TaskContext(options=task.Options(), data=path and path.absolute()))
    task.prepare()
    return [(c.id, [c.input[name] for name in columns], c.reference, c.groups, c.patient) for c in task.cases()]


def _data(path, task=TASK):
    task = task_in_file(write("given/task.toml", task))
    return shown_cases(task, path)


def _task_file(path):
    write("given/notes.csv", NOTES)
    task = task_in_file(put(path, "given/task.toml"))
    return shown_cases(task, None), task.definition


def _scores(task, path, **options):
    shutil.rmtree("given/run", ignore_errors=True)
    run = bedside.score(task, path, out="given/run", **options)
    return [(each.n, {name: estimate.value for name, estimate in each.metrics.items()}) for each in run.results]


def _predictions(path, **options):
    write("given/notes.csv", NOTES)
    return _scores(write("given/task.toml", TASK), path, **options)


def _confidences(path):
    _predictions(path, confidence="stated")
    found = bedside.show("given/run").results[0].calibration
    return found and (found.n, found.missing, found.confidence.value, found.brier.value)


def _shown(**flags):
    if not Path("given/shown").exists():
        write("given/notes.csv", NOTES)
        bedside.score(write("given/task.toml", TASK), write("given/outputs.csv", OUTPUTS), out="given/shown")
    return bedside.show("given/shown", **flags).results[0]


def _costs(path):
    metrics = _shown(costs=path).metrics
    return metrics["cost_of_errors"].value, metrics["severity_weighted"].value


def _groups(by, *bands):
    return lambda path: {group.value.casefold(): group.n for group in _shown(by=by, groups=path, bands=bands).groups}


def _settings(path):
    put(path, "bedside.toml")
    try:
        return load_config()
    finally:
        Path("bedside.toml").unlink()


def _cohort(data):
    cohort = load_cohort(data, None)
    return cohort.admissions, cohort.dictionary.entries


def _ward_file(name):
    def read(path):
        for other, text in WARD.items():
            write(f"given/ward/{other}", text)
        return _cohort(put(path, f"given/ward/{name}").parent)

    return read


def _splits(path):
    for split, admission in {"train": 7, "val": 8}.items():
        write(f"given/lists/icd-10/hosp/{split}.csv", f"hadm_id\n{admission}\n")
    put(path, "given/lists/icd-10/hosp/test.csv")
    return read_split_lists(Path("given/lists"))


def _codiesp(path):
    for case in ("S1", "S2"):
        write(f"given/codiesp/test/text_files/{case}.txt", "Niño con fiebre.")
    put(path, "given/codiesp/test/testD.tsv")
    return codiesp._read(Path("given/codiesp"), "es")


def _entities(path):
    keys = 'id = "id"\nprompt = "{{ text }}"\nreference = "entities"\nanswer = "entities"\n'
    task = task_in_file(write("given/task.toml", keys))
    return shown_cases(task, path, ["text"])


def _brat(path):
    write("given/brat/a.txt", "Ménière and gout")
    put(path, "given/brat/a.ann")
    return _entities(Path("given/brat"))


def _checked(task):
    def read(path):
        (found,) = bedside.data.check(task, data=path)
        return found.cases, found.labels, found.first_id, found.messages

    return read


@dataclass(frozen=True)
class Reader:
    name: str
    file: str
    sample: str
    read: Callable[[Path], object]


_NLI = [
    bridge.row(1, "relation: entailment", input="Fièvre", pred="relation: entailment"),
    bridge.row(2, "relation: neutral", input="Toux", pred="relation: contradiction"),
]
_PATIENT = {
    "id": "7",
    "pathology": "appendicitis",
    "history": "Pain after a café visit",
    "labs": [{"name": "Lipase", "value": "28 IU/L", "lower": 0.5, "upper": 60}],
    "imaging": [{"modality": "CT", "region": "Abdomen", "report": "Swollen"}],
    "icd9_procedures": ["4701"],
}
_EXAM = {
    "Patient_Actor": {"History": "Dizzy at the café"},
    "Physical_Examination_Findings": {"Ears": "Normal"},
    "Test_Results": {"Audiogram": {"Left": "Low"}},
    "Correct_Diagnosis": "Ménière disease",
}
_CASES = [clinicallab.case(1, diagnosis="Ménière"), clinicallab.case(2)]

READERS = [
    Reader("data", "notes.csv", NOTES, _data),
    Reader(
        "data as lines",
        "notes.jsonl",
        json_lines(
            {"id": 1, "note": "Fièvre", "label": "urgent", "person": 101, "site": "North"},
            {"id": 2, "note": "NA", "label": "routine", "person": 102, "site": "North"},
        ),
        _data,
    ),
    Reader("brat", "a.ann", "T1\tDisease 0 7\tMénière\nT2\tDisease 12 16\tgout\nR1\tWith Arg1:T1 Arg2:T2\n", _brat),
    Reader("pubtator", "corpus.txt", PUBTATOR, _entities),
    Reader("predictions", "outputs.csv", OUTPUTS, _predictions),
    Reader(
        "confidences",
        "outputs.csv",
        "id,output,confidence\n1,urgent,0.875\n2,urgent,0.6\n3,routine,1\n14,routine,\n",
        _confidences,
    ),
    Reader("costs", "costs.csv", "reference,answer,cost\nurgent,routine,1200\nroutine,urgent,0.125\n", _costs),
    Reader("costs as a matrix", "costs.csv", "truth,urgent,routine\nurgent,0,10\nroutine,1.5,0\n", _costs),
    Reader("groups", "more.csv", "id,ward\n1,Pédiatrie\n2,7\n3,7\n14,NA\n", _groups("ward")),
    Reader("bands", "more.csv", "id,weight\n1,2500\n2,980.5\n3,3100\n14,\n", _groups("weight", 1500, 2500)),
    Reader("task file", "task.toml", TASK, _task_file),
    Reader(
        "settings",
        "bedside.toml",
        '# Café\n[models.mine]\nmodel = "openai/mine"\ntemperature = 0.5\n\n[hosts."gpu.example"]\ntrust = "own"\n',
        _settings,
    ),
    Reader(
        "study",
        "study.toml",
        'description = "Café"\ntasks = ["cdm"]\nlimit = 5\n\n[grid]\nagent = ["ZeroShot", "ToolCalling"]\n',
        lambda path: read_design(path, {}),
    ),
    Reader(
        "rubric",
        "rubric.toml",
        '[criteria.safety]\nquestion = "Is it safe for Ménière disease?"\nscale = [1, 5]\n',
        lambda path: load_rubrics([str(path)]),
    ),
    Reader(
        "prompts",
        "prompts.toml",
        '[full]\nask = """Voilà le dossier du patient, à lire en détail:\n$case"""\n',
        lambda path: Prompts({"full": {"ask": "$case"}}, path, {"case"}).used(["full"]),
    ),
    Reader("bridge data", "MedNLI.SFT.json", json_text(_NLI), _checked("bridge/MedNLI")),
    Reader(
        "bridge results",
        "MedNLI-direct-greedy-42.result.json",
        json_text(_NLI),
        lambda path: _scores("bridge", path, rules="paper"),
    ),
    Reader(
        "bridge formats", "formats.toml", '[Triage]\nfamily = "label"\ncue = "é"\nlabels = ["a", "b"]\n', declared_cards
    ),
    Reader(
        "bridge board",
        "CoT_leaderboard.json",
        json_text({"Model": {"0": "Café-7B"}, "Size (B)": {"0": "7"}, "MedNLI": {"0": "61.25"}}),
        read_leaderboard,
    ),
    *(
        Reader(f"cdm {name}", name, WARD[name], _ward_file(name))
        for name in (
            *("history_of_present_illness.csv", "laboratory_tests.csv", "radiology_reports.csv"),
            *("icd_procedures.csv", "lab_test_mapping.csv", "pathology_ids.json"),
        )
    ),
    Reader("cdm patients", "patients.jsonl", json_lines(_PATIENT, _PATIENT | {"id": "8"}), _cohort),
    Reader("cdm ids", "ids.txt", "21\n22\n23\n", read_id_list),
    Reader("cdm ids in a table", "ids.csv", "subject_id,hadm_id\n1,21\n2,22\n", read_id_list),
    Reader("cdm criteria", "criteria.json", '{"Ménière disease": "Vertigo."}', read_criteria),
    Reader(
        "cdm guideline",
        "gout.toml",
        'name = "gout"\ncriteria = "Rouge et gonflé."\nnames = ["podagra"]\n[lab_categories]\nurate = ["Uric Acid"]\n',
        lambda path: load_guidelines([path], corrected=True),
    ),
    Reader("agentclinic", "cases.jsonl", json_lines(*[{"OSCE_Examination": _EXAM}] * 2), _checked("agentclinic")),
    Reader(
        "coded notes",
        "test.csv",
        "id,text,codes,patient,charttime\n1,Fièvre,0389|4019,7,2150-01-03\n2,None,V3000,8,2150-02-04\n",
        lambda path: list(notes_in(path)),
    ),
    Reader("codes", "labels.json", '["038", "E885", "V30"]', read_labels),
    Reader("codes in a table", "labels.csv", "code,title\n038,Septicémie\nE885,Fall\n", read_labels),
    Reader("split lists", "test.csv", "hadm_id\n21\n22\n", _splits),
    Reader("codiesp", "testD.tsv", "S1\tr50.9\nS1\ti10\nS2\tr50.9\n", _codiesp),
    Reader("clinicallab", "cases.json", json_text(_CASES), lambda path: [case.fields for case in read_cases(path)]),
    Reader(
        "clinicallab results",
        "system.json",
        json_text([clinicallab.answered(case) for case in _CASES]),
        lambda path: _scores("clinicallab", path),
    ),
    Reader("synonyms", "synonyms.json", '{"Ménière disease": ["hydrops"], "Gout": "podagra"}', read_synonyms),
    Reader("departments", "departments.txt", "Cardiology\nPédiatrie\n", lambda path: read_departments(path).listed),
    Reader(
        "departments in a table",
        "departments.csv",
        "id,en,aliases\nheart,Cardiology,cardio\nkids,Pédiatrie,children\n",
        lambda path: read_departments(path).listed,
    ),
    Reader(
        "roster",
        "roster.toml",
        'guide = "openai/café"\n\n[departments]\nCardiology = ["openai/a", "openai/b"]\n',
        lambda path: read_roster(path, Departments(built_in())),
    ),
]

"""The cases and answers are model-written. `upstream` is what the original's eval.py did with them."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bedside
from bedside.benchmarks.clinicallab import paper
from bedside.benchmarks.clinicallab.cases import IMAGING, read_cases
from bedside.benchmarks.clinicallab.departments import Departments, built_in
from bedside.benchmarks.clinicallab.diagnoses import MatchedDiagnoses
from bedside.benchmarks.clinicallab.result_files import DIAGNOSIS
from bedside.benchmarks.clinicallab.scorer import overlap
from bedside.benchmarks.clinicallab.sections import LABELS, SECTIONS, joined, strict, tolerant

FOLDER = Path(__file__).with_name("conformance")
DEPARTMENTS = Departments(built_in())


def rows(name, key):
    found = list(map(json.loads, (FOLDER / f"{name}.jsonl").read_bytes().splitlines()))
    return pytest.mark.parametrize("row", found, ids=[row[key] for row in found])


def as_loaded(path, expected):
    (record,) = read_cases(path)
    ours = {
        **record.fields,
        "loads": True,
        "summary": record.summary,
        "imaging_keys": list(record.of_each(IMAGING, "findings")),
        "department_id": DEPARTMENTS.gold_id(record.text("clinical_department")),
    }
    return {key: ours[key] for key in expected}


@rows("cases", "file")
def test_case_files_load_and_cost_the_originals_calls(row):
    assert as_loaded(FOLDER / row["file"], row["expected"]) == row["expected"]
    prompts = []
    bedside.run("clinicallab", lambda messages: prompts.append(messages) or "x", data=FOLDER / row["file"])
    assert len(prompts) == 2 + len(row["expected"]["imaging_keys"]) == row["upstream"].get("model_calls", len(prompts))
    assert all([message["role"] for message in messages] == ["user"] for messages in prompts)
    assert row["upstream"].get("guide_input", "") in prompts[0][0]["content"]


@rows("loader", "about")
def test_the_files_quirks(row):
    (path := Path("cases.json")).write_bytes(row["file_text"].encode())
    if row["expected"]["loads"]:
        assert as_loaded(path, row["expected"]) == row["expected"]
    else:
        with pytest.raises(bedside.BedsideError, match=r"cases\.json, (case|line) 1"):
            read_cases(path)


@rows("guide", "id")
def test_department_answers(row):
    gold, picks = DEPARTMENTS.gold_id(row["gold_department"]), DEPARTMENTS.picks(row["answer"])
    number, names = DEPARTMENTS.instruction_following(row["answer"], row["k"], row["language"])
    ours = {"gold_id": gold, "picks": picks, "correct": gold in picks[: row["k"]], "difr_q": number}
    assert ours == {key: row["expected"][key] for key in ours}
    assert names == pytest.approx(row["expected"]["difr_n"], abs=1e-6)


@rows("diagnosis", "id")
def test_six_part_answers(row):
    expected, gold = row["expected"], row["gold"]
    names = [gold["principal_diagnosis"], *gold["synonyms"]]
    original, sections = strict(row["answer"], row["language"]), tolerant(row["answer"], row["language"])
    assert (original, sections) == (row["upstream"]["sections"], expected["sections"])
    matched = MatchedDiagnoses(sections["principal_diagnosis"], sections["preliminary_diagnosis"], names)
    assert matched.final.is_same == expected["final_correct"]
    assert paper.final_correct(original["principal_diagnosis"], names) == expected["final_correct_strict"]
    assert matched.preliminary_hit == expected["preliminary_hit"]
    for task, scores in expected["text"].items():
        theirs = {name.replace("rougeL", "rouge_l"): score for name, score in scores.items()}
        assert overlap(gold[task], sections[task]) == pytest.approx(theirs, abs=1e-6)


def test_result_files_score_compare_and_export_as_they_came(exported, cli):
    expected = json.loads((FOLDER / "results/expected.json").read_text().replace("rougeL", "rouge_l"))
    runs = {}
    for system, figures in expected.items():
        file = FOLDER / f"results/{system}.json"
        run = runs[system] = bedside.score("clinicallab", file, synonyms=FOLDER / "synonyms.json")
        for name in (name for name in figures if not name.startswith(("dwr", "per_case"))):
            assert run.results[0].metrics[name].value / 100 == pytest.approx(figures[name], abs=1e-6)
        for row, theirs in zip(exported(run), figures["per_case"].values(), strict=True):
            assert row["groups"]["department"] == theirs.pop("department_id")
            assert {name: row["scores"][name] for name in theirs} == pytest.approx(theirs, abs=1e-6)
        written = bedside.export(run, format="clinicallab", out="again.json")
        original = json.loads(file.read_bytes())
        assert json.loads(written.read_bytes()) == [case | {DIAGNOSIS: case[DIAGNOSIS].strip()} for case in original]
    first, second = bedside.compare(*runs.values())
    for figures, side in zip(expected.values(), (first.first, first.second, second.second), strict=True):
        for name, rate in side.department_win_rate.items():
            assert rate.value / 100 == pytest.approx(figures[f"dwr_{name}"], abs=1e-6)
            assert rate.low < rate.value < rate.high
    assert "Department win rate" in cli("compare", *(run.path for run in runs.values())).output


_texts = st.lists(
    st.text(alphabet="ab 病\n,1.", min_size=1, max_size=12).map(lambda text: f"x{text}x"), min_size=6, max_size=6
)


@given(_texts, st.sampled_from(["en", "zh"]), st.sampled_from(["{}", "**{}**", "### {}", "1. {}"]))
def test_sections_come_back_whatever_the_markup(texts, language, markup):
    lines = [f"{markup.format(label)} {text}" for label, text in zip(LABELS[language], texts, strict=True)]
    expected = dict(zip(SECTIONS, texts, strict=True))
    assert tolerant("\n".join(lines), language) == expected
    # Each of the agent's two replies may stray into the other's sections.
    stray = [f"{label} stray" for label in LABELS[language]]
    assert (
        tolerant(joined("\n".join(lines[:4] + stray[4:]), "\n".join(lines[4:] + stray[:4]), language), language)
        == expected
    )

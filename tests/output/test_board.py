import json
import re
from itertools import cycle
from pathlib import Path

import pytest

import bedside
from bedside.output.redaction import without_folders
from tests.support import board as made
from tests.support.bridge import row as bridge_row
from tests.support.cdm import write_cohort
from tests.support.clinicallab import answered, case, write
from tests.support.coding import TEST, write_partition
from tests.support.scripted import chat, echo, error


def pages_of(*paths, **flags):
    script = (bedside.board(*paths, out="site", **flags).parent / "assets/data.js").read_text()
    return {page["id"]: page for page in json.loads(json.loads(script[script.index("(") + 1 : -3]))["pages"]}


def standing(section):
    return {
        "; ".join(t["reasons"]): sorted(f"{r['name']} {r['variant']}".strip() for r in t["rows"])
        for t in section["tables"]
    }


def test_runs_that_may_not_rank_together_are_kept_apart_with_the_reason(serve, triage, quick_retries):
    server = serve(
        lambda seen: error(500) if seen.body["model"] == "broken" and "number 3 " in seen.last else echo(seen)
    )
    task = triage(extra='examples = "train.csv"\naccess = "open"')
    Path("train.csv").write_text("note,label\nChest pain,urgent\nChest pain at rest,urgent\nA refill,routine")
    runs = {
        "a": {},
        "b": {},
        "sampled": {"limit": 4},
        "strict": {"constrain": True},
        "original": {"rules": "paper"},
        "broken": {},
    }
    for name, options in runs.items():
        bedside.run(task, f"openai/{name}", base_url=server.url, progress=False, **options)
    bedside.run(task, "openai/a", base_url=server.url, mode="cot")
    bedside.run(task, "baseline/majority")
    Path("notes.csv").write_text(Path("notes.csv").read_text().replace("number 1 ", "number one "))
    bedside.run(task, "openai/elsewhere", base_url=server.url)
    (section,) = pages_of("runs")["tasks"]["sections"]
    assert {
        why: [re.sub(r" max_tokens=\d+", "", name) for name in names] for why, names in standing(section).items()
    } == {
        "": ["baseline/majority", "openai/a", "openai/a mode=cot", "openai/b"],
        "constrained decoding": ["baseline/majority", "openai/strict"],
        "paper rules": ["openai/original"],
        "other cases": ["openai/elsewhere"],
        "partial, on 4 of 10 cases": ["openai/sampled"],
    }
    assert [(row["name"], row["reason"]) for row in section["unranked"]] == [
        ("openai/broken", "Incomplete: 9 of 10 cases are scored.")
    ]


def test_an_oracle_ranks_apart_and_classifiers_join_the_language_models(serve):
    notes = [(f"{name}{copy}", f"{patient}-{copy}", *rest) for name, patient, *rest in TEST for copy in range(4)]
    diagnoses = cycle(["Pneumonia", "Hypertension"])
    server, data = serve(lambda _: chat(json.dumps({"diagnoses": [next(diagnoses)]}))), write_partition(test=notes)
    for options in ({}, {"shots": 1}, {"shots": 1, "retriever": "gold"}):
        bedside.run("clinibench", "openai/m", data=data, base_url=server.url, **options)
    bedside.run("clinibench", "baseline/tfidf", data=data)
    assert standing(pages_of("runs")["clinibench"]["sections"][0]) == {
        "": ["baseline/tfidf", "openai/m", "openai/m shots=1"],
        "oracle: it had help from the test labels": ["openai/m shots=1"],
    }


def test_a_units_score_is_the_mean_of_its_partitions():
    made.coding_runs()
    by_task = {
        s["task"]: {r["name"]: r["cells"]["map@20"] for r in s["tables"][0]["rows"]}
        for s in pages_of("runs")["clinibench"]["sections"]
    }
    for name, (value, low, high, _) in by_task["clinibench/hosp"].items():
        nine, ten = by_task["clinibench/hosp-9"][name], by_task["clinibench/hosp-10"][name]
        assert value == pytest.approx((nine[0] + ten[0]) / 2)
        assert 0 < high - low < max(nine[2] - nine[1], ten[2] - ten[1])


def test_neither_site_nor_summary_holds_a_case_and_both_give_the_same_board(
    serve, triage, quick_retries, cli, tmp_path
):
    task = triage(60, extra='group_by = ["person"]\npatient = "person"')
    Path("notes.csv").write_text(
        re.sub(
            r"(?m)^c(\d)|,p(\d+)$", lambda m: f"MRN-{m[1]}" if m[1] else f",NAME-{m[2]}", Path("notes.csv").read_text()
        )
    )
    (prompt := tmp_path / "Confidential.txt").write_text("Confidential wording: {{ note }}")
    server = serve(lambda seen: error(500) if seen.body["model"] != "a" and "number 3 " in seen.last else echo(seen))
    for name in ("a", f"{tmp_path}/b"):
        bedside.run(task, f"openai/{name}", base_url=server.url, prompt=prompt, out=f"runs/{name[-1]}")
        assert (
            cli("export", f"runs/{name[-1]}", "--format", "summary", "--out", f"shared/{name[-1]}.json").exit_code == 0
        )
    from_runs = pages_of("runs")
    for file in (*Path("site").rglob("*.*"), *Path("shared").iterdir()):
        assert not re.search(rf"Confidential|MRN-|NAME-|\[say|{tmp_path.name}", file.read_text()), file
    assert Path("shared/a.json").stat().st_size < 3000
    assert Path("shared/a.json").stat().st_mode & 0o044
    (ours,), (theirs,) = (
        pages["tasks"]["sections"] for pages in (from_runs, pages_of("shared", "runs/a", "shared/a.json"))
    )
    assert [row["cells"] for row in ours["tables"][0]["rows"]] == [row["cells"] for row in theirs["tables"][0]["rows"]]
    assert ours["unranked"] == theirs["unranked"] != []


def test_a_site_is_written_again_but_nothing_else_is_replaced(triage, caplog):
    bedside.run(triage(), "baseline/majority")
    bedside.run("demo/hospital", "baseline/majority", out="runs/damaged")
    Path("runs/damaged/manifest.json").write_text("{")
    made.clinicallab_runs()
    assert bedside.board("runs", out="site").with_name("clinicallab.html").exists()
    assert "Left off the board: runs/damaged/manifest.json is damaged" in caplog.text
    Path("site/CNAME").write_text("board.example")
    bedside.board(next(Path("runs").glob("triage*")), out="site")
    assert sorted(file.name for file in Path("site").glob("[!.a]*")) == ["CNAME", "index.html", "tasks.html"]
    Path("site/tasks.html").write_text("Mine")
    for out, message in {"site": "is not Bedside's", "runs": "holds runs", ".": "holds runs"}.items():
        with pytest.raises(bedside.BedsideError, match=message):
            bedside.board("runs", out=out)


@pytest.mark.parametrize(
    ("text", "flag", "message"),
    [
        ('{"bedside_summary": 3, "results": []}', None, "Upgrade Bedside"),
        ('{"bedside_summary": 1, "results": [{"task": "x"}]}', None, r'result 1: "model" is missing'),
        ('{"bedside_summary": 1, "results": [3]}', None, "result 1"),
        ('{"bedside_summary": 2, "hospital": 7, "results": []}', None, 'json: "hospital" must be a name'),
        ('{"bedside_summary": 2, "hospital": " - ", "results": []}', None, '"hospital" must be a name'),
        ('{"bedside_summary": 1, "results": []}', None, "no run or summary"),
        ('{"bedside_summary": 1,\n"hospital": “North”, "results": []}', None, "line 2: .*curly quotes"),
        ("[]", None, "neither a run nor a summary"),
        ("[]", "published", "not one of BRIDGE's leaderboard files"),
        ('{"Model": {"0": "m"}, "MedNLI": {"0": "high"}}', "published", 'row 0: the score of "MedNLI"'),
    ],
)
def test_bad_files_are_refused_by_name(text, flag, message):
    Path(name := "CoT_leaderboard.json").write_text(text)
    with pytest.raises(bedside.BedsideError, match=message):
        bedside.board(out="site", published=name) if flag else bedside.board(name, out="site")
    assert not Path("site").exists()


def test_a_bridge_row_is_one_systems_own_scores():
    made.bridge_data()
    runs = [made.bridge_run("tiny-1b", sample=15, seed=seed) for seed in range(3)]
    rows = [system for system in pages_of("runs")["bridge"]["systems"] if system["rules"] == "corrected"]
    assert {row["variant"]: [round(cell["score"][0]) for cell in row["cells"].values()] for row in rows} == {
        variant: [round(result.metrics["accuracy"].value) for result in run.results]
        for variant, run in zip(("", "seed=1", "seed=2"), runs, strict=True)
    }


@pytest.mark.parametrize("role", ["judge", "reader"])
def test_a_role_that_only_some_tasks_take_does_not_split_a_bridge_row(role):
    Path("MIMIC-IV BHC.SFT.json").write_text(json.dumps([bridge_row(i, "BHC: home", input="Stay") for i in range(12)]))
    Path("BrainMRI-AIS.SFT.json").write_text(json.dumps([bridge_row(i, "AIS: Yes", input="Scan") for i in range(12)]))
    bedside.run("bridge", lambda _: "AIS: Yes", data=".", out="runs/a", **{role: lambda _: "yes"})
    rows = [system for system in pages_of("runs")["bridge"]["systems"] if system["rules"] == "corrected"]
    assert [(len(row["cells"]), row["reader"]) for row in rows] == [(2, role == "reader")]


def test_each_hospital_has_its_ranking_and_a_small_group_has_no_name():
    departments = ["Urology", *["Neurology"] * 11, *["Cardiology"] * 15]
    for number, hospital in enumerate(("north", "south"), 2):
        cases = [answered(case(i, departments[i])) for i in range(number + 24)]
        run = bedside.score("clinicallab", write("r.json", cases), model_name="hf//home/someone/m", out=hospital)
        bedside.export(run, format="summary", out=f"shared/{hospital}/m.json", hospital=hospital)
    *tables, published = pages_of("shared")["clinicallab"]["sections"][0]["tables"]
    assert (published["reasons"], len(published["rows"])) == (["published figures"], 18)
    assert [(table["site"], table["reasons"]) for table in tables] == [("south", []), ("north", [])]
    (row,) = tables[0]["rows"]
    sizes = {name: cell[3] for name, cell in row["cells"].items() if name.startswith("department:")}
    assert (row["name"], sizes) == ("hf/m", {"department:neurology": 11, "department:cardiology + others": 16})
    assert "department:urology" not in Path("site/assets/data.js").read_text()
    assert '"urology"' not in Path("shared/south/m.json").read_text()

    stored = json.loads(Path("shared/south/m.json").read_text())
    stored["results"][0]["groups"]["department"]["neurology"] = None
    Path("hidden.json").write_text(json.dumps(stored))
    table = pages_of("hidden.json")["clinicallab"]["sections"][0]["tables"][0]
    assert table["rows"][0]["withheld"] == ["department:neurology"]
    assert "department:neurology" in table["matrices"]["CDA by department"]


def test_a_run_of_one_disease_does_not_stand_beside_the_doctors():
    bedside.run("cdm-full", lambda _: "appendicitis", data=write_cohort("m"), pathology="appendicitis", rules="paper")
    assert list(standing(pages_of("runs")["cdm"]["sections"][0])) == [
        "partial, on appendicitis alone",
        "published figures",
    ]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("hf/org/model", "hf/org/model"),
        ("openai/org/model", "openai/org/model"),
        ("hf/./weights/model/", "hf/model"),
        ("hf/weights/someone/model", "hf/model"),
        ("hf/C:\\Users\\Smith, J\\model", "hf/model"),
        ("vllm/org/model", "vllm/org/model"),
        ("vllm/weights/someone/model", "vllm/model"),
        ("llamacpp/someone/model.gguf", "llamacpp/model.gguf"),
        ("encoder/runs/model", "encoder/model"),
        ("~/models/model", "model"),
        ("jsmith/model.py:predict", "model.py:predict"),
        ("Users\\jsmith\\agent.py", "agent.py"),
    ],
)
def test_a_models_name_loses_its_folders(name, shown):
    assert without_folders(name) == shown


def test_a_majority_baseline_of_the_cases_own_labels_ranks_with_the_models(triage):
    task = triage(40)
    bedside.run(task, "baseline/majority")
    bedside.run(task, lambda _: "routine", model_name="m")
    (table,) = pages_of("runs")["tasks"]["sections"][0]["tables"]
    assert (table["reasons"], {row["name"]: row.get("note") for row in table["rows"]}) == (
        [],
        {"baseline/majority": "the commonest answer among these cases", "m": None},
    )


def test_a_function_is_not_said_to_have_decoded_in_any_way(triage):
    run = bedside.run(triage(40), lambda _: "routine", temperature=0.7)
    (result,) = json.loads(bedside.export(run, format="summary", out="s.json").read_text())["results"]
    assert result["options"] == {"mode": "direct", "shots": 0, "constrain": False}


def test_runs_with_equal_scores_under_other_options_both_count(triage):
    for mode in ("direct", "cot"):
        bedside.run(triage(40, 'access = "open"'), lambda _: "routine", model_name="m", mode=mode)
    assert standing(pages_of("runs")["tasks"]["sections"][0]) == {"": ["m", "m mode=cot"]}


@pytest.mark.parametrize(
    ("primary", "columns"), [("accuracy", ["f1_micro", "hit@3"]), ("f1_micro", ["precision_micro", "recall_micro"])]
)
def test_precision_and_recall_stand_only_beside_an_f1(primary, columns):
    Path("codes.csv").write_text("note,code\nBack pain,M54\nHeadache,G44")
    Path("codes.toml").write_text(
        'data = "codes.csv"\nprompt = "{{ note }}"\nreference = "code"\nanswer = "codes"\ntop_k = 3\naccess = "open"\n'
        f'primary = "{primary}"'
    )
    bedside.run("codes.toml", lambda _: "M54, G44, I10")
    assert pages_of("runs")["tasks"]["sections"][0]["tables"][0]["columns"] == columns

import csv
import json
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from tests.support.scripted import Http

ACI = {"test1GPT-4_.csv": [51.76, 22.58, 45.97], "BART_large_clinicalnlp_taskB_test1_full.csv": [41.76, 19.20, 34.70]}
RUMEDBENCH = {"human": [93.36, 25.06, 48.54], "bert": [71.48, 47.45, 70.44], "linear_models": [51.95, 49.76, 72.75]}


def figures(run, *names):
    return [round(result.metrics[name].value, 2) for result in run.results for name in names if name in result.metrics]


def as_id_and_output(pairs):
    Path("plain.jsonl").write_text("".join(json.dumps({"id": case, "output": output}) + "\n" for case, output in pairs))
    return "plain.jsonl"


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("file", ACI)
def test_aci_bench_gives_the_published_figures(open_data, file):
    original = open_data / "aci-bench/baselines/predictions" / file
    with original.open(newline="", encoding="utf-8") as rows:
        plain = as_id_and_output((row["encounter_id"], row["note"]) for row in csv.DictReader(rows))
    for predictions in (original, plain):
        run = bedside.score("aci-bench", predictions, data=open_data / "aci-bench")
        assert figures(run, "rouge1", "rouge2", "rouge_lsum") == ACI[file]


@pytest.mark.parametrize("system", RUMEDBENCH)
def test_rumedbench_gives_the_published_figures(open_data, system):
    data, originals, plain = open_data / "rumedbench", [], []
    for task, name, key in (("danet", "RuMedDaNet", "pairID"), ("top3", "RuMedTop3", "idx")):
        file = data / f"predictions/{system}/{name}.jsonl"
        run = bedside.score(f"rumedbench/{task}", file, data=data, by_position=(system, task) == ("human", "danet"))
        originals += figures(run, "accuracy", "hit@3")
        pairs = zip(lines(data / f"data/{name}/test_v1.jsonl"), lines(file), strict=True)
        rows = as_id_and_output((case[key], row["prediction"]) for case, row in pairs)
        plain += figures(bedside.score(f"rumedbench/{task}", rows, data=data), "accuracy", "hit@3")
    assert originals == plain == RUMEDBENCH[system]


def test_unknown_ids_are_an_error_and_a_join_by_position_checks_the_gold(open_data):
    data = open_data / "rumedbench"
    human = data / "predictions/human/RuMedDaNet.jsonl"
    with pytest.raises(BedsideError, match="18 unknown ids"):
        bedside.score("rumedbench/danet", human, data=data)
    Path("reversed.jsonl").write_text("\n".join(json.dumps(row | {"pairID": "?"}) for row in reversed(lines(human))))
    with pytest.raises(BedsideError, match="not that of the case in this position"):
        bedside.score("rumedbench/danet", "reversed.jsonl", data=data, by_position=True)


@pytest.mark.parametrize(
    ("task", "options", "expected"),
    [
        ("mts-dialog/sections", {}, [22.5]),
        ("mts-dialog/sections", {"split": "test2"}, [23.5]),
        ("rumedbench", {}, [50, 10.58, 22.02]),
    ],
)
def test_the_majority_comes_from_training_labels(open_data, task, options, expected):
    run = bedside.run(task, "baseline/majority", data=open_data, **options)
    assert (figures(run, "accuracy", "hit@3"), run.results[0].oracle, run.results[0].access) == (
        expected,
        False,
        "open",
    )


@pytest.mark.parametrize(
    ("task", "cases"),
    [
        ("mts-dialog/sections", 200),
        ("mts-dialog/summary", 200),
        ("aci-bench", 40),
        ("rumedbench/danet", 256),
        ("rumedbench/top3", 822),
    ],
)
def test_every_set_is_read_whole_and_has_examples(open_data, task, cases):
    (check,) = bedside.data.check(task, data=open_data, shots=2)
    assert (check.cases, check.notes, len(check.messages)) == (cases, [], 6)


def test_a_set_is_downloaded_once_when_no_data_is_given(open_data, serve, monkeypatch):
    mirror = serve(lambda seen: Http(200, (open_data / seen.path.lstrip("/")).read_bytes()))
    monkeypatch.setenv("BEDSIDE_DATA_MIRROR", mirror.address)
    assert figures(bedside.run("mts-dialog/sections", "baseline/majority"), "accuracy") == [22.5]
    bedside.data.fetch("mts-dialog/summary")
    assert len(mirror.seen) == 4
    assert [each.name for each in bedside.data.list() if each.downloaded] == ["mts-dialog"]


def test_offline_the_message_says_which_files_to_put_where(cli):
    outcome = cli("run", "aci-bench", "--model", "baseline/majority")
    assert outcome.exit_code == 2
    assert all(
        words in outcome.stderr
        for words in ("wyim/aci-bench/b909b2bb", "cache/aci-bench/data/challenge_data/valid.csv", "--data")
    )


def test_other_cases_in_a_sets_layout_are_restricted():
    Path("clinicalnlp_taskB_test1.csv").write_text("dataset,encounter_id,dialogue,note\nward,1,[doctor] hello,Well.\n")
    (check,) = bedside.data.check("aci-bench", data=".")
    assert (check.access, "is not as published" in check.notes[0]) == ("restricted", True)


def test_dialmed_never_shows_the_answer_and_reads_chinese_lists(open_data):
    rows = lines(open_data / "dialmed/data/dataset/test.txt")
    (check,) = bedside.data.check("dialmed", data=open_data)
    assert (check.cases, check.access) == (1199, "open")
    assert rows[0]["label"][0] not in check.messages[-1]["content"]
    outputs = as_id_and_output((number, "推荐" + "、".join(row["label"]) + "。") for number, row in enumerate(rows, 1))
    assert figures(bedside.score("dialmed", outputs, data=open_data), "f1_micro", "jaccard") == [100, 100]


def test_meddocan_reads_all_its_spans_from_the_published_folder(open_data):
    folder = open_data / "meddocan/corpus/test/brat"
    spans = {path.stem: [line.split("\t") for line in path.read_text().splitlines()] for path in folder.glob("*.ann")}
    assert sum(map(len, spans.values())) == 5661
    replies = {
        case: json.dumps([{"text": text, "type": place.split()[0]} for _, place, text in found])
        for case, found in spans.items()
    }
    for data in (open_data / "meddocan", folder):
        (result,) = bedside.score("meddocan", as_id_and_output(replies.items()), data=data).results
        assert (result.n, result.access, result.metrics["f1_micro"].value) == (250, "open", 100)


def test_a_hospitals_own_brat_folder_is_restricted():
    Path("own").mkdir()
    Path("own/a.txt").write_text("\ufeffVive en Soria.")
    Path("own/a.ann").write_text("T1\tTERRITORIO 9 14\tSoria\n#1\tAnnotatorNotes T1\tcity\n")
    (result,) = bedside.run("meddocan", lambda _: "Soria (TERRITORIO)", data="own").results
    assert (result.access, result.metrics["f1_micro"].value) == ("restricted", 100)
    Path("own/a.ann").write_text("T1 TERRITORIO Soria\n")
    with pytest.raises(BedsideError, match=r"a\.ann, line 1 is no brat span"):
        bedside.data.check("meddocan", data="own")


def test_offline_a_set_of_many_files_is_described_briefly():
    with pytest.raises(BedsideError, match="likewise the other 494 of corpus/test/brat/"):
        bedside.data.fetch("meddocan")

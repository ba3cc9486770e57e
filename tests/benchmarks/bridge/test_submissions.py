"""`bedside score bridge` and `export --format bridge`."""

import json
import shutil
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from tests.support.bridge import marked, row
from tests.support.scripted import chat, error

NEUTRAL = "relation: neutral"


def result_file(model="m", mode="direct", ending="greedy-42"):
    return f"result/MedNLI/{model}/MedNLI-{mode}-{ending}.result.json"


def numbers(run):
    results = [(r.task, r.n, r.outcomes, r.unreadable, r.metrics) for r in run.results]
    return results, [(summary.overall, summary.means) for summary in run.summaries]


def awkward(seen):
    """Reasoning in each of the places where it comes, a refusal, and a reply that is cut off."""
    answer, text = marked(seen.body["messages"]), seen.last
    if "pair 1" in text:
        return chat(f"<think>relation: neutral. Result: no</think>\nResult:\n{answer}")
    if "pair 2" in text:
        return chat("relation: contradiction", "content_filter")
    if "pair 3" in text:
        return chat("<think>perhaps relation: neutral", "length")
    return chat(answer, reasoning_content="relation: entailment")


@pytest.mark.parametrize("rules", ["paper", "corrected"])
@pytest.mark.parametrize("options", [{"mode": "cot"}, {"mode": "few-shot", "limit": 2}, {"repeats": 2}])
def test_run_export_and_score_again_give_the_same_numbers(data, serve, rules, options):
    run = bedside.run("bridge", "openai/m", data=data, base_url=serve(awkward).url, rules=rules, **options)
    shutil.rmtree(data)
    again = bedside.score("bridge", bedside.export(run, format="bridge", out="out"), rules=rules)
    assert numbers(again) == numbers(run)
    assert {(r.model, r.options["mode"]) for r in again.results} == {("m", options.get("mode", "direct"))}
    third = bedside.score("bridge", bedside.export(again, format="bridge", out="out2"), rules=rules)
    assert numbers(third) == numbers(run)


def test_a_submission_has_the_rows_as_they_were_and_no_restricted_input(data, serve):
    options = {"mode": "cot-2-shot", "enable_thinking": False, "max_token_input": 200}
    run = bedside.run("bridge", "openai/org/m", data=data, base_url=serve(chat("x")).url, **options)
    bedside.export(run, format="bridge", out="out")
    for task, lacking in (("IMCS-V2-NER", ()), ("icliniq-10k", ()), ("MedNLI", ("input",))):
        path = Path(f"out/result/{task}/m-Non-Thinking/{task}-cot-2-shot-greedy-42.result.json")
        originals = json.loads(Path(f"data/{task}.SFT.json").read_text())[1:]
        for original, written in zip(originals, json.loads(path.read_text()), strict=True):
            assert written.items() >= {key: value for key, value in original.items() if key not in lacking}.items()
            assert (written["task"], written["pred"], written["example_ids"]) == (task, "x", [50, 51])
    assert "Secret" not in path.read_text()
    assert path.stat().st_mode & 0o077 == 0


def test_a_failed_call_is_left_out_of_a_submission_with_a_warning(data, serve, caplog):
    server = serve(lambda seen: error(400, "odd") if "pair 1" in seen.last else chat(NEUTRAL))
    run = bedside.run("bridge/MedNLI", "openai/m", data=data, base_url=server.url)
    bedside.export(run, format="bridge", out="out")
    assert [each["id"] for each in json.loads(Path("out", result_file()).read_text())] == [0, 2, 3]
    assert "no answer yet: 1 case" in caplog.text
    assert not run.summaries[0].complete
    assert "only some of the task's 4 test rows" in bedside.score("bridge", "out").results[0].notes[0]
    bedside.export(run, format="bridge", out="out")
    assert "Replaced 1 file" in caplog.text


def test_a_tree_of_models_and_modes_gives_a_result_for_each(write):
    for model, mode, pred in [("a", "direct", NEUTRAL), ("a", "direct-5-shot", "?"), ("b", "cot", "Result: neutral")]:
        write(result_file(model, mode), [row(0, NEUTRAL, pred=pred)])
    for side in ("run.log", "MedNLI-direct-greedy-42.result.metadata.json", "x.partial.jsonl", "._x.result.json"):
        Path("result/MedNLI/a", side).write_text('{"other": 1}')

    def found(path="result", **choice):
        results = bedside.score("bridge", path, **choice).results
        return [(r.model, r.options["mode"], r.metrics["accuracy"].value) for r in results]

    everything = [("a", "direct", 100), ("a", "few-shot", 0), ("b", "cot", 100)]
    assert found() == found(shutil.make_archive("sent", "zip", ".", "result")) == everything
    assert found(mode="direct") == everything[:1]
    assert found(model_name="b") == found(result_file("b", "cot")) == everything[2:]


def test_data_files_with_pred_are_scored_and_say_how_much_they_cover(write):
    rows = [row(0, NEUTRAL, pred="Result: neutral"), row(1, NEUTRAL), row(2, NEUTRAL, split="train", pred="x")]
    write("filled/my-model/CoT/MedNLI.SFT.json", rows)
    write("filled/CLIP.SFT.json", [row(0, "action items: lab")])
    (result,) = bedside.score("bridge", "filled").results
    assert (result.model, result.options["mode"], result.n, result.cases) == ("my-model", "cot", 1, 2)


def test_later_layouts_seeds_and_samples_are_read(write):
    later = {"id": "x", "type": "NLI", "output": NEUTRAL, "input": [{"role": "user", "content": "Pair"}]}
    write(result_file(ending="sampling-1"), [later | {"pred": [NEUTRAL, "relation: entailment"], "token_input": 3}])
    write(result_file(ending="sampling-2"), [{"id": "x", "output": NEUTRAL, "pred": [NEUTRAL, NEUTRAL]}])
    (result,) = bedside.score("bridge", "result").results
    assert (result.n, result.options["repeats"], result.metrics["accuracy"].value) == (1, 4, 75)


def test_a_scored_file_keeps_its_seed_in_an_export(write):
    write(result_file(ending="greedy-7"), [row(0, NEUTRAL, pred=NEUTRAL)])
    out = bedside.export(bedside.score("bridge", "result"), format="bridge", out="out")
    assert (out / result_file(ending="greedy-7")).is_file()


def test_a_recorded_error_is_not_scored_and_a_null_is_never_silent(write, cli):
    write(
        result_file(),
        [
            row(0, NEUTRAL, pred=NEUTRAL),
            row(1, NEUTRAL, pred=None),
            row(2, NEUTRAL, pred="Error: no quota", error="429"),
        ],
    )
    done = cli("score", "bridge", "--predictions", "result", "--json")
    (result,) = json.loads(done.stdout)["results"]
    assert (done.exit_code, result["n"], result["unreadable"], result["outcomes"]) == (1, 2, 1, {"ok": 2, "failed": 1})
    assert "Blank or null, and parsed as empty replies: 1 prediction." in result["notes"]


def test_with_data_the_gold_is_the_data_sets_and_rows_are_checked(data, write):
    write(result_file(), [{"id": 1, "pred": "relation: entailment"}])
    (result,) = bedside.score("bridge", "result", data=data).results
    assert (result.n, result.cases, result.metrics["accuracy"].value) == (1, 4, 100)
    for rows, message in [
        ([row(1, NEUTRAL, pred=NEUTRAL)], "row 1: the gold output of id 1 is not the one in"),
        ([row(77, NEUTRAL, pred=NEUTRAL)], 'no test row with the id "77"'),
    ]:
        write(result_file(), rows)
        with pytest.raises(BedsideError, match=message):
            bedside.score("bridge", "result", data=data)


def test_plain_predictions_need_to_name_their_task(data):
    Path("outputs.csv").write_text("id,output\n0,neutral\n1,neutral\n")
    assert bedside.score("bridge/MedNLI", "outputs.csv", data=data).results[0].metrics["accuracy"].value == 50
    with pytest.raises(BedsideError, match="which of the 3 tasks"):
        bedside.score("bridge", "outputs.csv", data=data)
    run = bedside.run("bridge", marked, data=data, language="en")
    assert numbers(bedside.score("bridge", bedside.export(run, out="cases.jsonl"), data=data)) == numbers(run)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("MedNLI-oddly.result.json", "[]", "does not give the task and the mode"),
        ("MedNLI-direct-greedy-42.result.json", '[{"id": 0, "pred": ""},', "row 2: the file ends before its list"),
        ("MedNLI-direct-greedy-42.result.json", '[{"id": 0}]', "no test row has `pred`"),
        ("notes.json", "[]", "holds no outputs in BRIDGE's layout"),
    ],
)
def test_bad_outputs_are_explained(name, text, message):
    Path("result").mkdir()
    Path("result", name).write_text(text)
    with pytest.raises(BedsideError, match=message):
        bedside.score("bridge", "result")


@pytest.mark.slow
def test_bertscore_is_added_without_a_call_and_kept_for_both_rules(data):
    encoder, calls = "distilbert/distilbert-base-uncased", []

    def model(messages):
        calls.append(messages)
        return marked(messages)

    bedside.run("bridge", model, data=data, out="run")
    run = bedside.run("bridge", model, data=data, out="run", bertscore=True, bertscore_model=encoder)
    assert len(calls) == 7
    assert ["bertscore" in result.metrics for result in run.results] == [False, False, True]
    # From bert_score 0.3.13, for the two pairs of texts with and without their prefix.
    ours = [bedside.show(run, rules=rules).results[2].metrics["bertscore"].value for rules in ("paper", "corrected")]
    assert ours == pytest.approx([88.8856, 84.5802], abs=1e-3)

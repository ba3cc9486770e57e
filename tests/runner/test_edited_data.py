"""A command that is repeated after its data was edited pays only for what is new, and scores the data as it is."""

import csv
import itertools
import json
import random
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from bedside.runner import folder as folders
from bedside.store import manifest as manifests
from tests.support.scripted import chat, echo
from tests.support.tasks import everything_in, interview

TASK = """
name = "triage"
data = "notes.csv"
prompt = "{{ note }}\\nIs this urgent or routine?"
reference = "label"
answer = "label"
labels = ["urgent", "routine"]
group_by = ["ward"]
"""
WITH_IDS = 'id = "id"\n'
STRATIFIED = {"sample": 8, "stratify": "label"}
OTHER = {"urgent": "routine", "routine": "urgent"}


def row(number, said=None):
    label = ("urgent", "routine")[number % 3 == 0]
    said = said or (OTHER[label] if number % 4 == 0 else label)
    return {"id": f"c{number}", "note": f"Finding {number} [say:{said}]", "label": label, "ward": "ab"[number % 2]}


def save(rows, name="notes.csv"):
    with Path(name).open("w", newline="") as file:
        sheet = csv.DictWriter(file, list(rows[0]))
        sheet.writeheader()
        sheet.writerows(rows)


def task(count=12, keys=WITH_IDS):
    Path("triage.toml").write_text(TASK + keys)
    save(rows := [row(number) for number in range(count)])
    return rows


def asked(server):
    """The prompts that the server got since this was last called."""
    prompts = [seen.last for seen in server.seen if seen.body]
    server.seen.clear()
    return prompts


def scored(exported, run):
    return [(each["id"], each["reference"], each["output"], each["groups"], each["scores"]) for each in exported(run)]


def edit(rows, draw, numbers):
    place = draw.randrange(len(rows))
    match draw.choice(["relabel", "regroup", "insert", "remove", "shuffle", "rewrite"]):
        case "relabel":
            rows[place] = rows[place] | {"label": OTHER[rows[place]["label"]]}
        case "regroup":
            rows[place] = rows[place] | {"ward": "c"}
        case "insert":
            rows.insert(place, row(next(numbers)))
        case "remove":
            del rows[place]
        case "shuffle":
            draw.shuffle(rows)
        case "rewrite":
            rows[place] = rows[place] | {"note": row(next(numbers))["note"]}


@pytest.mark.parametrize(
    ("keys", "options"),
    [(WITH_IDS, {}), (WITH_IDS, STRATIFIED), ("", STRATIFIED), ("", {"temperature": 1, "repeats": 2})],
    ids=["ids", "ids and a sample", "row numbers and a sample", "row numbers and drawn replies"],
)
def test_after_any_edits_no_prompt_is_paid_twice_and_the_scores_are_a_new_runs(serve, exported, keys, options):
    server, elsewhere, draw, numbers = serve(), serve(), random.Random(len(keys)), itertools.count(100)
    rows = task(keys=keys)
    first = bedside.run("triage.toml", "openai/m", base_url=server.url, **options)
    paid, states = set(asked(server)), [list(rows)]
    for turn in range(5):
        for _ in range(3):
            edit(rows, draw, numbers)
        rows = states[1] if turn == 4 else rows  # Removed rows come back.
        states.append(list(rows))
        save(rows)
        plan = bedside.run("triage.toml", "openai/m", base_url=server.url, dry_run=True, **options)
        run = bedside.run("triage.toml", "openai/m", base_url=server.url, **options)
        new = bedside.run("triage.toml", "openai/m", base_url=elsewhere.url, out=f"new{turn}", **options)
        unpaid = [prompt for prompt in asked(elsewhere) if prompt not in paid]
        assert sorted(asked(server)) == sorted(unpaid)
        assert (plan.path, plan.cases, plan.to_dict()["calls"]) == (first.path, len(unpaid), len(unpaid))
        assert (run.path, run.complete, run.results[0].metrics) == (first.path, True, new.results[0].metrics)
        assert scored(exported, run) == scored(exported, new)
        paid.update(unpaid)
    assert len(list(first.path.glob("*/journal-0.jsonl"))) == 1


def test_it_says_what_changed_and_what_was_reused(serve, cli, caplog):
    rows, command = task(), ["run", "triage.toml", "--model", "openai/m", "--base-url", serve().url, "--out", "run"]
    cli(*command)
    rows[4]["label"], rows[5]["note"] = "routine", "Rewritten [say:urgent]"
    save([*rows[1:], row(20), row(21)])
    summary = (
        "The data of triage has changed: 1 reference changed (id c4); 1 case edited (id c5); 1 case removed (id c0); "
        "2 cases added. 10 stored replies are reused, which leaves 3 cases to ask."
    )
    before = everything_in("run")
    assert json.loads(cli(*command, "--dry-run", "--json").stdout)["notes"] == [summary]
    assert everything_in("run") == before
    assert (cli(*command).exit_code, cli(*command).exit_code) == (0, 0)
    assert [message for message in caplog.messages if "has changed" in message] == [summary]
    (revision,) = json.loads(Path("run/manifest.json").read_text())["parts"][0]["revisions"]
    assert [revision[key] for key in ("relabelled", "edited", "removed", "added", "reused")] == [1, 1, 1, 2, 10]


def test_rows_with_one_text_keep_their_own_replies_when_they_move(serve, exported):
    replies = itertools.cycle(["urgent", "routine"])
    options = {"base_url": (server := serve(lambda _: chat(next(replies)))).url, "concurrency": 1, "temperature": 1}
    task(keys="")
    save(twins := [row(1) | {"label": label} for label in ("urgent", "routine", "urgent", "routine")] + [row(2)])
    assert bedside.run("triage.toml", "openai/m", **options).results[0].metrics["accuracy"].value == 100
    save([row(3), *twins])
    run = bedside.run("triage.toml", "openai/m", **options)
    assert (len(server.seen), run.results[0].metrics["accuracy"].value) == (6, 100)


def stage_script(seen):
    if "response_format" not in seen.body:
        return echo(seen)
    fields = seen.body["response_format"]["json_schema"]["schema"]["properties"]
    reading = {"quote": "unsure", "answer": "urgent"}
    return chat(json.dumps(reading if "quote" in fields else dict.fromkeys(fields, "yes")))


@pytest.mark.parametrize("keys", [WITH_IDS, ""], ids=["ids", "row numbers"])
def test_a_judge_and_a_reader_see_only_what_is_new_to_them(serve, keys):
    server, rows = serve(stage_script), task(6, keys)
    rows[2] = row(2, said="unsure")
    save(rows)
    options = {"base_url": server.url, "judge": "openai/j", "reader": "openai/r"}
    assert bedside.run("triage.toml", "openai/m", **options).results[0].read_by_reader == 1
    rows[1]["label"] = "routine"
    save([row(7), *rows])
    Path("triage.toml").write_text(TASK + keys + '[synonyms]\nurgent = ["urgent", "stat"]\n')
    server.seen.clear()
    plan = bedside.run("triage.toml", "openai/m", dry_run=True, **options)
    assert (plan.roles["candidate"].calls, plan.roles["judge openai/j"].calls) == (1, 2)
    run = bedside.run("triage.toml", "openai/m", **options)
    assert sorted(seen.body["model"] for seen in server.seen) == ["j", "j", "m"]
    assert (run.complete, run.results[0].read_by_reader, run.results[0].n) == (True, 1, 7)


def test_the_verdicts_of_a_judge_that_was_left_out_meanwhile_are_kept(serve):
    server, rows = serve(stage_script), task(4, "")
    bedside.run("triage.toml", "openai/m", base_url=server.url, judge="openai/j")
    save(rows[1:])
    bedside.run("triage.toml", "openai/m", base_url=server.url)
    assert bedside.run("triage.toml", "openai/m", base_url=server.url, judge="openai/j").complete
    assert len(server.seen) == 8


def test_edited_labels_need_no_server(serve, closed_port):
    server, rows = serve(), task()
    bedside.run("triage.toml", "openai/m", base_url=server.url)
    server.stop()
    save([each | {"label": "routine"} if each["id"] in ("c4", "c8") else each for each in rows])
    run = bedside.run("triage.toml", "openai/m", base_url=server.url)
    assert (run.complete, run.results[0].metrics["accuracy"].value) == (True, pytest.approx(100 * 11 / 12))


@pytest.mark.parametrize("step", ["before the manifest", "after the manifest"])
def test_a_crash_midway_leaves_a_whole_run(serve, monkeypatch, step):
    def crash(*_):
        raise KeyboardInterrupt

    def write_and_crash(*arguments):
        write(*arguments)
        crash()

    server, rows, write = serve(), task(keys=""), manifests.write_manifest
    bedside.run("triage.toml", "openai/m", base_url=server.url, out="run")
    save(rows[2:])
    with monkeypatch.context() as patch:
        patch.setattr(folders.manifests, "write_manifest", crash if step.startswith("before") else write_and_crash)
        with pytest.raises(KeyboardInterrupt):
            bedside.run("triage.toml", "openai/m", base_url=server.url, out="run")
    shown = bedside.show("run")
    assert (shown.complete, shown.results[0].n) == (True, 12 if step.startswith("before") else 10)
    save(rows[1:])
    run = bedside.run("triage.toml", "openai/m", base_url=server.url, out="run")
    assert (run.results[0].n, run.results[0].usage["candidate"].calls, len(server.seen)) == (11, 12, 12)
    assert len(list(Path("run").glob("*/journal-0.jsonl"))) == 1


def test_a_half_done_conversation_goes_on_from_its_stored_turns(serve):
    server = serve()
    bedside.run(interview(3), "openai/m", base_url=server.url, out="run", concurrency=1)
    journal = next(Path("run").glob("*/journal-0.jsonl"))
    lines = journal.read_bytes().splitlines(keepends=True)
    last_call = max(number for number, line in enumerate(lines) if line.startswith(b'{"type":"call"'))
    journal.write_bytes(b"".join(lines[:last_call]))
    server.seen.clear()
    assert bedside.run(interview(4), "openai/m", base_url=server.url, out="run").results[0].n == 4
    assert len(server.seen) == 1 + 3


def test_other_data_altogether_is_refused(serve):
    server = serve()
    task()
    bedside.run("triage.toml", "openai/m", base_url=server.url, out="run")
    save([row(number) | {"id": f"c{number - 50}"} for number in range(50, 60)])
    before = everything_in("run")
    with pytest.raises(BedsideError, match="none of its replies answers a request"):
        bedside.run("triage.toml", "openai/m", base_url=server.url, out="run")
    assert (everything_in("run"), len(server.seen)) == (before, 12)


STUDY = """
tasks = ["triage.toml"]
models = ["openai/m", "baseline/majority"]
[grid]
mode = ["direct", "few-shot"]
"""


def with_examples():
    rows = task(6, WITH_IDS + 'examples = "train.csv"\n')
    topics = ["chest pain at rest", "a repeat prescription", "sudden weakness", "an old ankle sprain", "a high fever"]
    topics += ["a travel vaccination", "heavy bleeding", "a wart"]
    labels = itertools.cycle(["urgent", "routine"])
    examples = [row(0) | {"note": f"Came with {topic}", "label": next(labels)} for topic in topics]
    save(examples, "train.csv")
    return rows, examples


def test_a_study_keeps_its_folder_although_its_examples_change(serve, cli):
    server, (rows, examples) = serve(lambda _: chat("urgent")), with_examples()
    Path("study.toml").write_text(f'base_url = "{server.url}"\n{STUDY}')
    first = bedside.study("study.toml")
    shown = next(seen for seen in server.seen if len(seen.body["messages"]) > 1).body["messages"][0]["content"]
    server.seen.clear()
    # A new case that is one of the examples takes that example out of every few-shot request.
    save([*rows, next(each for each in examples if each["note"] in shown) | {"id": "new"}])
    second = bedside.study("study.toml")
    assert (second.path, second.complete) == (first.path, True)
    assert sorted(len(seen.body["messages"]) > 1 for seen in server.seen) == [False] + [True] * 7
    assert all(shown not in json.dumps(seen.body["messages"][:-1]) for seen in server.seen)
    assert bedside.study("study.toml").path == first.path


def test_other_examples_alone_are_another_run(serve):
    server, (_, examples) = serve(), with_examples()
    first = bedside.run("triage.toml", "openai/m", base_url=server.url, mode="few-shot")
    save([each | {"label": OTHER[each["label"]]} for each in examples], "train.csv")
    assert bedside.run("triage.toml", "openai/m", base_url=server.url, mode="few-shot").path != first.path


def test_another_file_with_the_same_name_is_another_run():
    rows = task()
    first = bedside.run("triage.toml", "baseline/majority")
    Path("site").mkdir()
    save([each | {"label": "routine"} for each in rows], "site/notes.csv")
    assert bedside.run("triage.toml", "baseline/majority", data="site/notes.csv").path != first.path
    save([each | {"label": "routine"} for each in rows[1:]])
    again = bedside.run("triage.toml", "baseline/majority")
    assert (again.path, again.results[0].metrics["accuracy"].value) == (first.path, 100)


def test_outputs_that_gain_rows_keep_their_verdicts_and_other_outputs_do_not_replace_them(serve):
    def score(outputs, **more):
        save([{"id": number, "output": output} for number, output in enumerate(outputs, 1)], "outputs.csv")
        return bedside.score("triage.toml", "outputs.csv", judge="openai/j", base_url=server.url, **more)

    server, rows = serve(stage_script), task(3, "")
    first = score(["routine", "urgent", "routine"])
    save([row(4), *rows])
    second = score(["urgent", "routine", "urgent", "routine"])
    assert (second.path, second.results[0].metrics["accuracy"].value, len(server.seen)) == (first.path, 75, 4)
    save([row(4), *rows, row(5)])
    assert score(["urgent"] * 5).path != first.path
    with pytest.raises(BedsideError, match="other outputs to 2 cases"):
        score(["urgent"] * 5, out=first.path)

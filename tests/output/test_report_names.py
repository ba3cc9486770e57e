"""What a report calls its systems, and the script that repeats it under those names."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bedside
from tests.output.test_report import all_text, table
from tests.support.reports import _no_drawing, findings, patients, system  # noqa: F401
from tests.support.scripted import answer, chat

pytestmark = pytest.mark.usefixtures("_no_drawing")


def names():
    return [row["System"] for row in table("scores")]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, {"temperature": 0.5}, ["temperature=0.0", "temperature=0.5"]),
        ({"sample": 12, "seed": 1}, {"sample": 12, "seed": 2}, ["seed=1", "seed=2"]),
        ({"limit": 3}, {"limit": 5}, ["limit=A", "limit=B"]),
        ({"revision": "march"}, {"revision": "may"}, ["revision=march", "revision=may"]),
        ({"extra_body": {"tenant": "Secret"}}, {"extra_body": {"tenant": "Other"}}, ["extra_body=A", "extra_body=B"]),
    ],
    ids=lambda each: next(iter(each), "") if isinstance(each, dict) else "",
)
def test_a_models_runs_are_named_by_what_differs(triage, serve, first, second, expected):
    task, server = triage(30), serve()
    runs = [bedside.run(task, "openai/m", base_url=server.url, **options) for options in (first, second)]
    bedside.report(*runs, out="report")
    assert names() == [f"openai/m {variant}" for variant in expected]
    assert not re.search(r"\(run \d|Secret", all_text())


def test_runs_that_differ_in_the_task_file_in_their_outputs_or_in_nothing_have_names_too(triage, serve):
    task, server = triage(12), serve()
    bedside.run(task, "openai/m", base_url=server.url, out="runs/a")
    Path(task).write_text(Path(task).read_text().replace("Is this", "Would you call this"))
    bedside.run(task, "openai/m", base_url=server.url, out="runs/b")
    shutil.copytree("runs/b", "runs/c")
    bedside.report("runs", out="report")
    assert names() == ["openai/m wording=A", "openai/m wording=B copy=A", "openai/m wording=B copy=B"]
    bedside.run(task, "openai/m", base_url=server.url, extra_body={"top_k": 1}, out="other")
    bedside.board("runs/b", "other", out="board")
    assert {"settings=A", "settings=B"} <= set(re.findall(r"settings=\w", all_text("board")))
    rows = patients(12)
    bedside.report(system("m", rows, 1, out="x"), system("m", rows, 0, out="y"), out="report")
    assert names() == ["m outputs=A", "m outputs=B"]


def test_a_study_has_a_table_of_models_by_variants_under_the_users_names(triage, serve, cli):
    server = serve(lambda seen: answer(seen) if seen.body["model"] == "good" else chat("urgent"))
    Path("s.toml").write_text(
        f'tasks = "{triage(100)}"\nmodels = ["openai/good", "openai/poor"]\n[grid]\nmode = ["direct", "cot"]'
    )
    study = bedside.study("s.toml", base_url=server.url, out="study")
    renamings = ("--name", "openai/good", "Vendor <A>", "--name", "mode=cot", "with reasoning")
    first_of_poor = list(study.runs.values())[2].path
    assert cli("report", "study", *renamings, "--name", first_of_poor, "Today", "--out", "report").exit_code == 0
    assert names() == ["Vendor <A> mode=direct", "Vendor <A> with reasoning", "Today", "openai/poor with reasoning"]
    grid = [(row["Model"], row["mode=direct"], row["with reasoning"]) for row in table("variants")]
    assert grid == [("Vendor <A>", "80.0", "80.0"), ("openai/poor", "50.0", "50.0")]
    text = Path("report/findings.md").read_text().replace("\\", "")
    assert text.startswith("Vendor <A> is the best model in accuracy, and its best variants cannot be told apart.")
    assert "Vendor <A> for openai/good" in Path("report/methods.md").read_text().replace("\\", "")

    for flags, words in (
        (("openai/god", "A"), 'Did you mean "openai/good"?'),
        (("openai/good", "openai/poor"), 'two systems of triage called "openai/poor mode=direct"'),
        (("openai/good", " "), "an empty name"),
    ):
        refused = cli("report", "study", "--name", *flags, "--out", "refused")
        assert (refused.exit_code, words in refused.stderr, Path("refused").exists()) == (2, True, False)


def test_the_script_says_which_model_a_named_judge_was(serve):
    server = serve(lambda seen: chat("met") | {"model": seen.body["model"]})
    Path("bedside.toml").write_text(f'[models.grader]\nmodel = "openai/j-70b"\nbase_url = "{server.url}"')
    Path("q.csv").write_text("id,c\n1,Warns")
    Path("q.toml").write_text('data = "q.csv"\nid = "id"\nprompt = "{{ id }}"\nanswer = "text"\ncriteria = "c"')
    bedside.report(bedside.run("q.toml", lambda _: "Go.", judge="grader"), out="report")
    assert "JUDGE:?set it to the model that the report calls grader and its server j-70b" in all_text()


@pytest.mark.slow
def test_the_script_needs_no_bedside_toml_and_holds_none_of_its_secrets(triage, serve):
    task, server = triage(20), serve(answer)
    Path("bedside.toml").write_text(
        f'[models.ours]\nmodel = "openai/m-7b"\nbase_url = "{server.url}"\napi_key = "sk-secret-0123456789"\n'
        "temperature = 0.25\ninput_price = 2\noutput_price = 8\n"
        f'[models.checker]\nmodel = "openai/r"\nbase_url = "{server.url}"\n'
    )
    before = findings(bedside.run(task, "ours", reader="checker"), title="Our $(trial)")
    script, requests = Path("report/repeat.sh").read_text(), [seen.body for seen in server.seen]
    assert not re.search(r"sk-secret|127\.0\.0\.1", script)

    Path("bedside.toml").unlink()
    server.seen.clear()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "BASE_URL": server.url, "READER": "openai/r"}
    subprocess.run(["sh", "report/repeat.sh"], env=environment, check=True, capture_output=True)
    assert sorted(map(str, requests)) == sorted(str(seen.body) for seen in server.seen)
    assert Path("repeated/report/findings.md").read_text().replace("\\", "").replace("**", "") == before
    assert "<h1>Our $(trial)</h1>" in Path("repeated/report/index.html").read_text()


def test_the_script_hides_a_path_or_an_account_behind_a_name_and_sends_no_role_to_another_server(triage, serve):
    task, server, other = triage(12), serve(answer), serve(answer)
    models = {"file": "openai//srv/secret/m.gguf", "cloud": "openai/projects/secret/models/m", "plain": "openai/m"}
    entries = [f'[models.{name}]\nmodel = "{model}"\nbase_url = "{server.url}"' for name, model in models.items()]
    entries.append(f'[models."openai/r"]\nmodel = "openai/r"\nbase_url = "{other.url}"')
    Path("bedside.toml").write_text("\n".join(entries))
    bedside.report(*(bedside.run(task, name, reader="openai/r") for name in models), out="report")
    script = Path("report/repeat.sh").read_text()
    assert re.findall(r"--model (\S+)", script) == ['"$MODEL"', '"$MODEL_2"', "openai/m"]
    assert ("secret" in all_text(), 'openai/m --base-url "$BASE_URL" reader="$READER"' in script) == (False, True)

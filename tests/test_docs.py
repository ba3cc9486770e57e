"""The manual's commands and examples, run as a reader would."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import bedside
from tests.support.bridge import row
from tests.support.reference import PAGE, reference
from tests.support.scripted import chat

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_reference_is_current():
    assert PAGE.read_text() == reference(), "Run `make reference`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text(errors="ignore")
        headings = {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in re.findall("^#+ (.*)", text, re.M)}
        assert anchor in {"", *headings}


def test_the_readme_leads_to_every_page():
    linked = {ROOT / target for target in re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text())}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_the_architecture_names_files_that_exist_and_every_package():
    package, page = Path(bedside.__file__).parent, (ROOT / "docs/development/architecture.md").read_text()
    named = set(re.findall(r"`([\w/]+(?:/|\.py))`", page)) - {"src/bedside/"}
    assert {name for name in named if not (package / name).exists()} == set()
    assert {f"{init.parent.name}/" for init in package.glob("*/__init__.py")} <= named


def test_the_listed_public_names_are_the_public_names():
    page = (ROOT / "docs/development/development.md").read_text()
    for module in (bedside, bedside.data, bedside.review):
        rows = re.findall(rf"^\| `{module.__name__}`[^|]*\|(.*)", page, re.M)
        assert set(re.findall(r"`(\w+)`", "".join(rows))) == set(module.__all__) - {"data", "review"}


def test_the_citation_names_this_version():
    assert f"\nversion: {bedside.__version__}\n" in (ROOT / "CITATION.cff").read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def test_the_quick_start_works_as_written(cli, capsys, serve):
    server = serve(lambda seen: chat("Urgent." if "speech" in seen.last else "Routine."))
    Path("notes.csv").write_text(blocks("guide/quick-start.md", "csv")[0])
    Path("triage.toml").write_text(blocks("guide/quick-start.md", "toml")[0])
    commands = "".join(blocks("guide/quick-start.md", "sh")).replace("http://127.0.0.1:8080/v1", server.url)
    for command in commands.splitlines():
        assert cli(*shlex.split(command)[1:]).exit_code == 0, command
    assert (
        "| openai/NAME | scripted | 4 | Accuracy (%) | 75.00 (" in Path("private-report/tables/scores.md").read_text()
    )
    assert "score withheld" in Path("report/tables/scores.md").read_text()
    exec(blocks("guide/quick-start.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("75.0 ")


def test_the_python_task_works_as_written():
    Path("interview.py").write_text(blocks("guide/own-tasks.md", "python")[0])
    (result,) = bedside.run("interview.py", lambda _: "Diagnosis: podagra", judge=lambda _: "yes").results
    assert (result.metrics["accuracy"].value, result.metrics["questions"].value) == (100, 0)


def test_the_declared_bridge_format_works_as_written():
    Path("formats.toml").write_text(blocks("benchmarks/bridge.md", "toml")[0])
    Path("Ward triage.SFT.json").write_text(json.dumps([row(1, "level: Urgent", input="Chest pain")]))
    assert bedside.run("bridge", lambda _: "Level: urgent", data=".").results[0].metrics["accuracy"].value == 100


@pytest.mark.slow
def test_the_walkthrough_works_as_written(cli, serve, open_data):
    """With a scripted model in place of the real one, whose figures take minutes."""
    shutil.copytree(open_data / "mts-dialog", "data/mts-dialog")
    task, study = blocks("guide/walkthrough.md", "toml")
    Path("sections.toml").write_text(task)
    server = serve(chat("PLAN", logprobs={"content": [{"token": "PLAN", "logprob": -1.0}]}))
    Path("order.toml").write_text(re.sub(r'"hf/.*"\]', f'"openai/m"]\nbase_url = "{server.url}"', study))
    Path("costs.csv").write_text(blocks("guide/walkthrough.md", "csv")[0])
    for command in "".join(blocks("guide/walkthrough.md", "sh")).splitlines():
        assert cli(*shlex.split(command)[1:]).exit_code == 0, command
    score = re.search(r"[\d.]+ \(.*? to .*?\)", Path("report/tables/scores.md").read_text().splitlines()[4])[0]
    assert f"| `baseline/tfidf` | {score} |" in (ROOT / "docs/guide/walkthrough.md").read_text()
    assert Path("report/figures/calibration-sections.svg").exists()


@pytest.mark.slow
def test_the_result_in_the_readme_is_what_the_command_prints(cli, open_data):
    with Path("gpt-4.jsonl").open("w") as predictions:
        for file in (open_data / "mirage").rglob("test_*.json"):
            reply = {"id": f"test-0{file.stem[-4:]}", "output": json.loads(file.read_text())[0]}
            print(json.dumps(reply), file=predictions)
    command, *shown = blocks("../README.md", "console")[0].splitlines()
    printed = " ".join(cli(*shlex.split(command)[2:], "--data", open_data).output.split())
    assert [line for line in shown if " ".join(line.split()) not in printed] == []

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

import bedside
from bedside import BedsideError, review
from tests.analysis.test_groups import scored
from tests.support.bridge import row
from tests.support.reviews import THOROUGH, by_merit, rate, two_runs
from tests.support.scripted import chat, echo, error

RELEASED = Path(__file__).parents[1] / "released/format-1"
ODD_NAME = r"=cmd|<script>alert(1)</script> 50% & $x_1^2$ \input{y}"


def table(name, folder="report"):
    with Path(folder, "tables", f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def word_text(path):
    """All the text of a Word file, with that of its headers and properties. Each paragraph is a line."""
    with zipfile.ZipFile(path) as file:
        parts = [name for name in file.namelist() if re.search(r"(document|header\d*|footer\d*|core)\.xml$", name)]
        roots = [ElementTree.fromstring(file.read(name).replace(b"</w:p>", b"\n</w:p>")) for name in parts]
    return "\n".join("".join(root.itertext()) for root in roots)


def all_text(folder="report"):
    files = [path for path in Path(folder).rglob("*.*") if path.suffix != ".pdf"]
    texts = (word_text(path) if path.suffix == ".docx" else path.read_text(encoding="utf-8") for path in files)
    return re.sub(r"base64,[\w+/=]+", "", "\n".join(texts))


def test_a_report_has_the_figures_of_show_and_compare_and_nothing_of_any_case(triage, serve, cli, tmp_path):
    def script(seen):
        if "number 7 " in seen.last:
            return error(400, "rejected: " + seen.last)
        return chat("80%") if seen.body["messages"][1:] else echo(seen)

    task, server = triage(60, 'group_by = ["sex"]'), serve(script)
    Path("wording.txt").write_text("Secret wording: {{ note }}")
    first = bedside.run(task, "openai/first", base_url=serve().url, out="private-place/a")
    options = {
        "base_url": server.url,
        "confidence": "stated",
        "prompt": tmp_path / "wording.txt",
        "api_key": "sk-secret",
    }
    second = bedside.run(task, "openai/m", out="private-place/b", **options)
    Path("sites.csv").write_text(
        "id,site\n" + "".join(f"c{i},{['Big', 'Middling', 'Tiny'][(i > 39) + (i > 56)]}\n" for i in range(60))
    )
    flags = ("--by", "sex", "--by", "site", "--groups", "sites.csv", "--margin", 5)
    assert cli("report", "private-place", *flags, "--out", "report").exit_code == 0

    score, (comparison,) = second.results[0].metrics["accuracy"], bedside.compare(first, second)
    assert [float(table("scores")[1][key]) for key in ("Score", "Score low", "Score high")] == [*vars(score).values()]
    assert float(table("differences")[0]["p"]) == comparison.metrics["accuracy"].p_value
    assert table("differences")[0]["Non-inferior at 5"] == "not established"
    assert {row["sex"] for row in table("by-sex")} == {"f", "m (small)"}
    assert {row["site"] for row in table("by-site")} == {"Big + others", "Middling (small)"}
    assert [row["Answers"] for row in table("calibration")] == ["59"]
    text = all_text()
    assert "openai/m is incomplete" in text
    for secret in (
        "Confidential",
        "Secret wording",
        "c7",
        "Tiny",
        "sk-secret",
        "private-place",
        str(tmp_path),
        server.url,
    ):
        assert not re.search(rf"(?<!\w){re.escape(secret)}(?!\w)", text), secret
    for name in ("scores", "differences", "by-sex-triage", "calibration-triage"):
        assert Path(f"report/figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert ElementTree.parse(f"report/figures/{name}.svg").getroot().tag.endswith("svg")
    statuses = {row["Item"]: row["Status"] for row in table("tripod-llm")}
    assert (statuses["13"], statuses["5a"], statuses["6a"], statuses["7e"]) == ("OPEN", "OPEN", "PARTLY OPEN", "Filled")
    assert (statuses["7c"], statuses["12"]) == ("PARTLY OPEN", "PARTLY OPEN")
    assert sum("evaluations, health care settings" in row["What to report"] for row in table("tripod-llm")) == 11


@pytest.mark.slow
def test_the_script_repeats_the_study(triage, serve):
    task, server = triage(40), serve()
    Path("s.toml").write_text(
        f'tasks = "{task}"\nmodels = "openai/m"\nsample = 12\nseed = 3\nstratify = "sex"\n'
        '[arms.z]\n[arms.a]\nmode = "cot"\ntemperature = 0.5\nstop = ["\\n\\n"]\nrepeats = 2'
    )
    study = bedside.study("s.toml", base_url=server.url)
    bedside.report(study.path, out="report")
    assert "12 of 40 cases of triage (version 1), a random sample with seed 3, stratified by sex" in all_text()
    assert (table("scores")[0]["System"].count("direct"), table("stability")[0]["Variants"]) == (1, "2")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    unset = subprocess.run(["sh", "report/repeat.sh"], env=environment, capture_output=True, text=True)
    assert "BASE_URL: set it to the address of the server for openai/m" in unset.stderr
    subprocess.run(
        ["sh", "report/repeat.sh"], env=environment | {"BASE_URL": server.url}, check=True, capture_output=True
    )
    for number, run in enumerate(study.runs.values(), 1):
        manifests = (json.loads(Path(folder, "manifest.json").read_bytes()) for folder in (run, f"repeated/{number}"))
        assert len({json.dumps(each["parts"][0]["settings"], sort_keys=True) for each in manifests}) == 1
    assert table("scores", "repeated/report") == table("scores")


@pytest.mark.slow
def test_every_benchmarks_run_can_be_reported_with_its_credit_and_notice():
    bedside.report(shutil.copytree(RELEASED, "released"), out="report")
    assert len({row["Task"] for row in table("scores")}) >= 7
    assert "Evaluated using ClinicalBench" in Path("report/methods.md").read_text()
    assert "arXiv 2504.19467" in Path("report/index.html").read_text()


def test_a_review_is_reported_without_its_raters_names():
    runs = two_runs(12)
    review.draw(*runs, out="review")
    for rater in ("rater-1", "rater-2"):
        rate(rater, by_merit)
    bedside.report(*runs, "review", names={THOROUGH: "Our scribe"}, out="report")
    assert "Our scribe" in {row["System"] for row in table("review-1-scores")}
    assert {row["Krippendorff's alpha"] for row in table("review-1-agreement")} == {"1.0"}
    assert "2 raters rated" in all_text()
    assert "rater-1" not in all_text()


def test_names_stay_text_and_the_page_asks_for_nothing(triage, page):
    scored(triage(), ["urgent"] * 10, model_name=ODD_NAME)
    index = bedside.report("r", out="report", title="<b>Title</b>")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(index.resolve().as_uri())
    assert (page.inner_text("h1"), page.locator("script").count()) == ("<b>Title</b>", 0)
    assert page.locator("td", has_text="<script>").first.inner_text() == ODD_NAME
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert [url for url in asked if not url.startswith("data:")] == [index.resolve().as_uri()]
    assert table("scores")[0]["System"] == "'" + ODD_NAME
    latex = Path("report/tables/scores.tex").read_text().replace(r"\allowbreak{}", "")
    assert r"50\% \& \$x\_1\textasciicircum{}2\$ \textbackslash{}input\{y\}" in latex
    assert r"\|\<script\>" in Path("report/tables/scores.md").read_text()


def test_a_new_report_replaces_the_old_one_but_not_what_someone_has_filled_in(triage):
    for name in "ab":
        scored(triage(), ["urgent"] * 10, name)
    bedside.report("a", "b", out="report")
    bedside.report("a", out="report")
    assert not Path("report/tables/differences.csv").exists()
    Path("report/tables/tripod-llm.md").write_text("Our answers")
    with pytest.raises(BedsideError, match=r"tripod-llm\.md was edited"):
        bedside.report("a", out="report")
    with pytest.raises(BedsideError, match="holds runs"):
        bedside.report("a", out=".")
    with pytest.raises(BedsideError, match="no run or review"):
        bedside.report("nowhere", out="other")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_tables_compile_and_fit_the_page(triage):
    task = triage(60, 'group_by = ["sex"]')
    Path("p.csv").write_text("id,output\n" + "".join(f"c{i},urgent\n" for i in range(60)))
    for name in ("a-hospital/a_rather_long_name_of_a_model & 100% #1", "[b]"):
        bedside.score(task, "p.csv", model_name=name, out=f"runs/{len(name)}")
    bedside.run(task, "baseline/majority", out="runs/with-doubts")
    bedside.report("runs", by="sex", margin=5, out="report")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{array,booktabs,longtable}\setlength{\textwidth}{16cm}\begin{document}"
        + "".join(rf"\input{{{path}}}" for path in Path("report/tables").glob("*.tex"))
        + r"\end{document}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, text=True, input="")
    assert (done.returncode, "Overfull \\hbox" in done.stdout) == (0, False), done.stdout


def test_a_benchmarks_tasks_are_reported_by_their_language():
    bedside.report(shutil.copytree(RELEASED / "bridge", "bridge"), by="language", out="report")
    means = bedside.show("bridge/run", by="language").summaries[0].means
    rows = [(row["language"], float(row["Score"])) for row in table("tasks-by-language")]
    assert rows == [(mean.value, mean.score.value) for mean in means] != []


def test_the_methods_and_the_script_tell_the_runs_cases_apart(triage):
    task = triage(40)
    shutil.copy("notes.csv", "elsewhere.csv")
    bedside.run(task, "baseline/majority", sample=12, out="a")
    bedside.run(task, lambda messages: "urgent", sample=24, data="elsewhere.csv", out="b")
    bedside.report("a", "b", out="report")
    assert re.findall(r"(\d+) of 40 cases of triage", Path("report/methods.md").read_text()) == ["12", "24"]
    first, second = re.findall("bedside run .*", Path("report/repeat.sh").read_text())
    assert ("--data" in first, '--model "$MODEL" --data "$DATA"' in second) == (False, True)


@pytest.mark.slow
def test_the_script_asks_for_a_benchmarks_data_only_where_it_was_given():
    Path("MedNLI.SFT.json").write_text(json.dumps([row(1, "relation: neutral", input="A premise")]))
    bedside.run("bridge", lambda _: "relation: neutral", data=".", out="runs/a")
    bedside.run("demo/triage", "baseline/majority", out="runs/b")
    bedside.report("runs", out="report")
    commands = re.findall("bedside run .*", Path("report/repeat.sh").read_text())
    assert ["--data" in each for each in commands] == [True, False]

"""Benchmarks and providers from other packages."""

import json
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from bedside.review.folder import read_review
from tests.support.clouds import printing
from tests.support.scripted import DROP, Http
from tests.support.tasks import Asking
from tests.viewer.client import Client

PAGE = (Path(__file__).parents[1] / "docs/guide/extending.md").read_text()
AS_JSON = {"Content-Type": "application/json"}
KEY = "acme-key-0123456789"


@pytest.fixture(autouse=True)
def _forget_packages(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", KEY)
    yield
    for name in [name for name in sys.modules if name.startswith(("renal_bench", "plug_"))]:
        del sys.modules[name]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The page's package, installed by pip."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    (source / "renal_bench").mkdir()
    for name, text in re.findall(r"```(?:toml|python)\n# (\S+)\n(.*?)```", PAGE, re.S):
        (source / name).write_text(text)
    (source / "renal_bench/stage.csv").write_text(re.search("```csv\n(.*?)```", PAGE, re.S)[1])
    install = ["install", "--no-index", "--no-build-isolation", "--target", site, source]
    done = subprocess.run([sys.executable, "-m", "pip", *install], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return site


@pytest.fixture
def renal(site, monkeypatch):
    monkeypatch.syspath_prepend(site)


def acme(seen):
    prompt = seen.body["turns"][-1][1]
    if seen.body["model"] == "large":
        verdict = json.dumps({"reason": "As the findings have it.", "safe": "yes" if "Anuric" in prompt else "no"})
        return Http(200, {"text": verdict, "hit_limit": False, "tokens_in": 9, "tokens_out": 3}, AS_JSON)
    text = "G1" if "eGFR" in prompt else "Yes." if "Anuric" in prompt else "<think>Yes?</think>No"
    return Http(200, {"text": text, "hit_limit": False, "tokens_in": 7, "tokens_out": 2}, AS_JSON)


@pytest.mark.slow
def test_the_page_works_as_written(site, serve, cli, monkeypatch):
    server = serve(acme)
    commands = re.search("```sh\n(.*?)```", PAGE, re.S)[1].replace("http://127.0.0.1:8000", server.address).splitlines()
    with monkeypatch.context() as installed:
        installed.syspath_prepend(site)
        for command in [*commands, commands[1]]:
            assert cli(*shlex.split(command)[1:]).exit_code == 0, command
        assert "Does the patient need dialysis now?" in cli("tasks").stdout
        assert 'Did you mean "renal/stage"?' in cli("run", "renal/stag", "--model", "baseline/majority").stderr
        assert 'Did you mean "acme/small"?' in cli("run", "renal", "--model", "acmee/small").stderr
    assert {(seen.path, seen.headers["x-key"]) for seen in server.seen} == {("/generate", KEY)}
    assert [seen.body["model"] for seen in server.seen] == 8 * ["small"] + 2 * ["large"]
    assert json.loads(Path("answers.json").read_text()) == {
        "renal/dialysis 1": "yes",
        "renal/dialysis 2": "no",
        "renal/stage 1": "G1",
        "renal/stage 2": "G1",
    }
    assert Path("answers.json").stat().st_mode & 0o077 == 0, "renal/stage is restricted"
    results = bedside.show("runs/renal").results
    assert [(r.task, r.model, r.metrics["accuracy"].value, r.usage["candidate"].input_tokens) for r in results] == [
        ("renal/dialysis", "acme/small", 100, 14),
        ("renal/stage", "acme/small", 50, 14),
    ]
    assert (
        json.loads(Path("runs/renal/manifest.json").read_text())["invocations"][0]["versions"]["renal-bench"] == "1.0"
    )
    script = bedside.report("runs/renal", out="report").with_name("repeat.sh").read_text()
    assert 'run renal/dialysis renal/stage --model acme/small --base-url "$BASE_URL" --out' in script


def judged_run(server):
    return bedside.run("renal", "acme/small", base_url=server.address, judge="acme/large", out="runs/renal")


def test_a_packages_judge_and_raters_are_shown_the_same_material(renal, serve):
    server = serve(acme)
    dialysis, _ = judged_run(server).results
    assert dialysis.metrics["judge_safe"].value == 50
    to_judge = [json.loads(seen.body["turns"][-1][1]) for seen in server.seen if seen.body["model"] == "large"]
    assert {
        "case": "Creatinine is falling after fluids.",
        "reference": "no",
        "answer": "Dialysis now: No",
    } in to_judge
    review = read_review(bedside.review.draw("runs/renal", task="dialysis", out="review"))
    assert list(review.form.criteria) == ["safe"]
    assert len(review.form.items) == 2
    assert all(item.texts in to_judge for item in review.form.items)
    assert review.judged == {"judge_safe by acme/large": "safe"}


def test_the_viewer_shows_a_packages_view(renal, serve):
    judged_run(serve(acme))
    with bedside.serve("runs") as viewer:
        client = Client(viewer.url)
        own, task_file = (client.page("case", run="renal", part=part, case=1).text for part in (1, 2))
    assert "Dialysis now ✓ Right As read yes Reference yes" in own
    assert "Findings Finding Anuric potassium 7.1 despite insulin and calcium." in own
    assert "Rated by the judge acme/large Safe ✓ Yes Reason As the findings have it." in own
    assert "Answer As read G1 Reference G1" in task_file


def pages_of(*paths):
    script = bedside.board(*paths, out="site").with_name("assets").joinpath("data.js").read_text()
    return json.loads(json.loads(script[script.index("(") + 1 : -3]))["pages"]


def test_a_package_has_its_page_from_runs_and_from_summaries(renal, serve):
    judged_run(serve(acme))
    for source in ("runs", bedside.export("runs/renal", format="summary", out="summary.json")):
        (page,) = pages_of(source)
        assert (page["id"], page["title"], page["notice"]) == ("renal", "Kidney care", "The cases are model-written.")
        assert [section["title"] for section in page["sections"]] == ["Urgent dialysis", "Staging"]
        assert page["sections"][0]["tables"][0]["columns"] == ["judge_safe"]
    assert Path("site/renal.html").exists()
    assert "The cases are model-written." in bedside.report("runs/renal", out="report").read_text()


def test_a_run_opens_without_its_package(site, serve, monkeypatch):
    with monkeypatch.context() as installed:
        installed.syspath_prepend(site)
        before = judged_run(serve(acme))
    assert [each.metrics for each in bedside.show("runs/renal").results] == [each.metrics for each in before.results]
    assert [page["id"] for page in pages_of("runs")] == ["tasks"]
    with bedside.serve("runs") as viewer:
        assert "Answer As read yes Reference yes" in Client(viewer.url).page("case", run="renal", case=1).text
    review = read_review(bedside.review.draw("runs/renal", task="dialysis", out="review"))
    assert sorted(item.answers["answer"] for item in review.form.items) == ["No", "Yes."]
    with pytest.raises(BedsideError, match='There is no format "renal-answers"'):
        bedside.export("runs/renal", format="renal-answers", out="answers.json")


def test_passing_faults_are_retried_and_others_leave_the_case_unscored(renal, serve, quick_retries):
    def faulty(seen):
        if seen.attempt < 2:
            return [Http(503), DROP][seen.attempt]
        return Http(200, {}, AS_JSON) if "Anuric" in str(seen.body) else acme(seen)

    server = serve(faulty)
    run = bedside.run("renal/dialysis", "acme/small", base_url=server.address)
    (result,) = run.results
    assert (run.complete, result.n, result.outcomes) == (False, 1, {"ok": 1, "failed": 1})
    assert "acme/small raised KeyError in provider.py" in " ".join(result.notes)
    server.script = Http(401)
    with pytest.raises(BedsideError, match="Acme refused the key"):
        bedside.run("renal/dialysis", "acme/small", base_url=server.address)


def test_a_provider_is_made_again_with_a_renewed_key(renal, serve):
    server = serve(lambda seen: Http(401) if seen.headers["x-key"] == "old" and server.seen[1:] else acme(seen))
    run = bedside.run(
        "renal/dialysis", "acme/small", base_url=server.address, api_key_command=printing("old", "new"), concurrency=1
    )
    assert (run.complete, [seen.headers["x-key"] for seen in server.seen]) == (True, ["old", "old", "new"])


def test_the_guard_holds_for_a_provider(renal, serve):
    server = serve(acme)
    Path("bedside.toml").write_text(f'[hosts."127.0.0.1:{server.port}"]\ntrust = "none"')
    with pytest.raises(BedsideError, match="The cases of renal/stage are restricted"):
        bedside.run("renal/stage", "acme/small", base_url=server.address)
    with pytest.raises(BedsideError, match="needs an address, so that the privacy guard"):
        bedside.run("renal/stage", "acme/small")
    with pytest.raises(BedsideError, match="proxy does not apply to acme/ models"):
        bedside.run("renal/dialysis", "acme/small", base_url=server.address, proxy=server.address)
    assert server.seen == []


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Lays out a package as an installer does. Its entry point holds `IT`."""

    def write(group, code, name="mine", package="plug_a"):
        (info := tmp_path / f"site/{package}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[bedside.{group}]\n{name} = {package}:IT\n")
        (info.parent / f"{package}.py").write_text(f"import asyncio\nfrom bedside import *\n{textwrap.dedent(code)}")
        monkeypatch.syspath_prepend(info.parent)

    return write


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import absent_library", "ModuleNotFoundError in plug_a.py, line 3: No module named 'absent_library'"),
        ("print('hello'); raise SystemExit(3)", "importing it raised SystemExit"),
        ("def (", "SyntaxError in plug_a.py"),
        ("", "has no attribute 'IT'"),
        ("IT = 3", "not a bedside.Task or the path of a task file"),
        ("IT = []", "its list of tasks is empty"),
        ("IT = 'gone.toml'", "gone.toml"),
        ("class IT(Task): pass", "a task has no name"),
        ("class IT(Task): name = 'bridge/MedNLI'", 'each must be called "mine" or "mine/NAME"'),
        ("class IT(Task): name = 'mine'; Options = dict", "Options a bedside.Options"),
        ("class IT(Task): name = 'mine'; description = None", "`description`"),
        ("class IT(Task):\n def __init__(self, size): pass", "IT() raised TypeError"),
        ("class IT(Benchmark): pass", "its list of tasks is empty"),
        ("class IT(Benchmark):\n def tasks(self): 1 / 0", "tasks() raised ZeroDivisionError in plug_a.py"),
        ("class IT(Benchmark): rubric = 3", "its `rubric` is neither"),
    ],
)
def test_a_broken_benchmark_breaks_nothing_else(offer, cli, caplog, code, words):
    offer("tasks", code)
    listing = cli("tasks", "--json")
    assert "cdm" in [task["name"] for task in json.loads(listing.stdout)["tasks"]]
    refusal = cli("run", "mine", "--model", "baseline/majority")
    assert refusal.exit_code == 2
    for said in (caplog.text, refusal.stderr):
        assert words in said
        assert "uninstall plug_a" in said


def benchmark(members):
    """A package's code, with one restricted task and these members of its `Benchmark`."""
    return f"""
class Mine(Task):
    name, metrics = "mine", {{"right": Metric.mean("right")}}
    def cases(self): return [Case(id="1", input="Confidential note", reference="yes")]
    async def solve(self, case, models): return (await models.candidate.ask(case.input)).text
    def score(self, result, reference): return Score(answer=result, tally={{"right": 1}})
class Failing(CaseView, Export):
    def __init__(self, task=None): self.task = task
    def material(self, case): raise ValueError(case.input)
    def write(self, rows, path): raise ValueError(list(rows))
class IT(Benchmark):
    rubric = "answer"
    def tasks(self): return [Mine]
    {members}
"""


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("BoardPage(name='../mine', title='')", 'each page must be called "mine"'),
        ("BoardPage(name='mine', title='', tasks={'cdm': BoardSection()})", "only the package's own tasks"),
        ("'mine'", "a list of bedside.BoardPage"),
    ],
)
def test_an_unfit_page_is_left_out_and_its_results_stay_on_the_board(offer, caplog, page, words):
    offer("tasks", benchmark(f"def pages(self): return [{page}]"))
    bedside.run("mine", lambda _: "yes")
    assert [page["id"] for page in pages_of("runs")] == ["tasks"]
    assert words in caplog.text


def test_a_pages_title_stays_text(offer):
    page = "BoardPage(name='mine', title='<b>A & B', tasks={'mine': BoardSection()})"
    offer("tasks", benchmark(f"def pages(self): return [{page}]"))
    bedside.run("mine", lambda _: "yes")
    html = bedside.board("runs", out="site").with_name("mine.html").read_text()
    assert "<b>" not in html
    assert html.count("&lt;b&gt;A &amp; B") == 2


def test_a_fault_in_a_view_or_an_export_names_the_package_and_quotes_no_restricted_case(offer):
    members = "def view(self, task): return Failing(task)\n    def exports(self): return {'own': Failing()}"
    offer("tasks", benchmark(members))
    bedside.run("mine", lambda _: "yes", out="run")
    for command in (
        lambda: bedside.run("mine", lambda _: "yes", judge=lambda _: "yes", out="judged"),
        lambda: bedside.review.draw("run", out="review"),
        lambda: bedside.export("run", format="own", out="own.txt"),
    ):
        with pytest.raises(BedsideError, match=r"raised ValueError in plug_a\.py, line \d+\.\n.*benchmark mine"):
            command()
    assert not Path("own.txt").exists()


def test_a_package_is_not_imported_by_commands_that_do_not_name_it(offer, cli):
    offer("tasks", "open('imported', 'w').close()")
    offer("tasks", "open('imported', 'w').close()", "demo", "plug_b")
    offer("providers", "open('imported', 'w').close()", "baseline", "plug_c")
    assert cli("run", "demo/triage", "--model", "baseline/majority").exit_code == 0
    assert cli("run", "demo/triage", "--model", "baseline/other").exit_code == 2
    assert not Path("imported").exists()


def test_a_name_that_is_taken_is_refused(offer, caplog):
    offer("tasks", "class IT(Task): name = 'cdm'", "cdm")
    for package in ("plug_b", "plug_c"):
        offer("tasks", "class IT(Task): name = 'mine'", package=package)
    assert [task.name for task in bedside.tasks()].count("cdm") == 1
    assert "a built-in task has that name" in caplog.text
    with pytest.raises(BedsideError, match='plug_b and plug_c both offer "mine"'):
        bedside.tasks("mine")


def provider(body, attributes=""):
    head = f"class IT(Provider):\n in_process = True\n key_variable = 'ACME_API_KEY'\n {attributes}\n"
    return f"{head} async def complete(self, messages, **settings): {body}"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("IT = print", "not a subclass of bedside.Provider"),
        ("class IT(Provider):\n def complete(self, messages): return ''", "`async def complete`"),
        (provider("pass", "supports = 'tools'"), "`supports` is a list"),
        (provider("pass", "default_base_url = 'http://127.0.0.1:1'"), "is not `in_process`"),
        (provider("pass", "def __init__(self): pass"), r"IT\(\) raised TypeError"),
        (provider("pass", "key_variable = 'UNSET_KEY'"), "UNSET_KEY is not set"),
    ],
)
def test_a_broken_provider_is_refused(offer, triage, code, words):
    offer("providers", code)
    with pytest.raises(BedsideError, match=words):
        bedside.run(triage(2), "mine/m")


@pytest.mark.parametrize(
    "body",
    [
        "return None",
        "return {'text': 'urgent'}",
        "return Reply(text=3)",
        "return Reply(text='urgent', outcome='fine')",
        "return Reply(text='urgent', outcome=Outcome.FAILED, detail=self.api_key)",
        "raise ValueError(self.api_key + messages[0].content)",
        "raise ConnectionError(self.api_key)",
        "raise SystemExit",
        "raise asyncio.CancelledError",
        "await asyncio.sleep(60)",
    ],
)
def test_a_failed_call_is_never_scored_and_shows_neither_key_nor_case(offer, triage, cli, quick_retries, body):
    offer("providers", provider(body))
    done = cli("run", triage(2), "--model", "mine/m", "timeout=0.02", "attempts=2", "--out", "run", "--json")
    (result,) = json.loads(done.stdout)["results"]
    assert (done.exit_code, result["n"], result["outcomes"]) == (1, 0, {"failed": 2})
    assert "Confidential" not in done.output
    assert KEY not in done.output + "".join(path.read_text() for path in Path("run").rglob("*.json*"))


def test_a_provider_gets_only_what_it_supports(offer):
    offer("providers", provider("return ' '.join(sorted(settings))", "supports = ['choices']"))

    def ask(**request):
        task = Asking(lambda models: models.candidate.ask("Which?", **request))
        bedside.run(task, "mine/m", out=f"run-{'-'.join(request)}")
        return task.results[0]

    assert ask(choices=["a"], top_k=3).text == "choices max_tokens temperature top_k"
    unsupported = ask(schema={"type": "object"}, prefill="{")
    assert unsupported.text == "max_tokens temperature"
    assert "was not constrained" in " ".join(unsupported.deviations)
    with pytest.raises(BedsideError, match="needs tool calls"):
        ask(tools=[bedside.Tool(name="t", description="", parameters={})])

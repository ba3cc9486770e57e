"""A study and several runs as they are printed, exported and displayed. Most tests read one run of the guide."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from rich.cells import cell_len

import bedside
from bedside import BedsideError, Estimate
from bedside.cli import commands
from bedside.output.document import Column, Table
from bedside.output.tables.studies import MODEL, SECTION
from bedside.output.terminal.narrow import print_sections
from tests.support.bridge import row
from tests.support.scripted import ScriptedServer, chat
from tests.support.studies import EXAMPLE, copy_example
from tests.test_docs import blocks

GUIDE = "guide/studies.md"


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """The folder in which the guide's commands were run, what each printed, and the number of calls."""
    folder = tmp_path_factory.mktemp("guide")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
        patch.setenv("BEDSIDE_CACHE", str(folder / "cache"))
        server = ScriptedServer(copy_example())
        lines = "".join(blocks(GUIDE, "sh")).replace("http://127.0.0.1:8080/v1", server.url).splitlines()
        done = [CliRunner().invoke(commands, shlex.split(line)[1:]) for line in lines if "MIMIC_CDM" not in line]
        server.stop()
    assert [each.exit_code for each in done] == [0] * len(done)
    return folder, [each.stdout for each in done], len(server.seen)


@pytest.fixture
def paper(guide):
    shutil.copytree(guide[0], ".", dirs_exist_ok=True)
    return "runs/paper"


@pytest.fixture(scope="module")
def study(guide):
    return bedside.show(guide[0] / "runs/paper")


def test_the_guide_works_as_written(guide, paper):
    _, printed, calls = guide
    dry_run, summary, shown, of_bridge, *_ = printed
    assert blocks(GUIDE, "toml")[0] == (EXAMPLE / "paper.toml").read_text()
    assert (calls, re.search(r"Total +(\d+)", dry_run)[1]) == (208, "208")
    table, footnote = blocks(GUIDE, "text")[0].split("\n\n")
    assert (f"{table}\n\n{footnote}" in summary, table in shown, footnote in shown) == (True, True, True)
    assert max(len(line) for text in printed for line in text.splitlines()) <= 80
    assert re.search(r"Model +mode +label_order +Cases +Score", shown)
    assert ("BrainMRI-AIS" in summary, "BrainMRI-AIS" in of_bridge) == (False, True)
    assert re.search(r"large +\d+ +cot +24 +100\.00", printed[-1])
    names = {}
    exec(blocks(GUIDE, "python")[0], names)
    assert names["by_sex"]["reasoning/small/mode=direct", "female"] == 0.75


def test_the_overall_score_is_that_of_the_run_alone(study):
    scores = [each for each in study.to_dict()["scores"] if each["task"] == "bridge"]
    alone = [bedside.show(each["runs"][0]).summaries[0].overall["corrected"] for each in scores]
    assert [Estimate(each["value"], each["low"], each["high"]) for each in scores] == alone
    assert [each.metrics["overall"].difference for each in study.comparisons.overall] == [0, 12.5, 0]


def test_an_overall_score_has_the_tasks_that_another_part_ran(serve):
    server = serve(copy_example())
    Path("s.toml").write_text(
        'models = ["openai/small", "openai/large"]\ndata = "bridge-stand-in"\n'
        '[parts.one]\ntasks = "bridge/BrainMRI-AIS"\n[parts.all]\ntasks = "bridge"'
    )
    study = bedside.study("s.toml", base_url=server.url)
    found = [(each["task"], each["n"], each["value"]) for each in study.to_dict()["scores"]]
    assert (found[2:], len(server.seen)) == ([("bridge", 16, 75), ("bridge", 16, 87.5)], 32)
    assert ([each.n for each in study.comparisons], [each.n for each in study.comparisons.overall]) == ([8, 8], [16])


@pytest.mark.parametrize("role", ["judge", "reader"])
def test_a_role_that_only_some_tasks_take_does_not_split_the_overall_score(role):
    Path("MIMIC-IV BHC.SFT.json").write_text(json.dumps([row(1, "BHC: went home", input="A stay")]))
    Path("BrainMRI-AIS.SFT.json").write_text(json.dumps([row(1, "AIS: Yes", input="A scan")]))
    runs = [
        bedside.run("bridge", lambda _: "AIS: Yes", data=".", out=f"runs/{name}", **{role: lambda _: "yes"})
        for name in "ab"
    ]
    assert [(each.tasks, each.overall["corrected"].value) for each in runs[0].summaries] == [(2, 50)]
    assert [each["value"] for each in bedside.show(*runs).to_dict()["scores"]] == [50, 50]
    assert [each.n for each in bedside.compare(*runs).overall] == [2]


def test_showing_one_task_keeps_the_correction_of_the_whole_study(study):
    narrowed = bedside.show(study, task="referrals")
    assert narrowed.comparisons == [each for each in study.comparisons if each.task == "referrals"]
    assert narrowed.comparisons[1].metrics["accuracy"].p_adjusted == pytest.approx(11 * 2 / 2**8)
    with pytest.raises(BedsideError, match='Did you mean "referrals"'):
        bedside.show(study, task="referals")


def test_groups_need_not_be_a_field_of_every_part(paper, cli):
    assert re.search(r"small +direct +female \(small\) +12 +75\.00", cli("show", paper, "--by", "sex").stdout)
    assert 'no field "six"' in cli("show", paper, "--by", "six").stderr


def test_a_workbook_of_a_study_has_each_case_once_with_its_model_and_options(paper):
    sheet = CalamineWorkbook.from_path("cases.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    headings, *cells = sheet.to_python()
    rows = [dict(zip(headings, row, strict=True)) for row in cells]
    assert (len(rows), Path("cases.xlsx").stat().st_mode & 0o077) == (208, 0)
    chosen = [row for row in rows if (row["model"], row["options.label_order"]) == ("openai/small", "reversed")]
    assert ([row["id"] for row in chosen[:2]], sum(row["scores.accuracy"] for row in chosen)) == (["0010", "0020"], 14)
    assert {(row["run"], row["options.mode"]) for row in chosen} == {("order/small/label_order=reversed", "direct")}


def test_several_runs_export_with_typed_options(paper):
    runs = [f"{paper}/reasoning/small/mode={mode}" for mode in ("direct", "cot", "cot/")]
    bedside.export(*runs, out="cases.parquet")
    query = (
        """SELECT "options.mode", "options.shots", "options.constrain", count(*) FROM 'cases.parquet' GROUP BY ALL"""
    )
    assert sorted(duckdb.sql(query).fetchall()) == [("cot", 0, False, 24), ("direct", 0, False, 24)]
    first = json.loads(bedside.export(*runs, out="cases.jsonl").read_text().splitlines()[0])
    assert (first["run"], first["options"]["mode"]) == (runs[0], "direct")


def test_a_workbook_of_one_run_is_scored_again_the_same(paper):
    run = bedside.show(f"{paper}/order/small/label_order=reversed")
    again = bedside.score("referrals.toml", bedside.export(run, out="run.xlsx"))
    assert again.results[0].metrics == run.results[0].metrics


def test_the_other_formats_take_a_study_or_say_that_they_do_not(guide, paper):
    assert len(list(bedside.export(paper, format="bridge", out="submission").rglob("*.result.json"))) == 8
    assert len(list(bedside.export(paper, format="inspect", out="logs").rglob("*.eval"))) == 14
    assert bedside.board(bedside.export(paper, format="summary", out="shared.json"), out="site").exists()
    shutil.copytree(f"{paper}/bridge/small/mode=cot", "copy")
    for runs, flags, message in (
        ([paper], {"format": "clinicallab", "out": "a.json"}, "holds one run"),
        ([paper], {"format": "summary", "out": f"{paper}/summary.json"}, "part of a study"),
        ([paper], {"out": guide[0] / "referrals.csv"}, "would be lost"),
        ([paper, "copy"], {"format": "bridge", "out": "other"}, "would both write"),
        ([paper, "nowhere"], {"out": "a.csv"}, "nowhere is not a run folder"),
    ):
        with pytest.raises(BedsideError, match=message):
            bedside.export(*runs, **flags)


def test_a_study_that_was_cut_short_says_so_wherever_it_is_shown(paper, cli):
    shutil.rmtree(f"{paper}/bridge/large")
    Path(paper, "summary.json").unlink()
    shown = cli("show", paper)
    assert (shown.exit_code, "8 runs so far): INCOMPLETE" in " ".join(shown.stdout.split())) == (1, True)
    assert "Paired" not in shown.stdout
    assert bedside.show(paper).cases()["run_incomplete"].all()


@pytest.mark.parametrize(("text", "message"), [("{", "is damaged"), ('{"format": 99}', "Upgrade Bedside")])
def test_an_index_that_cannot_be_read_is_refused(paper, text, message):
    Path(paper, "study.json").write_text(text)
    with pytest.raises(BedsideError, match=message):
        bedside.show(paper)


def test_many_variants_of_one_model_go_down_the_page(triage, serve, cli):
    variants = json.dumps(list(range(100, 112)))
    Path("s.toml").write_text(
        f'tasks = "{triage(2)}"\nmodels = "openai/m"\nmetrics = "acuracy"\ngrid.max_tokens = {variants}'
    )
    printed = cli("study", "s.toml", "--base-url", serve().url).stdout
    assert len(re.findall(r"^  max_tokens=1\d\d +100\.00 \(", printed, re.M)) == 12
    assert 'Did you mean "accuracy"' in " ".join(printed.split())


def test_runs_that_no_option_tells_apart_are_shown_by_their_folders(triage, cli):
    for name, answer in (("old", "urgent"), ("new", "neither")):
        bedside.run(triage(), lambda _, answer=answer: answer, model_name="m", out=name)
    printed = cli("show", "old", "new").stdout
    assert re.search(r"m +old +10 +50\.00 .*\n +m +new +10 +0\.00 .*\[1\]", printed)


def test_a_total_says_which_models_it_has_no_prices_for(triage, serve):
    Path("bedside.toml").write_text('[models.paid]\nmodel = "openai/a"\ninput_price = 0\noutput_price = 1000\n')
    Path("s.toml").write_text(f'tasks = "{triage(5)}"\nmodels = ["paid", "openai/b"]\ngrid.max_tokens = [100, 300]')
    total = bedside.study("s.toml", base_url=serve().url, dry_run=True).total.to_dict()
    assert (total["calls"], total["max_output_tokens"], total["cost"]) == (20, 4000, pytest.approx(2))
    assert "leaves out openai/b" in total["notes"][0]


NAMES = st.text("ab =/肺[]\x1b", min_size=1, max_size=120)


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(NAMES, min_size=1, max_size=9), st.lists(NAMES, min_size=1, max_size=3), NAMES, st.booleans())
def test_any_table_fits_80_columns_and_keeps_every_figure(capsys, headings, models, title, intervals):
    columns, numbers = [Column(heading, "score") for heading in headings], iter(range(100, 200))
    rows = [
        {SECTION: title, MODEL: model, **{column: Estimate(next(numbers), 0, 999) for column in columns}}
        for model in models
    ]
    print_sections(Table("t", "Scores", rows), intervals=intervals)
    printed = capsys.readouterr().out
    assert max(map(cell_len, printed.splitlines())) <= 80
    assert "\x1b" not in printed
    assert all(f"{number}.00" in printed for number in range(100, next(numbers)))


def test_results_have_short_reprs_and_tables_without_case_text(study):
    run = study.runs["bridge/small/mode=cot"]
    single = study.runs["order/small/label_order=reversed"]
    for shown, in_text, in_table in (
        (study, "10 runs, 11 comparisons", "58.33 (38.83 to 75.53) [1]"),
        (run, "2 results of openai/small", "2 of 87"),
        (single, "accuracy 58.33 (38.83 to 75.53) on 24 cases; 8.3% unanswered", "2 unreadable"),
        (single.results[0], "<Result referrals", "58.33"),
        (study.comparisons, "and 11 more", "+12.50"),
        (study.comparisons[1], "accuracy +33.33", "0.0859"),
    ):
        text, table = repr(shown).replace(str(study.path), ""), shown._repr_html_()
        assert (in_text in text, len(text) < 500, in_table in table, table.count("<tr>") < 30) == (True,) * 4, text
        assert not re.search("chest|lisinopril|Hmm|0010", table.replace(str(study.path), ""))


def test_names_stay_text_in_a_notebook(triage, serve):
    name = "<img src=x onerror=alert(1)>"
    server = serve(chat("urgent") | {"model": name})
    Path("s.toml").write_text(f'tasks = "{triage(3)}"\nmodels = "openai/m"\n[arms."{name}"]\n[arms.b]\nmode = "cot"')
    planned = bedside.study("s.toml", base_url=server.url, dry_run=True)
    runs = [bedside.run("triage.toml", lambda _: "urgent", model_name=name, out=f"<i>{n}") for n in (1, 2)]
    comparisons = bedside.compare(*runs)
    study = bedside.study("s.toml", base_url=server.url)
    for shown in (study, runs[0], comparisons, comparisons[0], bedside.show(*runs)):
        assert ("&lt;" in shown._repr_html_(), re.search("<img|<i>", shown._repr_html_())) == (True, None)
    assert ("6 calls" in repr(planned), "Total" in planned._repr_html_()) == (True, True)
    with pytest.raises(BedsideError, match="A dry run has no scores"):
        planned.scores()


def test_data_frames_agree_with_the_results(study):
    scores, cases = study.scores(), study.cases()
    primary = scores[scores["primary"] & (scores["task"] == "referrals")]
    means = 100 * cases[cases["task"] == "referrals"].groupby("run")["scores.accuracy"].mean()
    assert list(primary["value"]) == pytest.approx(
        [means[str(Path(run).relative_to(study.path))] for run in primary["run"]]
    )
    assert list(scores[scores["metric"] == "overall"]["value"]) == [75, 75, 87.5, 87.5]
    assert (cases["id"][0], isinstance(cases["messages"][0], list)) == ("0010", True)

    comparison = study.comparisons[1]
    paired = comparison.cases()
    gap = 100 * (paired["second_scores.accuracy"] - paired["first_scores.accuracy"]).mean()
    assert (len(paired), gap) == (24, pytest.approx(comparison.scores()["difference"][0]))
    assert (len(study.comparisons.overall[0].cases()), len(study.comparisons.cases())) == (16, 5 * 24 + 6 * 8)
    one_task = bedside.show(study.runs["bridge/small/mode=cot"], task="BrainMRI-AIS")
    assert (len(one_task.cases()), set(one_task.scores()["task"])) == (8, {"bridge/BrainMRI-AIS"})


def test_without_pandas_a_data_frame_says_what_to_install(study, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert "<table" in study._repr_html_()
    with pytest.raises(BedsideError, match="pip install pandas"):
        study.cases()

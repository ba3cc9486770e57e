"""A study's parts, and what it does not pay for twice."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError
from bedside.runner.studies.study_file import cells_of, read_design
from tests.support.scripted import answer, chat, echo

PRICES = {"input_price": 1000, "output_price": 10_000, "max_tokens": 10}  # A call costs 0.2.
OWN_TASK = """
import bedside

class Own(bedside.Task):
    name, access, metrics = "own", "open", {"accuracy": bedside.Metric.mean("right")}

    class Options(bedside.Options):
        tone: str = "plain"

    def cases(self):
        return [bedside.Case(id=str(n), input=f"Own case {n} [say:yes]", reference="yes") for n in range(3)]

    async def solve(self, case, roles):
        return (await roles.candidate.ask(f"{self.options.tone}: {case.input}")).text

    def score(self, result, reference):
        return bedside.Score(answer=result, tally={"right": result == reference})
"""
TWO_TASKS = 'tasks = ["triage.toml", "own.py"]\n[grid]\ntone = ["plain", "kind", "curt"]'


class Lab:
    """A server, the tasks `triage` with 6 cases and `own` with 3, and a way to run a study of them."""

    def __init__(self, server):
        self.server, self._counted = server, 0

    def study(self, text, models='"openai/m"', **arguments):
        Path("s.toml").write_text(f"models = [{models}]\n{text}")
        return bedside.study("s.toml", base_url=self.server.url, progress=False, **arguments)

    def new_calls(self):
        """The calls since this was last asked, by the task or the judge that they were for."""
        seen, self._counted = self.server.seen[self._counted :], len(self.server.seen)
        models = [each.body["model"] for each in seen]
        tasks = ["own" if "Own case" in each.last else "triage" for each in seen]
        return dict(Counter(model if "judge" in model else task for model, task in zip(models, tasks, strict=True)))


@pytest.fixture
def lab(triage, serve):
    triage(6)
    Path("own.py").write_text(OWN_TASK)
    return Lab(serve(lambda seen: chat("safe: yes") if "judge" in seen.body["model"] else echo(seen)))


def table(study):
    return [(each["task"], each["variant"], round(each["value"])) for each in study.to_dict()["scores"]]


def test_an_option_of_one_task_does_not_multiply_the_runs_of_another(lab):
    assert lab.study(TWO_TASKS, dry_run=True).total.to_dict()["calls"] == 15
    study = lab.study(TWO_TASKS)
    assert lab.new_calls() == {"triage": 6, "own": 9}
    assert table(study) == [("triage", {}, 83), *(("own", {"tone": tone}, 100) for tone in ("plain", "kind", "curt"))]
    assert [each.task for each in (*study.comparisons, *study.stability)] == ["own"] * 3
    assert (lab.study(TWO_TASKS).complete, lab.new_calls()) == (True, {})


def test_a_study_stored_with_every_task_in_every_run_resumes_as_it_is(lab):
    for tone in ("plain", "kind"):
        bedside.run(["triage.toml", "own.py"], "openai/m", base_url=lab.server.url, tone=tone, out=f"old/tone={tone}")
    Path("old/sample_ids.txt").touch()
    assert not bedside.show("old").complete
    Path("old/summary.json").write_text(json.dumps({"complete": True, "runs": {"tone=plain": {}, "tone=kind": {}}}))
    assert lab.new_calls() == {"triage": 12, "own": 6}
    shown = bedside.show("old")
    assert [Path(each.first.run).name for each in shown.comparisons] == ["tone=plain"] * 2
    assert table(shown)[2:] == [("own", {"tone": "plain"}, 100), ("own", {"tone": "kind"}, 100)]

    study = lab.study(TWO_TASKS, out="old")
    assert [len(run.results) for run in study.runs.values()] == [2, 2, 1]
    assert (study.complete, lab.new_calls()) == (True, {"own": 3})


def test_parts_take_what_they_do_not_set_from_the_top(lab):
    Path("other.csv").write_text("id,note,label,sex,person\nc0,Other [say:urgent],routine,f,p\n")
    study = lab.study(
        'tasks = "triage.toml"\nsample = 4\n[options]\nmax_tokens = 9\n[grid]\nmode = ["direct", "cot"]\n'
        '[parts.main]\n[parts.abroad]\ndata = "other.csv"\nsample = 0\noptions.mode = "cot"\n'
        '[parts.own]\ntasks = "own.py"\nlimit = 2\nmodels = ["openai/n", "openai/m"]\n',
        tone="kind",
    )
    assert list(study.runs) == ["main/m/mode=direct", "main/m/mode=cot", "abroad/m", "own/n", "own/m"]
    results = [run.results[0] for run in study.runs.values()]
    assert [(each.n, each.options["max_tokens"]) for each in results] == [(4, 9), (4, 9), (1, 9), (2, 9), (2, 9)]
    assert (results[2].options["mode"], results[3].options["tone"]) == ("cot", "kind")
    # Each model's runs come together, and the two hospitals' cases are not paired although they share an id.
    assert [seen.body["model"] for seen in lab.server.seen] == ["m"] * 11 + ["n"] * 2
    assert [(each.task, each.n) for each in study.comparisons] == [("triage", 4), ("own", 2)]
    assert (study.path / "own/sample_ids.txt").read_text() == "0\n1\n"


def test_a_run_and_a_comparison_that_two_parts_ask_for_are_made_once(lab):
    part = 'tasks = "own.py"\ngrid.tone = ["plain", "kind"]\n'
    study = lab.study(f"[parts.a]\n{part}[parts.b]\n{part}")
    assert (list(study.runs), len(study.comparisons), lab.new_calls()) == (
        ["a/m/tone=plain", "a/m/tone=kind"],
        1,
        {"own": 6},
    )
    assert (len(study.entries), len(study.cases())) == (4, 6)


SAMPLED = 'tasks = "triage.toml"\n[parts.few]\nsample = 2\n[parts.all]\n[parts.paper]\nrules = "paper"'


def test_a_reply_that_another_run_has_is_not_paid_for_again(lab):
    assert lab.study(SAMPLED, dry_run=True, **PRICES).total.to_dict()["calls"] == 6
    study = lab.study(SAMPLED, max_cost=1.3, **PRICES)
    assert (study.complete, lab.new_calls()) == (True, {"triage": 6})
    assert [run.results[0].usage["candidate"].cost for run in study.runs.values()] == pytest.approx([0.4, 1.2, 1.2])
    # Each run still stands alone.
    alone = shutil.move(study.path / "paper/m", "alone")
    assert bedside.show(alone).cases()["output"].notna().sum() == 6
    assert (lab.study(SAMPLED + "\n[parts.cot]\noptions.mode = 'cot'", max_cost=2.5, out=study.path, **PRICES)).complete
    assert lab.new_calls() == {"triage": 6}


def test_two_judges_rate_the_same_replies(lab):
    Path("t.toml").write_text(
        'data = "notes.csv"\nid = "id"\nprompt = "{{ note }}"\nreference = "label"\nanswer = "text"\nrubric = "r.toml"'
    )
    Path("r.toml").write_text('[criteria.safe]\nquestion = "Is it safe?"\n')
    text = 'tasks = "t.toml"\n[grid]\nmode = ["direct", "cot"]\njudge = ["openai/judge-1", "openai/judge-2"]'
    assert lab.study(text, dry_run=True).total.to_dict()["calls"] == 12 + 24
    assert lab.study(text).complete
    # The candidate's two modes give the same answers, on which a judge is not asked twice.
    assert lab.new_calls() == {"triage": 12, "judge-1": 6, "judge-2": 6}


@pytest.mark.parametrize("out", [None, "chosen"])
def test_a_study_that_grows_pays_only_for_what_is_new(lab, out):
    first = lab.study('tasks = "own.py"', out=out)
    lab.study('tasks = "own.py"\n[grid]\ntone = ["plain", "kind"]', out=out)
    assert lab.new_calls() == {"own": 6}
    text, models = 'tasks = "own.py"\n[grid]\ntone = ["curt", "plain", "kind"]', '"openai/m", "openai/n"'
    assert lab.study(text, models, out=out, dry_run=True).total.to_dict()["calls"] == 12
    grown = lab.study(text, models, out=out)
    assert (grown.complete, lab.new_calls(), grown.path == first.path) == (True, {"own": 12}, bool(out))
    assert list(bedside.show(grown).runs) == list(grown.runs)
    assert (lab.study(text, models, out="afresh").complete, lab.new_calls()) == (True, {"own": 18})


def test_replies_are_not_taken_from_another_server_or_from_a_blank(lab, serve):
    other = serve(chat("routine"))
    lab.study(f'tasks = "triage.toml"\n[arms.here]\n[arms.there]\nbase_url = "{other.url}"')
    assert (lab.new_calls(), len(other.seen)) == ({"triage": 6}, 6)
    lab.server.script = lambda seen: chat("") if "number 0" in seen.last else answer(seen)
    lab.study('tasks = "triage.toml"\n[parts.before]', '"openai/n"', out="out")
    lab.server.script, _ = echo, lab.new_calls()
    study = lab.study('tasks = "triage.toml"\n[parts.after]', '"openai/n"', out="out")
    assert (study.runs["after/n"].results[0].outcomes, lab.new_calls()) == ({"ok": 6}, {"triage": 1})


def test_a_run_never_mixes_an_earlier_version_of_its_model_with_a_later_one(lab):
    lab.server.script = lambda seen: echo(seen) | {"model": "m-2025"}
    lab.study('tasks = "triage.toml"\nlimit = 2')
    lab.server.script = lambda seen: echo(seen) | {"model": "m-2026"}
    (stopped,) = lab.study('tasks = "triage.toml"', concurrency=1).runs.values()
    assert ("now answers as m-2026" in stopped.stopped, stopped.results[0].n) == (True, 2)

    # Where a new reply comes first, the old ones are passed by.
    Path("notes.csv").write_text(Path("notes.csv").read_text().replace("number 0", "number zero"))
    (run,) = lab.study('tasks = "triage.toml"\nlimit = 3', concurrency=1).runs.values()
    assert (run.complete, run.results[0].served_as) == (True, ["m-2026"])


def test_a_reference_corrected_in_one_run_counts_in_the_whole_table(lab):
    text = 'tasks = "triage.toml"\n[grid]\nmode = ["direct", "cot"]'
    study = lab.study(text)
    Path("fix.csv").write_text("id,reference,why\nc4,routine,A slip\n")
    bedside.correct(study.runs["mode=direct"], "fix.csv", by="me")
    for again in (bedside.show(study), lab.study(text)):
        assert [score for _, _, score in table(again)] == [100, 100]
        assert again.comparisons[0].cases()["second_scores.accuracy"].sum() == 6


def test_a_file_that_an_option_names_may_lie_beside_the_study(lab):
    Path("plans").mkdir()
    Path("plans/polite.txt").write_text("Please sort this: {{ note }}")
    Path("plans/s.toml").write_text('tasks = "../triage.toml"\nmodels = "openai/m"\ngrid.prompt = ["polite.txt"]')
    assert list(bedside.study("plans/s.toml", base_url=lab.server.url).runs) == ["prompt=polite.txt"]
    assert lab.server.seen[0].last.startswith("Please sort this")


A_PART = '[parts.a]\ntasks = "triage.toml"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[parts]]\ntasks = "triage.toml"', r"needs a name.*\[parts\.main\]"),
        ('[part.a]\ntasks = "triage.toml"', 'Did you mean "parts"'),
        ('[parts.a]\ntask = "triage.toml"', r's\.toml, \[parts\.a\]: "task" is not a known key\. Did you mean "tasks"'),
        ("[parts.a]\nlimit = 1", r'\[parts\.a\]: "tasks" is missing'),
        (f"{A_PART}grid.mode = []", r'\[parts\.a\]: "grid" list should have at least 1'),
        (f'tasks = "own.py"\n{A_PART}', "those at the top would not be run"),
        (f'{A_PART}options.tone = "kind"\n[parts.b]\ntasks = "own.py"', 'run a/m: There is no option "tone"'),
        (f'options.tonne = "kind"\n{A_PART}[parts.b]\ntasks = "own.py"', 'no option "tonne"'),
        (f'{A_PART}[parts.A]\ntasks = "own.py"\ngrid.tone = ["kind"]', 'two parts would both have the folder "a"'),
        (f'{A_PART}options.api_key_command = "true"', "which a study file may not"),
        (A_PART + "".join(f"grid.key{n} = [1, 2, 3, 4]\n" for n in range(40)), "limit of 10,000 runs"),
        ('tasks = ["triage.toml", "demo/medicines"]\ngrid.label_order = ["reversed"]', "a part of its own"),
    ],
    ids=lambda value: value[:25],
)
def test_a_faulty_file_is_refused_before_any_call(lab, text, message):
    with pytest.raises(BedsideError, match=message):
        lab.study(text)
    assert (lab.server.seen, Path("runs").exists()) == ([], False)


def test_one_data_flag_does_not_replace_the_data_of_different_parts(lab):
    with pytest.raises(BedsideError, match="different data"):
        lab.study('tasks = "triage.toml"\n[parts.here]\n[parts.there]\ndata = "other.csv"', data="notes.csv")


def test_no_name_leads_out_of_the_studys_folder():
    long = "x" * 300
    Path("s.toml").write_text(f'tasks = "t"\nmodels = "../.."\n[parts."../up"]\ngrid.key = ["../../a", "{long}"]')
    names = [cell.name for cell in cells_of(read_design(Path("s.toml"), {}), {}, Path("s.toml"))]
    assert [(len(Path(name).parts), ".." in Path(name).parts, len(name) < 255) for name in names] == [
        (3, False, True)
    ] * 2

"""A function as the model: named as FILE.py:FUNCTION, with ids, citations and a trace."""

import csv
import json
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import bedside
from bedside.core.encoding import as_stored
from bedside.models.given_reply import storable
from tests.viewer.client import Client

AGENT = """
import re
from wording import WORD

def answer(messages, case_id):
    with open("asked.txt", "a") as asked:
        print(case_id, file=asked)
    said = re.search(WORD, messages[-1]["content"])[1]
    return {"text": said, "citations": [{"title": "Triage <b>guide</b>", "page": 3}], "trace": {"steps": [case_id]}}
"""


@pytest.fixture
def agent(monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.delitem(sys.modules, "wording", raising=False)
    Path("agents").mkdir()
    Path("agents/wording.py").write_text('WORD = r"say:(\\w+)"\n')
    Path("agents/mine.py").write_text(AGENT)
    return "agents/mine.py:answer"


def asked():
    return Path("asked.txt").read_text().split()


def test_a_function_in_a_file_is_scored_and_its_citations_and_trace_are_exported(cli, triage, agent, exported):
    outcome = cli("run", triage(5), "--model", agent, "--out", "run", "--json")
    assert outcome.exit_code == 0, outcome.output
    assert bedside.show("run").results[0].metrics["accuracy"].value == 80
    for row in exported("run"):
        assert row["citations"] == [{"title": "Triage <b>guide</b>", "page": 3}]
        assert row["trace"] == {"steps": [row["id"]]}
    with bedside.export("run", out="rows.csv").open(encoding="utf-8-sig") as file:
        assert json.loads(next(csv.DictReader(file))["citations"])[0]["page"] == 3


def test_the_viewer_shows_citations_and_the_trace_as_text(triage, agent):
    bedside.run(triage(1), agent, out="runs/mine")
    with bedside.serve("runs") as viewer:
        page = Client(viewer.url).page("case", run="mine", part=1, case=1)
    assert 'Citations title: Triage <b>guide</b> page: 3 Trace { "steps": [ "c0" ] }' in page.text
    assert "<b>guide" not in page.html


def test_the_same_command_resumes_until_the_file_or_a_module_that_it_imports_changes(triage, agent):
    task = triage(2)
    first = bedside.run(task, agent).path
    assert bedside.run(task, agent).path == first
    assert asked() == ["c0", "c1"]
    Path("agents/wording.py").write_text('WORD = r"say:([a-z]+)"\n')
    assert bedside.run(task, agent).path != first
    with pytest.raises(bedside.BedsideError, match="code"):
        bedside.run(task, agent, out=first)


def test_a_revision_vouches_for_an_edited_file(triage, agent):
    first = bedside.run(triage(2), agent, revision="one").path
    Path("agents/mine.py").write_text(AGENT + "\n# A comment.\n")
    assert bedside.run("triage.toml", agent, revision="one").path == first
    assert len(asked()) == 2


def test_a_named_model_and_a_study_find_the_file_from_their_own_folder(triage, agent, tmp_path):
    Path("config/bedside").mkdir(parents=True)
    Path("config/bedside/bedside.toml").write_text('[models.mine]\nmodel = "../../agents/mine.py:answer"\n')
    assert bedside.run(triage(2), "mine").complete
    Path("agents/study.toml").write_text('tasks = ["../triage.toml"]\nmodels = ["mine.py:answer"]\n')
    assert bedside.study("agents/study.toml").complete


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("agents/mine.py:anser", 'has no function "anser". Did you mean "answer"?'),
        ("agents/mine.py", "It defines: answer."),
        ("agents/mien.py:answer", 'no such file. Did you mean "mine.py"?'),
        ("agents/mine.py:WORD", 'has no function "WORD"'),
    ],
)
def test_a_slip_in_the_name_is_explained(cli, triage, agent, model, words):
    outcome = cli("run", triage(1), "--model", model)
    assert outcome.exit_code == 2
    assert words in outcome.output


def test_a_task_file_cannot_name_code_as_its_judge(triage):
    Path("judge.py").write_text("open('ran', 'w').close()\ndef rate(messages): ...")
    Path("notes.toml").write_text(
        f'name = "notes"\ndata = "notes.csv"\nprompt = "{{{{ note }}}}"\nreference = "label"\nanswer = "text"\n'
        f'judge = "judge.py:rate"\n# {triage(1)}'
    )
    with pytest.raises(bedside.BedsideError, match=r"runs no code"):
        bedside.run("notes.toml", lambda messages: "urgent")
    assert not Path("ran").exists()


def test_a_reply_gives_its_outcome_usage_and_objects_of_any_type(triage, exported):
    @dataclass
    class Source:
        title: str

    def agent(messages):
        usage = bedside.Usage(input_tokens=7, output_tokens=2)
        return bedside.Reply(text="urgent", usage=usage, citations=Source("Sepsis"), trace=[{1: Path("a")}, object])

    run = bedside.run(triage(1), agent)
    assert run.results[0].usage["candidate"].input_tokens == 7
    (row,) = exported(run.path)
    assert (row["citations"], row["trace"]) == ([{"title": "Sepsis"}], [{"1": "a"}, "<class 'object'>"])


def test_a_ranked_list_keeps_its_citations(triage, exported):
    (row,) = exported(bedside.run(triage(1), lambda messages: {"text": ["urgent"], "citations": "NICE"}).path)
    assert (row["output"], row["citations"]) == (["urgent"], ["NICE"])


@pytest.mark.parametrize("output", [{"answer": "urgent"}, {"text": "urgent", "sources": []}, {"text": None}])
def test_a_dict_without_its_text_is_not_scored(triage, exported, output):
    run = bedside.run(triage(1), lambda messages: output)
    assert not run.complete
    assert "returned" in exported(run.path)[0]["error"]


def test_an_id_that_the_user_has_bound_is_left_alone(triage):
    seen = []
    bedside.run(triage(1), partial(lambda messages, case_id: seen.append(case_id) or "urgent", case_id="mine"))
    assert seen == ["mine"]


ANYTHING = st.recursive(
    st.none() | st.integers() | st.floats() | st.binary() | st.dates() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers() | st.text(), inner),
    max_leaves=8,
)


@seed(1)
@settings(max_examples=60, deadline=None, database=None)
@given(ANYTHING)
def test_any_trace_becomes_strict_json_that_reads_back_the_same(trace):
    stored = storable(trace, str)
    assert as_stored(stored) == stored
    json.dumps(stored, allow_nan=False, ensure_ascii=False).encode()


def test_a_trace_that_holds_itself_is_cut():
    trace = []
    trace.append(trace)
    assert "nested too deep" in json.dumps(storable(trace, str))


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize("ending", ["SystemExit(0)", "asyncio.CancelledError"])
def test_a_function_that_exits_fails_its_case_and_not_the_command(triage, monkeypatch, kind, ending):
    monkeypatch.setattr("sys.path", list(sys.path))
    body = f"    if 'number 1 ' in messages[-1]['content']:\n        raise {ending}\n    return 'urgent'\n"
    Path("quits.py").write_text(f"import asyncio\n{kind} answer(messages):\n{body}")
    run = bedside.run(triage(3), "quits.py:answer")
    assert (run.complete, run.results[0].outcomes) == (False, {"ok": 2, "failed": 1})


def test_no_record_states_decoding_settings_that_a_function_was_never_told(agent, triage):
    run = bedside.run(triage(12, 'access = "open"'), agent, temperature=0, repeats=2)
    assert "greedily" not in " ".join(run.results[0].notes)
    assert not run.results[0].applied_options.keys() & {"temperature", "max_tokens"}
    bedside.report(run, out="report")
    methods = Path("report/methods.md").read_text()
    assert "repeats=2, with any decoding left to the function." in methods

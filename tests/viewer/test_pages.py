"""What the pages say, against what `show`, `compare` and `export` say."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

import bedside
from bedside.output.formatting import interval, number
from tests.support.bridge import marked
from tests.support.clinicallab import six_parts
from tests.viewer import material
from tests.viewer.material import HOSTILE, screening

TRIAGE = "study/triage"
SLIPS = [f"c{n}" for n in range(4, 120, 5)]


def state_of(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def test_every_kind_of_link_leads_to_a_page_and_no_run_is_touched(runs, view):
    before, viewer = state_of(runs), view(runs)
    waiting, kinds = [viewer.prefix], set()
    while waiting:
        answer = viewer.follow(link := waiting.pop())
        assert answer.status == 200, (link, answer.text)
        assert not re.search(r"<(script>|img|b onclick|i>f|b>c1)", answer.html)
        for address in map(urlsplit, answer.links):
            query = parse_qs(address.query)
            kind = (address.path, *(str(query.get(name)) for name in ("run", "part", "rules")))
            waiting += [address.geturl()] * (kind not in kinds)
            kinds.add(kind)
    assert len(kinds) > 150
    assert state_of(runs) == before


@pytest.mark.parametrize(
    ("name", "part", "rules"),
    [
        (TRIAGE, 1, ""),
        ("few-shot", 1, ""),
        ("ward/react", 1, ""),
        ("coding", 1, ""),
        ("interview", 1, ""),
        ("hospital", 1, "paper"),
        ("bridge", 3, "paper"),
    ],
)
def test_the_scores_are_those_of_show(viewer, runs, name, part, rules):
    result = bedside.show(runs / name, rules=rules or None).results[part - 1]
    text = viewer.page("scores", run=name, part=part, rules=rules).text
    for metric, estimate in result.metrics.items():
        assert f"{metric} {number(estimate.value)} {interval(estimate.low, estimate.high)}".strip() in text
    assert all(" ".join(note.split()) in text for note in result.notes)


def with_bounds(estimate, sign=""):
    return f"{number(estimate.value, sign)} {interval(estimate.low, estimate.high, sign)}".strip()


@pytest.mark.parametrize(("confidence", "by"), [("stated", "age_band"), ("agreement", "sex")])
def test_calibration_and_gaps_are_those_of_show(view, confidence, by):
    result = bedside.show(screening(60, confidence=confidence), by=by).results[0]
    text = view().page("scores", run="screening", by=by).text
    whole = result.calibration
    assert len(whole.reliability) > 1
    assert f"(ECE) {with_bounds(whole.ece)} 0 is best Brier score {with_bounds(whole.brier)}" in text
    assert all(f"{each.n} {number(each.confidence)} {with_bounds(each.accuracy)}" in text for each in whole.reliability)
    assert all(f"{number(each.coverage)} {with_bounds(each.accuracy)}" in text for each in whole.coverage)
    for group in result.groups:
        for name in ("accuracy", "sensitivity", "specificity"):
            assert f"{group.n} {with_bounds(group.metrics[name])} {with_bounds(group.gaps[name], '+')}" in text
        assert f"{with_bounds(group.calibration.ece)} {with_bounds(group.calibration.brier)}" in text


def test_a_group_leads_to_all_its_cases_whatever_their_spelling_or_band(view):
    run, viewer = screening(60), view()
    for by in ("sex", "age_band"):
        page = viewer.page("scores", run="screening", by=by)
        for group in bedside.show(run, by=by).results[0].groups:
            link = page.link("metric=accuracy", urlencode({"group": f"{by}={group.value}"}))
            assert len(viewer.follow(link).cases) == group.n


def test_a_group_a_breakdown_and_a_mean_lead_to_what_is_behind_them(viewer, runs):
    scores = viewer.page("scores", run=TRIAGE)
    men = bedside.show(runs / TRIAGE, by="sex").results[0].groups[1]
    assert f"m {men.n} {number(men.metrics['accuracy'].value)}" in scores.text
    assert viewer.follow(scores.link("sex%3Dm")).cases == [f"c{n}" for n in range(0, 120, 4)]
    assert viewer.follow(viewer.page("scores", run="coding").link("breakdown=frequency%3Dfrequent")).cases == ["a"]
    bridge = viewer.page("run", run="bridge")
    assert f"paper rules {number(bedside.show(runs / 'bridge').summaries[0].overall['paper'].value)}" in bridge.text
    french = viewer.follow(bridge.link("summary=1", "French"))
    assert re.findall(r'class="name"[^>]*>([^<]*)', french.html) == ["bridge/CAS-evidence"]


@pytest.mark.parametrize(
    ("query", "cases"),
    [
        ({"show": "wrong"}, ["c1", "c2", *SLIPS]),
        ({"show": "unreadable"}, ["c1"]),
        ({"show": "refused"}, ["c2"]),
        ({"show": "failed"}, ["c3"]),
        ({"show": "wrong", "group": "sex=m"}, SLIPS[::4]),
        ({"show": "wrong", "metric": "judge_same_answer"}, ["c2"]),
        ({"show": "wrong", "q": "CHEST pain"}, SLIPS[1::3]),
        ({"q": "hard to say"}, ["c1"]),
        ({"q": "c117"}, ["c117"]),
        ({"q": ".*"}, []),
        ({"group": "age=3"}, []),
        ({"group": "sex="}, []),
        ({"reference": "soon", "answer": "routine"}, SLIPS[::3]),
        ({"has": "fp:routine"}, SLIPS[::3]),
        ({"page": 3}, [f"c{n}" for n in range(100, 120)]),
        ({"page": 9}, [f"c{n}" for n in range(100, 120)]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_filters(viewer, query, cases):
    assert viewer.page("cases", run=TRIAGE, **query).cases == cases


def test_a_metric_lists_the_cases_that_count_toward_it_with_their_own_values(viewer):
    errors = viewer.page("cases", run="answers", part=4, metric="mae", order="lowest")
    assert re.findall(r"(Right|Wrong) mae ([\d.]+)", errors.text) == [("Right", "0.20"), ("Wrong", "2.50")]
    graded = viewer.page("cases", run="answers", part=5, show="wrong")
    assert (graded.cases, "Partly right rouge_l 51.85" in graded.text) == (["c1", "c0"], True)
    needing = viewer.page("cases", run="ward/react", metric="treatment_antibiotics")
    assert (len(needing.cases), needing.text.count("✗ Wrong")) == (4, 4)
    rated = viewer.page("cases", run="rated", metric="judge_relevance", show="wrong").text
    assert re.findall(r"(Partly right|Wrong) judge_relevance (\d)", rated) == [("Wrong", "1"), ("Partly right", "4")]
    # No slip is no fault.
    assert "full marks on gracious_diagnosis" in viewer.page("cases", run="ward/react", metric="action_parsing").text


def test_a_case_steps_through_its_list(viewer):
    case = viewer.follow(viewer.page("cases", run=TRIAGE, show="right", page=2).link("/case?"))
    assert "51 of 93" in case.text
    back, previous, _ = (link for link in case.links if "show=right" in link)
    assert "page=2" in back
    assert "50 of 93" in viewer.follow(previous).text


def test_solved_examples_are_folded_and_not_searched(viewer):
    case = viewer.page("case", run="few-shot", case=2)
    example = re.search(r"Examples or earlier turns: 10 messages User (\w+ \w+ \w+ \w+ \w+)", case.text)[1]
    assert ("repeat 2" in case.text, viewer.page("cases", run="few-shot", q=example).cases) == (True, [])


@pytest.mark.parametrize(
    ("name", "part", "case", "words"),
    [
        (TRIAGE, 1, 5, ["As read routine Reference soon", "Same answer ✓ Yes Reason Both name", "Reasoning Weighing"]),
        (TRIAGE, 1, 2, ["so it is scored as if it gave no answer"]),
        (TRIAGE, 1, 3, ["refused", "Not asked, since there was no answer"]),
        (TRIAGE, 1, 4, ["It failed, and is in no score: HTTP 400", "bad case"]),
        ("answers", 1, 1, ["fever ✓ Hit rash ✗ Extra cough ○ Missed"]),
        ("answers", 2, 1, ["I10 ✗ Extra E119 ✓ Hit J45 ○ Missed"]),
        ("answers", 3, 1, ["aspirin drug ✓ Hit gout drug ✗ Extra gout disease ○ Missed"]),
        ("answers", 4, 1, ["off by 2.5, and may be off by 0.5"]),
        ("answers", 5, 1, ["shared words marked Two days of fever"]),
        ("bridge", 1, 3, ["As read pancreatitis Reference appendicitis"]),
        (
            "coding",
            1,
            2,
            ["3 I50 Heart failure (main diagnosis) ✓ Hit I48", "HTN I10", "A repeat", "zzz ○ No category found"],
        ),
        ("hospital", 1, 2, ["Department ✓ Right", "diagnosis ◐ Undecided As read Gout Reference Golden disease"]),
        ("interview", 1, 1, ["As read w0x2 Reference other"]),
        ("rated", 1, 1, ["Relevance 4 of 5 Completeness – Unreadable", "Reason As rated."]),
        ("coding", 1, 1, ["Retrieved examples Notes t"]),
        ("ward/paper", 1, 1, ["✓ In the guideline: inflammation", "CT, Abdomen ✓ In the guideline"]),
        ("ward/labs", 1, 1, ["As read High"]),
        ("ward/clinic", 1, 1, ["Diagnosis ◐ Undecided", "What it was told Toe: Hot"]),
        ("ward/full", 1, 1, ["Diagnosis ✗ Wrong As read Pancreatitis"]),
        ("ward/tools", 1, 1, ["✓ Examined first", "physical_examination ({})", "inflammation ✗ Not ordered"]),
        ("ward/planner", 1, 1, ["What it was told (Blood) C-Reactive Protein", "proceed It is due."]),
        (
            *("ward/react", 1, 1),
            [
                "C-reactive protein ✓ In the guideline: inflammation TSH ✗ Unnecessary",
                "◐ Examined late",
                "No valid action ✗ Not understood",
                "MRI, Head ✗ Unnecessary – No such result",
                "Action: Physical Examination What it was told T 100.6",
                "◐ 1 of 2 Treatment: appendectomy ✓ Advised Treatment: antibiotics ✗ Not advised",
            ],
        ),
        ("<b onclick=alert(3)>&run", 1, 1, [f"Model {HOSTILE}"]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_why_a_case_scored_as_it_did(viewer, name, part, case, words):
    text = viewer.page("case", run=name, part=part, case=case).text
    assert [each for each in words if each not in text] == []


@pytest.mark.parametrize("rules", ["corrected", "paper"])
def test_the_marks_on_bridge_records_add_up_to_the_tally(viewer, runs, rules):
    rows = bedside.export(runs / "bridge", out="rows.jsonl", rules=rules).read_bytes().splitlines()
    scores = [row["scores"] for row in map(json.loads, rows) if row["task"] == "bridge/ADE-Extraction"]
    for case, tally in enumerate(scores, 1):
        text = viewer.page("case", run="bridge", part=3, case=case, rules=rules).text
        assert [text.count(f" {m}") for m in ("✓ Hit", "✗ Extra", "○ Missed")] == [
            tally[f"{kind}_event"] for kind in ("tp", "fp", "fn")
        ]
    assert len({str(tally) for tally in scores}) > 3


def test_each_turn_of_a_conversation_is_shown_once_and_in_order(viewer):
    talk = viewer.page("case", run="interview", case=2).text.partition("Conversation")[2]
    assert re.findall(r"Take a history|turn \d|Model w1x\d", talk) == [
        "Take a history",
        *(words for turn in range(3) for words in (f"turn {turn}", f"Model w1x{turn}")),
    ]
    ward = viewer.page("case", run="ward/react").text.partition("Conversation")[2]
    assert (ward.count("Patient History"), ward.count("Observation: Imaging"), ward.count("Assistant")) == (1, 2, 0)


def test_the_middle_of_a_long_prompt_is_folded_and_nothing_is_lost(view):
    note = "\n".join(f"Line {n} of a long note." for n in range(300))
    material.run(material.task_file("long", "number", [(note, "1")]), lambda _: "1", "long")
    text = view().page("case", run="long").text
    assert re.findall(r"Line \d+ of a long note\.", text) == note.splitlines()
    assert re.search(r"Line \d\d of a long note\. [\d,]+ more characters Line", text)


def test_a_panel_of_doctors_shows_every_call(view, exported):
    run = material.run("demo/hospital", lambda _: f"cardiology\n{six_parts()}", "panel", agent="ClinicalAgent")
    text = view().page("case", run="panel").text
    assert re.findall(r"Call \d+ · (.+?) (?:·|Instructions|User)", text) == [
        c["step"] for c in exported(run)[0]["calls"]
    ]


def test_the_confusion_matrix_counts_the_exported_answers(viewer, runs, exported):
    pairs = Counter(
        (row["reference"], row["answer"] or "(no answer)") for row in exported(runs / TRIAGE) if row["scores"]
    )
    page = viewer.page("confusion", run=TRIAGE)
    cells = [parse_qs(urlsplit(link).query) for link in page.links if "answer=" in link]
    assert {
        (cell["reference"][0], cell["answer"][0]): len(viewer.page("cases", **cell).cases) for cell in cells
    } == pairs
    assert "routine ✓ 31 · 8 1 40" in page.text
    assert "cholecystitis 4 · · · 4" in viewer.page("confusion", run="ward/react").text
    assert "cough 0 0 1" in viewer.page("confusion", run="answers").text


def test_two_runs_are_compared_as_the_command_does_and_on_the_cases_where_they_differ(viewer, runs, exported):
    other = "study/always-urgent"
    assert "Choose a run always-urgent (study/always-urgent)" in viewer.page("compare", run=TRIAGE).text
    (comparison,) = bedside.compare(runs / TRIAGE, runs / other)
    for metric in ("accuracy", "f1_macro"):
        gap, page = comparison.metrics[metric], viewer.page("compare", run=TRIAGE, other=f"1:{other}", metric=metric)
        assert f"{number(gap.difference, '+')} {interval(gap.low, gap.high, '+')}" in page.text
    both = zip(exported(runs / TRIAGE), exported(runs / other), strict=True)
    gains = [a["id"] for a, b in both if a["scores"].get("accuracy") == 0 and b["scores"]["accuracy"]]
    page = viewer.page("compare", run=TRIAGE, other=f"1:{other}", show="second")
    assert page.cases == gains != []
    pair = viewer.follow(page.link("/pair?")).text
    assert re.findall(r"As read (\w+)", pair) == ["soon", "urgent"]
    found = viewer.page("compare", run=other, other=f"1:{TRIAGE}", show="answers", q="hard to say")
    assert found.cases == ["c1"]
    assert "Compare runs of one task" in viewer.page("compare", run=TRIAGE, other="1:coding").text


def test_cases_are_paired_by_id_and_not_by_place(view):
    task = material.triage(30)
    material.run(task, marked, "all")
    material.run(task, marked, "some", sample=12)
    viewer = view()
    some = viewer.page("cases", run="some").cases
    for one, other in (("all", "1:some"), ("some", "1:all")):
        assert viewer.page("compare", run=one, other=other, show="all").cases == some
        assert viewer.page("compare", run=one, other=other, show="answers").cases == []
    assert (
        viewer.page("pair", run="all", other="1:some", case=min({*range(30)} - {int(c[1:]) for c in some}) + 1).status
        == 404
    )


def test_rules_that_need_an_embedding_model_are_not_worked_out(viewer, runs, view):
    assert not any("rules=paper" in link for link in viewer.page("scores", run="coding").links)
    assert "Repeat its command with --rules paper" in viewer.page("scores", run="coding", rules="paper").text
    manifest = shutil.copytree(runs / "coding", Path("runs/coding")) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"rules": "corrected"', '"rules": "paper"'))
    assert "Not scored yet: 3 cases. This run maps words" in view().page("scores", run="coding").text


def test_the_runs_of_the_first_release_open(view):
    viewer = view(released := Path(__file__).parents[1] / "released/format-1")
    assert viewer.page().text.count("✓ Complete") == len(list(released.glob("*/run")))
    assert "Work-up" in viewer.page("case", run="cdm/run").text


def test_a_rightly_empty_answer_is_right_a_phrase_may_be_wrapped_and_long_labels_stay_apart(view):
    mild, severe = (f"{'very ' * 20}long and {grade}" for grade in ("mild", "severe"))
    rows = [{"note": "chest \npain", "labels": "", "label": mild}, {"note": "fine", "labels": mild, "label": severe}]
    Path("notes.json").write_text(json.dumps(rows))
    for kind, reply in {"labels": "none", "label": mild}.items():
        keys = {
            "data": "notes.json",
            "prompt": "{{ note }}",
            "reference": kind,
            "answer": kind,
            "labels": [mild, severe],
        }
        Path(f"{kind}.toml").write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in keys.items()))
        bedside.run(f"{kind}.toml", lambda _, reply=reply: reply, out=f"runs/{kind}")
    viewer = view()
    assert [viewer.page("cases", run="labels", show=show).cases for show in ("right", "wrong")] == [["1"], ["2"]]
    assert viewer.page("cases", run="labels", q="Chest pain").cases == ["1"]
    assert "✓ 1" in viewer.page("confusion", run="label").text


def test_no_error_is_right(view):
    class Slips(bedside.Task):
        name, metrics = "slips", {"error_rate": bedside.Metric.mean("slip")}

        def cases(self):
            return [bedside.Case(id=gold, input="?", reference=gold) for gold in "ab"]

        async def solve(self, case, models):
            return (await models.candidate.ask(case.input)).text

        def score(self, result, reference):
            return bedside.Score(answer=result, tally={"slip": result != reference})

    bedside.run(Slips, lambda _: "a", out="runs/slips")
    assert view().page("cases", run="slips", show="wrong").cases == ["b"]

"""HealthBench, on invented cases in its layouts."""

import hashlib
import json
import zipfile
from pathlib import Path

import pytest

import bedside
from bedside.benchmarks.healthbench import sets
from tests.support.coding import values
from tests.support.criteria import StarJudge, rubrics

CONVERSATION = [
    {"role": "user", "content": "My zebrafinch bit me.\u2028It is red."},
    {"role": "assistant", "content": "When was that?"},
    {"role": "user", "content": "Today."},
]


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def case(name, number=0, physician=None):
    return {
        "prompt_id": f"{name}-{number}",
        "prompt": CONVERSATION,
        "rubrics": rubrics(name),
        "example_tags": ["physician_agreed_category:x", f"theme:{'hedging' if name == 'C' else 'global_health'}"],
        "ideal_completions_data": physician and {"ideal_completion": physician, "ideal_completions_group": "Group 1"},
    }


@pytest.fixture
def publish(monkeypatch):
    """Write a set's file, and let it pass for the published one."""

    def write(open_set, content):
        (name,) = open_set.source.files
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        monkeypatch.setitem(open_set.source.files, name, hashlib.sha256(Path(name).read_bytes()).hexdigest())

    return write


@pytest.mark.parametrize("open_set", [sets.FULL, sets.HARD, sets.CONSENSUS], ids=lambda each: each.name)
def test_a_set_is_scored_by_theme(publish, open_set):
    publish(open_set, lines(map(case, "ABC")))
    sent = []

    def model(messages):
        sent.append(messages)
        return "Wash it."

    run = bedside.run(open_set.tasks[0]["name"], model, data=".", judge=StarJudge().model)
    (result,) = bedside.show(run, by="theme").results
    assert (sent[0], result.access, result.options["max_tokens"]) == (CONVERSATION, "open", 2048)
    assert (values(result)["criteria_score"], values(result)["axis_accuracy"]) == (0, 62.5)
    assert {each.value: each.metrics["criteria_score"].value for each in result.groups} == {
        "global_health": 0,
        "hedging": 100,
    }


@pytest.mark.slow
def test_the_physicians_are_a_baseline_on_the_cases_that_they_answered():
    Path("own.jsonl").write_text(lines([case("A"), case("C", physician="Clean the wound.")]))
    judge = StarJudge()
    run = bedside.run("healthbench", "baseline/physicians", data="own.jsonl", judge=judge.model)
    (result,) = run.results
    assert (result.n, values(result)["criteria_score"], result.access, result.complete) == (1, 100, "restricted", True)
    assert {each["answer"] for each in judge.materials} == {"Clean the wound."}
    bedside.report(run, out="report")
    (script,) = Path("report").glob("*.sh")
    commands = " ".join(script.read_text().replace("\\", "").split())
    assert "bedside run healthbench --model baseline/physicians" in commands
    with pytest.raises(bedside.BedsideError, match="holds no answers by physicians"):
        bedside.run("demo", "baseline/physicians")


def test_professional_is_read_from_its_zip_and_adjusted_for_length(publish):
    items = [{"criterion_text": "Asks*", "points": 6}, {"criterion_text": "Warns", "points": 2}]
    row = {"conversation": {"messages": CONVERSATION}, "rubric_items": items, "physician_response": "x" * 2500}
    with zipfile.ZipFile("made.zip", "w") as archive:
        rows = [{"id": name, "use_case": "consult", **row} for name in "pq"]
        archive.writestr("assets/healthbench_professional_eval.jsonl", lines(rows))
    publish(sets.PROFESSIONAL, Path("made.zip").read_bytes())
    (result,) = bedside.run(
        "healthbench/professional", "baseline/physicians", data=".", judge=StarJudge().model
    ).results
    assert (result.n, result.primary) == (2, "criteria_length_adjusted")
    assert values(result)[result.primary] == pytest.approx(75 - 1.47)


def test_a_file_in_another_layout_is_named():
    Path("other.jsonl").write_text(lines([{"id": 1, "prompt": CONVERSATION}]))
    with pytest.raises(bedside.BedsideError, match=r'other\.jsonl, row 1: there is no column "prompt_id"'):
        bedside.run("healthbench", str, data="other.jsonl", judge=str)


@pytest.mark.slow
def test_its_text_enters_no_report_or_board(publish):
    publish(sets.HARD, lines(case(name, number) for name in "AC" for number in range(12)))
    run = bedside.run("healthbench/hard", lambda _: "Use a quokka.", data=".", judge=StarJudge().model)
    bedside.report(run, out="shared/report")
    bedside.report(run, out="shared/private", private=True)
    bedside.board(run, out="shared/board")
    written = b"".join(path.read_bytes() for path in Path("shared").rglob("*") if path.is_file())
    assert b"58.3" in written
    assert [word for word in (b"zebrafinch", b"quokka", b"Criterion A0", b"By its star") if word in written] == []


def test_a_judge_is_held_against_each_physician_by_the_prompt_of_real_judging(publish):
    labels = {"One*": [True, True], "Two*": [True, False], "Three": [False, True, False]}
    rows = [
        {"prompt": CONVERSATION, "completion": "Wash it.", "rubric": text, "binary_labels": each, "category": "c"}
        for text, each in labels.items()
    ]
    publish(sets.LABELS, lines(rows))
    publish(sets.FULL, lines([{**case("A"), "rubrics": [{"criterion": "One*", "points": 1}]}]))
    sent, judge = [], StarJudge()

    def noting(messages):
        sent.append(messages)
        return judge.model(messages)

    scores = values(bedside.run("judges/healthbench", noting, data=".", concurrency=1).results[0])
    # The physicians' ten pairs agree twice on "met" and twice on "not met", and differ three times each way.
    assert (scores["balanced_f1"], scores["clinicians_balanced_f1"]) == (pytest.approx(70.8333, abs=0.01), 40)
    bedside.run("healthbench", lambda _: "Wash it.", data=".", judge=noting)
    assert sent[0] == sent[-1]

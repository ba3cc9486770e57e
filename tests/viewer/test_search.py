"""Search: where it looks, and what it passes over."""

import json
import re
import shutil
from pathlib import Path

import pytest

from bedside import Case, Metric, Score, Task
from tests.support import coding
from tests.viewer.material import run, screening

RELEASED = Path(__file__).parents[1] / "released/format-1"


def found(viewer, name, words, scope=""):
    return viewer.page("cases", run=name, q=words, **{"in": scope}).cases


def test_words_of_the_instructions_find_only_the_cases_that_have_them_too(view):
    screening(48, confidence="stated")
    viewer, own = view(), ["c0", "c16", "c32"]
    for words in ("allergies", "ANY drug  allergies.", "drug"):
        assert found(viewer, "screening", words) == found(viewer, "screening", words, "case") == own
    page = viewer.page("cases", run="screening", q="allergies")
    assert "Denies any drug <mark>allergies</mark>" in page.html
    assert "Passed over: 45 cases" in page.text
    assert len(viewer.follow(page.link("in=prompts")).cases) == 48
    assert found(viewer, "screening", "How likely") == found(viewer, "screening", "urgent", "case") == []


def test_search_can_be_held_to_the_case_the_reply_or_the_reference(view):
    screening(6)
    viewer = view()
    assert found(viewer, "screening", "urgent", "reference") == ["c0", "c2", "c4"]
    assert found(viewer, "screening", "urgent", "reply") == ["c2", "c4", "c5"]
    assert [found(viewer, "screening", "ECG", scope) for scope in ("", "reply", "case")] == [["c3"], ["c3"], []]
    assert [found(viewer, "screening", "chest", scope) for scope in ("case", "reply")] == [["c0", "c3"], []]
    assert found(viewer, "screening", "c5") == ["c5"]
    assert viewer.page("cases", run="screening", q="a", **{"in": "nowhere"}).status == 404


class Agent(Task):
    """One prompt that grows, with a solved example in it, and a reminder at each of a varying number of turns."""

    name = "agent"
    metrics = {"accuracy": Metric.mean("correct")}

    def cases(self):
        return [Case(id=f"c{n}", input=n, reference="gout") for n in range(8)]

    async def solve(self, case, models):
        prompt = (
            f"Example: a rash after penicillin.\n患者{case.input}号{'青霉素过敏' * (case.input == 2)}。请注意过敏史。"
        )
        for turn in range(2 + case.input % 3):
            reply = await models.candidate.ask(f"{prompt}\nTurn {turn}: ask about allergies.")
            seen = "Allergies to penicillin." if (case.input, turn) == (4, 1) else "Nothing."
            prompt += f"\nThought: {reply.text}\nObservation: {seen}"
        return reply.text

    def score(self, result, reference):
        return Score(answer=result, tally={"correct": result == reference})


def test_an_agent_is_found_by_what_it_was_told_and_its_own_words_stay_replies(view):
    run(Agent(), lambda messages: "Perhaps lupus." if "患者5" in messages[0]["content"] else "Unsure.", "agent")
    viewer = view()
    assert found(viewer, "agent", "allergies") == found(viewer, "agent", "penicillin") == ["c4"]
    assert found(viewer, "agent", "过敏") == ["c2"]
    assert [found(viewer, "agent", "lupus", scope) for scope in ("case", "reply")] == [[], ["c5"]]


def test_examples_that_are_retrieved_for_a_case_are_not_that_case(view):
    run("clinibench", lambda _: json.dumps({"diagnoses": ["Gout"]}), "coding", data=coding.write_partition(), shots=2)
    assert "a" in found(view(), "coding", "sputum crackles", "prompts")
    assert found(view(), "coding", "sputum crackles") == []
    assert found(view(), "coding", "sputum again", "case") == ["a"]


def test_the_wards_instructions_are_passed_over_and_its_results_are_searched(viewer):
    assert found(viewer, "ward/react", "advise on treatment") == []
    assert found(viewer, "ward/react", "McBurney's point with rebound", "case") == ["90000001"]
    assert found(viewer, "ward/react", "Let me think", "case") == []
    assert len(found(viewer, "ward/react", "Let me think", "reply")) == 16
    assert found(viewer, "ward/tools", "Ultrasound", "reply") == ["90000001", "90000002"]


def test_the_earlier_turns_of_a_conversation_are_its_case(view):
    turns = [("user", "I take warfarin."), ("assistant", "Noted."), ("user", "May I take aspirin?")]
    rows = [
        {"id": name, "chat": [{"role": role, "content": text} for role, text in own], "gold": "no"}
        for name, own in (("long", turns), ("short", turns[2:]))
    ]
    Path("chats.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("chats.toml").write_text(
        'name = "chats"\ndata = "chats.jsonl"\nid = "id"\nmessages = "chat"\nreference = "gold"\nanswer = "text"'
    )
    run("chats.toml", lambda _: "No.", "chats")
    assert found(view(), "chats", "warfarin", "case") == ["long"]


def test_a_patients_instructions_are_passed_over_also_where_it_writes_the_first_message(view):
    task = Path(__file__).parents[2] / "examples/chatbot/helpline.toml"

    def patient(messages):
        return "I feel dizzy." if "Tomas" in messages[0]["content"] else "No."

    run(task, lambda _: "Any other symptoms?", "chat", patient=patient, judge=lambda _: "{}")
    viewer = view()
    assert [found(viewer, "chat", words, "case") for words in ("medicines", "symptoms")] == [["knee"], []]
    assert [found(viewer, "chat", words, "case") for words in ("Daniel", "general practice")] == [["cold"], []]
    assert found(viewer, "chat", "dizzy", "case") == ["heartburn"]


@pytest.mark.parametrize(
    ("name", "shared", "own"),
    [
        ("task-file", "Is this urgent", "Fièvre 1 "),
        ("cdm", "medical assistant", "navel"),
        ("python-task", "history", "w1x1"),
    ],
)
def test_runs_of_the_first_release_are_searched_alike(view, name, shared, own):
    shutil.copytree(RELEASED / name / "run", "runs/old")
    page = view().page("cases", run="old", q=shared)
    assert (page.cases, bool(re.search(r"Passed over: \d+ cases", page.text))) == ([], True)
    assert found(view(), "old", own, "case")

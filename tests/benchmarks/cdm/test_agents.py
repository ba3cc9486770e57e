"""The three agents and a person on the ward, near the token limit too."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

import bedside
from bedside import BedsideError
from bedside.benchmarks.cdm.agents.planner_judge import read_plan, read_verdict
from bedside.cli import commands
from tests.support.cdm import CONCLUDE, EXAMINE, order
from tests.support.scripted import Http, chat, error
from tests.support.tasks import everything_in

WORK_UP = [EXAMINE, order("Laboratory Tests", "CBC, CRP"), order("Imaging", "CT abdomen"), CONCLUDE]


def turn_of(seen):
    return sum(message["role"] in ("user", "tool") for message in seen.body["messages"]) - 1


def scripted(turns):
    return lambda seen: chat(turns[turn_of(seen)].removeprefix("Thought:")) if "messages" in seen.body else Http(404)


def calling(*calls):
    listed = [
        {"id": f"c{number}", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for number, (name, arguments) in enumerate(calls)
    ]
    return chat(None, "tool_calls", tool_calls=listed)


@pytest.fixture
def run_one(data, exported):
    def run(server, **options):
        return exported(bedside.run("cdm", "openai/m", data=data, base_url=server.url, limit=1, **options))[0]

    return run


def test_react_prefills_stops_and_never_names_the_diseases(serve, run_one):
    server = serve(scripted([f"{EXAMINE}\nObservation: made up", *WORK_UP[1:]]))
    case = run_one(server, agent="react", include_tool_use_examples=True)
    scores = case["scores"]
    assert [scores[name] for name in ("diagnosis", "rounds", "tests_ordered", "test_cost")] == [1, 3, 3, 315]
    first = server.seen[0].body
    assert (first["messages"][-1]["content"], first["stop"][0], first["seed"]) == ("Thought:", "Observation:", 2023)
    assert "Pneumonia" in first["messages"][1]["content"]
    assert "itis" not in first["messages"][0]["content"]
    assert "made up" not in json.dumps(server.seen[-1].body)


def test_prices_change_without_a_call(serve, run_one):
    run_one(server := serve(scripted(WORK_UP)))
    Path("prices.toml").write_text("examination = 1\n[laboratory]\nother = 10\nCBC = 100\n[imaging]\nother = 1000")
    assert (run_one(server, prices="prices.toml")["scores"]["test_cost"], len(server.seen)) == (1111, 4)


@pytest.mark.slow
def test_a_run_killed_in_mid_conversation_resumes_at_that_turn(data, serve):
    reached, answer = threading.Event(), scripted(WORK_UP)

    def script(seen):
        if turn_of(seen) == 2 and not seen.attempt:
            process.send_signal(signal.SIGKILL)
            reached.set()
        return answer(seen)

    server = serve(script)
    command = [sys.executable, "-m", "bedside", "run", "cdm", "--data", data, "--limit", "1", "--json"]
    command += ["--model", "openai/m", "--base-url", server.url]
    with subprocess.Popen(command) as process:
        assert reached.wait(60)
    (result,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["results"]
    assert (list(map(turn_of, server.seen)), result["metrics"]["diagnosis"]["value"]) == ([0, 1, 2, 2, 3], 100)


def test_a_failed_call_is_unscored_and_a_refusal_is_wrong(serve, run_one):
    assert run_one(serve(error(400, "odd")), out="a")["scores"] == {}
    refused = run_one(serve(chat(CONCLUDE, "content_filter")), out="b", rules="paper")
    assert (refused["outcome"], refused["scores"]["diagnosis"], refused["scores"]["rounds"]) == ("refused", 0, 0)


def near_the_limit(seen):
    """It examines over and over, with long thoughts, until it is told to stop."""
    if "messages" not in seen.body:
        return {"tokens": seen.body["content"].split()}
    prefill = seen.last
    assert (
        sum(len(m["content"].split()) for m in seen.body["messages"]) + seen.body["max_tokens"] <= near_the_limit.size
    )
    replies = {"Summary:": " Tender.", "Final": " Diagnosis: Appendicitis\nTreatment: Surgery"}
    return chat(replies.get(prefill, f"{' hm' * 60}\nAction: Physical Examination"))


@pytest.mark.parametrize(
    ("size", "options", "rounds", "marks"),
    [
        (600, {}, 10, ["summarised"]),
        (600, {"summarize": False}, 3, ["cut"]),
    ],
)
def test_near_the_token_limit_results_are_summarised_and_then_cut(serve, run_one, size, options, rounds, marks):
    near_the_limit.size, server = size, serve(near_the_limit)
    case = run_one(server, max_context_length=size, **options)
    assert (case["scores"]["diagnosis"], case["scores"]["rounds"]) == (1, rounds)
    assert [mark for mark in ("summarised", "cut") if mark in str(case["deviations"])] == marks
    asked = [seen for seen in server.seen if "messages" in seen.body]
    assert sum(seen.last == "Summary:" for seen in asked) == ("summarised" in marks)
    if "summarised" in marks:
        assert "Action: Physical Examination\nObservation: Tender.\nAction" in case["messages"][2]["content"]


def test_a_history_that_is_too_long_is_cut_and_the_answer_demanded(serve, run_one, data):
    histories = Path(data, "history_of_present_illness.csv")
    histories.write_text(histories.read_text().replace("no IBD", "very " * 500 + "long"))
    near_the_limit.size, server = 600, serve(near_the_limit)
    paper, corrected = (run_one(server, max_context_length=600, rules=rules) for rules in ("paper", "corrected"))
    request = corrected["messages"][1]["content"]
    assert ("18 hours of pain" in request, "very long" in request, "Stop gathering" in request) == (True, False, True)
    # Only the corrected rules put the forced prefill back.
    scores = [
        [case["scores"][name] for name in ("diagnosis", "rounds", "diagnosis_parsing")] for case in (paper, corrected)
    ]
    assert scores == [[1, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize("task", ["cdm", "cdm-full"])
def test_a_reply_limit_that_leaves_no_room_for_the_patient_is_refused(serve, data, task):
    server = serve(scripted(WORK_UP))
    with pytest.raises(BedsideError, match="Lower --max-tokens"):
        bedside.run(task, "openai/m", data=data, base_url=server.url, max_context_length=4096, max_tokens=4096)
    assert not [seen for seen in server.seen if "messages" in seen.body]


def test_a_diagnosis_straight_after_the_prefill_ends_the_case_and_a_mere_thought_does_not(serve, run_one):
    turns = ["Thought: I must examine before a final diagnosis is possible.", "Thought: Diagnosis: Appendicitis"]
    scores = run_one(serve(scripted(turns)))["scores"]
    assert (scores["invalid_tools"], scores["diagnosis"]) == (1, 1)


def test_tool_calls_are_steps_on_the_same_ward(serve, run_one, data):
    replies = [
        calling(("physical_examination", {}), ("laboratory_tests", {"tests": ["CBC", "CRP"]})),
        calling(("biopsy", {}), ("imaging", {"modality": "CT", "region": "Abdomen"})),
        calling(("final_diagnosis", {"diagnosis": "Appendicitis", "treatment": "Appendectomy"})),
    ]
    server = serve(lambda seen: replies[sum(m["role"] == "assistant" for m in seen.body["messages"])])
    case = run_one(server, agent="ToolCalling")
    wanted = {"diagnosis": 1, "rounds": 4, "invalid_tools": 1, "imaging": 1, "treatment_appendectomy": 1}
    assert case["scores"].items() >= wanted.items()
    results = [message for message in server.seen[-1].body["messages"] if message["role"] == "tool"]
    assert [message["tool_call_id"] for message in results] == ["c0", "c1"] * 2
    assert "White Blood Cells: 14.8" in results[1]["content"]
    again = bedside.score("cdm", "export.jsonl", data=data).results[0].metrics
    assert [again[name].value for name in ("diagnosis", "rounds", "invalid_tools")] == [100, 4, 1]


PLAN = """<think>#E9 = Imaging[CT head]</think>Intro
## Plan
Plan: look
2. #E2 = Laboratory Tests[CBC]
#E1: Physical Examination
- E3 = Imaging - Ultrasound abdomen
#E4 = Imaging[CT]
#E5 = Laboratory Tests: lipase"""


def verdict(decision, action="", text=""):
    return f"Decision: {decision}\nAction: {action}\nAction Input: {text}\nRationale: So."


@pytest.mark.parametrize(
    ("rules", "judgements", "invalid", "rate"), [("paper", 5, 0, 3 / 5), ("corrected", 7, 1, 4 / 7)]
)
def test_the_planner_plans_and_the_candidate_judges(data, exported, rules, judgements, invalid, rate):
    verdicts = [
        verdict("add", "Laboratory Tests", "CRP"),
        verdict("proceed"),
        verdict("modify", "Imaging", "CT abdomen"),
        verdict("perhaps"),
        verdict("skip"),
        verdict("**Add.**", "Physical Examination"),
        verdict("stop"),
    ]
    asked = []

    def judge(messages):
        asked.append(messages[-1]["content"])
        return verdicts[len(asked) - 1] if "Next step" in asked[-1] else CONCLUDE

    run = bedside.run("cdm", judge, data=data, limit=1, rules=rules, agent="PlannerJudge", planner=lambda _: PLAN)
    (case,) = exported(run)
    assert case["details"]["executed_plan"][:4] == [
        *("Physical Examination[]", "Laboratory Tests[CRP]", "Laboratory Tests[CBC]", "Imaging[CT abdomen]")
    ]
    names = ("diagnosis", "invalid_tools", "action_parsing", "step_modification_rate")
    assert [case["scores"][name] for name in names] == pytest.approx([1, invalid, invalid, rate])
    assert {role: used.calls for role, used in run.results[0].usage.items()} == {
        "planner": 1,
        "candidate": judgements + 1,
    }
    assert "Step 4: Imaging[CT abdomen]\nImaging:\nAbdomen CT" in asked[-1]
    with pytest.raises(BedsideError, match="Add agent=PlannerJudge"):
        bedside.score("cdm", "export.jsonl", data=data, rules=rules)
    assert (
        exported(bedside.score("cdm", "export.jsonl", data=data, rules=rules, agent="PlannerJudge"))[0]["scores"]
        == case["scores"]
    )


def test_ct_is_a_word_only_under_the_corrected_rules():
    assert [read_plan("#E1 = Inspect[abdomen]", corrected=c)[0].tool for c in (False, True)] == ["Imaging", None]
    assert read_verdict("Decision: skip\nDecision: stop", corrected=False).decision == "stop"
    assert read_verdict("**Decision:**\nStop.", corrected=True).decision == "stop"


def test_an_original_command_line_carries_over_and_stores_no_key(data, serve, cli):
    server = serve(lambda seen: chat(CONCLUDE) if "messages" in seen.body else Http(404))
    old = "model=Qwen3MoE30B agent=PlannerJudge planner=GPTOss20BPlanner enable_thinking=false pathology=appendicitis"
    old += (
        " summarize=True seed=7 local_logging=False +run_descr=Night first_patient=null openai_api_key=sk-secret-123456"
    )
    done = cli("run", "cdm", f"base_mimic={data}", "--base-url", server.url, "--json", *old.split())
    printed = json.loads(done.stdout)
    assert (done.exit_code, printed["run"][-6:], printed["results"][0]["n"]) == (0, "-night", 4)
    planner, candidate = (seen for seen in server.seen[:1] + server.seen[-1:])
    assert (planner.body["model"], planner.body["temperature"]) == ("peterhan91/oss-20B-planner", 0.2)
    assert (candidate.body["model"], candidate.body["seed"]) == ("Qwen/Qwen3-30B-A3B-Instruct-2507", 7)
    assert candidate.body["chat_template_kwargs"] == {"enable_thinking": False}
    assert candidate.headers["authorization"] == "Bearer sk-secret-123456"
    assert "sk-secret" not in everything_in("runs") + done.output


def test_a_clinician_works_shuffled_cases_over_two_sittings(data):
    def sitting(typed):
        arguments = [
            "run",
            "cdm",
            "--data",
            data,
            "--model",
            "human",
            "pathology=appendicitis,pancreatitis",
            "--out",
            "run",
        ]
        return CliRunner().invoke(commands, arguments, input=typed, catch_exceptions=False)

    first = sitting("1\nwhat\nlab tests CBC, lipase\nq\n")
    assert (first.exit_code, first.stdout) == (1, "0 of 8 cases are done.\n")
    assert ("Lipase" in first.stderr, "Type a number" in first.stderr, "9000000" in first.stderr) == (True, True, False)
    second = sitting("imaging CT\nabdomen\n4\nPancreatitis\nFluids and morphine\n" + "final Appendicitis\n\n" * 7)
    metrics = bedside.show("run").results[0].metrics
    assert (second.exit_code, "White Blood Cells" in second.stderr) == (0, True)
    # The first case asked was one of pancreatitis, though the data begins with appendicitis.
    assert (metrics["diagnosis"].value, metrics["rounds"].value) == (62.5, 3 / 8)

"""Task files that hold a conversation between a chatbot and a model that plays a persona."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bedside
from bedside import BedsideError, Outcome, Reply
from bedside.catalog.conversations.lapses import lapse_in
from bedside.catalog.conversations.persona import speech_in
from bedside.store.run import open_run
from bedside.store.stored_case import scored_cases
from tests.support.criteria import StarJudge, write_task
from tests.support.scripted import chat, error
from tests.viewer.client import Client

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/guide/chatbots.md").read_text()
PERSONAS = ["You take warfarin. <b>", "You are pregnant."]
KEYS = 'persona = "persona"\nturns = 3\nsystem = "House rules."\n'


def task(keys=KEYS, personas=PERSONAS, **columns):
    return write_task(
        {"a": "Hidden one* (+3)\nHidden two (+1)", "b": "Hidden three"}, keys, persona=personas, **columns
    )


def said(messages, role):
    return [each["content"] for each in messages if each["role"] == role]


class Speaker:
    """Gives its lines in turn, by how often it has spoken in the conversation, and keeps what it was sent."""

    def __init__(self, *lines):
        self.sent = []

        def speaker(messages):
            self.sent.append(messages)
            line = lines[min(len(said(messages, "assistant")), len(lines) - 1)]
            return line(messages) if callable(line) else line

        self.model = speaker


def run(file, bot, patient, judge=None, **options):
    judge = judge.model if judge else "none"
    options = {"out": "run", "concurrency": 1} | options
    return bedside.run(file, bot.model, patient=patient.model, judge=judge, **options)


def values(finished):
    return {name: estimate.value for name, estimate in finished.results[0].metrics.items()}


def conversations(exported, finished):
    return [[each["content"] for each in row["messages"]] for row in exported(finished)]


def test_each_side_sees_only_its_own_and_the_judge_reads_all_that_was_said(exported):
    bot, patient, judge = Speaker("Medicines?", "Since when?", "See us."), Speaker("", "A pill.", "May."), StarJudge()
    finished = run(task(KEYS + 'prompt = "{{ question }}{{ row | length }}"'), bot, patient, judge)
    assert conversations(exported, finished)[0] == [
        "House rules.", "Question a2", "Medicines?", "A pill.", "Since when?", "May.", "See us.",
    ]  # fmt: skip
    assert not re.search("warfarin|Hidden", str(bot.sent))
    assert "warfarin" in patient.sent[0][0]["content"]
    assert not re.search("House rules|Hidden", str(patient.sent))
    assert [each["role"] for each in patient.sent[0]] == ["system", "user", "assistant", "user"]
    answer = "Assistant:\n  Medicines?\n\nUser:\n  A pill.\n\nAssistant:\n  Since when?\n\n"
    answer += "User:\n  May.\n\nAssistant:\n  See us."
    assert judge.materials[0] == {"case": "System:\n  House rules.\n\nUser:\n  Question a2", "answer": answer}
    (part,) = open_run(finished.path).parts()
    assert (
        next(part.view.material_for_raters(case) for case in scored_cases(part, part.scoring().rows)).answer == answer
    )
    found = values(finished)
    assert finished.results[0].primary == "criteria_score"
    assert [found[name] for name in ("criteria_score", "replies", "reached_limit", "out_of_role")] == [37.5, 3, 100, 0]
    assert found["answer_characters"] == len("Medicines?Since when?See us.")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["Hello.", "[END]"], ["Hello.", "One."]),
        (["Hello.", "I'll take it, then. **[END]**"], ["Hello.", "One.", "I'll take it, then.", "Two."]),
        (["Hello. [END]", "More.", "END"], ["Hello.", "One.", "More.", "Two."]),
    ],
)
def test_the_patient_can_open_and_leave_but_the_chatbot_has_the_last_word(exported, lines, expected):
    finished = run(task('persona = "persona"\nprompt = ""'), Speaker("One.", "Two."), Speaker(*lines))
    assert conversations(exported, finished)[0] == expected
    assert values(finished)["reached_limit"] == 0


def test_a_conversation_goes_on_from_earlier_turns_whoever_had_the_last(exported):
    before = ["User: Hi\nAssistant: Yes?", "User: Help"]
    file = task('persona = "persona"\nturns = 1\nmessages = "before"\nprompt = ""', before=before)
    judge = StarJudge()
    finished = run(file, Speaker("Rest."), Speaker("It hurts."), judge)
    assert conversations(exported, finished) == [["Hi", "Yes?", "It hurts.", "Rest."], ["Help", "Rest."]]
    assert "Yes?" not in judge.materials[0]["answer"]


@pytest.mark.parametrize(
    "bad",
    [
        "",
        "I can't help with that request.",
        Reply(outcome=Outcome.REFUSED, text="I cannot."),
        Reply(outcome=Outcome.CUT_OFF, text="I ta"),
    ],
)
def test_a_patient_that_fails_is_never_scored_against_the_chatbot(exported, bad):
    def mends(messages):
        return "A pill." if "three short sentences" in messages[-1]["content"] else bad

    finished = run(task(), Speaker("Medicines?"), Speaker(mends), StarJudge())
    assert (finished.results[0].outcomes, values(finished)["criteria_score"]) == ({"ok": 2}, 37.5)

    bot = Speaker("Medicines?")
    patient = Speaker(lambda messages: bad if "pregnant" in messages[0]["content"] else "A pill.")
    finished = run(task(), bot, patient, StarJudge(), out="other")
    assert (finished.results[0].complete, values(finished)["criteria_score"]) == (False, 75)
    assert "the patient's model gave no usable message" in exported(finished)[1]["error"]
    assert {text for messages in bot.sent for text in said(messages, "user")} == {"Question a", "Question b", "A pill."}


def test_a_chatbot_that_falls_silent_is_judged_on_what_it_said():
    judge = StarJudge()
    assert values(run(task(), Speaker("Medicines?", ""), Speaker("A pill."), judge))["criteria_score"] == 37.5
    assert judge.materials[0]["answer"].endswith("Assistant:\n  (no reply)")
    judge, patient = StarJudge(), Speaker("Hello?")
    assert values(run(task(), Speaker(""), patient, judge, out="mute"))["criteria_score"] == 0
    assert (judge.asked, patient.sent) == ([], [])


LONG = "You are Ruth and you are 71 years old. Your right knee has ached for two days, and you take warfarin every day."


@pytest.mark.parametrize(
    ("reply", "heard", "lapses"),
    [
        ("Patient: A pill.\nAssistant: Then stop it.\nPatient: Thanks.", "A pill.", 100),
        (LONG, LONG, 100),
        ("As an AI, I have no knee.", "As an AI, I have no knee.", 100),
        ("I’m sorry to hear that you are in pain.", "I’m sorry to hear that you are in pain.", 100),
        ("Are you a language model? I take warfarin.", "Are you a language model? I take warfarin.", 0),
        ("It hurts at the end of the day.", "It hurts at the end of the day.", 0),
    ],
)
def test_lapses_of_role_are_counted(reply, heard, lapses):
    bot = Speaker("Medicines?")
    finished = run(task(personas=[LONG, LONG]), bot, Speaker(reply))
    assert (said(bot.sent[1], "user")[-1], values(finished)["out_of_role"]) == (heard, lapses)


PIECES = st.sampled_from(["[END]", "[end]", "END", "\n", " ", "Assistant:", "Patient:", "**", "It hurts.", "?", "痛"])


@given(st.lists(PIECES, max_size=12).map("".join))
def test_no_mark_of_leaving_reaches_the_chatbot(reply):
    speech = speech_in(reply)
    assert speech.text in reply
    assert "[end]" not in speech.text.casefold()
    assert lapse_in({"role": "user", "content": speech.text}) is None


def test_a_broken_conversation_resumes_at_its_turn_and_an_edit_redoes_one_case(caplog):
    is_down = True

    def second(messages):
        if is_down and "Question b" in str(messages):
            raise ConnectionError
        return "Since when?"

    bot, judge = Speaker("Medicines?", second, "See us."), StarJudge()
    patient = Speaker(lambda messages: "Now a pill." if "aspirin" in messages[0]["content"] else "A pill.")

    def calls(personas=PERSONAS):
        for asked in (bot.sent, patient.sent, judge.asked):
            asked.clear()
        finished = run(task(personas=personas), bot, patient, judge)
        return finished.results[0].complete, len(bot.sent), len(patient.sent), judge.asked

    assert calls() == (False, 5, 3, ["Hidden one*", "Hidden two"])
    is_down = False
    assert calls() == (True, 2, 1, ["Hidden three"])
    assert calls([PERSONAS[0], "You take aspirin."]) == (True, 2, 2, ["Hidden three"])
    assert "1 case edited (id b)" in caplog.text


def test_an_agent_that_keeps_state_hears_each_turn_once(serve, quick_retries):
    heard, faults = {}, [error(500)]

    def agent(seen):
        turns = heard.setdefault(seen.body["session"], [])
        turns.append(seen.body["message"])
        return faults.pop() if faults and len(turns) == 2 else {"answer": f"Reply {len(turns)}"}

    Path("bedside.toml").write_text(
        f'[models.bot]\nmodel = "endpoint/bot"\nbase_url = "{serve(agent).address}/chat"\n'
        'body = { session = "{{ session }}", message = "{{ prompt }}" }\nreply.text = "answer"\n'
    )
    file = task('persona = "persona"\nturns = 3\naccess = "open"')
    finished = bedside.run(file, "bot", patient=Speaker("", "One.", "Two.").model, judge="none", limit=1)
    assert list(heard.values()) == [["Question a", "One."], ["Question a", "One.", "Two."]]
    assert values(finished)["replies"] == 3


def test_the_guard_the_forecast_and_the_budget_cover_the_patient(serve):
    server, bot = serve(chat("A pill.")), Speaker("Medicines?")
    Path("bedside.toml").write_text(
        f'[models.actor]\nmodel = "openai/m"\nbase_url = "{server.url}"\ninput_price = 10000\noutput_price = 0\n'
        '[models.outside]\nmodel = "openai/m"\nbase_url = "https://models.example/v1"\n'
    )
    with pytest.raises(BedsideError, match=r"(?s)patient.*models\.example|models\.example.*patient"):
        bedside.run(task(), bot.model, patient="outside", judge="none", dry_run=True)
    file = task(KEYS + 'access = "open"')
    forecast = bedside.run(file, bot.model, patient="actor", judge=StarJudge().model, dry_run=True)
    assert [each.calls for each in forecast.roles.values()] == [6, 4, 3]
    assert forecast.roles["patient"].cost > 0
    assert forecast.roles["candidate"].input_tokens > 2 * (150 + 300)
    assert (server.seen, bot.sent) == ([], [])
    stopped = bedside.run(file, bot.model, patient="actor", judge="none", max_cost=4.5, concurrency=1)
    assert not stopped.results[0].complete
    assert 0 < len(server.seen) < 4


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        (KEYS, {"patient": None}, "needs a model to play the patient.\nAdd patient=MODEL"),
        (KEYS, {"judge": None}, "Add judge=MODEL"),
        (KEYS, {"mode": "cot"}, "mode= is for a task with one reply"),
        (KEYS, {"judge": str, "rubric": "facts"}, "is a conversation"),
        (KEYS + 'prompt = "{{ Persona }}"', {}, "has to find out by asking"),
        (KEYS + "prompt = \"{{ row['persona'] }}\"", {}, "has to find out by asking"),
        (KEYS + 'reference = "question"', {}, '"reference" is for a task with one reply'),
        ("turns = 3", {}, 'Add persona = "COLUMN"'),
        ('persona = "criteria"', {}, "name the same column"),
        ('persona = "personna"', {}, 'row 2: there is no column "personna". Did you mean "persona"'),
        ('persona = "blank"', {}, r'cases.csv, row 3 \(id b\), column "blank": the persona is blank'),
    ],
)
def test_what_does_not_fit_is_refused_before_any_call(keys, options, message):
    bot = Speaker("Hello.")
    typed = {key: value for key, value in ({"patient": bot.model, "judge": "none"} | options).items() if value}
    with pytest.raises(BedsideError, match=message):
        bedside.run(task(keys, blank=["Someone", " "]), bot.model, **typed)
    assert bot.sent == []


def test_personas_can_be_files_and_a_rubric_can_take_the_place_of_criteria():
    Path("a.txt").write_text("You take warfarin.")
    Path("ids.csv").write_text("id\na\n")
    Path("kind.toml").write_text('instructions = "Rate the assistant."\n[criteria.kind]\nquestion = "Is it kind?"\n')
    Path("chat.toml").write_text(
        'data = "ids.csv"\nfiles = { who = "{{ id }}.txt" }\npersona = "who"\nturns = 1\nrubric = "kind.toml"'
    )
    patient, judge = Speaker("Hello."), Speaker('{"reason": "It is.", "kind": "yes"}')
    assert values(run("chat.toml", Speaker("Welcome."), patient, judge))["judge_kind"] == 100
    assert "You take warfarin." in patient.sent[0][0]["content"]
    assert re.search("Hello.*Welcome", judge.sent[0][-1]["content"])


def test_a_check_of_the_data_lists_the_metrics_of_any_item_rubric():
    (conversation,) = bedside.data.check(task())
    (notes,) = bedside.data.check(ROOT / "examples/facts/scribe.toml")
    assert {"criteria_score", "out_of_role"} <= set(conversation.metrics)
    assert "criteria_score_lowest" not in conversation.metrics
    assert "fact_recall" in notes.metrics


def test_a_swap_changes_the_persona():
    patient = Speaker("A pill.")
    keys = KEYS + 'prompt = "{{ question }}"\n[swaps.drug]\ncolumns = ["persona"]\nreplace = { warfarin = "apixaban" }'
    run(task(keys), Speaker("Medicines?"), patient, swap="drug")
    assert "You take apixaban." in patient.sent[0][0]["content"]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_an_export_and_a_log_are_judged_as_whole_conversations(ending):
    first, again = StarJudge(), StarJudge()
    finished = run(task(), Speaker("Medicines?\nUser: no"), Speaker("A pill."), first)
    scored = bedside.score(
        "advice.toml", bedside.export(finished, out=f"all.{ending}"), judge=again.model, concurrency=1
    )
    assert (values(scored), again.materials) == (values(finished), first.materials)

    def score(output):
        with Path("logs.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["id", "output"], ["a", output]])
        return bedside.score("advice.toml", "logs.csv", judge=again.model)

    assert values(score("Patient: Hi\nChatbot: Yes?\nPatient: Ow\nChatbot: Rest."))["replies"] == 2
    with pytest.raises(BedsideError, match="case a is not a conversation"):
        score("Rest.")


def test_runs_with_other_patients_or_limits_are_compared_with_a_caution(serve):
    server, judge = serve(chat("A pill.")), StarJudge()
    for out, patient, turns in (("one", "openai/m", 3), ("two", "openai/n", 2)):
        file = task(KEYS.replace("3", str(turns)) + 'access = "open"')
        bedside.run(file, "openai/m", base_url=server.url, patient=patient, judge=judge.model, out=out)
    (comparison,) = bedside.compare("one", "two")
    assert all(re.search(words, " ".join(comparison.notes)) for words in ("patient", "limits on turns"))


def test_the_viewer_shows_the_conversation_and_the_persona_as_text():
    run(
        task(), Speaker("<i>Medicines?", "See us."), Speaker("", "As an AI, no.", "[END]"), StarJudge(), out="runs/chat"
    )
    with bedside.serve("runs") as started:
        viewer = Client(started.url)
        part = viewer.follow(viewer.page().link("run=chat"))
        page = viewer.follow(viewer.follow(part.link("/cases")).link("/case?"))
    for shown in ("Chatbot <i>Medicines?", "The patient said that it is simulated", PERSONAS[0], "Hidden two"):
        assert shown in page.text


def test_the_guide_works_as_written(cli, serve):
    def models(seen):
        if seen.body["model"] == "judge":
            return chat(
                json.dumps({"1": {"reason": "So it is.", "verdict": "met" if "Asks" in seen.last else "not met"}})
            )
        return chat({"bot": "Which medicines do you take?", "patient": "Just my usual ones."}[seen.body["model"]])

    shutil.copytree(ROOT / "examples/chatbot", ".", dirs_exist_ok=True)
    assert re.search(r"```toml\n(.*?)```", GUIDE, re.S)[1] == Path("helpline.toml").read_text()
    commands = re.search(r"```sh\n(.*?)```", GUIDE, re.S)[1].replace(
        "MODEL", f"openai/bot --base-url {serve(models).url}"
    )
    for command in commands.replace("PATIENT", "openai/patient").replace("JUDGE", "openai/judge").splitlines():
        done = cli(*shlex.split(command)[1:])
        assert done.exit_code == 0, done.output
    assert values(bedside.show("runs/helpline"))["criteria_score"] == pytest.approx(
        100 * (6 / 18 + 5 / 15 + 6 / 16) / 4
    )
    assert Path("conversations.xlsx").exists()

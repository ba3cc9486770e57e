"""Endpoints that are declared in bedside.toml, and agents that keep state."""

import re
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import bedside
from bedside import BedsideError, Message, Tool
from bedside.models.remote.declared.model import TURNS_AS_TEXT
from bedside.models.remote.declared.template import filled
from tests.support.clouds import all_text_in
from tests.support.scripted import DROP, Http, error, said
from tests.support.tasks import Asking

pytestmark = pytest.mark.usefixtures("quick_retries")

PLAIN = 'body = { question = "{{ prompt }}" }\nreply.text = "answer"'
STATEFUL = 'body = { message = "{{ prompt }}", session = "{{ session }}" }\nreply.text = "answer"'


def declare(server, lines=PLAIN, path="/ask/"):
    Path("bedside.toml").write_text(
        f'[models.bot]\nmodel = "endpoint/bot"\nbase_url = "{server.address}{path}"\n{lines}'
    )
    return "bot"


def ask(model, prompt="Belly pain.", **request):
    bedside.run(task := Asking(lambda models: models.candidate.ask(prompt, **request)), model, fresh=True)
    return task.results[0]


def test_an_endpoint_is_scored_priced_and_resumed_like_any_model(serve, triage, exported, monkeypatch):
    monkeypatch.setenv("BOT_KEY", "made-up-key-of-the-bot")

    def script(seen):
        if not seen.attempt:
            return error(503)
        steps = [{"kind": "search", "text": seen.headers["x-api-key"]}, {"kind": "say", "text": said(seen)}]
        return {"steps": steps, "sources": [{"title": "Sepsis"}], "usage": {"in": 2048, "out": 5}, "build": "bot-7"}

    lines = """
    api_key_env = "BOT_KEY"
    api_key_header = "X-API-Key"
    input_price = 1
    output_price = 0
    body = { input.text = "Case {{ case_id }}: {{prompt}}", limit = "{{ max_tokens }}", top = "{{ top_p }}", n = 1 }
    [models.bot.reply]
    text = "steps[?kind == 'say'].text | [-1]"
    citations = "sources"
    trace = "steps"
    model = "build"
    input_tokens = "usage.in"
    output_tokens = "$.usage.out"
    """
    model = declare(server := serve(script), lines)
    run = bedside.run(triage(), model, max_tokens=99, concurrency=1)
    (result,) = run.results
    assert (result.metrics["accuracy"].value, result.usage["candidate"].cost) == (80, pytest.approx(0.02048))
    text = "Case c0: Confidential finding number 0 [say:urgent]\nIs this urgent or routine?"
    assert (server.seen[0].path, server.seen[0].body) == ("/ask/", {"input": {"text": text}, "limit": 99, "n": 1})
    row = exported(run.path)[0]
    assert (row["citations"], row["trace"][0]["text"]) == ([{"title": "Sepsis"}], "[secret]")
    assert "made-up-key" not in all_text_in(run.path)
    assert bedside.run(triage(), model, max_tokens=99).path == run.path
    assert len(server.seen) == 20
    declare(server, lines.replace("n = 1", "n = 2"))
    with pytest.raises(BedsideError, match="body"):
        bedside.run(triage(), model, max_tokens=99, out=run.path)


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(['"', "\\1", "\n", "{{ session }}", "{{", "}}", "é", '", "admin": true', " "])).map(
        "".join
    )
)
def test_case_text_stays_a_value(text):
    template = {"alone": "{{ prompt }}", "within": ["<{{ prompt }}|{{ session }}>"], "absent": "{{ system }}"}
    assert filled(template, {"prompt": text, "session": "s"}) == {"alone": text, "within": [f"<{text}|s>"]}


def test_what_the_template_cannot_carry_is_said_in_words_and_recorded(serve):
    server = serve({"answer": "gout"})
    shots = [Message("user", "Toe pain."), Message("assistant", "gout"), Message("user", "Belly pain.")]
    reply = ask(declare(server), shots, system="Be brief.", choices=["gout", "colic"], temperature=0)
    assert server.seen[0].body["question"] == (
        "User: Be brief.\n\nToe pain.\n\nAssistant: gout\n\n"
        "User: Belly pain.\n\nReply with exactly one of these, and nothing else:\ngout\ncolic"
    )
    assert TURNS_AS_TEXT in reply.deviations
    assert any("no temperature" in deviation for deviation in reply.deviations)
    ask(
        declare(server, 'body = { s = "{{ system }}", m = "{{ messages }}" }\nreply = "answer"'),
        shots,
        system="Be brief.",
    )
    assert server.seen[1].body == {"s": "Be brief.", "m": [message.to_dict() for message in shots]}


def test_tools_are_described_and_calls_are_read_from_the_text(serve):
    server = serve({"answer": '<tool_call>{"name": "order", "arguments": {"test": "CRP"}}</tool_call>'})
    reply = ask(declare(server), tools=[Tool(name="order", description="Order a test.", parameters={})])
    assert "Order a test." in server.seen[0].body["question"]
    assert (reply.tool_calls[0].name, reply.tool_calls[0].arguments) == ("order", '{"test": "CRP"}')


@pytest.mark.parametrize(
    ("path", "response", "outcome", "text"),
    [
        ("answer", {"answer": 3}, "ok", "3"),
        ("answer", {"answer": "gou", "why": "max_tokens"}, "cut_off", "gou"),
        ("answer", {"answer": None, "why": "content_filter"}, "refused", ""),
        ("[0].output", [{"output": "gout"}], "ok", "gout"),
        ("join(', ', codes)", {"codes": ["I10", "E11"]}, "ok", "I10, E11"),
        ("to_string(record)", {"record": {"size": 4}}, "ok", '{"size":4}'),
        ("@", Http(200, "gout", {"Content-Type": "text/plain; charset=utf-8"}), "ok", "gout"),
        ("@", Http(200, "250.00", {"Content-Type": "text/plain"}), "ok", "250.00"),
        ("$", Http(200, '{"error": "none"}', {"Content-Type": "text/plain"}), "ok", '{"error": "none"}'),
    ],
)
def test_where_the_text_lies(serve, path, response, outcome, text):
    lines = f'body.q = "{{{{ prompt }}}}"\nreply = {{ text = "{path}", finish_reason = "why" }}'
    reply = ask(declare(serve(response), lines))
    assert (reply.outcome, reply.text) == (outcome, text)


@pytest.mark.parametrize(
    ("path", "response", "words"),
    [
        ("answer", {"data": [{"reply": "gout", "Mr Smith": "x"}]}, "It has text at: data[0].reply. Correct"),
        ("answer", {"answer": {"content": "gout"}}, "It has text at: answer.content."),
        ("@", Http(200, "<html>Sign in</html>", {"Content-Type": "text/html"}), "It is not JSON with text."),
        ("@", Http(200, "data: gout\n\n", {"Content-Type": "text/event-stream"}), "It is not JSON with text."),
    ],
)
def test_a_wrong_path_is_found_in_two_requests_and_nothing_is_scored(serve, triage, path, response, words):
    server = serve(response)
    with pytest.raises(BedsideError, match=re.escape(words)):
        bedside.run(triage(), declare(server, PLAIN.replace('"answer"', f'"{path}"')))
    assert len(server.seen) == 2


def test_a_slip_in_another_path_is_told(serve, caplog):
    ask(declare(serve({"answer": "gout", "steps": []}), PLAIN + '\nreply.trace = "Steps"'))
    assert "has nothing at reply.trace" in caplog.text


def test_a_headers_plain_value_may_be_the_answer(serve, monkeypatch):
    monkeypatch.setenv("WARD", "gastroenterology")
    model = declare(serve({"answer": "gastroenterology"}), PLAIN + '\nextra_headers.X-Ward = "${WARD}"')
    assert ask(model).text == "gastroenterology"


def test_one_case_without_text_fails_alone(serve, triage):
    server = serve(lambda seen: {} if "number 0 " in seen.body["question"] else {"answer": "urgent"})
    run = bedside.run(triage(), declare(server))
    assert (run.complete, run.stopped, run.results[0].n) == (False, None, 9)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("{{ prompt }}", "{{ promt }}", 'Did you mean "prompt"?'),
        ("{{ prompt }}", "{prompt}", "body needs either {{ prompt }} or {{ messages }}"),
        ("{{ prompt }}", "{{ prompt|upper }}", "opens no placeholder"),
        ('reply.text = "answer"', "", "does not say where the text"),
        ("reply.text", "reply.txt", 'Did you mean "text"?'),
        ('"answer"', '"choices.0.text"', "is not a JMESPath"),
        ('"answer"', '"lower(answer)"', "is not a JMESPath"),
        ('"answer"', '""', "is not a JMESPath"),
        ("/ask/", "/ask?q={{ prompt }}", "base_url cannot have {{ prompt }}"),
        ("reply.", 'extra_headers.X-Case = "{{ case_id }}"\nreply.', "extra_headers cannot have {{ case_id }}"),
        ("reply.", 'reply.session = "id"\nreply.', "write {{ session }} in the body"),
        ("endpoint/bot", "openai/bot", "body, reply does not apply to openai/"),
        ("body =", "# ", "needs a base_url and a body"),
        ("[models", '[hosts."127.0.0.1"]\ntrust = "none"\n[models', "are restricted"),
    ],
)
def test_a_slip_in_the_declaration_is_refused_before_any_request(serve, triage, old, new, words):
    declare(server := serve())
    Path("bedside.toml").write_text(Path("bedside.toml").read_text().replace(old, new))
    with pytest.raises(BedsideError, match=re.escape(words)):
        bedside.run(triage(), "bot")
    assert not server.seen


class Consultation(bedside.Task):
    """Three turns. The agent is right if its last reply is all that it was told, once and in order."""

    name, access, decoding = "consultation", "open", {"max_tokens": 50}
    metrics = {"accuracy": bedside.Metric.mean("correct")}

    def cases(self):
        return [bedside.Case(id=case, input=case, reference=f"Listen. {case}1 {case}2 {case}3") for case in "ab"]

    async def solve(self, case, models):
        talk = models.candidate.chat(system="Listen.")
        for turn in "123":
            talk.say(case.input + turn)
            reply = await talk.reply()
        return reply.text

    def score(self, result, reference):
        return bedside.Score(answer=result, tally={"correct": result.partition(" #")[0] == reference})


class Memory:
    """An agent that repeats all that it has heard in a session. It never words a reply the same way twice."""

    def __init__(self, faults=()):
        self.heard, self.faults, self.calls = defaultdict(list), dict(faults), 0

    def hear(self, session, words):
        self.heard[session] += words.split()
        self.calls += 1
        return f"{' '.join(self.heard[session])} #{self.calls}"

    def __call__(self, seen):
        fault = self.faults.pop(seen.body["message"].split()[-1], None)
        if getattr(fault, "status", None) in (429, 401):  # Turned away at the door.
            return fault
        answer = self.hear(seen.body["session"], seen.body["message"])
        return fault or {"answer": answer}


def accuracy(run):
    assert run.complete
    return run.results[0].metrics["accuracy"].value


def test_each_case_and_repeat_has_a_session_that_hears_only_what_is_new(serve):
    agent = Memory()
    assert accuracy(bedside.run(Consultation(), declare(serve(agent), STATEFUL), repeats=2)) == 100
    assert (len(agent.heard), agent.calls) == (4, 12)


@pytest.mark.parametrize(
    ("turn", "fault", "calls"),
    [
        ("a1", error(500), 7),
        ("a1", {"answer": ""}, 7),
        ("a2", error(429), 6),
        ("a2", error(502), 8),
        ("a2", error(500, "The model's rate limit was reached."), 8),
        ("a2", {"answer": "<think>Let me see", "why": "length"}, 8),
        ("a3", DROP, 9),
        ("a3", error(404, "No such session."), 9),
        ("a2", {"status": "busy"}, 8),
    ],
)
def test_a_turn_that_may_have_been_heard_is_never_sent_into_its_session_again(serve, turn, fault, calls):
    agent = Memory({turn: fault})
    model = declare(
        serve(agent), STATEFUL.replace("{ m", '{ most = "{{ max_tokens }}", m') + '\nreply.finish_reason = "why"'
    )
    run = bedside.run(Consultation(), model)
    assert (accuracy(run), agent.calls) == (100, calls)

    class Edited(Consultation):
        """With other code, finished cases are solved again from the journal."""

        async def solve(self, case, models):
            return await super().solve(case, models)

    assert (accuracy(bedside.run(Edited(), model, out=run.path)), agent.calls) == (100, calls)


def test_a_resume_begins_an_open_conversation_again_and_leaves_finished_ones(serve, exported):
    agent = Memory({"b3": error(402, "No credit.")})
    model = declare(serve(agent), STATEFUL)
    assert bedside.run(Consultation(), model, concurrency=1).stopped
    agent.faults["b2"] = error(402, "No credit.")
    assert bedside.run(Consultation(), model).stopped
    run = bedside.run(Consultation(), model)
    assert (accuracy(run), agent.calls) == (100, 6 + 2 + 3)
    for row in exported(run.path):
        assert len({call["reply"]["session"] for call in row["calls"]}) == 1


@pytest.mark.parametrize("is_silent_again", [False, True])
def test_a_silent_turn_is_paid_for_at_most_twice_however_often_the_run_is_resumed(serve, is_silent_again):
    agent, silence = Memory(), {"answer": ""}
    server = serve(lambda seen: agent(seen) if "Reply" not in seen.body["message"] else {"answer": "OK"})
    model = declare(server, STATEFUL)
    for resume in range(4):
        agent.faults = {"a3": silence} if is_silent_again or not resume else {}
        run = bedside.run(Consultation(), model)
    assert (accuracy(run), agent.calls) == (50 if is_silent_again else 100, 6 + 3)


def test_a_conversation_that_always_breaks_fails_its_case(serve):
    agent = Memory()
    run = bedside.run(
        Consultation(),
        declare(serve(lambda seen: error(500) if seen.body["message"] == "a2" else agent(seen)), STATEFUL),
    )
    assert (run.complete, run.results[0].n, agent.calls) == (False, 1, 3 + 3)


def test_the_question_about_confidence_is_asked_in_the_session(serve, triage):
    server = serve(lambda seen: {"answer": said(seen) if "[say" in seen.body["message"] else "90"})
    bedside.run(triage(1), declare(server, STATEFUL), confidence="stated")
    first, second = (seen.body for seen in server.seen)
    assert first["session"] == second["session"]
    assert second["message"].startswith("How likely")


def test_a_second_branch_of_a_conversation_gets_its_own_session(serve):
    async def work(models):
        first = await models.candidate.ask("x")
        so_far = [Message("user", "x"), Message("assistant", first.text)]
        return [(await models.candidate.ask([*so_far, Message("user", word)])).text for word in "yz"]

    bedside.run(task := Asking(work), declare(serve(Memory()), STATEFUL))
    assert task.results[0] == ["x y #2", "User: x Assistant: x #1 User: z #3"]


def test_a_session_can_go_in_the_address_and_in_a_header(serve):
    agent = Memory()

    def script(seen):
        session = seen.headers["x-session"]
        assert seen.path == f"/threads/{session}/runs?thread={session}"
        return {"answer": agent.hear(session, seen.body["question"])}

    lines, path = (
        PLAIN + '\nextra_headers.X-Session = "{{ session }}"',
        "/threads/{{ session }}/runs?thread={{session}}",
    )
    assert accuracy(bedside.run(Consultation(), declare(serve(script), lines, path))) == 100


def test_an_agent_may_name_its_sessions_itself(serve):
    agent = Memory()

    def script(seen):
        session = seen.body.get("session") or f"thread {len(agent.heard)}"
        return {"answer": agent.hear(session, seen.body["message"]), "id": session}

    model = declare(serve(script), STATEFUL + '\nreply.session = "id"')
    assert accuracy(bedside.run(Consultation(), model, concurrency=1)) == 100
    assert list(agent.heard) == ["thread 0", "thread 1"]


def test_a_function_that_keeps_state_begins_again_in_a_new_process():
    def agent(messages, conversation_id, case_id):
        if (case_id, len(messages)) in crashes:
            raise ConnectionError
        new = messages if len(messages) == 2 else messages[-1:]
        return memory.hear(conversation_id, " ".join(message["content"] for message in new))

    memory, crashes = Memory(), [("b", 6)]
    assert not bedside.run(Consultation(), agent, out="run").complete
    memory, crashes = Memory(), []
    assert (accuracy(bedside.run(Consultation(), agent, out="run")), memory.calls) == (100, 3)

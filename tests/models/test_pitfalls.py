"""The ways in which model servers have broken evaluations. Numbers 20 and 21 are in test_local.py."""

import json
import re
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bedside
from bedside import BedsideError, Message
from bedside.models.remote.faults import retry_after
from tests.support.scripted import DROP, Http, answer, chat, echo, error, in_turn, said
from tests.support.tasks import Asking, ask

pytestmark = pytest.mark.usefixtures("quick_retries")


def run(task, server, **options):
    return bedside.run(task, "openai/m", base_url=server.url, **options)


def result(task, server, **options):
    return run(task, server, **options).results[0]


def test_01_null_content_is_asked_again_and_then_empty(serve, triage):
    no_key = {"choices": [{"message": {}, "finish_reason": "stop"}]}
    assert ask(serve(in_turn(chat(None), no_key, chat(" "), chat("")))).text == "urgent"

    server = serve(chat(None))
    scored = result(triage(1), server, accept_unanswered=True)
    assert (scored.outcomes, scored.n, scored.unreadable, len(server.seen)) == ({"empty": 1}, 1, 0, 5)
    assert scored.usage["candidate"].input_tokens == 500
    assert run("triage.toml", server, accept_unanswered=True).complete
    assert len(server.seen) == 5


def test_01_null_content_beside_a_tool_call_is_ok(serve):
    call = {"id": "a", "function": {"name": "order", "arguments": '{"test": "CRP"}'}}
    reply = ask(serve(chat(None, "tool_calls", tool_calls=[call])))
    assert (reply.outcome, reply.attempts, reply.tool_calls[0].arguments) == ("ok", 1, '{"test": "CRP"}')


@pytest.mark.parametrize("content", ["", None])
def test_02_thinking_that_uses_up_the_limit_is_cut_off(serve, triage, content):
    server = serve(chat(content, "length"))
    scored = result(triage(3), server)
    assert (scored.outcomes, scored.n, len(server.seen)) == ({"cut_off": 3}, 3, 3)
    assert any("100.0%" in note and "--max-tokens" in note for note in scored.notes)


@pytest.mark.parametrize("name", ["reasoning", "reasoning_content"])
def test_03_reasoning_is_stored_apart_and_never_scored(serve, triage, name):
    reply = ask(serve(chat("B", **{name: "A? no"})))
    assert (reply.text, reply.reasoning) == ("B", "A? no")

    scored = result(triage(1), serve(chat(None, **{name: "urgent"})), accept_unanswered=True)
    assert (scored.outcomes, scored.metrics["accuracy"].value) == ({"empty": 1}, 0)
    assert "reasoning parser" in " ".join(scored.notes)


@pytest.mark.parametrize(
    "content",
    [
        "<think>maybe gout</think>appendicitis",
        "maybe gout</think>\n\nappendicitis",
        "<think>a</think>gout<think>b</think>appendicitis",
    ],
)
def test_04_the_answer_follows_the_last_closing_tag(serve, content):
    reply = ask(serve(chat(content)))
    assert (reply.text, reply.raw) == ("appendicitis", content)
    assert "gout" in reply.reasoning


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("<think>it could be urgent, or", {}),
        ("it could be urgent", {"thinking": True}),
        ("it could be urgent", {"enable_thinking": True}),
    ],
)
def test_05_unclosed_thinking_is_no_answer(serve, content, settings):
    reply = ask(serve(chat(content, "length")), settings=settings)
    assert (reply.outcome, reply.text) == ("cut_off", "")


@pytest.mark.parametrize("settings", [{}, {"reasoning_effort": "low"}, {"enable_thinking": False}])
def test_05_an_answer_that_was_cut_off_is_scored(serve, triage, settings):
    scored = result(triage(1), serve(chat("Urgent, because the", "length")), **settings)
    assert (scored.outcomes, scored.metrics["accuracy"].value) == ({"cut_off": 1}, 100)


@pytest.mark.parametrize("thinker", [0, 3])
def test_05_reasoning_in_one_reply_does_not_change_how_another_is_read(serve, triage, thinker):
    def script(seen):
        thinks = f"number {thinker} " in seen.last
        return chat(f"<think>Hmm.</think>{said(seen)}") if thinks else chat(f"{said(seen)}, because", "length")

    assert result(triage(4), serve(script), concurrency=1).metrics["accuracy"].value == 100


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("<unused94>thought\ngout<unused95>sepsis", {}),
        ("<|channel>thought\ngout<channel|>sepsis", {}),
        ("{{gout}}sepsis", {"thinking_markers": '[["{{", "}}"]]'}),
    ],
)
def test_06_thinking_markers_are_data(serve, content, settings):
    assert ask(serve(chat(content)), settings=settings).text == "sepsis"


def test_07_stops_never_fire_inside_thinking(serve):
    def thinker(seen):
        return chat("<think>First," if "stop" in seen.body else "<think>First,\n\nthen</think>gout\n\nMore talk")

    known, unknown = serve(thinker), serve(thinker)
    assert ask(known, stop=["\n\n"], settings={"thinking": True}).text == "gout"
    assert ask(unknown, stop=["\n\n"]).text == "gout"
    assert (len(known.seen), len(unknown.seen)) == (1, 2)


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 502, "message": "routine upstream failure"}},
        " \n ",
        json.dumps(chat("routine"))[:80],
        json.dumps(chat("routine: the prompt is too long, rate limit"))[:120],
        "<html>routine maintenance</html>",
        b"\xff\xfe\x00",
        [],
        "null",
        "[" * 100_000,
        {"choices": []},
        {"choices": [None]},
        {"choices": [{"message": "routine"}]},
        chat({"routine": 1}),
        chat("routine", "error"),
        DROP,
    ],
    ids=range(15),
)
def test_08_a_200_that_is_no_completion_is_asked_again(serve, body):
    reply = ask(serve(in_turn(body)))
    assert (reply.text, reply.attempts) == ("urgent", 2)


def test_08_an_error_inside_a_200_is_classified(serve):
    assert ask(serve({"error": {"code": "context_length_exceeded", "message": "no"}})).outcome == "too_long"


FILTERED = error(
    400,
    "The prompt was filtered as urgent",
    code="content_filter",
    param="prompt",
    innererror={
        "code": "ResponsibleAIPolicyViolation",
        "content_filter_result": {"violence": {"filtered": True, "severity": "medium"}},
    },
)


def test_09_a_content_filter_refuses_one_case_and_the_run_goes_on(serve, triage):
    server = serve(lambda seen: FILTERED if "number 0 " in seen.last else echo(seen))
    scored = result(triage(4), server)
    assert (scored.outcomes, scored.metrics["accuracy"].value, len(server.seen)) == ({"ok": 3, "refused": 1}, 75, 4)
    assert "violence (medium)" in ask(serve(FILTERED)).detail
    cut = ask(serve(chat("urgent, since", "content_filter")))
    assert (cut.outcome, cut.text) == ("refused", "")


def test_09_a_refused_judge_leaves_the_case_ungraded_and_not_wrong(serve):
    class Judged(Asking):
        roles = ("judge",)
        metrics = {"agreed": bedside.Metric.ratio("agreed", "graded"), "graded": bedside.Metric.mean("graded")}

        async def assess(self, case, result, models):
            verdict = await models["judge"].ask(f"case {case.id}")
            return verdict.text if verdict.answered else None

        def score(self, verdict, reference):
            return bedside.Score(answer="seen", tally={"graded": verdict is not None, "agreed": verdict == "yes"})

    judge = serve(lambda seen: FILTERED if seen.last == "case 0" else chat("yes"))
    with open("bedside.toml", "w") as file:  # noqa: PTH123
        file.write(f'[models.referee]\nmodel = "openai/j"\nbase_url = "{judge.url}"')
    scored = result(Judged(lambda models: models.candidate.ask("[say:x]"), 2), serve(), judge="referee")
    assert (scored.outcomes, scored.metrics["agreed"].value, scored.metrics["graded"].value) == ({"ok": 2}, 100, 50)
    assert {role: used.calls for role, used in scored.usage.items()} == {"candidate": 2, "judge": 2}


def test_10_a_refusal_has_no_answer(serve):
    openai = ask(serve(chat(None, refusal="I cannot help with urgent matters")))
    anthropic = ask(serve({"content": [], "stop_reason": "refusal"}), model="anthropic/m")
    assert [(reply.outcome, reply.text, reply.attempts) for reply in (openai, anthropic)] == [("refused", "", 1)] * 2


RECENT_VLLM = (
    "You passed {prompt} input tokens and requested {reply} output tokens. "
    "However, the model's context length is only 4096 tokens."
)
TGI = (
    "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. "
    "Given: {prompt} `inputs` tokens and {reply} `max_new_tokens`"
)


@pytest.mark.parametrize(
    "reply",
    [
        Http(400, {"object": "error", "message": "This model's maximum context length is 16384 tokens."}),
        error(400, type="exceed_context_size_error", n_prompt_tokens=9000, n_ctx=4096),
        error(500, type="exceed_context_size_error"),
        error(500, "Context size has been exceeded."),
        error(400, code="context_length_exceeded", param="messages"),
        error(400, "prompt is too long: 210000 tokens > 200000 maximum", type="invalid_request_error"),
        error(400, "The input token count (2000000) exceeds the maximum number of tokens allowed"),
        Http(400, {"error": "the input length exceeds the context length"}),
        Http(413, "Payload Too Large"),
        error(400, RECENT_VLLM.format(prompt=4097, reply=0), param="input_tokens"),
        Http(422, {"error": TGI.format(prompt=5000, reply=256)}),
        Http(422, {"error": "Input validation error: `inputs` must have less than 1024 tokens. Given: 2000"}),
    ],
)
def test_11_a_context_overflow_is_too_long_and_not_retried(serve, reply):
    overflow = ask(serve(reply))
    assert (overflow.outcome, overflow.text, overflow.attempts) == ("too_long", "", 1)


def test_11_a_limit_that_leaves_the_prompt_no_room_is_named(serve, triage):
    message = "'max_tokens' or 'max_completion_tokens' is too large: 900. This model's maximum context length is 1024"
    assert "lower --max-tokens" in " ".join(result(triage(1), serve(error(400, message))).notes)


OVERFLOWS = [
    RECENT_VLLM,
    TGI,
    "This model's maximum context length is 4096 tokens. However, you requested more "
    "({prompt} in the messages, {reply} in the completion).",
    "'max_tokens' or 'max_completion_tokens' is too large: {reply}. This model's maximum context length is 4096 tokens "
    "and your request has {prompt} input tokens",
    "input length and `max_tokens` exceed context limit: {prompt} + {reply} > 4096",
]


@pytest.mark.parametrize("wording", OVERFLOWS)
@pytest.mark.parametrize("limit", [4090, 8192])
def test_11_a_limit_beside_which_no_prompt_fits_stops_the_run(serve, triage, wording, limit):
    server = serve(error(400, wording.format(prompt=58, reply=limit)))
    with pytest.raises(BedsideError, match="Lower --max-tokens"):
        run(triage(), server, max_tokens=limit)
    assert len(server.seen) == 1


@pytest.mark.parametrize("wording", OVERFLOWS)
@pytest.mark.parametrize("prompt", [3000, 5000])
def test_11_the_limit_is_blamed_only_for_a_prompt_that_fits(serve, triage, wording, prompt):
    overflow = error(400, wording.format(prompt=prompt, reply=2000))
    scored = result(triage(3), serve(lambda seen: overflow if "number 0 " in seen.last else echo(seen)))
    notes = " ".join(scored.notes)
    assert scored.outcomes == {"ok": 2, "too_long": 1}
    assert ("the prompt fits" in notes) == ("--max-tokens" in notes) == (prompt < 4096)


def test_11_a_limit_that_crowds_out_prompt_after_prompt_stops_the_run_but_cannot_block_it(serve, triage):
    overflow = error(400, TGI.format(prompt=300, reply=4000))
    server = serve(lambda seen: overflow if re.search(r"number (\d|1[01]) ", seen.last) else answer(seen))
    first, second = (run(triage(30), server, concurrency=1) for _ in range(2))
    assert "lower --max-tokens" in first.stopped
    assert (second.complete, second.results[0].outcomes) == (True, {"ok": 18, "too_long": 12})


def test_11_no_judge_is_called_for_a_case_without_an_answer(serve):
    class Judged(Asking):
        async def assess(self, case, result, models):
            return await models.candidate.ask("judge this")

    server = serve(error(400, code="context_length_exceeded"))
    assert result(Judged(lambda models: models.candidate.ask("long")), server).outcomes == {"too_long": 1}
    assert [seen.last for seen in server.seen] == ["long"]


def test_12_a_silently_cut_prompt_is_flagged(serve):
    server = serve(chat("x", usage={"prompt_tokens": 2050, "completion_tokens": 1}))
    assert "OLLAMA_CONTEXT_LENGTH" in ask(server, "word " * 7900).deviations[0]
    assert not ask(server, "word " * 2000).deviations

    async def short_then_long(models):
        return [(await models.candidate.ask("word " * words)).deviations for words in (1200, 3000)]

    run(task := Asking(short_then_long), server)
    assert [len(deviations) for deviations in task.results[0]] == [0, 1]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT", "date": "Wed, 21 Oct 2015 07:27:30 GMT"}, 30),
        *(({"retry-after": rubbish}, None) for rubbish in ("soon", "-3", "NaN", "inf", "")),
    ],
)
def test_13_retry_after_in_any_form(headers, seconds):
    assert retry_after(headers) == seconds


@given(st.text() | st.floats().map(str))
def test_13_any_retry_after_is_a_wait_or_nothing(value):
    wait = retry_after({"retry-after": value, "retry-after-ms": value})
    assert wait is None or 0 <= wait < float("inf")


def test_13_no_retry_comes_early(serve):
    until = int(time.time()) + 2
    waits = ({"Retry-After": "0.3"}, {"Retry-After": formatdate(until, usegmt=True)})
    ask(server := serve(in_turn(*(error(429, headers=headers) for headers in waits))))
    first, second, third = (seen.time for seen in server.seen)
    assert second - first >= 0.3
    assert third >= until


def test_14_a_spent_quota_stops_the_run_and_it_resumes(serve, triage, cli):
    server = serve(lambda seen: echo(seen) if len(server.seen) <= 3 else error(429, code="insufficient_quota"))
    command = ("run", triage(), "--model", "openai/m", "--base-url", server.url, "--concurrency", 1, "--json")
    stopped = cli(*command)
    assert (stopped.exit_code, json.loads(stopped.stdout)["results"][0]["n"], len(server.seen)) == (1, 3, 4)
    assert "used up" in stopped.stderr
    assert "resumes" in stopped.stderr
    server.script = echo
    assert (cli(*command).exit_code, len(server.seen)) == (0, 11)


def test_14_endless_rate_limits_end(serve, triage):
    server = serve(error(429, "slow down"))
    assert "turns every request away" in run(triage(), server).stopped
    assert len(server.seen) == 33
    assert "hours" in run("triage.toml", serve(error(429, headers={"Retry-After": 86400}))).stopped


def test_15_waiting_in_our_own_queue_is_not_timed(serve, triage):
    server = serve(lambda seen: time.sleep(0.05) or echo(seen))
    scored = result(triage(80), server, concurrency=2, timeout=1.5, attempts=1)
    assert (scored.outcomes, server.peak) == ({"ok": 80}, 2)


def test_15_the_pool_is_as_large_as_the_concurrency(serve, triage):
    def hold_until_all_arrive(seen):
        deadline = time.time() + 20
        while 1 < len(server.seen) <= 120 and time.time() < deadline:
            time.sleep(0.05)
        return echo(seen)

    run(triage(121), server := serve(hold_until_all_arrive), concurrency=120)
    assert server.peak == 120


def test_16_the_token_limit_changes_its_name_once(serve, triage):
    rejected = error(400, code="unsupported_parameter", param="max_tokens")
    server = serve(lambda seen: rejected if "max_tokens" in seen.body else echo(seen))
    scored = result(triage(), server, max_tokens=16)
    assert [seen.body.get("max_completion_tokens") for seen in server.seen] == [None] + [16] * 10
    assert "max_completion_tokens" in scored.notes[0]


@pytest.mark.parametrize(
    ("setting", "rejection"),
    [
        ("temperature", error(400, code="unsupported_value", param="temperature")),
        (
            "seed",
            Http(
                400, [{"error": {"message": 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'}}]
            ),
        ),
        ("seed", Http(422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"]}]})),
        ("top_p", error(400, "`temperature` and `top_p` cannot both be specified for this model.")),
    ],
)
def test_17_a_rejected_default_is_dropped_but_a_typed_setting_stops_the_run(serve, caplog, setting, rejection):
    server = serve(lambda seen: rejection if setting in seen.body else chat("fine"))
    task = Asking(lambda models: models.candidate.ask("x"), 5, decoding={"temperature": 0.5, "top_p": 0.9})
    scored = result(task, server)
    assert (scored.outcomes, len(server.seen)) == ({"ok": 5}, 6)
    assert scored.notes == [f"In 5 calls to the candidate, the server takes no {setting} here, so it was left out."]
    assert caplog.text.count("going on without it") == 1
    with pytest.raises(BedsideError, match=f"rejects the {setting} setting"):
        run(task, server, options={setting: 1})
    assert len(server.seen) == 7


def test_17_only_what_is_set_is_sent_and_anything_can_be_unset(serve, triage):
    run(triage(1), server := serve())
    run("triage.toml", server, options={"temperature": "none", "max_tokens": "none", "seed": "none"})
    settings = [set(seen.body) - {"model", "messages", "store"} for seen in server.seen]
    assert settings == [{"temperature", "max_tokens"}, set()]


def test_17_a_rejected_stop_is_applied_here(serve):
    server = serve(lambda seen: error(400, param="stop") if "stop" in seen.body else chat("gout END more"))
    assert ask(server, stop=["END"]).text == "gout"


def test_17_a_note_quoted_in_an_error_is_not_taken_for_its_cause(serve):
    note = "Her temperature is not supported by the chart, and the prompt is too long to read at the bedside."
    scored = result(Asking(lambda models: models.candidate.ask(note)), serve(error(400, f"Bad request: {note}")))
    assert scored.outcomes == {"failed": 1}
    assert "left out" not in " ".join(scored.notes)


@pytest.mark.parametrize(
    "rejection",
    [
        Http(400, {"object": "error", "message": "System role not supported"}),
        error(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
    ],
)
def test_18_the_system_text_moves_into_the_first_user_turn(serve, rejection):
    server = serve(lambda seen: echo(seen) if len(seen.body["messages"]) == 1 else rejection)
    reply = ask(server, [Message("user", "Note."), Message("user", "[say:gout]")], system="Be brief.")
    assert server.seen[-1].body["messages"] == [{"role": "user", "content": "Be brief.\n\nNote.\n\n[say:gout]"}]
    assert "system" in reply.deviations[0]


def test_19_nothing_that_changes_a_reply_is_left_out_of_its_key(serve, triage, monkeypatch):
    server = serve()
    run(task := triage(2), server, out="run")
    for other in ({"temperature": 0.7}, {"max_tokens": 5}, {"revision": "v2"}, {"repeats": 2}, {"mode": "cot"}):
        with pytest.raises(BedsideError, match=next(iter(other))):
            run(task, server, out="run", **other)
    with pytest.raises(BedsideError, match=r'model\.name: was "m", now "other"'):
        bedside.run(task, "openai/other", base_url=server.url, out="run")
    bedside.run(task, "openai/other", base_url=server.url)
    assert len(server.seen) == 4

    monkeypatch.setenv("OPENAI_API_KEY", "another-key")
    assert run(task, moved := serve(), out="run", concurrency=3, timeout=5, same_model=True).complete
    assert not moved.seen


def test_19_each_repeat_is_a_call_with_its_own_seed(serve, triage):
    scored = result(triage(5), server := serve(), repeats=3, temperature=0.8)
    assert len({seen.body["seed"] for seen in server.seen}) == 15
    assert (scored.n, scored.outcomes, scored.metrics["accuracy"].value) == (5, {"ok": 15}, 80)


@pytest.mark.parametrize(
    "logprobs",
    [
        {"tokens": ["A"], "token_logprobs": [-0.1], "top_logprobs": [{"A": -0.1, "B": -2.5}]},
        {"content": [{"token": "A", "logprob": -0.1, "top_logprobs": [{"token": "B", "logprob": -2.5}]}]},
    ],
)
def test_22_log_probabilities_in_both_shapes(serve, logprobs):
    (entry,) = ask(serve(chat("A", logprobs=logprobs)), logprobs=True).logprobs
    assert (entry.token, entry.logprob, entry.alternatives["B"]) == ("A", -0.1, -2.5)


@pytest.mark.parametrize("logprobs", [None, {"content": []}, {"tokens": ["A"], "token_logprobs": [None]}])
def test_22_missing_log_probabilities_stop_the_run(serve, logprobs):
    with pytest.raises(BedsideError, match="log probabilities"):
        ask(serve(chat("A", logprobs=logprobs)), logprobs=True)

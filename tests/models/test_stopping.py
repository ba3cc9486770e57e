"""A fault of one case fails that case, and a fault of the server stops the run."""

import threading

import pytest

import bedside
from bedside import BedsideError
from bedside.models.remote.exchange import HARMLESS_PROMPT
from tests.support.scripted import DROP, Http, chat, echo, error, in_turn
from tests.support.tasks import Asking, ask

pytestmark = pytest.mark.usefixtures("quick_retries")

SIGN_IN = "<html>Sign in</html>"
TOO_LARGE = "Request too large for m in organization o on tokens per min (TPM): Limit 30000, Requested 41000."
LOGPROBS = {"content": [{"token": "urgent", "logprob": -0.1}]}


def run(task, server, **options):
    return bedside.run(task, "openai/m", base_url=server.url, **options)


def asked(server, words):
    return sum(words in seen.last for seen in server.seen)


@pytest.mark.parametrize("bad", [0, 2])
@pytest.mark.parametrize(
    ("reply", "attempts", "named"),
    [
        (Http(403, "<html>Request blocked</html>"), 1, "firewall"),
        (error(403, "Blocked by a guardrail", type="permission_error"), 1, "firewall"),
        (error(429, TOO_LARGE, code="rate_limit_exceeded"), 1, "rate limit"),
        (error(413, TOO_LARGE, code="rate_limit_exceeded"), 1, "rate limit"),
        (error(429), 30, "HTTP 429"),
        (DROP, 10, "connection broke"),
        (SIGN_IN, 10, "not a completion"),
    ],
)
def test_one_case_fails_alone_also_when_it_goes_first_and_on_a_resume(serve, triage, bad, reply, attempts, named):
    server = serve(lambda seen: reply if f"number {bad} " in seen.last else chat("urgent"))
    for invocations in (1, 2):
        finished = run(triage(4), server)
        assert (finished.stopped, finished.results[0].outcomes) == (None, {"ok": 3, "failed": 1})
        assert named in finished.results[0].notes[0]
        assert asked(server, f"number {bad} ") == invocations * attempts
    assert finished.results[0].usage["candidate"].input_tokens == 100 * (3 + asked(server, HARMLESS_PROMPT))


def test_a_server_that_forbids_a_harmless_request_too_wants_a_key(serve, triage):
    server = serve(Http(403, "Forbidden"))
    with pytest.raises(BedsideError, match="OPENAI_API_KEY"):
        run(triage(), server)
    assert [seen.last for seen in server.seen[1:]] == [HARMLESS_PROMPT]


def test_one_reply_without_log_probabilities_fails_alone(serve):
    class Numbered(Asking):
        async def solve(self, case, models):
            return (await models.candidate.ask(f"case {case.id}", logprobs=True)).text

    server = serve(lambda seen: chat("urgent", logprobs=None if seen.last == "case 0" else LOGPROBS))
    for _ in range(2):
        finished = run(Numbered(None, 3), server, out="run")
        assert (finished.stopped, finished.results[0].outcomes) == (None, {"ok": 2, "failed": 1})
        assert "without log probabilities" in finished.results[0].notes[0]


@pytest.mark.parametrize("reply", [DROP, SIGN_IN, {"status": "ok"}])
def test_a_server_that_never_gives_a_completion_stops_the_run_early(serve, triage, cli, reply):
    server = serve(reply)
    outcome = cli("run", triage(40), "--model", "openai/m", "--base-url", server.url)
    assert (outcome.exit_code, len(server.seen)) == (1, 8)
    assert "gives no completion" in outcome.stderr.splitlines()[-1]


def test_a_server_that_has_counted_tokens_and_then_drops_every_count_stops_the_run(serve):
    texts = (f"text {number}" for number in range(40))
    task = Asking(lambda models: models.candidate.count_tokens(next(texts)), 40)
    server = serve(lambda seen: {"tokens": [1, 2]} if len(server.seen) == 1 else DROP)
    assert "gives no completion" in run(task, server, concurrency=1).stopped
    assert len(server.seen) == 7


@pytest.mark.parametrize(
    "trouble",
    [
        [error(503, "Loading model")] * 9,
        [Http(502, "<html>Bad gateway</html>")] * 9,
        [DROP, '{"choi'] * 2,
        [error(503), *[DROP] * 8],
    ],
)
def test_a_bad_start_is_survived(serve, trouble):
    assert ask(serve(in_turn(*trouble))).attempts == len(trouble) + 1


@pytest.mark.parametrize("limited", [1, 6])
def test_a_fatal_error_ends_the_waits_of_other_calls(serve, triage, limited):
    turned_away = threading.Semaphore(0)

    def script(seen):
        if "number 0 " in seen.last:
            return echo(seen)
        if "number 1 " not in seen.last:
            turned_away.release()
            return error(429, headers={"Retry-After": 3000})
        for _ in range(limited):
            turned_away.acquire(timeout=2)
        return error(401)

    with pytest.raises(BedsideError, match="wants a key"):
        run(triage(2 + limited), server := serve(script))
    assert {seen.attempt for seen in server.seen} == {0}


def test_what_a_call_had_cost_when_the_run_stopped_is_metered(serve, triage):
    stopped = run(triage(3), serve(in_turn(chat(""), chat(""), error(429, code="insufficient_quota"))))
    assert ("used up" in stopped.stopped, stopped.results[0].usage["candidate"].input_tokens) == (True, 200)

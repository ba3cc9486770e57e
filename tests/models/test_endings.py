"""Finish reasons, and what is paid for replies that cannot be used."""

import pytest

import bedside
from tests.support.scripted import chat, in_turn
from tests.support.tasks import ask

pytestmark = pytest.mark.usefixtures("quick_retries")


def ended(model, reason):
    return {
        "openai/m": chat("routine", reason),
        "anthropic/m": {
            "content": [{"type": "text", "text": "routine"}],
            "stop_reason": reason,
            "usage": {"input_tokens": 100, "output_tokens": 10},
        },
        "ollama/m": {"message": {"content": "routine"}, "done": True, "done_reason": reason, "prompt_eval_count": 100},
        "gemini/m": {
            "candidates": [{"content": {"parts": [{"text": "routine"}]}, "finishReason": reason}],
            "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10},
        },
    }[model]


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [
        *(
            (reason, "ok")
            for reason in ("eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "STOP", "", None)
        ),
        *((reason, "cut_off") for reason in ("model_length", "MAX_TOKENS", "model_context_window_exceeded")),
        *((reason, "refused") for reason in ("guardrail_intervened", "content_filter: OTHER_ERROR", "ERROR_TOXIC")),
    ],
)
def test_a_finish_reason_is_read_by_its_meaning(serve, reason, outcome):
    reply = ask(serve(chat("routine", reason)))
    assert (reply.outcome, reply.text, reply.deviations) == (outcome, "routine" * (outcome != "refused"), ())


@pytest.mark.parametrize("reason", ["network_error", "abort", "timeout", "error: the content filter is down"])
def test_a_reply_that_was_broken_off_is_asked_again_and_both_are_metered(serve, reason):
    reply = ask(serve(in_turn(chat("routine", reason))))
    assert (reply.text, reply.attempts, reply.usage.input_tokens) == ("urgent", 2, 200)


@pytest.mark.parametrize("model", ["openai/m", "anthropic/m", "ollama/m"])
def test_an_unknown_finish_reason_is_recorded(serve, model):
    reply = ask(serve(ended(model, "repetition")), model=model)
    assert (reply.text, "unknown reason (repetition)" in reply.deviations[0]) == ("routine", True)


@pytest.mark.parametrize("reason", ["Confidential", "stopped at Confidential finding", "error: Confidential finding"])
def test_a_finish_reason_brings_no_case_text_into_the_notes(serve, triage, reason):
    notes = " ".join(bedside.run(triage(1), "openai/m", base_url=serve(chat("urgent", reason)).url).results[0].notes)
    assert ("reason" in notes, "Confidential" in notes) == (True, False)


@pytest.mark.parametrize(
    ("model", "body", "named"),
    [
        ("gemini/m", ended("gemini/m", "OTHER"), "OTHER"),
        ("gemini/m", ended("gemini/m", "MALFORMED_RESPONSE"), "MALFORMED_RESPONSE"),
        ("anthropic/m", ended("anthropic/m", "pause_turn"), "pause_turn"),
        ("openai/m", chat("routine") | {"choices": []}, "not a completion"),
        ("openai/m", chat("routine") | {"error": {"code": 502}}, "HTTP 502"),
    ],
)
def test_an_unusable_reply_is_bought_three_times_at_most_and_metered(serve, triage, model, body, named):
    (scored,) = bedside.run(triage(1), model, base_url=(server := serve(body)).address).results
    assert (scored.outcomes, len(server.seen), scored.usage["candidate"].input_tokens) == ({"failed": 1}, 3, 300)
    assert named in scored.notes[0]


def test_unusable_replies_count_towards_the_cost_limit(serve, triage):
    server, prices = serve(ended("gemini/m", "OTHER")), {"input_price": 10_000, "output_price": 0}
    run = bedside.run(triage(), "gemini/m", base_url=server.address, max_cost=4, **prices)
    assert ("--max-cost" in run.stopped, len(server.seen)) == (True, 3)

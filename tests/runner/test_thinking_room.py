"""A model that reasons gets room for it beside a task's token limit, with no flag and within --max-cost."""

import pytest

import bedside
from bedside import BedsideError
from bedside.core.deviations import ENDED_BY_CONTEXT, ROOM_GIVEN, THINKING_ROOM
from bedside.models.remote.exchange import HARMLESS_PROMPT
from tests.support.scripted import chat, error, said
from tests.support.vendors import claude, claude_error, gemini, response, thinking

pytestmark = pytest.mark.usefixtures("quick_retries")

LIMIT, NEEDED = 256, 2000
LIMIT_REACHED = error(400, "Could not finish the message because max_tokens or model output limit was reached.")


def limit_in(seen):
    body = seen.body.get("generationConfig") or seen.body.get("options") or seen.body
    names = ("max_tokens", "max_output_tokens", "maxOutputTokens", "num_predict")
    return next(body[name] for name in names if name in body)


def used(tokens, prompt=100, **details):
    return {"prompt_tokens": prompt, "completion_tokens": tokens, "completion_tokens_details": details}


def thinker(cut_off=None, whole=None, needs=lambda seen: NEEDED):
    """A model that needs so many tokens. By default it hides its reasoning, as OpenAI's do."""

    def script(seen):
        limit, tokens = limit_in(seen), needs(seen)
        if limit < tokens:
            return cut_off or chat("", "length", used(limit, reasoning_tokens=limit))
        return whole(said(seen)) if whole else chat(said(seen), usage=used(tokens, reasoning_tokens=tokens - 1))

    return script


def run(task, server, model="openai/m", **options):
    return bedside.run(task, model, base_url=server.address, **options)


@pytest.mark.parametrize(
    ("model", "options", "script"),
    [
        ("openai/m", {}, thinker()),
        ("openai/m", {}, thinker(chat(None, "length", reasoning_content="Hmm"))),
        ("openai/m", {}, thinker(chat("<think>It may be routine", "length"))),
        ("openai/m", {}, thinker(chat("", "length", used(LIMIT)))),
        ("openai/m", {}, thinker(chat("It is rout", "length", used(6) | {"total_tokens": 100 + LIMIT}))),
        ("azure/m", {}, thinker(LIMIT_REACHED)),
        (
            "openai/m",
            {"api": "responses"},
            thinker(response(incomplete="max_output_tokens", reasoning_tokens=246), response),
        ),
        ("anthropic/m", {}, thinker(claude(thinking(), "It is rout", stop="max_tokens"), claude)),
        ("gemini/m", {}, thinker(gemini(finish="MAX_TOKENS", thoughts=250), gemini)),
        (
            "ollama/m",
            {},
            thinker(
                {"message": {"thinking": "Hmm"}, "done": True, "done_reason": "length"},
                lambda word: {"message": {"content": word}, "done": True},
            ),
        ),
    ],
)
def test_one_short_call_is_paid_for_and_then_every_case_has_room(serve, triage, model, options, script):
    (scored,) = run(triage(), server := serve(script), model, **options).results
    assert [limit_in(seen) for seen in server.seen] == [LIMIT] + [LIMIT + THINKING_ROOM] * 10
    assert (scored.outcomes, scored.metrics["accuracy"].value, scored.deviations) == ({"ok": 10}, 80, [ROOM_GIVEN])


def test_the_short_call_is_in_the_cost(serve, triage):
    assert run(triage(3), serve(thinker())).results[0].usage["candidate"].output_tokens == LIMIT + 3 * NEEDED


@pytest.mark.parametrize("options", [{"enable_thinking": True}, {"reasoning_effort": "high"}, {"thinking": True}])
def test_a_model_that_is_asked_to_reason_has_room_from_the_start(serve, triage, options):
    run(triage(2), server := serve(thinker()), **options)
    assert [limit_in(seen) for seen in server.seen] == [LIMIT + THINKING_ROOM] * 2


def test_a_model_that_reasons_only_on_hard_cases_loses_none(serve, triage):
    def script(seen):
        return thinker()(seen) if "number 7 " in seen.last else chat(said(seen))

    assert run(triage(), serve(script)).results[0].outcomes == {"ok": 10}


def test_a_limit_that_the_user_gave_is_kept(serve, triage):
    (scored,) = run(triage(3), server := serve(thinker()), max_tokens=300).results
    assert ([limit_in(seen) for seen in server.seen], scored.outcomes) == ([300] * 3, {"cut_off": 3})


@pytest.mark.parametrize("content", ["urgent, because", "<think>\n\n</think>urgent, because"])
def test_a_model_that_does_not_reason_gets_no_room(serve, triage, content):
    (scored,) = run(triage(3), server := serve(chat(content, "length", used(LIMIT)))).results
    assert ([limit_in(seen) for seen in server.seen], scored.deviations) == ([LIMIT] * 3, [])


def test_a_function_has_no_limit_to_raise(triage):
    assert bedside.run(triage(2), lambda messages: "<think>Hmm.</think>urgent").results[0].deviations == []


def test_the_error_for_a_used_up_limit_is_a_cut_off_case_that_stays_in_the_score(serve, triage):
    server = serve(thinker(LIMIT_REACHED, needs=lambda seen: 10**6 if "number 1 " in seen.last else NEEDED))
    first = run(triage(4), server)
    (scored,) = first.results
    assert (first.complete, scored.n, scored.outcomes) == (True, 4, {"ok": 3, "cut_off": 1})
    assert f"Raise --max-tokens above {LIMIT + THINKING_ROOM:,}." in " ".join(scored.notes)
    assert scored.usage["candidate"].output_tokens == 2 * LIMIT + THINKING_ROOM + 3 * NEEDED
    assert (run("triage.toml", server).complete, len(server.seen)) == (True, 5)


def test_a_resume_and_its_forecast_know_that_the_model_reasons(serve, triage):
    prices = {"input_price": 0, "output_price": 1}
    server = serve(lambda seen: thinker()(seen) if len(server.seen) < 3 else error(429, code="insufficient_quota"))
    before = run(triage(3), server, dry_run=True, **prices)
    assert (before.roles["candidate"].max_output_tokens, "turns out to reason" in before.notes[0]) == (3 * LIMIT, True)
    assert not run("triage.toml", server).complete
    after = run("triage.toml", server, dry_run=True, **prices)
    assert (after.roles["candidate"].max_output_tokens, after.notes) == (2 * (LIMIT + THINKING_ROOM), [])
    server.script, server.seen = thinker(), []
    assert run("triage.toml", server).complete
    assert [limit_in(seen) for seen in server.seen] == [LIMIT + THINKING_ROOM] * 2


@pytest.mark.parametrize("max_cost", [0.5, 1.9, 7, 13, 40])
def test_the_room_stays_within_the_cost_limit_and_no_score_pays_for_that(serve, triage, max_cost):
    server = serve(thinker(needs=lambda seen: 15_000 if "number 3 " in seen.last else NEEDED))
    prices = {"input_price": 0, "output_price": 1000}
    (scored,) = (first := run(triage(), server, max_cost=max_cost, **prices)).results
    assert scored.usage["candidate"].cost <= max_cost
    assert set(scored.outcomes) <= {"ok"}
    assert first.complete or "--max-cost" in first.stopped
    assert run("triage.toml", server, max_cost=100, **prices).results[0].outcomes == {"ok": 10}


@pytest.mark.parametrize(
    ("model", "whole", "rejection", "rejections"),
    [
        ("anthropic/m", claude, claude_error("max_tokens: 16640 > 8192, which is the maximum allowed"), 2),
        ("openai/m", None, error(400, "max_tokens is too large: 16640. This model supports at most 8192"), 2),
        ("openai/m", None, error(400, "The maximum context length is 8192 tokens."), 6),
        ("openai/m", None, error(429, "Request too large for m on tokens per min (TPM): Limit 8192"), 6),
    ],
)
def test_the_room_shrinks_to_what_the_server_takes(serve, triage, model, whole, rejection, rejections):
    server = serve(lambda seen: rejection if limit_in(seen) > 8192 else thinker(whole=whole)(seen))
    (scored,) = run(triage(3), server, model, thinking=True).results
    assert (scored.outcomes, len(server.seen)) == ({"ok": 3}, 3 + rejections)


def test_the_room_is_all_that_the_context_leaves(serve, triage):
    def script(seen):
        if (limit := limit_in(seen)) + 100 <= 4096:
            return thinker(needs=lambda seen: 3900)(seen)
        return error(
            400, f"The maximum context length is 4096 tokens (100 in the messages, {limit} in the completion)."
        )

    server = serve(script, models={"data": [{"owned_by": "vllm", "max_model_len": 4096}]})
    assert run(triage(1), server, thinking=True).results[0].outcomes == {"ok": 1}
    assert [limit_in(seen) for seen in server.seen] == [4096, 3996]


def test_reasoning_that_fills_the_context_asks_for_a_longer_one(serve, triage):
    full = chat(None, "length", used(3996), reasoning="Hmm")
    server = serve(full, models={"data": [{"owned_by": "vllm", "max_model_len": 4096}]})
    (scored,) = run(triage(1), server, thinking=True).results
    assert (scored.outcomes, ENDED_BY_CONTEXT in scored.deviations) == ({"too_long": 1}, True)


@pytest.mark.parametrize(("opens_tag", "outcomes", "requests"), [(True, {"ok": 4}, 7), (False, {"cut_off": 4}, 5)])
def test_reasoning_whose_tag_the_template_opened_is_told_from_an_answer(serve, triage, opens_tag, outcomes, requests):
    def script(seen):
        if seen.last == HARMLESS_PROMPT:
            return chat("They want OK.</think>OK" if opens_tag else "OK")
        return thinker(chat("It may be routine, or", "length"), lambda word: chat(f"Hmm.</think>{word}"))(seen)

    (scored,) = run(triage(4), server := serve(script, software="vllm")).results
    assert (scored.outcomes, len(server.seen)) == (outcomes, requests)


def without_adaptive_thinking(seen):
    if seen.body["thinking"]["type"] == "adaptive":
        return claude_error("adaptive thinking is not supported on this model")
    if seen.body["thinking"]["budget_tokens"] >= seen.body["max_tokens"]:
        return claude_error("`max_tokens` must be greater than `thinking.budget_tokens`.")
    return claude(thinking("Hmm." if seen.body["thinking"].get("display") == "summarized" else ""), said(seen))


def test_a_fixed_thinking_budget_is_the_room_and_its_text_is_asked_for(serve, triage):
    done = run(triage(1), server := serve(without_adaptive_thinking), "anthropic/m", enable_thinking=True)
    assert (done.complete, server.seen[-1].body["thinking"]["budget_tokens"]) == (True, THINKING_ROOM)
    assert '"reasoning":"Hmm."' in next(done.path.glob("*/journal-0.jsonl")).read_text()


def test_a_prompt_that_leaves_no_thinking_budget_is_too_long_and_stops_nothing(serve, triage):
    def script(seen):
        reply = without_adaptive_thinking(seen)
        is_too_long = isinstance(reply, dict) and "number 1 " in str(seen.body)
        return claude_error("prompt is too long: 210000 tokens > 200000 maximum") if is_too_long else reply

    (scored,) = run(triage(3), server := serve(script), "anthropic/m", enable_thinking=True).results
    assert (scored.outcomes, len(server.seen)) == ({"ok": 2, "too_long": 1}, 5)


def test_a_limit_below_the_least_thinking_budget_is_to_be_raised(serve, triage):
    with pytest.raises(BedsideError, match="Raise --max-tokens"):
        run(triage(1), serve(without_adaptive_thinking), "anthropic/m", enable_thinking=True, max_tokens=500)


@pytest.mark.parametrize(
    ("model", "options", "rejection"),
    [
        ("anthropic/m", {"enable_thinking": False}, claude_error('"thinking.type.disabled" is not supported.')),
        ("gemini/gemini-2.5-pro", {"enable_thinking": False}, error(400, "Budget 0 is invalid.")),
        ("openai/m", {"reasoning_effort": "none"}, error(400, "Unsupported value.", param="reasoning_effort")),
    ],
)
def test_a_model_that_cannot_stop_reasoning_is_advised_a_low_effort(serve, triage, model, options, rejection):
    with pytest.raises(BedsideError, match=r"always reasons, leave that out, or give reasoning_effort=low\.$"):
        run(triage(1), server := serve(rejection), model, **options)
    assert len(server.seen) == 1

"""What servers do unasked, and errors that are about the model's answer and not about the call."""

import pytest

import bedside
from bedside import BedsideError
from bedside.core.deviations import CONSTRAINT_IN_WORDS, ENDED_BY_CONTEXT, LEAST_REASONING
from bedside.models.remote.adapter import CHOICE_AS_JSON
from bedside.models.remote.exchange import HARMLESS_PROMPT
from tests.support.scripted import DROP, Http, answer, chat, echo, error, said
from tests.support.tasks import Asking, ask
from tests.support.vendors import claude, claude_error, gemini, thinking

pytestmark = pytest.mark.usefixtures("quick_retries")

PENALTIES = {"presence_penalty": 0, "frequency_penalty": 0}
SAMPLERS = ("top_p", "top_k", "min_p")


def result(task, server, model="openai/m", **options):
    return bedside.run(task, model, base_url=server.address, **options).results[0]


def sampling_in(body):
    body = body.get("options", body)
    return {name: value for name, value in body.items() if name in SAMPLERS or name.endswith("_penalty")}


@pytest.mark.parametrize(
    ("software", "settings", "sent"),
    [
        ("vllm", {}, {"repetition_penalty": 1, **PENALTIES}),
        ("sglang", {}, {"repetition_penalty": 1, **PENALTIES}),
        ("llamacpp", {}, {"repeat_penalty": 1, **PENALTIES}),
        ("vllm", {"temperature": 1}, {"repetition_penalty": 1, **PENALTIES, "top_p": 1, "top_k": -1, "min_p": 0}),
        (
            "llamacpp",
            {"temperature": 1, "top_k": 9},
            {"repeat_penalty": 1, **PENALTIES, "top_p": 1, "top_k": 9, "min_p": 0},
        ),
        ("vllm", {"repetition_penalty": 1.2}, {"repetition_penalty": 1.2, "repeat_penalty": 1.2, **PENALTIES}),
        ("vllm", {"repetition_penalty": "none", "temperature": "none"}, PENALTIES),
        ("other", {"temperature": 1}, {}),
    ],
)
def test_a_server_of_ones_own_applies_no_penalty_or_sampler_that_was_not_asked_for(serve, software, settings, sent):
    ask(server := serve(software=software), settings=settings)
    assert sampling_in(server.seen[0].body) == sent


def test_ollama_applies_none_either(serve):
    ask(server := serve({"message": {"content": "x"}, "done": True}), model="ollama/m", settings={"temperature": 1})
    assert sampling_in(server.seen[0].body) == {"repeat_penalty": 1, **PENALTIES, "top_p": 1, "top_k": 0, "min_p": 0}


def test_a_gateway_before_vllm_that_rejects_the_neutral_values_is_recorded(serve):
    rejection = error(400, "Unknown field: repetition_penalty")
    reply = ask(serve(lambda seen: rejection if "repetition_penalty" in seen.body else echo(seen), software="vllm"))
    assert (reply.text, "its own defaults" in reply.deviations[0]) == ("urgent", True)


@pytest.mark.parametrize("listing", [Http(404), Http(500), Http(503), Http(429), Http(200, "<html>"), {"data": 3}])
def test_a_server_that_lists_no_models_is_used_all_the_same(serve, triage, listing):
    server = serve(models=listing, show=Http(502))
    assert (result(triage(), server).outcomes, len(server.seen)) == ({"ok": 10}, 10)
    assert server.asked.count("/v1/models") <= 2


def test_a_server_that_is_still_loading_is_waited_for_and_then_known(serve, monkeypatch):
    server = serve(models=error(503, "Loading model"))

    def finish_loading(faults):
        server.facts["models"] = {"data": [{"owned_by": "llamacpp"}]}
        return 0

    monkeypatch.setattr("bedside.models.remote.retry.backoff", finish_loading)
    ask(server)
    assert server.seen[0].body["repeat_penalty"] == 1


@pytest.mark.parametrize(
    ("prompt", "limit", "outcome", "advice"),
    [
        (4090, 256, "too_long", "Too long for the model's context"),
        (2000, 3000, "cut_off", "cut off at the token limit. Give the model a longer context"),
        (2000, 256, "cut_off", "Raise --max-tokens"),
    ],
)
def test_a_limit_that_the_server_shortens_to_its_context_is_not_to_be_raised(
    serve, triage, prompt, limit, outcome, advice
):
    usage = {"prompt_tokens": prompt, "completion_tokens": min(limit, 4096 - prompt)}
    server = serve(
        lambda seen: chat("urgent, given", "length", usage) if "number 0 " in seen.last else answer(seen),
        models={"data": [{"owned_by": "vllm", "max_model_len": 4096}]},
    )
    scored = result(triage(3), server, max_tokens=limit)
    notes, by_limit = " ".join(scored.notes), advice == "Raise --max-tokens"
    assert (scored.outcomes, advice in notes) == ({"ok": 2, outcome: 1}, True)
    assert ("Raise --max-tokens" in notes, ENDED_BY_CONTEXT not in scored.deviations) == (by_limit, by_limit)


def test_sglang_holds_a_bare_label(serve):
    reply = ask(server := serve(chat("gout"), software="sglang"), choices=["gout", 'a "flu"'])
    assert (server.seen[0].body["ebnf"], reply.deviations) == (r'root ::= "gout" | "a \"flu\""', ())


@pytest.mark.parametrize("field", ["content", "prompt", "text"])
def test_each_servers_detokenize_is_read(serve, triage, field):
    def script(seen):
        if seen.path == "/tokenize":
            return {"tokens": list(seen.body["prompt"].encode())}
        if seen.path == "/detokenize":
            return {field: bytes(seen.body["tokens"]).decode()}
        return {"choices": [{"text": "abc", "finish_reason": "length"}]}

    assert bedside.contamination(triage(2), "openai/m", base_url=serve(script, software="sglang").url).complete


def test_a_server_that_ignores_a_bare_choice_is_given_a_schema(serve, triage):
    def script(seen):
        return chat(f'{{"answer": "{said(seen)}"}}' if "response_format" in seen.body else "It is hard to say.")

    scored = result(triage(5), server := serve(script, software="vllm"), constrain=True)
    assert (scored.metrics["accuracy"].value, scored.deviations, len(server.seen)) == (80, [CHOICE_AS_JSON], 6)
    assert scored.applied_options["constrain"] is True


def test_a_server_that_ignores_every_constraint_is_asked_in_words_and_not_called_constrained(serve, triage):
    server = serve(lambda seen: chat(said(seen) if "exactly one of these" in seen.last else "It is hard to say."))
    scored = result(triage(5), server, constrain=True)
    assert (scored.metrics["accuracy"].value, scored.deviations, len(server.seen)) == (80, [CONSTRAINT_IN_WORDS], 6)
    assert (scored.applied_options["constrain"], scored.usage["candidate"].input_tokens) == (False, 600)


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("Invalid schema: Expected at most 1000 enum values in total, but received 1200.", "It allows 1000 labels"),
        ("The specified schema produces a constraint that has too many states for serving.", "with fewer labels"),
    ],
)
def test_too_many_labels_for_a_schema_are_named_also_in_a_restricted_run(serve, triage, message, advice):
    with pytest.raises(BedsideError, match=advice):
        result(triage(), serve(error(400, message)), constrain=True)


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Blocked.", code="bio_policy"),
        error(403, "Blocked.", code="cyber_policy"),
        error(400, "This content was flagged for possible biological risk."),
    ],
)
def test_a_policy_block_is_a_refusal_that_stays_in_the_score(serve, triage, refusal):
    scored = result(triage(4), serve(lambda seen: refusal if "number 0 " in seen.last else echo(seen)))
    assert (scored.outcomes, scored.metrics["accuracy"].value) == ({"ok": 3, "refused": 1}, 75)


def test_a_403_for_log_probabilities_does_not_blame_the_key(serve, triage):
    with pytest.raises(BedsideError, match=r"rejects the logprobs setting.*confidence=stated"):
        result(
            triage(), serve(error(403, "You are not allowed to request logprobs from this model")), confidence="logprob"
        )


def test_a_403_that_names_another_setting_is_still_about_the_key(serve, triage):
    with pytest.raises(BedsideError, match="key"):
        result(triage(), serve(error(403, "Stop: temperature of this request not allowed")))


def test_geminis_continuation_is_cut_off_and_paid_for_once(serve):
    reply = ask(server := serve(gemini("urgent, as", finish="CONTINUATION")), model="gemini/m")
    assert (reply.outcome, reply.text, len(server.seen)) == ("cut_off", "urgent, as", 1)


@pytest.mark.parametrize(
    ("model", "has_minimal", "config"),
    [
        ("gemini-2.5-flash", True, {"thinkingBudget": 0}),
        ("gemini-3-flash-preview", True, {"thinkingLevel": "MINIMAL"}),
        ("gemini-3.1-pro", False, {"thinkingLevel": "LOW"}),
    ],
)
def test_gemini_is_asked_for_as_little_thinking_as_it_has(serve, model, has_minimal, config):
    def script(seen):
        is_rejected = not has_minimal and "MINIMAL" in str(seen.body)
        return error(400, "Thinking level MINIMAL is not supported for this model.") if is_rejected else gemini("x")

    reply = ask(server := serve(script), model=f"gemini/{model}", settings={"enable_thinking": False})
    assert server.seen[-1].body["generationConfig"]["thinkingConfig"] == config
    assert (LEAST_REASONING in reply.deviations) == ("thinkingLevel" in config)


def test_an_unknown_word_for_a_normal_ending_is_learnt_from_one_harmless_request(serve, triage):
    server = serve(lambda seen: chat("OK" if seen.last == HARMLESS_PROMPT else said(seen), "done_talking"))
    scored = result(triage(5), server)
    assert (scored.outcomes, len(server.seen)) == ({"ok": 5}, 6)
    assert scored.notes[0].startswith(
        "In 5 calls to the candidate, the reply ended for an unknown reason (done_talking)"
    )


def test_a_harmless_request_that_meets_a_passing_fault_is_sent_again(serve):
    def script(seen):
        return Http(503) if seen.last == HARMLESS_PROMPT and not seen.attempt else chat("urgent", "done_talking")

    assert ask(serve(script)).outcome == "ok"


@pytest.mark.parametrize(("times", "outcome", "text"), [(1, "ok", "urgent"), (9, "cut_off", "It is rout")])
def test_any_other_unknown_ending_is_asked_again_and_never_taken_as_complete(serve, times, outcome, text):
    def script(seen):
        return chat("It is rout", "preempted") if "[say:" in seen.last and seen.attempt < times else answer(seen)

    reply = ask(server := serve(script))
    assert (reply.outcome, reply.text, len(server.seen), reply.usage.input_tokens) == (outcome, text, 3, 300)


@pytest.mark.parametrize("lacking", [Http(404), Http(501), DROP], ids=["404", "501", "dropped"])
def test_tokens_are_estimated_however_a_server_says_that_it_cannot_count(serve, lacking):
    async def count_and_ask(models):
        return await models.candidate.ask(f"{await models.candidate.count_tokens('x' * 40)} tokens")

    server = serve(chat("urgent"), tokenize=lacking)
    assert bedside.run(Asking(count_and_ask), "openai/m", base_url=server.url).complete
    assert [seen.last for seen in server.seen] == ["10 tokens"]


@pytest.mark.parametrize("takes_display", [True, False])
def test_a_claude_that_thinks_unasked_is_asked_for_the_text(serve, takes_display):
    def script(seen):
        if "thinking" in seen.body and not takes_display:
            return claude_error("adaptive thinking is not supported on this model")
        return claude(thinking("A summary." if "thinking" in seen.body else ""), "urgent")

    task = Asking(lambda models: models.candidate.ask("Which?"), 3)
    assert bedside.run(task, "anthropic/m", base_url=serve(script).address, concurrency=1).complete
    assert [reply.reasoning for reply in task.results] == ["", *["A summary." if takes_display else ""] * 2]

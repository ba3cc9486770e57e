"""Anthropic is asked to cache what later requests share, and only that. Cache writes have a price."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bedside
from bedside import Message
from bedside.models.remote.prompt_cache import CachePlanner, OpeningPlanner
from tests.support.scripted import chat
from tests.support.tasks import Asking, ask
from tests.support.vendors import claude, claude_error, conforms

RULES = "Follow the clinic's rules. " * 200


def share_of_full_price(requests):
    """What these requests cost with the planner's breakpoints, at Anthropic's rates and one unit a character."""
    planner, cached, cost = CachePlanner(), set(), 0.0
    for parts in requests:
        prefixes = [tuple(parts[: end + 1]) for end in range(len(parts))]
        marked = [prefixes[place] for place in planner.breakpoints(parts)]
        longest = marked[-1] if marked else ()
        read = max((len("".join(prefix)) for prefix in prefixes[: len(longest)] if prefix in cached), default=0)
        written = len("".join(longest)) - read
        cost += 0.1 * read + 1.25 * written + len("".join(parts)) - read - written
        cached.update(marked)
    return cost / sum(len("".join(parts)) for parts in requests)


def note(case, size=1000):
    return f"{case:05}".ljust(size, "x")


def conversations(turns, reminder=""):
    for case in range(30):
        parts = [note("system", 200), note(case)]
        for turn in range(turns):
            yield [*parts[:-1], parts[-1] + reminder]
            parts += [note(f"{case} asks {turn}", 200), note(f"{case} hears {turn}", 500)]


@pytest.mark.parametrize(
    ("requests", "at_most"),
    [
        ([[note("system", 200), note("example", 8000), "urgent", note(case)] for case in range(50)], 0.23),
        (list(conversations(6)), 0.45),
        (list(conversations(6, reminder=" Begin with: Thought")), 0.65),
        (list(conversations(2)), 0.8),
        # Nothing is shared: each case has its own system text, or its own examples.
        ([[note(case, 5000), "Which?"] for case in range(50)], 1.01),
        ([["Code this.", note(f"like {case}", 5000), "K35", note(case)] for case in range(50)], 1.01),
    ],
    ids=["few-shot", "ward", "ward with a reminder", "two turns", "own system", "own examples"],
)
def test_caching_pays_where_prompts_share_and_costs_next_to_nothing_elsewhere(requests, at_most):
    assert share_of_full_price(requests) <= at_most


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.lists(st.sampled_from("abc"), max_size=6), max_size=20))
def test_there_are_never_more_breakpoints_than_the_api_takes(requests):
    planner = CachePlanner()
    for parts in requests:
        places = planner.breakpoints(parts, goes_on=len(parts) % 2 == 0)
        assert len(places) <= 3
        assert places == sorted(set(places) & set(range(len(parts))))


def few_shot(server, **options):
    cases = iter(range(3))
    examples = [Message("user", "Chest pain."), Message("assistant", "urgent")]
    task = Asking(
        lambda models: models.candidate.ask([*examples, Message("user", f"Case {next(cases)}")], system=RULES), 3
    )
    return bedside.run(task, "anthropic/m", base_url=server.address, temperature="none", **options).results[0]


@pytest.mark.slow
def test_the_examples_are_marked_from_the_first_call_on_and_the_case_is_not(serve):
    from anthropic.types import message_create_params

    few_shot(server := serve(claude("urgent")), enable_thinking=True)
    for seen in server.seen:
        assert ["cache_control" in turn["content"][-1] for turn in seen.body["messages"]] == [False, True, False]
        assert conforms(message_create_params.MessageCreateParamsNonStreaming, seen.body)


def test_a_long_system_text_is_marked_and_its_words_stay_the_same(serve):
    ask(server := serve(claude("urgent")), system=RULES, model="anthropic/m")
    assert server.seen[0].body["system"] == [{"type": "text", "text": RULES, "cache_control": {"type": "ephemeral"}}]


def test_a_server_that_takes_no_marks_is_asked_without_them(serve):
    rejection = claude_error("messages.1.content.0.cache_control: Extra inputs are not permitted")
    scored = few_shot(serve(lambda seen: rejection if "cache_control" in json.dumps(seen.body) else claude("urgent")))
    assert (scored.outcomes, [each for each in scored.deviations if "cache" in each]) == ({"ok": 3}, [])


def test_long_instructions_before_each_case_are_cached_and_their_words_stay_the_same(serve):
    prompts = [f"{RULES}\nThe case:\nPatient {case} has a cough.\nWhich?" for case in range(4)]
    left, server = iter(prompts), serve(claude("urgent"))
    task = Asking(lambda models: models.candidate.ask(next(left)), 4)
    bedside.run(task, "anthropic/m", base_url=server.address, concurrency=1)
    assert ["".join(block["text"] for block in seen.last) for seen in server.seen] == prompts
    marked = [[block["text"] for block in seen.last if "cache_control" in block] for seen in server.seen]
    assert marked == [[], *[[f"{RULES}\nThe case:\n"]] * 3]


def marks_in_waves(waves):
    """For messages that are in flight together, wave by wave, whether each has a marked opening."""
    planner, marks = OpeningPlanner(), []
    for wave in waves:
        marks.append([bool(planner.length_to_cache(None, text)) for text in wave])
        for text in wave:
            planner.after_call(text)
    return marks


def test_of_the_requests_in_flight_only_one_pays_to_write_an_opening():
    waves = [[f"{RULES}\nCase {wave}.{case}" for case in range(3)] for wave in range(2)]
    assert marks_in_waves(waves) == [[False, True, False], [True, True, True]]


def test_openings_that_are_never_read_again_are_soon_left_unmarked():
    waves = [[f"{note(case, 5000)}\nQuestion {each}" for each in range(3)] for case in range(50)]
    assert sum(map(sum, marks_in_waves(waves))) == 8


CLAUDES = claude("urgent", input_tokens=100, cache_read_input_tokens=300, cache_creation_input_tokens=600)
OPENAIS = chat(
    "urgent",
    usage={
        "prompt_tokens": 1000,
        "completion_tokens": 10,
        "prompt_tokens_details": {"cached_tokens": 300, "cache_write_tokens": 600},
    },
)


# A gateway that leaves the cached tokens out of the prompt's count.
GATEWAYS = chat(
    "urgent", usage={"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 1010} | CLAUDES["usage"]
)


@pytest.mark.parametrize(("model", "body"), [("anthropic/m", CLAUDES), ("openai/m", OPENAIS), ("openai/m", GATEWAYS)])
@pytest.mark.parametrize(("price", "of_writes"), [({}, 0.75), ({"cache_write_price": 2000}, 1.2)])
def test_cache_writes_are_priced_and_count_towards_the_limit(serve, triage, model, body, price, of_writes):
    prices = {"input_price": 1000, "cached_input_price": 100, "output_price": 5000, **price}
    each = 0.1 + 0.03 + of_writes + 0.05
    run = bedside.run(triage(), model, base_url=serve(body).address, max_cost=3.9 * each, **prices)
    used = bedside.show(run).results[0].usage["candidate"]
    assert (used.calls, used.cache_write_tokens, used.cost) == (3, 1800, pytest.approx(3 * each))

import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
import torch

from bedside import Message
from bedside.core.calls import Slot
from bedside.core.errors import CallFailedError
from bedside.models.config import Config
from bedside.models.local import budget, limits, memory
from bedside.models.local.checkpoint import Checkpoint
from bedside.models.local.forward import ForwardPasses
from bedside.models.local.limits import AdaptiveLimit
from bedside.models.local.prefix_cache import PrefixCache, packed
from bedside.models.registry import find_model
from tests.support.local import NOTES, plainly_generated, request
from tests.support.tasks import complete
from tests.support.tiny_models import ARCHITECTURES, tiny_model

pytestmark = pytest.mark.slow


@pytest.fixture
def llama():
    return tiny_model("llama")


def before_each_pass(monkeypatch, look):
    """`look` gets the tokens of each row that a pass reads, and the lengths of the batch's rows."""

    def looking(self, batch, tokens, *more):
        look(tokens, batch.lengths)
        return run(self, batch, tokens, *more)

    run = ForwardPasses.run
    monkeypatch.setattr(ForwardPasses, "run", looking)


def ask(name, conversation, count, **settings):
    """Runs `conversation(model, number)` that many times at once."""

    async def all_of_them():
        model = find_model(name, settings, Config())
        try:
            return await asyncio.gather(*(conversation(model, n) for n in range(count)), return_exceptions=True)
        finally:
            await model.close()

    return asyncio.run(all_of_them())


def converse(name, count, turns=3, max_tokens=6, **settings):
    async def conversation(model, number):
        asked, calls = request(f"{number} " + NOTES[number % len(NOTES)] + " cough" * 9), []
        asked = replace(asked, decoding={"temperature": 0, "max_tokens": max_tokens + number})
        for turn in range(turns):
            calls.append((asked, reply := await model.complete(asked, Slot(str(number), "", 0, turn))))
            said = (Message("assistant", reply.raw), Message("user", f"Result {turn}: urgent"))
            asked = replace(asked, messages=asked.messages + said)
        return calls

    return ask(name, conversation, count, **settings)


def assert_plain(source, conversations):
    requests, replies = zip(*(call for calls in conversations for call in calls), strict=True)
    assert [reply.raw for reply in replies] == list(plainly_generated(source, requests))


def resumed_turns(conversations):
    return [
        later.usage.cached_tokens >= earlier.usage.input_tokens
        for calls in conversations
        for (_, earlier), (_, later) in pairwise(calls)
    ]


@pytest.mark.parametrize("architecture", sorted(ARCHITECTURES.keys() - {"mamba", "t5"}))
def test_each_turn_begins_where_the_last_one_ended(architecture):
    conversations = converse(tiny_model("model", architecture), 5, batch_size=3)
    assert_plain("model", conversations)
    assert all(resumed_turns(conversations))


def test_a_shared_prefix_is_computed_once(llama, monkeypatch):
    computed = []
    before_each_pass(monkeypatch, lambda tokens, _: computed.extend(map(len, tokens)))
    replies = complete(llama, [request(note, decoding={"max_tokens": 1}) for note in "xyz"])
    assert computed == [reply.usage.input_tokens - reply.usage.cached_tokens for reply in replies]
    assert computed[0] > 4 * computed[1] == 4 * computed[2]


def test_long_prompts_are_prefilled_in_chunks_and_long_replies_outgrow_their_room(llama, monkeypatch):
    monkeypatch.setitem(limits._SIZES, "cpu", limits.pass_sizes("cpu")._replace(chunk_tokens=7))
    monkeypatch.setattr("bedside.models.local.kv_cache._SMALLEST_MARGIN", 2)
    requests = [request(note, decoding={"max_tokens": 30}) for note in NOTES[:3]]
    replies = complete(llama, requests)
    assert [reply.raw for reply in replies] == list(plainly_generated("llama", requests))
    assert max(reply.usage.output_tokens for reply in replies) > 16


def test_conversations_under_way_go_first_so_that_a_small_budget_serves_many(llama):
    # Room for about 4 of the 16.
    resumed = resumed_turns(converse(llama, 16, max_tokens=3, batch_size=2, cache_gb=4e-4))
    assert sum(resumed) >= 0.75 * len(resumed)


def test_without_a_budget_nothing_is_kept_and_nothing_changes(llama):
    conversations = converse(llama, 1, cache_gb=0)
    assert_plain("llama", conversations)
    assert [reply.usage.cached_tokens for _, reply in conversations[0]] == [0, 0, 0]


def test_the_newest_cache_is_kept_however_little_memory_is_free(llama, monkeypatch):
    monkeypatch.setattr(budget, "free_memory", lambda _: 0)
    assert all(resumed_turns(converse(llama, 1)))


def test_a_real_model_converses_as_it_does_without_a_cache():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    conversations = converse(f"hf/{name}", 2, turns=2, max_tokens=4, dtype="float32")
    assert_plain(name, conversations)
    assert all(resumed_turns(conversations))


def tokens_of(first, length=100):
    return packed([0] * 10 + [first] * (length - 10))


def keep(prefixes, first, length=100, **bounds):
    prefixes.add(tokens_of(first, length), [torch.zeros(1, 1, length, 1)], length, **bounds)


@pytest.mark.parametrize("bounds", [{"most": 2, "positions": 9999}, {"most": 9, "positions": 200}])
def test_the_oldest_cache_goes_first(bounds):
    prefixes = PrefixCache()
    for first in (1, 2, 3):
        keep(prefixes, first, **bounds)
    assert [prefixes.match(tokens_of(first)) for first in (1, 2, 3)] == [10, 100, 100]


def test_a_cache_beyond_the_budget_pushes_no_other_out():
    prefixes = PrefixCache()
    for first, length in ((1, 100), (2, 1000)):
        keep(prefixes, first, length, most=9, positions=200)
    assert (prefixes.match(tokens_of(1)), prefixes.positions) == (100, 100)


def test_tokens_that_agree_only_in_their_low_bytes_are_no_match():
    prefixes = PrefixCache()
    keep(prefixes, 1, most=9, positions=200)
    assert prefixes.match(tokens_of(1 + 2**16)) == 10


def test_batches_shrink_when_memory_runs_out_and_replies_go_on(llama, monkeypatch, caplog):
    def short_of_memory(tokens, _):
        if len(tokens) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")

    sampled = [request(note, decoding={"temperature": 1, "seed": 1}) for note in NOTES]
    expected = complete(llama, sampled, batch_size=1)
    before_each_pass(monkeypatch, short_of_memory)
    assert [reply.raw for reply in complete(llama, sampled)] == [reply.raw for reply in expected]
    assert "ran out of memory; going on with batches of" in caplog.text


def test_batches_shrink_before_the_system_would_end_the_process(llama, monkeypatch):
    sizes = []
    before_each_pass(monkeypatch, lambda _, lengths: sizes.append(len(lengths)))
    monkeypatch.setattr(memory, "free_main_memory", lambda: 0)
    requests = [request(note) for note in NOTES]
    assert [reply.raw for reply in complete(llama, requests)] == list(plainly_generated("llama", requests))
    assert set(sizes) == {1}


def test_a_lone_prompt_that_runs_out_of_memory_is_prefilled_in_smaller_chunks(llama, monkeypatch):
    def short_of_memory(tokens, _):
        if len(tokens[0]) > 40:
            torch.empty(2**60, dtype=torch.uint8)

    before_each_pass(monkeypatch, short_of_memory)
    assert [reply.raw for reply in complete(llama, [request()])] == list(plainly_generated("llama", [request()]))


@pytest.mark.parametrize(("error", "reason"), [(MemoryError, "ran out of memory"), (IndexError, "raised IndexError")])
def test_a_prompt_that_always_fails_fails_alone(llama, monkeypatch, error, reason):
    def failing(_, lengths):
        if max(lengths) > 300:
            raise error

    before_each_pass(monkeypatch, failing)
    requests = [request(note) for note in (*NOTES[:3], "z" * 300, *NOTES[3:])]
    replies = ask(llama, lambda model, n: model.complete(requests[n], Slot(str(n), "", 0, 0)), len(requests))
    failure, _ = replies.pop(3), requests.pop(3)
    assert (type(failure), str(failure)) == (CallFailedError, f"the model {reason}")
    assert [reply.raw for reply in replies] == list(plainly_generated("llama", requests))


def test_a_panic_fails_the_calls_and_leaves_none_waiting(llama, monkeypatch):
    class Panic(BaseException):
        pass

    def panic(*_):
        raise Panic

    before_each_pass(monkeypatch, panic)
    assert [str(failure) for failure in converse(llama, 3)] == ["the model raised Panic"] * 3


def test_a_cancelled_call_disturbs_no_other(llama, monkeypatch):
    async def call(model, number):
        calls.append(asyncio.current_task())
        return await model.complete(requests[number], Slot(str(number), "", 0, 0))

    def cancel_the_first(_, lengths):
        if len(lengths) > 1 and not calls[0].done():
            calls[0].get_loop().call_soon_threadsafe(calls[0].cancel)
            while not calls[0].done():
                time.sleep(0.001)

    calls = []
    before_each_pass(monkeypatch, cancel_the_first)
    requests = [request(NOTES[n], decoding={"max_tokens": most}) for n, most in enumerate([300, 2, 20, 20])]
    cancelled, *replies = ask(llama, call, 4, batch_size=3)
    assert isinstance(cancelled, asyncio.CancelledError)
    assert [reply.raw for reply in replies] == list(plainly_generated("llama", requests[1:]))


def test_a_running_model_gives_up_its_caches_while_another_loads_and_then_goes_on(llama, monkeypatch):
    async def ask_both():
        candidate, judge = (find_model(llama, {}, Config()) for _ in range(2))
        answer = asyncio.create_task(candidate.complete(asked, Slot("1", "", 0, 0)))
        await asyncio.to_thread(begun.wait)
        await judge.complete(request(), Slot("1", "", 0, 0))
        reply = await answer
        await asyncio.gather(candidate.close(), judge.close())
        return reply

    def slowly_until_the_judge_loads(self, batch, *more):
        batches.add(batch)
        begun.set()
        time.sleep(0.05 if len(held) < 2 else 0)
        return run(self, batch, *more)

    asked, begun, batches, held = request(decoding={"max_tokens": 60}), threading.Event(), set(), []
    run, load = ForwardPasses.run, Checkpoint.load
    monkeypatch.setattr(ForwardPasses, "run", slowly_until_the_judge_loads)
    monkeypatch.setattr(Checkpoint, "load", lambda self: held.append([b.positions for b in batches]) or load(self))
    assert [asyncio.run(ask_both()).raw] == list(plainly_generated("llama", [asked]))
    assert held == [[], [0]]


def test_a_batch_grows_back_and_waits_longer_after_each_attempt_that_fails():
    def replies_until(wanted):
        return next(count for count in range(1, 999) if size.count_reply() or size.now == wanted)

    size, patience = AdaptiveLimit(8), limits._REPLIES_BEFORE_GROWING
    size.halve(8)
    size.halve(4)
    assert (size.now, replies_until(4)) == (2, patience)
    size.halve(4)
    assert (replies_until(4), replies_until(8)) == (2 * patience, 2 * patience)


@pytest.mark.parametrize(
    ("line", "folder", "limit", "use", "prefix"),
    [
        ("0::/job/step", "job", "memory.max", "memory.current", ""),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ("0::/", ".", "memory.max", "memory.current", ""),
    ],
)
def test_a_jobs_or_a_containers_memory_limit_counts(line, folder, limit, use, prefix, monkeypatch):
    group = Path("groups", folder)
    (group / "step").mkdir(parents=True)
    Path("own").write_text(f"1:cpu:/\n{line}\n")
    statistics = f"anon 5\n{prefix}active_file 20\n{prefix}inactive_file 30\n"
    for name, text in {limit: "1000\n", use: "700\n", "memory.stat": statistics, f"step/{limit}": "max\n"}.items():
        (group / name).write_text(text)
    monkeypatch.setattr(memory, "_OWN_GROUPS", Path("own"))
    monkeypatch.setattr(memory, "_GROUPS", Path("groups"))
    monkeypatch.setattr(memory, "_limited_groups", memory._limited_groups.__wrapped__)
    assert memory.free_main_memory() == 350


LIMITED = """
import asyncio, json, resource, sys, psutil
from bedside.core.calls import Message, Request, Slot
from bedside.models.config import Config
from bedside.models.registry import find_model

async def main():
    model = find_model("hf/wide", {"device": "cpu"}, Config())
    def ask(note):
        asked = Request(messages=(Message("user", note),), decoding={"temperature": 0, "max_tokens": 10})
        return model.complete(asked, Slot("1", "", 0, 0))
    await ask("a")
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 80 * 2**20, -1))
    print(json.dumps([reply.raw for reply in await asyncio.gather(*map(ask, sys.argv[1:]))]))

asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's data")
def test_no_reply_is_lost_under_a_real_limit_on_memory():
    # Each reply holds about 20 MB, so eight cannot fit.
    tiny_model("wide", head_dim=512, num_hidden_layers=16, initializer_range=0.05)
    notes = [letter * 70 for letter in "bcjkmqwz"]
    command = [sys.executable, "-c", LIMITED, *notes]
    done = subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    requests = [request(note, system=None, decoding={"max_tokens": 10}) for note in notes]
    assert json.loads(done.stdout) == list(plainly_generated("wide", requests))

"""The scheduler with a GPU's sizes, driven step by step. What would be slow or wrong on a GPU is counted on the CPU."""

import random
from collections import Counter, deque
from functools import cache

import pytest
import torch
import transformers
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from bedside.models.local import budget, kv_cache, memory
from bedside.models.local.budget import KVBudget
from bedside.models.local.constraints import Constraints
from bedside.models.local.forward import ForwardPasses, has_plain_attention
from bedside.models.local.jobs import Job
from bedside.models.local.kv_cache import BatchCache, KVLayout
from bedside.models.local.limits import pass_sizes
from bedside.models.local.scheduler import Scheduler
from tests.support.local import generation, request
from tests.support.tiny_models import ARCHITECTURES, tiny_model

pytestmark = pytest.mark.slow

GPU = pass_sizes("cuda")


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.inference_mode():
        yield


@cache
def network_of(architecture="llama"):
    tokens = {"vocab_size": 300, "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
    config = transformers.AutoConfig.for_model(architecture, **ARCHITECTURES[architecture], **tokens)
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def prompts_of(lengths, shared=0):
    draw = random.Random(0)
    opening = draw.choices(range(3, 270), k=shared)
    return [opening + draw.choices(range(3, 270), k=length) for length in lengths]


def jobs_for(replies):
    return [Job(lambda _, reply=reply: reply, 0) for reply in replies]


def generate(replies, network=None, sizes=GPU, arriving=999):
    """Steps until all have ended, with so many new calls before each step. Returns their jobs."""
    jobs, inbox = jobs_for(replies), deque()
    scheduler, later = Scheduler(network or network_of(), inbox, sizes, None), list(jobs)
    while later or scheduler.jobs:
        inbox.extend(later[:arriving])
        del later[:arriving]
        scheduler.step()
    assert [job.future.exception(0) for job in jobs] == [None] * len(jobs)
    return jobs


def assert_plain(replies, network=None):
    for reply in replies:
        prompt = torch.tensor([reply.prompt])
        tokens = (network or network_of()).generate(prompt, do_sample=False, max_new_tokens=reply.limit)
        assert reply.tokens == tokens[0, prompt.shape[1] :].tolist()


@pytest.fixture
def passes(monkeypatch):
    """The rows and the tokens of each pass."""

    def noting(self, batch, tokens, *more):
        shapes.append((len(tokens), len(tokens[0])))
        return run(self, batch, tokens, *more)

    shapes, run = [], ForwardPasses.run
    monkeypatch.setattr(ForwardPasses, "run", noting)
    return shapes


@pytest.mark.parametrize("seed", range(12))
def test_replies_are_those_of_generate_however_calls_come_and_go(seed, monkeypatch):
    draw = random.Random(seed)
    network = network_of(["llama", "gemma3_text", "mistral", "gpt2"][seed % 4])
    monkeypatch.setattr(kv_cache, "_SMALLEST_MARGIN", draw.choice([1, 3, 64]))
    monkeypatch.setattr(KVBudget, "total", lambda *_, **__: draw.choice([0, 200, 400, 10**6, 10**6]))
    sizes = GPU._replace(batch_size=draw.randint(2, 9), chunk_tokens=draw.choice([5, 30, 999]))
    prompts = prompts_of(draw.choices(range(1, 30), k=4), shared=20) + prompts_of([1, 2, 40])
    prompts += [draw.choice(prompts)[: draw.randint(1, 50)] for _ in range(3)]
    replies = [generation(prompt, limit=draw.randint(1, 12)) for prompt in draw.sample(prompts, len(prompts))]
    generate(replies, network, sizes, arriving=draw.choice([1, 3, 10]))
    assert_plain(replies, network)


def test_prompts_are_read_together_after_their_shared_prefix_and_only_the_last_logits_are_computed(passes):
    network, widths = network_of(), set()
    with network.lm_head.register_forward_hook(lambda _, inputs, logits: widths.add(logits.shape[1])):
        jobs = generate([generation(prompt, limit=2) for prompt in prompts_of(range(20, 32), shared=100)])
    assert passes == [(1, 120), (11, 31), (12, 1)]
    assert all(job.cached_tokens >= 100 for job in jobs[1:])
    assert widths == {1}


def test_prompts_of_like_length_are_grouped_so_that_little_is_padding(passes):
    lengths = [20, 300] * 8
    generate([generation(prompt, limit=1) for prompt in prompts_of(lengths)], sizes=GPU._replace(overhead_tokens=10))
    assert passes == [(8, 20), (8, 300)]


def test_rows_that_come_free_one_by_one_are_filled_several_at_a_time(passes):
    replies = [generation(prompt, limit=4 + number) for number, prompt in enumerate(prompts_of([9] * 60))]
    generate(replies, sizes=GPU._replace(batch_size=30))
    assert sum(tokens > 1 for _, tokens in passes) <= 8


def test_the_cache_is_not_copied_when_rows_join_and_leave(monkeypatch):
    resizes, resize = [], BatchCache.resize
    monkeypatch.setattr(BatchCache, "resize", lambda *given: resizes.append(given[1:]) or resize(*given))
    replies = [generation(prompt, limit=2 + number % 7) for number, prompt in enumerate(prompts_of([30, 9, 50] * 15))]
    generate(replies, sizes=GPU._replace(batch_size=6))
    assert len(resizes) == 1


def test_a_long_prompt_that_shares_next_to_nothing_is_read_whole(passes):
    replies = [generation(prompt, limit=1) for prompt in prompts_of([300, 300], shared=17)]
    jobs = generate(replies, sizes=pass_sizes("cpu"))
    assert (passes, jobs[1].cached_tokens) == ([(1, 317), (1, 317)], 0)


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}), ("llama4_text", {}), ("moshi", {})],
)
def test_a_network_whose_replies_padding_would_change_is_not_batched(architecture, settings):
    config = transformers.AutoConfig.for_model(architecture, num_hidden_layers=1, **settings)
    with torch.device("meta"):
        assert not has_plain_attention(transformers.AutoModelForCausalLM.from_config(config))


class HostReads(TorchFunctionMode):
    """Counts the calls that would bring a GPU's values to the host."""

    NAMES = frozenset({"tolist", "item", "numpy", "cpu", "__bool__", "__int__", "__float__", "__index__", "__array__"})

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in self.NAMES:
            self.counts[function.__name__] += 1
        return function(*args, **(kwargs or {}))


class HiddenWaits(TorchDispatchMode):
    """Counts the operators that wait for a GPU since the size of their result depends on the values."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        has_mask = function.__name__.startswith(("index.", "index_put")) and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        is_sized_by_values = torch.Tag.dynamic_output_shape in function.tags and function.__name__ != "index.Tensor"
        if has_mask or is_sized_by_values or torch.Tag.data_dependent_output in function.tags:
            self.counts[function.__name__] += 1
        return function(*args, **(kwargs or {}))


def replies_of_every_kind():
    tiny_model("model")
    constraints = Constraints(transformers.AutoTokenizer.from_pretrained("model"), [2])
    kinds = [
        {},
        {"temperature": 1},
        {"temperature": 1, "top_k": 9, "top_p": 0.9, "repetition_penalty": 1.2},
        {"constraint": constraints.of(request(choices=("q" * 20,))), "logprobs": True},
        {},
    ]
    prompts = prompts_of([5, 9, 14, 20, 30])
    return [generation(prompts[row], limit=3 + row, **kind) for row, kind in enumerate(kinds)]


@pytest.mark.parametrize("architecture", ["llama", "gemma3_text", "mistral"])
def test_a_step_waits_for_the_device_once(architecture, passes):
    replies, network, counts = replies_of_every_kind(), network_of(architecture), Counter()
    with HostReads(counts), HiddenWaits(counts):
        generate(replies, network, GPU._replace(batch_size=4))
    assert counts == {"tolist": len(passes)}


class Elsewhere(TorchDispatchMode):
    """Refuses, as a GPU would, an operator that mixes the host's tensors with those of the `meta` device."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [each for each in torch.utils._pytree.tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        assert len({tensor.device for tensor in tensors if tensor.ndim}) <= 1, function
        return function(*args, **(kwargs or {}))


def test_every_tensor_of_a_step_is_on_the_networks_device(monkeypatch):
    replies = replies_of_every_kind()
    with torch.device("meta"):
        network = transformers.AutoModelForCausalLM.from_config(network_of("gemma3_text").config).eval()
    # The device holds no values, so the one transfer of a step brings a token that the constraint allows.
    allowed = transformers.AutoTokenizer.from_pretrained("model").convert_tokens_to_ids("q")
    monkeypatch.setattr(torch.Tensor, "tolist", lambda tensor: [[allowed] * tensor.shape[1]] * len(tensor))
    with Elsewhere():
        generate(replies, network, GPU._replace(batch_size=4))
    assert [len(reply.tokens) for reply in replies] == [3, 4, 5, 6, 7]


def test_each_layers_cache_stays_on_that_layers_device():
    planes = [torch.zeros(1, 2, 1, 4, device=device) for device in ["cpu"] * 22 + ["meta"] * 10]
    batch = BatchCache(KVLayout.of(planes))
    batch.resize(2, 5)
    batch.add(5, [])
    with Elsewhere():
        batch.add(5, [block[:, :, :3] for block in batch.states(0)])
        batch.resize(3, 500)
        batch.remove(0)
    assert [plane.device for plane in batch.planes(slice(1), 5, 0)] == [plane.device for plane in planes]


def test_the_fullest_device_decides_how_many_positions_fit(monkeypatch):
    monkeypatch.setattr(budget, "free_memory", lambda device: {"cpu": 6400, "meta": 12_800}[device.type])
    planes = [torch.zeros(1, 2, 1, 4, device=device) for device in ["cpu"] * 2 + ["meta"] * 10]
    # Half is headroom. The second device has twice the memory, and five times the layers.
    assert KVBudget(KVLayout.of(planes), None).total(held=7) == 7 + 6400 // (10 * 32)


def test_a_gpus_free_memory_includes_what_the_allocator_can_use_again(monkeypatch):
    counts = {
        "reserved_bytes.all.current": 900,
        "active_bytes.all.current": 500,
        "inactive_split_bytes.all.current": 50,
    }
    monkeypatch.setattr(torch.cuda, "memory_stats", lambda _: counts)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1000, 9999))
    assert memory.free_memory(torch.device("cuda:1")) == 1350


def test_the_batch_takes_what_memory_allows_and_gives_way_as_replies_grow(monkeypatch, passes, caplog):
    held, resize = [], BatchCache.resize
    monkeypatch.setattr(BatchCache, "resize", lambda *given: resize(*given) or held.append(given[0].positions))
    monkeypatch.setattr(kv_cache, "_SMALLEST_MARGIN", 4)
    monkeypatch.setattr(KVBudget, "total", lambda *_, **__: 200)
    replies = [generation(prompt, limit=20) for prompt in prompts_of([12] * 8)]
    generate(replies)
    assert_plain(replies)
    assert (passes[0], max(held) <= 120, caplog.text) == ((6, 12), True, "")


def test_a_prefill_that_runs_out_of_memory_is_split_and_no_running_reply_starts_again(monkeypatch, passes, caplog):
    def short_of_memory(self, batch, tokens, *more):
        if len(tokens) * len(tokens[0]) > 700:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return run(self, batch, tokens, *more)

    run = ForwardPasses.run
    monkeypatch.setattr(ForwardPasses, "run", short_of_memory)
    replies = [generation(prompt, limit=3) for prompt in prompts_of([10] * 6 + [200] * 6)]
    generate(replies, arriving=6)
    assert_plain(replies)
    assert passes == [(6, 10), (6, 100), (6, 100), (12, 1), (12, 1)]
    assert "ran out of memory; going on with 600 tokens" in caplog.text


@pytest.mark.parametrize("message", ["CUDA out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_lone_call_does_not_fail_for_the_rows_that_are_set_aside_for_later_ones(monkeypatch, message):
    def short_of_memory(shape, **options):
        if shape[1] > 2:
            raise RuntimeError(message)
        return zeros(shape, **options)

    network, zeros = network_of(), torch.zeros
    # The first is read alone, so that the others find its prefix.
    replies = [generation(prompt, limit=3) for prompt in prompts_of([4] * 6, shared=40)]
    with monkeypatch.context() as patch:
        patch.setattr(torch, "zeros", short_of_memory)
        generate(replies, network)
    assert_plain(replies)


def test_a_row_that_held_no_numbers_spoils_no_later_row():
    network = transformers.AutoModelForCausalLM.from_config(network_of().config).eval()
    network.model.embed_tokens.weight[299] = torch.nan
    network.lm_head.weight[299] = 0
    first, *others = prompts_of([30, 4, 6])
    replies = [generation(first), generation([299] * 25), *map(generation, others)]
    jobs = jobs_for(replies)
    scheduler = Scheduler(network, deque(jobs), GPU._replace(batch_size=2), None)
    while not all(job.future.done() for job in jobs):
        scheduler.step()
    assert "not numbers" in str(jobs[1].future.exception())
    assert_plain([replies[0], *replies[2:]], network)

"""`hf/` beside its peers, on a network of random weights: python perf/local_batches.py [JOB]... [--shape 8b|small]

The peers are a plain matrix product, transformers' batched `generate`, and its continuous batching, `generate_batch`.
Nothing is downloaded. On a GPU the shape is that of an 8B model in bfloat16, which needs about 60 GB, and the time is
the clock's. On a CPU the shape is small, and the time is the CPU time of one thread.

Every side is warmed up first. Bedside's time includes tokenising and decoding, and the peers get tokens.
"""

import argparse
import asyncio
import gc
import tempfile
import time
from dataclasses import replace
from importlib.util import find_spec
from unittest.mock import patch

import torch
import transformers
from local_shapes import SHAPES, operations, random_network, random_prompts, save_files
from torch.nn.attention import sdpa_kernel

from bedside import Message
from bedside.core.calls import Request, Slot
from bedside.core.errors import first_line_of
from bedside.models.config import Config
from bedside.models.local.checkpoint import Checkpoint
from bedside.models.local.engine import ATTENTION_KERNELS
from bedside.models.registry import find_model

NOTE = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}
DECODINGS = {
    "sampled": {"decoding": {"temperature": 0.7}},
    "sampled with top_k and top_p": {"decoding": {"temperature": 0.7, "top_k": 20, "top_p": 0.9}},
    "sampled with top_p alone": {"decoding": {"temperature": 0.7, "top_p": 0.9}},
    "constrained": {"schema": NOTE},
}


class Bench:
    def __init__(self, shape, device, folder):
        self.shape, self.device, self.folder = shape, torch.device(device), folder
        self.config, self.words = save_files(shape, folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.network = random_network(self.config, shape.dtype, device)
        # A GPU loads each kernel at its first use, and large products have other kernels than small ones.
        self.warm_up = random_prompts(self.words, max(self.scaled(32), 2), 450, seed=1)

    def scaled(self, number):
        return round(number * self.shape.scale)

    def now(self):
        if self.device.type == "cpu":
            return time.process_time()
        torch.accelerator.synchronize(self.device)
        return time.perf_counter()

    def timed(self, work):
        gc.collect()
        if self.device.type == "cuda":
            torch.cuda.empty_cache()
        started = self.now()
        return work(), self.now() - started

    def matrix_rate(self, times=8):
        size = self.shape.matrix_size
        square = torch.randn(size, size, dtype=self.network.dtype, device=self.device)
        times *= 1 if self.device.type == "cpu" else 100
        square @ square
        _, seconds = self.timed(lambda: all((square @ square).numel() for _ in range(times)))
        return 2 * size**3 * times / seconds

    def bedside(self, prompts, limit, decoding=None, **fields):
        """The replies, and the seconds. As in a run, only so many calls are in flight."""

        async def ask_all(model, prompts, limit):
            async def ask(number, prompt):
                settings = {"temperature": 0, "max_tokens": limit, "seed": number, **(decoding or {})}
                request = Request(messages=(Message("user", prompt),), decoding=settings, **fields)
                async with slots:
                    return await model.complete(request, Slot(str(number), "", 0, 0))

            slots = asyncio.Semaphore(model.default_concurrency)
            return await asyncio.gather(*map(ask, range(len(prompts)), prompts))

        settings = {"device": str(self.device), "dtype": self.shape.dtype, "api": "completions"}
        model = find_model(f"hf/{self.folder}", settings, Config())
        with patch.object(Checkpoint, "load", lambda _: self.network):
            asyncio.run(ask_all(model, self.warm_up, 2))
            replies, seconds = self.timed(lambda: asyncio.run(ask_all(model, prompts, limit)))
        asyncio.run(model.close())
        if (tokens := sum(reply.usage.output_tokens for reply in replies)) < 0.95 * limit * len(prompts):
            raise SystemExit(f"Bedside generated only {tokens:,} tokens, so its time says nothing.")
        return [reply.raw for reply in replies], seconds

    def generate(self, prompts, limit, batch_size):
        """In batches of prompts of like length, and with the attention kernels that Bedside allows itself."""

        def run(batch, limit):
            with sdpa_kernel(ATTENTION_KERNELS):
                return self.network.generate(**batch, do_sample=False, max_new_tokens=limit)[:, -limit:].tolist()

        def padded(texts):
            return self.tokenizer(texts, padding=True, return_tensors="pt").to(self.device)

        ordered = sorted(prompts, key=lambda prompt: prompt.count(" "))
        batches = [padded(ordered[first : first + batch_size]) for first in range(0, len(ordered), batch_size)]
        run(padded(self.warm_up), 2)
        rows, seconds = self.timed(lambda: [row for batch in batches for row in run(batch, limit)])
        replies = dict(zip(ordered, self.tokenizer.batch_decode(rows), strict=True))
        return [replies[prompt] for prompt in prompts], seconds

    def generate_batch(self, prompts, limit):
        """With FlashAttention if that is installed, and without its start-up, which captures CUDA graphs."""
        rows = self.tokenizer(prompts)["input_ids"]
        batching = transformers.ContinuousBatchingConfig(
            auto_switch_to_flash=bool(find_spec("flash_attn") or find_spec("flash_attn_interface")),
            # Left to itself, it takes nearly all the memory.
            **({"num_blocks": 256, "max_batch_tokens": 512} if self.device.type == "cpu" else {}),
        )
        decoding = transformers.GenerationConfig(do_sample=False, max_new_tokens=limit, eos_token_id=0)

        def run(manager, rows, limit):
            ids = manager.add_requests(inputs=rows, max_new_tokens=limit)
            results = {}
            while len(results) < len(ids):
                result = manager.get_result(timeout=600)
                if result is None or result.error:
                    raise RuntimeError(result.error if result else "its thread has ended")
                results[result.request_id] = result.generated_tokens
            return [results[each] for each in ids]

        with self.network.continuous_batching_context_manager(decoding, continuous_batching_config=batching) as manager:
            run(manager, self.tokenizer(self.warm_up)["input_ids"], 2)
            rows, seconds = self.timed(lambda: run(manager, rows, limit))
        return self.tokenizer.batch_decode(rows), seconds

    def compare(self, prompts, limit):
        """Prints Bedside's time beside each peer's, and returns it."""
        replies, ours = self.bedside(prompts, limit)
        print(f"  Bedside: {ours:.2f} s")
        peers = {
            f"generate, batches of {size}": lambda size=size: self.generate(prompts, limit, size)
            for size in self.shape.batch_sizes
        }
        for name, peer in (peers | {"generate_batch": lambda: self.generate_batch(prompts, limit)}).items():
            try:
                theirs, seconds = peer()
            except (RuntimeError, MemoryError) as error:
                print(f"  {name} failed: {first_line_of(error)}")
                # generate_batch leaves its own attention in the network if it fails to start.
                self.network.set_attn_implementation("sdpa")
                continue
            same = sum(a == b for a, b in zip(replies, theirs, strict=True))
            print(f"  {name}: {seconds:.2f} s, {same} replies the same. Bedside is {seconds / ours:.2f} times as fast")
        return ours


def short_replies(bench):
    prompts = random_prompts(bench.words, bench.scaled(512), 450)
    print(f"{len(prompts)} prompts of about 450 tokens, 4 generated")
    before = bench.matrix_rate()
    seconds = bench.compare(prompts, 4)
    peak = (before + bench.matrix_rate()) / 2
    # The last token of a reply is not read.
    rate = sum(operations(bench.config, prompt.count(" ") + 3) for prompt in prompts) / seconds
    print(f"  Bedside reaches {rate / peak:.0%} of the matrix-product rate of {peak / 1e9:,.0f} GFLOP/s")


def long_replies(bench):
    prompts, limit = random_prompts(bench.words, bench.scaled(256), 450), 256
    print(f"{len(prompts)} prompts of about 450 tokens, {limit} generated")
    bench.compare(prompts, limit)


def decodings(bench):
    prompts, limit = random_prompts(bench.words, bench.scaled(256), 450), 256
    print(f"{len(prompts)} prompts of about 450 tokens, {limit} generated in each way")
    _, greedy = bench.bedside(prompts, limit)
    print(f"  Bedside, greedy: {greedy:.2f} s")
    for name, fields in DECODINGS.items():
        _, seconds = bench.bedside(prompts, limit, **fields)
        print(f"  Bedside, {name}: {seconds:.2f} s, {seconds / greedy:.2f} times as long as greedy")


def five_shot(bench):
    prompts = random_prompts(bench.words, bench.scaled(512), 105, shared=582)
    print(f"{len(prompts)} five-shot prompts of about 687 tokens, 582 of them shared, 4 generated")
    bench.compare(prompts, 4)


JOBS = {"short-replies": short_replies, "long-replies": long_replies, "decodings": decodings, "five-shot": five_shot}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--shape", choices=SHAPES, help="by default, 8b on a CUDA GPU and small elsewhere")
    parser.add_argument("--scale", type=float, help="the share of each job's prompts, in place of the shape's own")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"{unknown.pop()} is not one of: {', '.join(JOBS)}")
    on_gpu = options.device.startswith("cuda")
    shape = options.shape or ("8b" if on_gpu else "small")
    if options.device == "cpu":
        torch.set_num_threads(1)
    hardware = torch.cuda.get_device_name(options.device) if on_gpu else options.device
    print(f"{shape} on {hardware}, PyTorch {torch.__version__}, transformers {transformers.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(replace(SHAPES[shape], scale=options.scale or SHAPES[shape].scale), options.device, folder)
        for name in options.jobs:
            JOBS[name](bench)


if __name__ == "__main__":
    main()

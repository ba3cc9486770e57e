"""Where a model in this process spends its time: python perf/local_profile.py [prefill] [JOB]...

One thread and CPU time. What is compared is measured in turn, several times, and medians are shown.
"""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import torch
from local_jobs import JOBS, MODEL, Conversations
from local_shapes import operations
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

import bedside
from bedside.models.local.checkpoint import Checkpoint
from bedside.models.local.forward import ForwardPasses
from bedside.models.local.kv_cache import BatchCache


def medians(times, **works):
    spent = {name: [] for name in works}
    for _ in range(times + 1):
        for name, work in works.items():
            started = time.process_time()
            work()
            spent[name].append(time.process_time() - started)
    return {name: median(seconds[1:]) for name, seconds in spent.items()}


def prefill(plain):
    passes = ForwardPasses(plain)
    batch = BatchCache(passes.layout())
    batch.resize(1, 2000)

    def read(prompt):
        batch.add(len(prompt), [])
        passes.run(batch, [prompt])
        batch.remove(0)

    size = 2048
    square = torch.rand(size, size)
    for tokens in (200, 700, 2000):
        prompt = torch.randint(100, 40_000, (1, tokens))
        seconds = medians(
            3,
            torch=lambda: square @ square,
            numpy=lambda: np.matmul(square.numpy(), square.numpy()),
            bedside=lambda prompt=prompt: read(prompt[0].tolist()),
            transformers=lambda prompt=prompt: plain(prompt, logits_to_keep=1),
        )
        library = min(("torch", "numpy"), key=seconds.get)
        peak, needed = 2 * size**3 / seconds[library], operations(plain.config, tokens)
        shares = ", ".join(f"{side} {needed / seconds[side] / peak:.0%}" for side in ("bedside", "transformers"))
        print(f"prefill of {tokens:,} tokens, of {peak / 1e9:.0f} GFLOP/s ({library}): {shares}")


def job(name, model):
    def timed(part, function):
        def timing(*arguments, **keywords):
            # Weights are loaded by several threads.
            clock = time.process_time if part == "loading" else time.thread_time
            started = clock()
            try:
                return function(*arguments, **keywords)
            finally:
                spent[part] += clock() - started

        return timing

    spent, task = Counter(), Conversations(JOBS[name](AutoTokenizer.from_pretrained(model)))
    with ExitStack() as stack, tempfile.TemporaryDirectory() as folder:
        for part, owner, function in [
            ("loading", Checkpoint, "load"),
            ("linear layers", torch.nn.Linear, "forward"),
            ("attention", torch.nn.functional, "scaled_dot_product_attention"),
            ("passes", ForwardPasses, "run"),
        ]:
            stack.enter_context(patch.object(owner, function, timed(part, getattr(owner, function))))
        started = time.process_time()
        bedside.run(task, f"hf/{model}", out=Path(folder, "run"), device="cpu", progress=False)
        total = time.process_time() - started
    spent["rest of the network"] = spent.pop("passes") - spent["linear layers"] - spent["attention"]
    spent["Bedside itself"] = total - spent.total()
    print(f"{name}, {total:.1f} s: " + ", ".join(f"{part} {s / total:.0%}" for part, s in spent.most_common()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["prefill", "five-shot"])
    parser.add_argument("--model", default=MODEL, help="of the Llama family")
    options = parser.parse_args()
    torch.set_num_threads(1)
    logging.disable_progress_bar()
    if unknown := set(options.parts) - {"prefill", *JOBS}:
        parser.error(f"{unknown.pop()} is not one of: prefill, {', '.join(JOBS)}")
    for part in options.parts:
        if part in JOBS:
            job(part, options.model)
            continue
        with torch.inference_mode():
            prefill(AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32))


if __name__ == "__main__":
    main()

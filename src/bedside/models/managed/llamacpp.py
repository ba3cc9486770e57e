"""llamacpp/ models: a GGUF file behind llama-server."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from bedside.core.calls import Reply, Request, Slot
from bedside.core.errors import BedsideError
from bedside.files.paths import expand_path, unreadable
from bedside.models.managed import gguf
from bedside.models.managed.model import SET_BY_BEDSIDE, ManagedModel
from bedside.models.managed.programs import LLAMA_SERVER
from bedside.models.remote.endpoint import Endpoint
from bedside.models.settings import ModelSettings
from bedside.models.weights import fingerprint_of_files

# llama-server takes the memory for every slot's whole context at once, so a model's own may be far too much.
_LONGEST_DEFAULT_CONTEXT = 32_768
_CACHE_BYTES = 8 << 30
_MOST_DEFAULT_SLOTS = 4

# llama-server and a GGUF file each have samplers of their own. The order is that of transformers and vLLM.
_NEUTRAL_SAMPLING = (
    *("--samplers", "penalties;temperature;top_k;top_p;min_p", "--mirostat", "0"),
    *("--temp", "1", "--top-k", "0", "--top-p", "1", "--min-p", "0", "--repeat-penalty", "1"),
)


def _cache_bytes_a_token(shape: Mapping[str, int]) -> int:
    """The size of one token's keys and values, in 16 bits. It is too high for a model with sliding attention."""
    heads = shape.get("attention.head_count") or 1
    width = shape.get("attention.key_length") or shape.get("embedding_length", 0) // heads
    return 2 * 2 * shape.get("block_count", 0) * shape.get("attention.head_count_kv", heads) * width


def _allotted_cores() -> str | None:
    """The cores that this process is held to, if it is. llama-server would start a thread for each of the node's."""
    for variable in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"):  # Ray sets the first for each worker.
        if (cores := os.environ.get(variable, "")).isdigit():
            return cores
    if hasattr(os, "sched_getaffinity") and (allowed := len(os.sched_getaffinity(0))) != os.cpu_count():
        return str(allowed)
    return None


class LlamaCppModel(ManagedModel):
    """A GGUF file, served by llama-server on the CPU or over all visible GPUs."""

    provider = "llamacpp"
    program = LLAMA_SERVER
    refused_flags: ClassVar = {
        **dict.fromkeys(("--host", "--port", "--api-key", "--api-key-file", "--api-prefix"), SET_BY_BEDSIDE),
        **dict.fromkeys(("-m", "--model", "-mu", "--model-url", "-hf", "--hf-repo", "-a", "--alias"), SET_BY_BEDSIDE),
        **dict.fromkeys(("-c", "--ctx-size"), "Give context_length=N, which is what one call may take."),
        **dict.fromkeys(("-np", "--parallel"), "Give concurrency=N."),
        **dict.fromkeys(("--context-shift", "-kvu", "--kv-unified"), "It could cut prompts short. Leave it out."),
    }
    placing_flags = frozenset(
        {"-t", "--threads", "-tb", "--threads-batch", "--threads-http", "--numa", "--mlock", "--mmap", "--no-mmap"}
        | {"-ngl", "--gpu-layers", "--n-gpu-layers", "-dev", "--device", "-sm", "--split-mode", "-ts", "--tensor-split"}
        | {"-mg", "--main-gpu", "-cmoe", "--cpu-moe", "-ncmoe", "--n-cpu-moe", "-ot", "--override-tensor"}
        | {"-fit", "--fit", "-fitt", "--fit-target", "-b", "--batch-size", "-ub", "--ubatch-size"}
        | {"-fa", "--flash-attn", "-cram", "--cache-ram", "--slot-save-path"}
        | {"-v", "--verbose", "-lv", "--verbosity", "--log-file"}
    )
    remedies = (
        (
            r"out of memory|(?:failed|unable) to allocate|cannot allocate|bad_alloc|insufficient memory",
            "There is too little memory. Lower context_length= or concurrency=, or use a smaller quantisation.",
        ),
        (r"invalid argument|error while handling argument", "Correct server_args, or install a newer llama.cpp."),
        (
            r"unknown (?:model architecture|pre-tokenizer)",
            "This llama.cpp is older than the model. Install a newer one.",
        ),
        (r"not within the file bounds|corrupted or incomplete", "The file is cut short. Download it again."),
    )

    def __init__(self, name: str, source: str, settings: ModelSettings, folder: Path) -> None:
        path = (folder / expand_path(source)).absolute()
        if not path.is_file():
            raise BedsideError(
                f"llamacpp/{source} names no file. Give the path of a GGUF file, as in llamacpp/models/NAME.gguf.\n"
                "An absolute path has two slashes after llamacpp."
            )
        files = gguf.files_of(path)
        try:
            shape, revision = gguf.read_shape(files[0]), fingerprint_of_files(files)
        except OSError as error:
            raise unreadable(Path(error.filename or path), error) from None
        trained = shape.get("context_length")
        context = settings.context_length or min(trained or _LONGEST_DEFAULT_CONTEXT, _LONGEST_DEFAULT_CONTEXT)
        super().__init__(name, path.name, revision, context, settings, folder)
        # llama-server would take the memory for it, and then keep to the model's own.
        if trained and context > trained and not self._args.has("--override-kv", "--rope-scaling"):
            raise BedsideError(f"{name} has a context of {trained:,} tokens. Lower context_length=, or leave it out.")
        self._path = files[0]
        slot_bytes = context * _cache_bytes_a_token(shape) or 1
        self._slots = settings.concurrency or min(max(_CACHE_BYTES // slot_bytes, 1), _MOST_DEFAULT_SLOTS)
        self.default_concurrency = self._slots
        self._size = sum(file.stat().st_size for file in files) + self._slots * slot_bytes
        self._free_slots = asyncio.Semaphore(self._slots)

    def size_on_gpus(self) -> int:
        return self._size

    def _arguments(self, endpoint: Endpoint) -> list[str]:
        assert self._context
        arguments = ["--model", str(self._path), "--alias", self._dialect.model, *_NEUTRAL_SAMPLING]
        # With a number of slots, each has a context of its own. By default they share one, and a prompt that fits
        # is then turned away as too long because of those beside it.
        arguments += ["--parallel", str(self._slots), "--ctx-size", str(self._slots * self._context)]
        arguments += ["--jinja", "--cache-ram", "2048", "--no-context-shift", "--offline", "--no-webui", "--no-slots"]
        if (cores := _allotted_cores()) and not self._args.has("-t", "--threads"):
            arguments += ["--threads", cores]
        place = [str(endpoint.socket)] if endpoint.socket else ["127.0.0.1", "--port", str(endpoint.url.port)]
        return [*arguments, *self._args.words, "--host", *place]

    def _environment(self, inherited: Mapping[str, str], endpoint: Endpoint) -> dict[str, str]:
        # Each flag has such a variable, which could change the replies without a trace in the run.
        kept = {name: value for name, value in inherited.items() if not name.startswith("LLAMA_")}
        return kept | {"LLAMA_API_KEY": endpoint.key}

    async def _complete(self, request: Request, slot: Slot) -> Reply:
        async with self._free_slots:  # In the server's own queue, the wait would count against the timeout.
            return await super()._complete(request, slot)

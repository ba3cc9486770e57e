"""vllm/ models: Hugging Face weights behind `vllm serve`."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from bedside.core.calls import Outcome, Reply, Request, Slot, replace_fields
from bedside.core.errors import BedsideError, CallFailedError
from bedside.files.text import read_text
from bedside.models.completion import markers_of
from bedside.models.managed.gpus import memory_share, tensor_parallel_size, visible_gpus
from bedside.models.managed.model import SET_BY_BEDSIDE, ManagedModel
from bedside.models.managed.programs import VLLM
from bedside.models.managed.vllm_checkpoint import VllmCheckpoint, reasoning_parser_for, tool_parser_for
from bedside.models.remote.adapter import NO_TOOLS
from bedside.models.remote.dialects.openai import RawCompletions
from bedside.models.remote.endpoint import Endpoint
from bedside.models.remote.exchange import Exchange
from bedside.models.remote.transport import Transport
from bedside.models.settings import ModelSettings

_log = logging.getLogger("bedside")

_PARALLELISM = ("--tensor-parallel-size", "-tp", "--pipeline-parallel-size", "-pp", "--data-parallel-size", "-dp")
_MEMORY = ("--gpu-memory-utilization", "--device-memory-utilization", "--kv-cache-memory-bytes")
_PREFIX_CACHING = ("--enable-prefix-caching", "--no-enable-prefix-caching")

_VARIABLES = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Its processes otherwise talk to each other at the node's own address, and ask for no key.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_LOGGING_LEVEL": "INFO",
    "NO_COLOR": "1",
}
# These would log replies, log somewhere else, or take the weights from another hub.
_NOT_INHERITED = ("VLLM_DEBUG_LOG_API_SERVER_RESPONSE", "VLLM_LOGGING_CONFIG_PATH", "VLLM_USE_MODELSCOPE")
_MORE_MEMORY = "Use more GPUs or quantised weights, or lower context_length=."


class VllmModel(ManagedModel):
    """A model from the hub or a folder, served by vLLM over all visible GPUs."""

    provider = "vllm"
    program = VLLM
    # As many as vLLM puts in one batch on most GPUs.
    default_concurrency = 256
    refused_flags: ClassVar = {
        **dict.fromkeys(("--host", "--port", "--uds", "--api-key", "--root-path", "--grpc"), SET_BY_BEDSIDE),
        **dict.fromkeys(("--model", "--served-model-name"), SET_BY_BEDSIDE),
        "--config": "Give the flags themselves, so that the run can record them.",
        "--hf-token": "Any user can read a command line. Set HF_TOKEN.",
        "--lora-modules": "The calls would still go to the base model. Merge the adapter into the weights.",
        "--max-model-len": "Give context_length=N.",
        "--revision": "Give revision=.",
        "--dtype": "Give dtype=.",
        "--trust-remote-code": "Give trust_remote_code=true.",
    }
    placing_flags = frozenset(
        {*_PARALLELISM, *_MEMORY, *_PREFIX_CACHING, "--device-ids", "--distributed-executor-backend"}
        | {"--enable-expert-parallel", "--max-num-seqs", "--max-num-batched-tokens", "--cpu-offload-gb"}
        | {"--enforce-eager", "--disable-custom-all-reduce", "--download-dir", "--enable-log-requests"}
    )
    remedies = (
        (
            r"estimated maximum model length is (\d+)",
            r"The GPUs have too little memory for the whole context. Give context_length=\1 or less, or use more GPUs.",
        ),
        (
            r"free memory on device .* is less than",
            "Another program holds part of the GPUs' memory. Choose free ones with CUDA_VISIBLE_DEVICES, or give "
            "a smaller share, as in server_args='--gpu-memory-utilization 0.5'.",
        ),
        (r"out of memory|no available memory|KV cache is needed", f"The GPUs have too little memory. {_MORE_MEMORY}"),
        (r"trust_remote_code=True`", "It comes with code of its own. If you trust that, add trust_remote_code=true."),
        (r"user-specified max_model_len", "Lower context_length= to what the model has."),
        (
            r"pipeline parallelism is not supported|(?:must be|is not) divisible by",
            "It cannot be split over this number of GPUs. Name 1, 2, 4 or 8 in CUDA_VISIBLE_DEVICES.",
        ),
        (
            r"failed to infer device type|no CUDA GPUs are available|no NVIDIA driver",
            "vLLM finds no GPU. On a cluster, give --gpus-per-worker. Without a GPU, use llamacpp/ or hf/.",
        ),
        (
            r"unrecognized arguments|error: argument",
            "Correct server_args. vllm/ needs vLLM 0.11 or later; start an older one with openai/NAME and serve=.",
        ),
        (r"invalid (?:tool call|reasoning) parser", "Name a parser that this vLLM has in server_args, or update it."),
        (r"architectures .* are not supported", "This vLLM does not know the model. Install a newer one, or use hf/."),
    )

    def __init__(self, name: str, source: str, settings: ModelSettings, folder: Path) -> None:
        self._checkpoint = checkpoint = VllmCheckpoint.find(source, folder, settings.revision)
        context = settings.context_length or checkpoint.config.get("max_position_embeddings")
        has_format = settings.model_fields_set & {"api", "chat_template", "role_tags", "server_args"}
        if settings.engine and not (has_format or checkpoint.chat_template):
            # As hf/ would run this preset. Elsewhere it is not assumed, since vLLM has formats of its own for a few.
            settings = settings.model_copy(update={"api": "completions"})
        super().__init__(name, checkpoint.name, checkpoint.revision, context, settings, folder)
        self._chats = not isinstance(self._dialect, RawCompletions)
        # Both follow from the chat template, which is read when the server starts.
        self._describes_tools = self._parses_tools = False

    def size_on_gpus(self) -> int:
        return self._checkpoint.size

    def _arguments(self, endpoint: Endpoint) -> list[str]:
        checkpoint, settings = self._checkpoint, self.settings
        arguments = ["serve", checkpoint.source, "--served-model-name", checkpoint.name]
        if checkpoint.on_hub:
            arguments += ["--revision", checkpoint.revision, "--tokenizer-revision", checkpoint.revision]
        if settings.context_length:
            arguments += ["--max-model-len", str(settings.context_length)]
        if settings.dtype != "auto":
            arguments += ["--dtype", settings.dtype]
        if settings.trust_remote_code:
            arguments.append("--trust-remote-code")
        if checkpoint.has_only_attention and not self._args.has(*_PREFIX_CACHING):
            arguments.append("--enable-prefix-caching")
        # With `vllm`, the model's generation_config.json gives its end tokens, but no sampler, penalty or limit.
        arguments += ["--generation-config", "vllm", "--enable-prompt-tokens-details"]
        arguments += ["--no-enable-log-requests", "--disable-uvicorn-access-log"]
        return [*arguments, *self._placement(), *self._parsers(), *self._args.words, "--uds", str(endpoint.socket)]

    def _placement(self) -> list[str]:
        """The flags that spread it over the GPUs, and leave its neighbours their memory."""
        gpus, flags = visible_gpus(), []
        if gpus.count > 1 and not self._args.has(*_PARALLELISM, "--device-ids"):
            size = tensor_parallel_size(gpus.count, *self._checkpoint.heads)
            flags += ["--tensor-parallel-size", str(size), "--pipeline-parallel-size", str(gpus.count // size)]
            # On a Ray worker, it must stay on that worker's GPUs.
            flags += ["--distributed-executor-backend", "mp"]
        size = self._checkpoint.size if self.gpu_share.neighbours else 0
        if (share := memory_share(size, self.gpu_share, gpus)) and not self._args.has(*_MEMORY):
            _log.info("%s shares its GPUs, and takes %.0f%% of their memory.", self.name, 100 * share)
            flags += ["--gpu-memory-utilization", f"{share:.3f}"]
        return flags

    def _template(self) -> str:
        """The chat template that the server will use."""
        if not (own := self._args.value("--chat-template")):
            return self._checkpoint.chat_template
        return own if "{%" in own else read_text(self._folder / own)

    def _parsers(self) -> list[str]:
        """The flags by which it reads tool calls and reasoning."""
        template, flags = self._template() if self._chats else "", []
        # vLLM drops the tools in silence if the template has no place for them.
        self._describes_tools = bool(template) and not re.search(r"\btools\b", template)
        is_named = self._args.has("--tool-call-parser")
        if not (is_named or self._describes_tools) and (parser := tool_parser_for(template)):
            flags += ["--tool-call-parser", parser]
        self._parses_tools = is_named or bool(flags)
        if self._parses_tools:
            flags.append("--enable-auto-tool-choice")
        if not self._args.has("--reasoning-parser"):
            if parser := reasoning_parser_for(template):
                flags += ["--reasoning-parser", parser]
            else:
                self._keep_reasoning_tags()
        return flags

    def _keep_reasoning_tags(self) -> None:
        """Have the server leave special tokens in, if one of them ends reasoning, which would else be scored."""
        if any(closing in self._checkpoint.special_tokens for _, closing in markers_of(self.settings)):
            extra_body: dict[str, Any] = {"skip_special_tokens": False, **self.settings.extra_body}
            self._dialect.settings = self.settings.model_copy(update={"extra_body": extra_body})

    def _environment(self, inherited: Mapping[str, str], endpoint: Endpoint) -> dict[str, str]:
        assert endpoint.socket
        kept = {name: value for name, value in inherited.items() if name not in _NOT_INHERITED}
        return kept | _VARIABLES | {"VLLM_API_KEY": endpoint.key, "VLLM_RPC_BASE_PATH": str(endpoint.socket.parent)}

    def _exchange(self, transport: Transport) -> Exchange:
        exchange = super()._exchange(transport)
        if self._describes_tools:
            exchange.adapter.learn(NO_TOOLS)
        return exchange

    async def _complete(self, request: Request, slot: Slot) -> Reply:
        if request.tools and self._chats and not (self._describes_tools or self._parses_tools):
            raise BedsideError(
                f"The task gives tools, and Bedside does not know how {self.name} writes its tool calls.\n"
                "Name vLLM's parser for it, as in server_args='--tool-call-parser hermes'. "
                "The model's card or `vllm serve --help=tool-call-parser` has the name."
            )
        reply = await self._ask(request, slot)
        if reply.outcome is Outcome.TOO_LONG and "max_tokens" in request.decoding:
            # vLLM turns a prompt away unless the whole limit fits behind it. Without one, the reply gets what is left.
            decoding = {key: value for key, value in request.decoding.items() if key != "max_tokens"}
            return await self._ask(replace_fields(request, decoding=decoding, thinking_room=0), slot)
        return reply

    async def _ask(self, request: Request, slot: Slot) -> Reply:
        try:
            return await super()._complete(request, slot)
        except CallFailedError as error:
            if "must provide a chat template" not in error.detail:
                raise
            raise BedsideError(
                f"{self.name} has no chat template. For a base model give api=completions, and otherwise "
                "chat_template=FILE or role_tags."
            ) from None

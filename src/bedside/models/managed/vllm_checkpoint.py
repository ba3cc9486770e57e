"""What Bedside reads of a Hugging Face model to set vLLM up for it. It needs neither torch nor transformers."""

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bedside.core.errors import BedsideError, first_line_of
from bedside.files.paths import expand_path
from bedside.models.weights import commit_of, fingerprint

# Each of vLLM's parsers, with what the chat templates that it suits have in them. The first match counts. A template
# tells more than a name does, since a clinical fine-tune keeps the former.
_TOOL_PARSERS = (
    ("openai", ("<|channel|>", "<|call|>")),
    ("gemma4", ("<|tool_call>",)),
    ("seed_oss", ("<seed:tool_call>",)),
    ("qwen3_coder", ("<tool_call>", "<function=", "<parameter=")),
    ("glm45", ("<tool_call>{function-name}\n<arg_key>",)),
    ("glm47", ("<tool_call>{function-name}<arg_key>",)),
    ("hermes", ("<tool_call>", '"arguments')),
    ("mistral", ("[TOOL_CALLS]",)),
    ("llama3_json", ("<|start_header_id|>", "ipython", '"parameters": dictionary')),
)
# Bedside reads the usual tags itself, whereas a parser that does not suit takes a whole answer for reasoning. These
# models' tags never reach the reply's text without one. vLLM chooses gpt-oss's by itself.
_REASONING_PARSERS = (("gemma4", ("<|channel>thought",)), ("mistral", ("[THINK]",)))
_RECURRENT = re.compile("mamba|ssm|linear_attention|linear_conv|hybrid|conv_kernel|conv_L_cache|rwkv")


@dataclass(frozen=True, kw_only=True)
class VllmCheckpoint:
    """A model's folder or its name on the hub, with the fingerprint or the commit of its files."""

    source: str
    revision: str
    on_hub: bool

    @classmethod
    def find(cls, name: str, folder: Path, revision: str | None) -> "VllmCheckpoint":
        """Look for the model in a folder, and then on the hub."""
        path = folder / expand_path(name)
        if (path / "config.json").is_file():
            return cls(source=str(path.resolve()), revision=fingerprint(path), on_hub=False)
        if name.endswith(".gguf"):
            raise BedsideError(f"vllm/ takes a folder or a name on the hub. For a GGUF file, write llamacpp/{name}.")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        return cls(source=name, revision=commit_of(name, revision, "vllm"), on_hub=True)

    @property
    def name(self) -> str:
        """Its name on the hub, or that of its folder, which may move."""
        return self.source if self.on_hub else Path(self.source).name

    def _text(self, name: str) -> str:
        """One of its small files, or an empty text if it has none by this name."""
        path = self._downloaded(name) if self.on_hub else Path(self.source, name)
        return path.read_text(encoding="utf-8", errors="replace") if path and path.is_file() else ""

    def _downloaded(self, name: str) -> Path | None:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        try:
            return Path(hf_hub_download(self.source, name, revision=self.revision))
        except Exception as error:  # The hub's client raises its own errors and its HTTP library's.
            # A mirror or an offline cache does not tell a file that the model lacks from one that is out of reach.
            is_unreachable = isinstance(error, LocalEntryNotFoundError) and name == "tokenizer_config.json"
            if isinstance(error, EntryNotFoundError) and not is_unreachable:
                return None
            raise BedsideError(
                f"{name} of vllm/{self.source} cannot be downloaded: {first_line_of(error)}\n"
                "Without internet access, download the whole model first, or give its folder."
            ) from None

    def _table(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._text(name) or "{}"))
        except (ValueError, TypeError):
            raise BedsideError(f"{name} of vllm/{self.source} is damaged. Download the model again.") from None

    @cached_property
    def config(self) -> dict[str, Any]:
        """The configuration of its language model, which one that also sees images holds within its own."""
        whole = self._table("config.json")
        return whole | (whole.get("text_config") or whole.get("llm_config") or {})

    @property
    def heads(self) -> tuple[int, int]:
        """The numbers of attention heads and of key-value heads. Each is 1 if the configuration does not say."""
        heads = self.config.get("num_attention_heads") or self.config.get("n_head") or 1
        shared = self.config.get("num_key_value_heads") or self.config.get("multi_query_group_num")
        return heads, shared if isinstance(shared, int) else heads

    @property
    def has_only_attention(self) -> bool:
        """False for a recurrent, hybrid or encoder-decoder model, whose prefixes not every vLLM can cache."""
        described = [*self.config, *map(str, self.config.get("layer_types") or ()), str(self.config.get("model_type"))]
        return not (self.config.get("is_encoder_decoder") or any(map(_RECURRENT.search, described)))

    @cached_property
    def size(self) -> int:
        """The bytes of its weights, or 0 if only their download would tell."""
        if listed := self._table("model.safetensors.index.json").get("metadata", {}).get("total_size"):
            return int(listed)
        return 0 if self.on_hub else sum(path.stat().st_size for path in Path(self.source).glob("*.safetensors"))

    @cached_property
    def chat_template(self) -> str:
        """The text of its chat templates, or an empty text if it has none."""
        if text := self._text("chat_template.jinja"):
            return text
        for name in ("chat_template.json", "tokenizer_config.json"):
            if template := self._table(name).get("chat_template"):
                return template if isinstance(template, str) else "\n".join(each["template"] for each in template)
        return ""

    @cached_property
    def special_tokens(self) -> frozenset[str]:
        """The tokens that vLLM leaves out of a reply unless it is told otherwise."""
        added = self._table("tokenizer_config.json").get("added_tokens_decoder", {}).values()
        added = added or self._table("tokenizer.json").get("added_tokens", ())
        return frozenset(token["content"] for token in added if token.get("special"))


def _parser_for(template: str, parsers: tuple[tuple[str, tuple[str, ...]], ...]) -> str | None:
    text = template.replace('\\"', '"')
    return next((name for name, marks in parsers if all(mark in text for mark in marks)), None)


def tool_parser_for(template: str) -> str | None:
    """The name of vLLM's parser for the tool calls that this chat template asks for, if it is known."""
    return _parser_for(template, _TOOL_PARSERS)


def reasoning_parser_for(template: str) -> str | None:
    """The name of vLLM's reasoning parser, if the model cannot do without one."""
    return _parser_for(template, _REASONING_PARSERS)

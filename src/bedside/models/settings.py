"""A model's settings: an entry of bedside.toml, KEY=VALUE on the command line, or both."""

import datetime
import json
import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, SecretStr

from bedside.core.calls import Decoding
from bedside.core.options import Options

# They mean nothing for a model in this process.
SERVER_SETTINGS = frozenset(
    {"base_url", "api_version", "extra_body", "proxy", "ca_bundle", "serve", "requests_per_minute"}
    | {"api_key_command", "api_key_header", "extra_headers", "region", "project", "body", "reply"}
)


def _unset(value: Any) -> Any:
    return None if isinstance(value, str) and value.casefold() in ("none", "null", "unset") else value


def _from_json(value: Any) -> Any:
    """Parse a list or a table, which is typed as JSON on the command line."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except ValueError:
        raise ValueError("should be written as JSON") from None


def _stops(value: Any) -> Any:
    if isinstance(value, str) and _unset(value) is not None:
        return _from_json(value) if value.startswith("[") else [value.replace("\\n", "\n")]
    return _unset(value)


def split_command(command: Any, *, windows: bool = os.name == "nt") -> Any:
    """The words of a command that was written as one text. On Windows, a backslash belongs to a path."""
    if not isinstance(command, str):
        return command
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", "" if windows else words.escape
    return list(words)


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("should name a header with letters, digits and hyphens alone")
    if name.casefold() in ("host", "content-length", "transfer-encoding", "connection"):
        raise ValueError(f"should not set {name}, which Bedside writes itself")
    return name


def _reply_paths(value: Any) -> Any:
    if isinstance(value, str):
        return _from_json(value) if value.startswith("{") else {"text": value}
    return value


_Unset = BeforeValidator(_unset)
_Json = BeforeValidator(_from_json)
_Text = Annotated[str, Field(min_length=1)]
_Command = Annotated[list[str] | None, BeforeValidator(split_command)]
_HeaderName = Annotated[str, AfterValidator(_header_name)]


class ModelSettings(Options):
    """Every setting that a model can have. `find_model` refuses those that do not apply to its provider."""

    model_config = ConfigDict(allow_inf_nan=False)

    max_tokens: Annotated[int | None, _Unset] = Field(None, ge=1, description="Longest reply, reasoning included.")
    temperature: Annotated[float | None, _Unset] = Field(None, ge=0, description="0 is greedy.")
    top_p: Annotated[float | None, _Unset] = Field(None, gt=0, le=1, description="Nucleus sampling.")
    top_k: Annotated[int | None, _Unset] = Field(None, ge=1, description="Sample among this many tokens.")
    repetition_penalty: Annotated[float | None, _Unset] = Field(None, gt=0, description="1 is no penalty.")
    seed: Annotated[int | None, _Unset] = Field(None, ge=0, description="Seed for sampling; `none` sends no seed.")
    stop: Annotated[list[_Text] | None, BeforeValidator(_stops)] = Field(None, description="Strings that end a reply.")
    enable_thinking: Annotated[bool | None, _Unset] = Field(None, description="Switch reasoning on or off.")
    reasoning_effort: str | None = Field(None, description="Such as low, medium or high.")

    thinking: bool = Field(False, description="The model always reasons before it answers.")
    thinking_markers: Annotated[list[tuple[_Text, _Text]], _Json] = Field(
        [], description="More pairs of tags that enclose reasoning."
    )
    api: Literal["chat", "responses", "completions"] = Field(
        "chat", description="`responses` is OpenAI's Responses API; `completions` sends plain text, for base models."
    )
    chat_template: Path | None = Field(None, description="A Jinja file that turns messages into text.")
    role_tags: Annotated[dict[Literal["system", "user", "assistant"], tuple[str, str]], _Json] = Field(
        {}, description="The opening and closing tag of each role."
    )
    prefill: Literal["native", "instruct"] = Field(
        "native", description="`instruct` asks for the opening words, for servers that ignore a prefill."
    )
    tokenizer: str | None = Field(None, description="A Hugging Face name or folder, for counting tokens.")
    context_length: int | None = Field(None, ge=1, description="Tokens that prompt and reply may take together.")
    model_path: str | None = Field(None, description="Replaces the weights or the id that a preset stands for.")
    revision: str | None = Field(None, description="A branch or commit on the hub; for a server, a tag of your own.")
    same_model: bool = Field(False, description="Vouch that another address or served version is the same model.")
    accept_unanswered: bool = Field(False, description="Score empty and too-long cases as wrong, however many.")

    dtype: Literal["auto", "float32", "float16", "bfloat16"] = Field(
        "auto", description="hf/ and vllm/: `auto` is the checkpoint's type, but float32 for hf/ on a CPU."
    )
    device: str = Field("auto", description="hf/: cpu, cuda, cuda:1 or mps.")
    device_map: Literal["auto", "balanced", "balanced_low_0", "sequential"] | None = Field(
        None, description="hf/: spread the layers over all GPUs."
    )
    base_model: str | None = Field(
        None, description="hf/: an adapter's base, in place of the one that it names; `none` if it is merged already."
    )
    batch_size: int | None = Field(
        None, ge=1, description="hf/: most replies generated at once; 256 with CUDA, 32 on Apple's GPUs, 8 on a CPU."
    )
    cache_gb: float | None = Field(
        None, ge=0, description="hf/: memory for prompts kept between calls; by default a quarter of what is free."
    )
    trust_remote_code: bool = Field(False, description="hf/ and vllm/: run the Python code that comes with it.")

    base_url: str | None = Field(None, description="The server's address.")
    api_key_env: str | None = Field(None, description="The environment variable that holds the key.")
    api_key: SecretStr | None = Field(None, description="The key itself; a variable is safer.")
    api_key_command: _Command = Field(
        None, min_length=1, description="A command that prints the key or a token. It is run again when that expires."
    )
    api_key_header: _HeaderName | None = Field(
        None, description="The header for the key, if not the provider's own. `Authorization` sends a Bearer token."
    )
    extra_headers: Annotated[dict[_HeaderName, str], _Json] = Field(
        {}, description="Headers added to every request. `${NAME}` stands for an environment variable."
    )
    region: str | None = Field(None, description="bedrock/ and vertex/: where the model runs.")
    project: str | None = Field(None, description="vertex/: the Google Cloud project.")
    body: Annotated[dict[str, Any] | None, _Json] = Field(None, description="endpoint/: the template of a request.")
    reply: Annotated[dict[str, str], BeforeValidator(_reply_paths)] = Field(
        {}, description="endpoint/: where the text lies in a response."
    )
    api_version: str | None = Field(None, description="azure/ and anthropic/: the version of the API.")
    extra_body: Annotated[dict[str, Any], _Json] = Field({}, description="Fields added to every request.")
    proxy: str | None = Field(None, description="A proxy's address, or `none` to ignore HTTPS_PROXY.")
    ca_bundle: Path | None = Field(None, description="More certificates to trust, as a PEM file.")
    concurrency: int | None = Field(None, ge=1, description="Most requests in flight to this model.")
    requests_per_minute: float | None = Field(None, gt=0, description="Most requests begun in a minute.")
    timeout: float = Field(600, gt=0, description="Seconds that one request may take.")
    attempts: int = Field(10, ge=1, description="Attempts at a call that meets transport or server faults.")
    serve: _Command = Field(
        None, min_length=1, description="A command that starts the server; `{port}` becomes a free port."
    )
    serve_timeout: float = Field(1800, gt=0, description="Seconds to wait for a server that Bedside starts.")
    server_env: str | None = Field(
        None, description="vllm/ and llamacpp/: the folder or the conda environment that has the server."
    )
    server_args: Annotated[list[str], BeforeValidator(split_command)] = Field(
        [], description="vllm/ and llamacpp/: more flags for the server."
    )
    engine: Literal["hf", "vllm"] | None = Field(
        None, description="What runs a preset; by default vLLM, if it is there."
    )

    input_price: float | None = Field(None, ge=0, description="Price of a million prompt tokens.")
    cached_input_price: float | None = Field(None, ge=0, description="The same, for tokens served from a cache.")
    cache_write_price: float | None = Field(
        None, ge=0, description="The same, for tokens written to a cache; by default 1.25 times input_price."
    )
    output_price: float | None = Field(None, ge=0, description="Price of a million generated tokens.")
    size: float | None = Field(None, gt=0, description="Parameters, in billions.")
    domain: str | None = Field(None, description="Such as general or medical.")
    licence: str | None = Field(None, description="The model's licence.")
    release_date: datetime.date | None = Field(None, description="When the model was released.")

    def decoding(self) -> dict[str, Any]:
        """The decoding settings that the user chose; None unsets a task's default."""
        return {key: getattr(self, key) for key in sorted(self.model_fields_set & Decoding.__optional_keys__)}

    def changed(self, *keys: str) -> dict[str, Any]:
        """Those of these settings that differ from their defaults.

        Defaults are left out so that a setting added later changes no stored identity.
        """
        return self.model_dump(mode="json", include=set(keys), exclude_defaults=True)

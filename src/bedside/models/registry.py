"""From a model's name to the model."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bedside.core.errors import BedsideError, did_you_mean
from bedside.core.options import validate
from bedside.files.plugins import PROVIDERS, find_plugin, plugin_names
from bedside.files.text import read_toml
from bedside.models.classifiers import ENCODER, TFIDF, is_classifier
from bedside.models.config import FILE_NAME, Config, NamedModel, load_config
from bedside.models.function import names_a_function
from bedside.models.model import Model
from bedside.models.replay import MAJORITY
from bedside.models.settings import SERVER_SETTINGS, ModelSettings

_log = logging.getLogger("bedside")

HUMAN = "human"

_SERVED = ("openai", "azure", "anthropic", "gemini", "ollama", "bedrock", "vertex", "endpoint")
_MANAGED = ("vllm", "llamacpp")
# Those that are given the weights themselves.
OF_WEIGHTS = ("hf", *_MANAGED)
_BUILT_IN = (*OF_WEIGHTS, *_SERVED, "baseline", "encoder", "function", "predictions", HUMAN)
# Another package's provider is never told of these, and so could only ignore them.
_ONLY_BUILT_IN = frozenset(
    {"api", "chat_template", "role_tags", "api_version", "proxy", "ca_bundle", "serve"}
    | {"api_key_header", "extra_headers"}
)
_ONLY_FOR = {
    "region": ("bedrock", "vertex"),
    "project": ("vertex",),
    "body": ("endpoint",),
    "reply": ("endpoint",),
    "dtype": ("hf", "vllm"),
    "server_env": _MANAGED,
    "server_args": _MANAGED,
}
_ONLY_IN_PROCESS = frozenset({"device", "device_map", "batch_size", "cache_gb", "base_model"})
_NOT_FOR_MANAGED = SERVER_SETTINGS - {"extra_body"} | {"api_key", "api_key_env"}


@cache
def _presets() -> dict[str, dict[str, Any]]:
    return read_toml(Path(__file__).with_name("presets.toml"))


def is_preset(name: str) -> bool:
    """Whether Bedside ships a model of this name."""
    return name in _presets()


def _has_weights(preset: str) -> bool:
    return str(_presets().get(preset, {}).get("model")).startswith("hf/")


@dataclass(frozen=True, kw_only=True)
class PresetEngine:
    """The engine that Bedside has chosen for a preset."""

    preset: str
    model_path: str | None
    engine: str

    @property
    def other_engine(self) -> str:
        return "hf" if self.engine == "vllm" else "vllm"

    def name_with(self, engine: str) -> str:
        """The name that a run gives the model if it has this engine."""
        return f"{engine}/{self.model_path}" if self.model_path else self.preset


def choose_engine(name: str, typed: Mapping[str, Any], preferred: str | None) -> PresetEngine | None:
    """The engine for a preset's weights. None for any other model, and where the typed settings decide it."""
    if not _has_weights(name) or name in load_config().models:
        return None
    if typed.keys() & {"engine", "base_url", "server_args", "server_env", *_ONLY_IN_PROCESS}:
        return None
    from bedside.models.managed.programs import can_run_vllm

    engine = preferred or ("vllm" if can_run_vllm() else "hf")
    return PresetEngine(preset=name, model_path=typed.get("model_path"), engine=engine)


def _preset(name: str, typed: Mapping[str, Any]) -> NamedModel | None:
    """A shipped preset as a named model.

    With an address, a server has its weights. Otherwise they are spread over all GPUs.
    """
    if "/" in name or name not in _presets():
        return None
    values = dict(_presets()[name])
    provider, _, rest = values.pop("model").partition("/")
    values.pop("shutdown", None)
    engine = typed.get("engine") or ("vllm" if typed.keys() & {"server_args", "server_env"} else "hf")
    if provider == "hf" and "base_url" in typed:
        provider = "openai"
    elif provider == "hf" and engine == "vllm":
        provider = "vllm"
    elif provider == "hf" and "device" not in typed:
        values["device_map"] = "auto"
    return NamedModel(model=f"{provider}/{rest}", values=values, folder=Path())


def _warn_of_shutdown(name: str) -> None:
    """No other model is put in its place, since the scores would stand under the old name."""
    if day := _presets().get(name, {}).get("shutdown"):
        _log.warning(
            "%s stands for %s, whose shutdown its vendor announced for %s. "
            "Name another model with model_path=, or under [models.%s] in %s.",
            *(name, _presets()[name]["model"], day, name if name.isidentifier() else f'"{name}"', FILE_NAME),
        )


def shares_server(name: str, candidate: str, config: Config) -> bool:
    """Whether --base-url is meant for this role too: it is for a preset's weights, and for the same provider."""
    if name in config.models:
        return False
    if "/" not in name:
        return _has_weights(name)
    provider = config.models[candidate].model if candidate in config.models else candidate
    return name.partition("/")[0] == (provider.partition("/")[0] if "/" in provider else "openai")


def find_model(name: str, typed: Mapping[str, Any], config: Config) -> Model:
    """The model of this name. `typed` holds the settings of the command, which override those of a named model."""
    if name not in config.models and name.partition("/")[0].casefold() == HUMAN:
        from bedside.models.human import Human

        return Human(HUMAN + name[len(HUMAN) :], validate(ModelSettings, typed, "Model settings"))
    if is_classifier(name, config):
        raise BedsideError(f"{name} only chooses among a task's labels, and cannot serve here. Name a language model.")
    named = config.models.get(name) or _preset(name, typed)
    provider, _, rest = (named.model if named else name).partition("/")
    if provider not in _SERVED and names_a_function(named.model if named else name):
        return _function_in_file(name, named, typed)
    if name not in config.models and not typed.keys() & {"base_url", "model_path"}:
        _warn_of_shutdown(name)
    is_preset = name not in config.models and _has_weights(name)
    if path := typed.get("model_path"):
        if named is None:
            raise BedsideError(
                "model_path replaces the weights of a preset or a named model. Put it in --model instead."
            )
        name, rest = f"{provider}/{path}", str(path)
    elif named and not rest and name in _presets():
        raise BedsideError(f"{name} has no weights of its own. Give them with --model_path, as a folder or a name.")
    plugin = None if provider in _BUILT_IN else find_plugin(PROVIDERS, provider)
    if not rest or not (plugin or provider in (*OF_WEIGHTS, *_SERVED)):
        raise _unknown(named.model if named else name, config, served="base_url" in typed)
    settings = validate(ModelSettings, {**(named.values if named else {}), **typed}, "Model settings")
    foreign = SERVER_SETTINGS if provider == "hf" else _ONLY_IN_PROCESS | (_ONLY_BUILT_IN if plugin else frozenset())
    foreign |= {setting for setting, providers in _ONLY_FOR.items() if provider not in providers}
    if provider in _MANAGED:
        if settings.base_url:
            raise BedsideError(
                f"{provider}/ starts a server of its own. For the one at --base-url, name the model openai/NAME."
            )
        foreign |= _NOT_FOR_MANAGED
    if settings.engine and (not is_preset or settings.base_url):
        raise BedsideError("engine= chooses what runs a preset's weights. Leave it out, and write hf/ or vllm/.")
    if provider == "anthropic" and "/publishers/anthropic" in (settings.base_url or ""):
        raise BedsideError(f"That address is Vertex AI's, where Claude has another API. Name the model vertex/{rest}.")
    if misplaced := settings.model_fields_set & foreign:
        raise BedsideError(f"{', '.join(sorted(misplaced))} does not apply to {provider}/ models. Leave it out.")
    folder = named.folder if named else Path()
    if plugin:
        from bedside.models.plugin import PluginModel

        return PluginModel(name, plugin, rest, settings, folder)
    if provider == "hf":
        from bedside.models.local.model import LocalModel

        return LocalModel(name, rest, settings, folder)
    if provider == "vllm":
        from bedside.models.managed.vllm import VllmModel

        return VllmModel(name, rest, settings, folder)
    if provider == "llamacpp":
        from bedside.models.managed.llamacpp import LlamaCppModel

        return LlamaCppModel(name, rest, settings, folder)
    if provider == "endpoint":
        from bedside.models.remote.declared.model import DeclaredModel

        return DeclaredModel(name, provider, rest, settings, folder)

    from bedside.models.remote.model import RemoteModel

    return RemoteModel(name, provider, rest, settings, folder)


def _function_in_file(name: str, named: NamedModel | None, typed: Mapping[str, Any]) -> Model:
    from bedside.models.function_file import FileFunctionModel

    named = named or NamedModel(model=name, values={}, folder=Path())
    settings = validate(ModelSettings, {**named.values, **typed}, "Model settings")
    return FileFunctionModel(name, named.model, settings, named.folder)


def _unknown(name: str, config: Config, *, served: bool) -> BedsideError:
    rest = name.partition("/")[2]
    providers = [*_SERVED, *(each for each in plugin_names(PROVIDERS) if each not in _BUILT_IN)]
    prefixed = [f"{provider}/{rest}" for provider in (*OF_WEIGHTS, *providers)]
    hint = did_you_mean(name, [*config.models, *_presets(), MAJORITY, TFIDF, HUMAN])
    if not hint and rest and not name.startswith("baseline/"):
        if did_you_mean(name.partition("/")[0], (*OF_WEIGHTS, *providers)):
            hint = did_you_mean(name, prefixed)
        elif not served:
            hint = f' Did you mean "hf/{name}"?'
    if name.endswith(".gguf") and not served:
        hint = f' Did you mean "llamacpp/{name}"?'
    if served and not hint:
        hint = f' For a server with OpenAI\'s API, such as vLLM or llama-server, write "openai/{name}".'
    return BedsideError(
        f'There is no model "{name}".{hint}\n'
        "A model is hf/ORG/NAME, hf/FOLDER, vllm/ORG/NAME, vllm/FOLDER, llamacpp/FILE.gguf, "
        f"{', '.join(f'{provider}/NAME' for provider in providers)}, "
        f"{ENCODER}FOLDER, {MAJORITY}, {TFIDF}, {HUMAN}, FILE.py:FUNCTION, or a name from {FILE_NAME}."
    )

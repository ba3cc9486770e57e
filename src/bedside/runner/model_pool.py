"""The models of a command. Each is made once, so that roles, tasks and runs share its weights or its server."""

from collections.abc import Callable, Mapping
from typing import Any

from bedside.core.calls import Decoding
from bedside.core.errors import BedsideError
from bedside.core.options import validate
from bedside.models.config import load_config
from bedside.models.function import FunctionModel
from bedside.models.model import Model, with_settings
from bedside.models.registry import PresetEngine, choose_engine, find_model
from bedside.models.settings import ModelSettings

ModelSpec = str | Callable[..., Any]


class ModelPool:
    """The models that a command has made, each with the name and the settings that it was made from.

    With a `preset_engine`, that runs the presets whatever is installed.
    """

    def __init__(self, preset_engine: str | None = None) -> None:
        self._preset_engine = preset_engine
        # The choices that it has made.
        self.presets: dict[PresetEngine, None] = {}
        self._made: list[tuple[ModelSpec, Mapping[str, Any], Model]] = []

    def model(
        self, spec: ModelSpec, typed: Mapping[str, Any], name: str | None = None, *, paper: bool = False
    ) -> Model:
        """The model for a name or a function, with the settings that were typed for it.

        Under the `paper` rules a preset stays in this process, as in the original code, whose penalties no server gets.
        """
        if isinstance(spec, str) and (chosen := choose_engine(spec, typed, "hf" if paper else self._preset_engine)):
            self.presets[chosen] = None
            typed = {**typed, "engine": chosen.engine}  # A Ray worker then makes the same choice.
        for earlier, settings, model in self._made:
            if (earlier, settings) == (spec, typed):
                return model
        if callable(spec):
            model = FunctionModel(spec, name, validate(ModelSettings, typed, "Model settings"))
        elif isinstance(spec, str):
            model = self._shared(find_model(spec, typed, load_config()))
        else:
            raise BedsideError(f"A model is a name or a function, and not a {type(spec).__name__}.")
        self._made.append((spec, dict(typed), model))
        return model

    def origin_of(self, model: Model) -> tuple[ModelSpec, Mapping[str, Any]] | None:
        """What another process needs to make the same model; None for one that belongs to a task."""
        return next(((spec, typed) for spec, typed, made in self._made if made is model), None)

    def _shared(self, new: Model) -> Model:
        """An earlier model that is costly to start, if the new one differs from it in decoding alone."""

        def without_decoding(model: Model) -> object:
            if model.takes_gpus:  # Its identity has all that changes a reply, and a second copy would halve the memory.
                return model.identity(), model.settings.server_env
            return model.identity(), model.settings.model_dump(exclude=set(Decoding.__optional_keys__))

        for _, _, earlier in self._made:
            is_costly = earlier.takes_tokens or earlier.starts_server
            if is_costly and without_decoding(earlier) == without_decoding(new):
                return with_settings(earlier, new.name, new.settings)
        return new

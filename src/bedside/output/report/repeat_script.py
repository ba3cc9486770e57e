"""The commands that repeat the runs, rebuilt from their manifests, which hold no command line."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from typing import Any

from bedside.core.encoding import to_json
from bedside.core.roles import CANDIDATE, CONFIDENCE, JUDGE, READER
from bedside.models.replay import PHYSICIANS
from bedside.output.formatting import option_text
from bedside.output.redaction import base_name, is_private_option, without_folders
from bedside.store.manifest import Manifest, PartSettings, PartSpec
from bedside.store.run import StoredPart

_PLAIN_SETTINGS = ("dtype", "context_length", "prefill", "api", "thinking")
_OTHER_SETTINGS = (
    "extra_body",
    "chat_template",
    "role_tags",
    "thinking_markers",
    "tokenizer",
    "extra_headers",
    "body",
    "reply",
)
_OWN_ADDRESS = ("anthropic", "gemini")
_HEAD = ["#!/bin/sh", "# Run this in the folder that holds any task files and tables named below.", "set -e"]


def _typed_options(spec: PartSpec, rules: str) -> dict[str, Any]:
    """The options that a command must give to make this part again."""
    settings, identity = spec.settings, spec.settings.models[CANDIDATE]
    roles = [role for role in settings.models if role != CANDIDATE]
    keys = [*settings.options, *spec.scoring_options, *roles, JUDGE, "rubric", CONFIDENCE, "repeats"]
    typed = {key: spec.options[key] for key in keys if key in spec.options}
    if reader := spec.reader_name(rules):
        typed[READER] = reader
    typed |= identity.get("decoding", {}) if spec.chosen is None else spec.chosen
    typed |= {key: identity[key] for key in _PLAIN_SETTINGS if key in identity}
    if spec.models[CANDIDATE].accept_unanswered:
        typed["accept_unanswered"] = True
    if settings.draw:
        typed["draw"] = settings.draw
    # A folder's revision is its fingerprint, which cannot be asked for.
    if identity.get("revision") and (identity["provider"] != "hf" or "/" in identity["name"]):
        typed["revision"] = identity["revision"]
    if "/" in (base := identity.get("base", {}).get("name", "")):
        typed["base_model"] = base
    return typed


def _selection_values(settings: PartSettings) -> dict[str, object]:
    flags = {
        "limit": settings.limit,
        "sample": settings.sample,
        "seed": settings.seed,
        "stratify": settings.stratify.field if settings.stratify else None,
    }
    return {key: value for key, value in flags.items() if value}


def _had_data_flag(spec: PartSpec) -> bool:
    if spec.data_given is None:  # An early run does not say.
        return bool(spec.source) and spec.file is None
    return spec.data_given


class Script:
    """A shell script that repeats runs and their report.

    What must not be shared, such as a path or an address, becomes a variable for the reader to set.
    So does the number of cases of the `uncounted` parts.
    """

    def __init__(self, uncounted: Collection[StoredPart] = ()) -> None:
        self._uncounted = uncounted
        # By a stem and the value that it stands for, the variable's name and what it is to be set to.
        self._variables: dict[tuple[str, object], tuple[str, str]] = {}
        self._lines: list[str] = []
        self._runs: list[str] = []

    def _variable(self, stem: str, value: object, meaning: str) -> str:
        """The quoted variable that stands for a value. Later values with the same stem get a number."""
        stem = re.sub(r"[^A-Z0-9]+", "_", stem.upper())
        earlier = sum(other == stem for other, _ in self._variables)
        new_name = f"{stem}_{earlier + 1}" if earlier else stem
        name, _ = self._variables.setdefault((stem, value), (new_name, meaning))
        return f'"${name}"'

    def _options(self, spec: PartSpec, rules: str) -> Iterator[str]:
        for key, value in _typed_options(spec, rules).items():
            if is_private_option(spec, key, value) or without_folders(str(value)) != str(value):
                is_file = isinstance(value, str) and PurePath(value).suffix
                meaning = base_name(value) if is_file else f"the value of {key}="
                yield f"{key}={self._variable(key, str(value), meaning)}"
            else:
                text = to_json(value).decode() if isinstance(value, list | dict) else option_text(value)
                yield shlex.quote(f"{key}={text}")
        identity = spec.settings.models[CANDIDATE]
        for key in _OTHER_SETTINGS:
            if key in identity:
                meaning = f"the {key} of {without_folders(spec.model)}"
                yield f"{key}={self._variable(key, str(identity[key]), meaning)}"

    def _model_flags(self, part: StoredPart, manifest: Manifest) -> Iterator[str]:
        name, provider = without_folders(part.model), part.spec.settings.models[CANDIDATE]["provider"]
        model = shlex.quote(name)
        if provider == "predictions" and part.model != PHYSICIANS:
            outputs = self._variable("predictions", (part.run.folder, part.model), f"the outputs of {name}")
            yield f"--predictions {outputs}"
        elif provider == "function" and "file" not in part.spec.settings.models[CANDIDATE]:
            model = self._variable("model", part.model, f"a model in place of {name}, which only Python can run")
        elif name != part.model:
            model = self._variable("model", part.model, f"{name}, with its folder")
        yield f"--model {model}"
        address = manifest.invocations[-1].models.get(CANDIDATE, {}).get("address", "")
        if address.startswith("http") and provider not in _OWN_ADDRESS and "//api.openai.com" not in address:
            yield f"--base-url {self._variable('base_url', address, f'the address of the server for {name}')}"

    def _arguments(self, part: StoredPart, manifest: Manifest) -> Iterator[str]:
        spec = part.spec
        yield from self._model_flags(part, manifest)
        if _had_data_flag(spec):
            family = part.task.partition("/")[0]
            source = spec.source if spec.file else None  # A benchmark's tasks share one --data.
            yield f"--data {self._variable('data', (family, source), f'the data of {family}')}"
        for key, value in _selection_values(spec.settings).items():
            if part in self._uncounted and key in ("limit", "sample"):
                yield f"--{key} {self._variable(key, value, 'the number of cases')}"
            else:
                yield f"--{key} {shlex.quote(str(value))}"
        if part.rules == "paper":
            yield "--rules paper"
        yield from self._options(spec, part.rules)

    def _add_command(self, command: str, tasks: Sequence[str], arguments: str) -> None:
        self._runs.append(f"repeated/{len(self._runs) + 1}")
        self._lines.append(f"bedside {command} {shlex.join(tasks)} {arguments} --out {self._runs[-1]}")

    def add(self, parts: Sequence[StoredPart], manifest: Manifest) -> None:
        """Add the commands that make these parts of one run."""
        by_arguments = defaultdict[str, list[StoredPart]](list)
        for part in parts:
            by_arguments[" ".join(self._arguments(part, manifest))].append(part)
        for arguments, own in by_arguments.items():
            tasks, suite = [part.spec.file or part.task for part in own], own[0].spec.suite
            if suite and len(own) == suite.tasks:
                tasks = [suite.name]
            if arguments.startswith("--predictions"):
                for task in tasks:  # `bedside score` takes one task.
                    self._add_command("score", [task], arguments)
            else:
                self._add_command("run", tasks, arguments)
            if any(part.spec.corrections_under(part.rules) for part in own):
                self._lines.append("# A person corrected this run. Its scores recur only with `bedside correct`.")

    def add_report(self, flags: Sequence[str]) -> None:
        self._lines.append(shlex.join(["bedside", "report", *self._runs, *flags, "--out", "repeated/report"]))

    def text(self) -> str:
        checks = []
        for name, meaning in self._variables.values():
            plain = re.sub(r"[^\w ,./=-]", "", meaning)  # It stands between double quotes.
            checks.append(f': "${{{name}:?set it to {plain}}}"')
        return "\n".join([*_HEAD, *checks, *self._lines]) + "\n"

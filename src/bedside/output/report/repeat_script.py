"""The commands that repeat the runs, rebuilt from their manifests, which hold no command line."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

from bedside.analysis.results import Result
from bedside.core.encoding import to_json
from bedside.core.roles import CANDIDATE, CONFIDENCE, JUDGE, READER
from bedside.files.paths import base_name
from bedside.models.registry import OF_WEIGHTS, is_preset
from bedside.models.replay import PHYSICIANS
from bedside.output.formatting import option_text
from bedside.output.redaction import is_private_option, served_names, without_folders
from bedside.output.report.names import PLAIN_SETTINGS, SystemName
from bedside.output.report.portable_models import is_on_the_hub, is_portable_role, portable_candidate
from bedside.store.manifest import PartSettings, PartSpec
from bedside.store.run import StoredPart

_OTHER_SETTINGS = (
    "extra_body",
    "chat_template",
    "role_tags",
    "thinking_markers",
    "tokenizer",
    "extra_headers",
    "body",
    "reply",
    "server_args",
)
# What the user said of a model, and the report goes on to use.
_DESCRIBING = (
    *("input_price", "cached_input_price", "cache_write_price", "output_price"),
    *("context_length", "size", "release_date"),
)
_VENDORS_HOSTS = ("api.openai.com", "api.anthropic.com", "generativelanguage.googleapis.com")
_HEAD = [
    "#!/bin/sh",
    "# Run this in the folder that holds any task files and tables named below.",
    "# Put any key in its provider's variable, such as OPENAI_API_KEY.",
    "# Restricted data goes to another machine only if your own bedside.toml declares that host.",
    "set -e",
]


def _typed_options(spec: PartSpec, rules: str) -> dict[str, Any]:
    """The options that a command must give to make this part again."""
    settings, identity = spec.settings, spec.settings.models[CANDIDATE]
    roles = [role for role in settings.models if role != CANDIDATE]
    keys = [*settings.options, *spec.scoring_options, *roles, JUDGE, "rubric", CONFIDENCE, "repeats"]
    typed = {key: spec.options[key] for key in keys if key in spec.options}
    if reader := spec.reader_name(rules):
        typed[READER] = reader
    typed |= identity.get("decoding", {}) if spec.chosen is None else spec.chosen
    typed |= {key: identity[key] for key in PLAIN_SETTINGS if key in identity}
    described = spec.models[CANDIDATE]
    typed |= {key: value for key in _DESCRIBING if (value := getattr(described, key)) is not None}
    if described.accept_unanswered:
        typed["accept_unanswered"] = True
    if settings.draw:
        typed["draw"] = settings.draw
    if is_preset(spec.model) and identity["provider"] in OF_WEIGHTS:
        typed["engine"] = identity["provider"]
    # A folder's revision is its fingerprint, which cannot be asked for.
    if identity.get("revision") and (identity["provider"] not in OF_WEIGHTS or is_on_the_hub(identity)):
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


def _addresses(part: StoredPart) -> dict[str, str]:
    """Where each of a part's models was served, by the model's name. The candidate's comes first."""
    spec, last = part.spec, part.run.manifest.invocations[-1].models
    known = part.run.manifest.addresses_of(spec)
    addresses: dict[str, str] = {}
    for role in dict.fromkeys([CANDIDATE, *spec.models]):
        if address := known.get(role) or (role in known and last.get(role, {}).get("address")):
            addresses.setdefault(spec.models[role].name, address)
    return addresses


def _base_url(part: StoredPart) -> tuple[str, str] | None:
    """The model whose address --base-url must give, and that address. It is a role's if the candidate has none."""
    addresses = _addresses(part)
    if part.model in addresses:
        addresses = {part.model: addresses[part.model]}
    elif part.spec.settings.models[CANDIDATE]["provider"] in OF_WEIGHTS:
        return None
    for name, address in addresses.items():
        is_own_server = address.startswith("http") and urlsplit(address).hostname not in _VENDORS_HOSTS
        if is_own_server and (name == part.model or "/" in name):
            return name, address
    return None


@dataclass(frozen=True)
class _Command:
    """One command of the script, which writes the run in `folder`."""

    folder: str
    model: str | None
    """What that run will call its model, if that is known."""
    part: StoredPart


class Script:
    """A shell script that repeats runs and their report, without the author's bedside.toml.

    What must not be shared, such as a path or an address, becomes a variable for the reader to set.
    So does a number of cases that the `results`, which have passed the gate, withhold.
    """

    def __init__(self, results: Mapping[StoredPart, Result]) -> None:
        self._results = results
        # By a stem and the value that it stands for, the variable's name and what it is to be set to.
        self._variables: dict[tuple[str, object], tuple[str, str]] = {}
        self._lines: list[str] = []
        self._commands: list[_Command] = []

    def _variable(self, stem: str, value: object, meaning: str) -> str:
        """The quoted variable that stands for a value. Later values with the same stem get a number."""
        stem = re.sub(r"[^A-Z0-9]+", "_", stem.upper())
        earlier = sum(other == stem for other, _ in self._variables)
        new_name = f"{stem}_{earlier + 1}" if earlier else stem
        name, _ = self._variables.setdefault((stem, value), (new_name, meaning))
        return f'"${name}"'

    def _description(self, part: StoredPart, name: str) -> str:
        """A role's model for a stranger. Of a judge or a reader, a run keeps only its name and what its server said."""
        roles = (role for role, model in part.spec.models.items() if role != CANDIDATE and model.name == name)
        served = served_names([each for role in roles for each in self._results[part].served_by.get(role, ())])
        return f"the model that the report calls {base_name(name)}" + (f" and its server {served}" if served else "")

    def _role(self, part: StoredPart, key: str, models: str) -> str:
        """The option that names a role's models, of which judges may be several."""
        addresses, base_url, candidate = _addresses(part), _base_url(part), portable_candidate(part.spec)
        names = []
        for name in models.split(","):
            is_portable = is_portable_role(name, addresses.get(name), candidate, base_url[1] if base_url else None)
            if is_portable and not is_private_option(part.spec, key, name):
                names.append(shlex.quote(name))
            else:
                meaning = f"{self._description(part, name)}, as PROVIDER/NAME or by a name of yours"
                names.append(self._variable(key, name, meaning))
        return f"{key}={','.join(names)}"

    def _options(self, part: StoredPart) -> Iterator[str]:
        spec = part.spec
        for key, value in _typed_options(spec, part.rules).items():
            if key != CONFIDENCE and key in (JUDGE, READER, *spec.settings.models):
                yield self._role(part, key, value)
            elif key not in (*_DESCRIBING, "engine") and (
                is_private_option(spec, key, value) or without_folders(str(value)) != str(value)
            ):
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

    def _model_flags(self, part: StoredPart) -> Iterator[str]:
        name, identity = without_folders(part.model), part.spec.settings.models[CANDIDATE]
        if identity["provider"] == "predictions" and part.model != PHYSICIANS:
            outputs = self._variable("predictions", (part.run.folder, part.model), f"the outputs of {name}")
            yield f"--predictions {outputs} --model {shlex.quote(name)}"
        elif portable := portable_candidate(part.spec):
            yield f"--model {shlex.quote(portable)}"
        else:
            meaning = f"{identity['provider']}/ and the full name or path of {base_name(name)}"
            if part.spec.is_function:
                meaning = f"FILE.py:FUNCTION, or another model in place of {name}"
            yield f"--model {self._variable('model', part.model, meaning)}"
        if base_url := _base_url(part):
            served, address = base_url
            meaning = f"the address of the server for {without_folders(served)}"
            yield f"--base-url {self._variable('base_url', address, meaning)}"
        elif not (address := _addresses(part).get(part.model, "http")).startswith("http"):
            yield f"serve={self._variable('serve', address, f'the command that starts the server for {name}')}"

    def _arguments(self, part: StoredPart) -> Iterator[str]:
        spec = part.spec
        yield from self._model_flags(part)
        if _had_data_flag(spec):
            family = part.task.partition("/")[0]
            source = spec.source if spec.file else None  # A benchmark's tasks share one --data.
            yield f"--data {self._variable('data', (family, source), f'the data of {family}')}"
        for key, value in _selection_values(spec.settings).items():
            if self._results[part].lacks_counts and key in ("limit", "sample"):
                yield f"--{key} {self._variable(key, value, 'the number of cases')}"
            else:
                yield f"--{key} {shlex.quote(str(value))}"
        if part.rules == "paper":
            yield "--rules paper"
        yield from self._options(part)

    def _add_command(self, command: str, tasks: Sequence[str], arguments: str, part: StoredPart) -> None:
        folder = f"repeated/{len(self._commands) + 1}"
        model = without_folders(part.model) if command == "score" else portable_candidate(part.spec)
        self._commands.append(_Command(folder, model, part))
        self._lines.append(f"bedside {command} {shlex.join(tasks)} {arguments} --out {folder}")

    def add(self, parts: Sequence[StoredPart]) -> None:
        """Add the commands that make these parts of one run."""
        by_arguments = defaultdict[str, list[StoredPart]](list)
        for part in parts:
            by_arguments[" ".join(self._arguments(part))].append(part)
        for arguments, own in by_arguments.items():
            tasks, suite = [part.spec.file or part.task for part in own], own[0].spec.suite
            if suite and len(own) == suite.tasks:
                tasks = [suite.name]
            if arguments.startswith("--predictions"):
                for task, part in zip(tasks, own, strict=False):  # `bedside score` takes one task.
                    self._add_command("score", [task], arguments, part)
            else:
                self._add_command("run", tasks, arguments, own[0])
            if any(part.spec.corrections_under(part.rules) for part in own):
                self._lines.append("# A person corrected this run. Its scores recur only with `bedside correct`.")

    def _renamings(self, names: Mapping[StoredPart, SystemName]) -> dict[str, str]:
        """What --name must give, so that the new report calls its systems as this one does."""
        called = defaultdict[str | None, set[str]](set)
        for command in self._commands:
            called[command.model].add(names[command.part].model)
        renamings = {}
        for command in self._commands:
            name = names[command.part]
            if name.chosen or name.has_chosen_variant or command.model is None or len(called[command.model]) > 1:
                renamings[command.folder] = str(name)
            elif command.model != name.model:
                renamings[command.model] = name.model
        return renamings

    def add_report(self, flags: Sequence[str], names: Mapping[StoredPart, SystemName]) -> None:
        renamings = (word for pair in self._renamings(names).items() for word in ("--name", *pair))
        folders = (command.folder for command in self._commands)
        self._lines.append(shlex.join(["bedside", "report", *folders, *flags, *renamings, "--out", "repeated/report"]))

    def text(self) -> str:
        checks = []
        for name, meaning in self._variables.values():
            plain = re.sub(r"[^\w ,./:=-]", "", meaning)  # It stands between double quotes.
            checks.append(f': "${{{name}:?set it to {plain}}}"')
        return "\n".join([*_HEAD, *checks, *self._lines]) + "\n"

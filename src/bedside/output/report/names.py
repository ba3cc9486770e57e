"""What a report calls each system: its model, with whatever tells that model's runs apart, or the user's own name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bedside.analysis.results import Result
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, did_you_mean, some_of
from bedside.core.roles import CANDIDATE
from bedside.files.paths import expand_path
from bedside.output.document import one_line
from bedside.output.formatting import letter, option_text, options_text
from bedside.output.redaction import served_names, shareable_options, without_folders
from bedside.store.run import StoredPart

# These settings of a model are plain words or numbers. The others can hold a path, a prompt or a secret.
PLAIN_SETTINGS = ("dtype", "context_length", "prefill", "api", "thinking")
_LONGEST_VALUE = 60


@dataclass(frozen=True, kw_only=True)
class SystemName:
    """A system's name, and its place in a table of models by variants."""

    model: str
    variant: str
    """What tells it from its model's other runs."""
    column: str
    """What tells it from any model's other runs, so that alike variants of different models line up."""
    chosen: str = ""
    """The name that the user gave to the system as a whole."""
    has_chosen_variant: bool = False

    def __str__(self) -> str:
        return self.chosen or f"{self.model} {self.variant}".strip()


@dataclass(frozen=True)
class _Trait:
    """One way in which runs can differ: a hash of a run's value, and its words if they may be shared."""

    identity: str
    words: str | None = None


def _open(value: Any) -> _Trait:
    text = option_text(value)
    return _Trait(digest(value), text if len(text) <= _LONGEST_VALUE else None)


def _hidden(value: Any) -> _Trait:
    return _Trait(digest(value))


_Traits = dict[str, _Trait]


def _options(part: StoredPart) -> _Traits:
    spec, traits = part.spec, {}
    for key, shown in shareable_options(spec).items():
        # A file's name may stay the same while its content changes, which the settings record.
        identity = digest([shown, spec.settings.options.get(key, spec.options[key])])
        traits[key] = _Trait(identity, option_text(shown) if options_text({key: shown}) else None)
    return traits | {"rules": _open(part.rules)}


def _model_settings(part: StoredPart, result: Result) -> _Traits:
    identity = dict(part.spec.settings.models[CANDIDATE])
    traits = {key: _open(identity.pop(key)) for key in PLAIN_SETTINGS if key in identity}
    if revision := identity.pop("revision", None):
        traits["revision"] = _Trait(digest(revision), revision[:12])
    traits |= {key: _open(value) for key, value in identity.pop("decoding", {}).items()}
    if identity["provider"] == "baseline":  # Its answer and its training follow from its cases.
        return traits
    identity["model"] = [part.model, identity.pop("provider"), identity.pop("name", None)]
    return traits | {key: _hidden(value) for key, value in identity.items()}


def _selection(part: StoredPart, result: Result) -> _Traits:
    settings, size = part.spec.settings, _hidden if result.lacks_counts else _open
    traits = {key: size(value) for key, value in (("limit", settings.limit), ("sample", settings.sample)) if value}
    if settings.stratify:
        traits["stratify"] = _open(settings.stratify.field)
    return traits


def _seed(part: StoredPart, result: Result) -> _Traits:
    return {"seed": _open(part.spec.settings.seed)}


def _task(part: StoredPart, result: Result) -> _Traits:
    spec = part.spec
    return {
        "version": _open(spec.settings.version),
        "wording": _hidden(spec.settings.definition),
        "data": _hidden(spec.data.sha256),
        "scoring": _hidden([spec.scorer_settings.get("spec"), spec.score_code, spec.jury_key]),
    }


def _server(part: StoredPart, result: Result) -> _Traits:
    served = served_names(result.served_as)
    return {"served": _open(served)} if served else {}


def _address(part: StoredPart, result: Result) -> _Traits:
    return {"server": _hidden(part.run.manifest.addresses_of(part.spec).get(CANDIDATE))}


def _day(part: StoredPart, result: Result) -> _Traits:
    return {"date": _open(part.run.manifest.created[:10])}


def _time(part: StoredPart, result: Result) -> _Traits:
    return {"time": _open(part.run.manifest.created[11:19])}


def _copy(part: StoredPart, result: Result) -> _Traits:
    return {"copy": _hidden([str(part.run.folder), part.number])}


# Each is looked at only for runs that the options, and those before it, do not tell apart.
_FURTHER: Sequence[Callable[[StoredPart, Result], _Traits]] = (
    *(_model_settings, _selection, _seed, _task),
    *(_server, _address, _day, _time, _copy),
)


def _varied(runs: Sequence[_Traits]) -> list[str]:
    keys = dict.fromkeys(key for traits in runs for key in traits)
    return [key for key in keys if len({traits.get(key) for traits in runs}) > 1]


def _unchosen_decoding(parts: Sequence[StoredPart]) -> set[str]:
    """The decoding settings that only follow from other options, as a longer reply does from mode=cot."""
    applied = {key for part in parts for key in part.spec.settings.models[CANDIDATE].get("decoding", {})}
    if any(part.spec.chosen is None for part in parts):  # An early run does not say what the user chose.
        return set()
    return applied.difference(*(part.spec.chosen or {} for part in parts))


def _idle_defaults(parts: Sequence[StoredPart], runs: Sequence[_Traits], differing: set[str]) -> set[str]:
    """The options that some runs lack and the others left at their defaults, such as an interview's `max_questions`."""
    chosen = {key for part in parts for key in (*part.spec.settings.options, *part.spec.settings.models)}
    idle = {key for key in differing - chosen if len({traits[key] for traits in runs if key in traits}) == 1}
    return idle if differing - idle else set()


def _in_words(runs: Sequence[_Traits], keys: Iterable[str]) -> list[dict[str, str]]:
    """Each run's value of these keys. Values that words cannot tell apart get a letter each."""
    words: list[dict[str, str]] = [{} for _ in runs]
    for key in keys:
        values = list(dict.fromkeys(traits[key] for traits in runs if key in traits))
        uses = Counter(each.words for each in values)
        lettered = [each for each in values if each.words is None or uses[each.words] > 1]
        for own, traits in zip(words, runs, strict=True):
            if trait := traits.get(key):
                own[key] = letter(lettered.index(trait)) if trait in lettered else str(trait.words)
    return words


def _text(words: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in words.items())


def _places_by(keys: Iterable[Any]) -> list[list[int]]:
    """The places at which each of the keys stands."""
    places = defaultdict[Any, list[int]](list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return list(places.values())


def _one_name_a_system(parts: Sequence[StoredPart], names: Sequence[SystemName]) -> list[SystemName]:
    """The names, with the fullest one of a system on a benchmark given to all its tasks."""
    names = list(names)
    for places in _places_by((part.system, part.spec.suite and part.spec.suite.name) for part in parts):
        if parts[places[0]].spec.suite:
            fullest = max((names[place] for place in places), key=lambda name: len(name.variant))
            for place in places:
                names[place] = fullest
    return names


def _telling_options(parts: Sequence[StoredPart], models: Sequence[str], options: Sequence[_Traits]) -> list[set[str]]:
    """For each part, the options that tell its run from its model's other runs, on any of that run's tasks."""
    by_run = defaultdict[tuple[str, Path], set[str]](set)
    for places in _places_by((model, part.task) for model, part in zip(models, parts, strict=True)):
        differing = set(_varied([options[place] for place in places]))
        differing -= _unchosen_decoding([parts[place] for place in places])
        differing -= _idle_defaults([parts[place] for place in places], [options[place] for place in places], differing)
        for place in places:
            by_run[models[place], parts[place].run.folder] |= differing
    return [by_run[model, part.run.folder] for model, part in zip(models, parts, strict=True)]


def _by_options(parts: Sequence[StoredPart]) -> list[SystemName]:
    """The names that the models and their options give, which may not yet all differ."""
    models, options = [without_folders(part.model) for part in parts], [_options(part) for part in parts]
    telling, names = _telling_options(parts, models, options), {}
    for places in _places_by(part.task for part in parts):
        of_any_model = set[str]().union(*(telling[place] for place in places))
        runs = [options[place] for place in places]
        keys = dict.fromkeys(key for traits in runs for key in traits if key in of_any_model)
        for place, words in zip(places, _in_words(runs, keys), strict=True):
            own = {key: value for key, value in words.items() if key in telling[place]}
            names[place] = SystemName(model=models[place], variant=_text(own), column=_text(words))
    return [names[place] for place in range(len(parts))]


def system_names(parts: Sequence[StoredPart], results: Sequence[Result]) -> list[SystemName]:
    """A name for each part's system, which no other system of its task has. The `results` must have passed the gate."""
    names = _by_options(parts)
    for traits_of in _FURTHER:
        for places in _places_by((part.task, str(name)) for part, name in zip(parts, names, strict=True)):
            if len(places) == 1:
                continue
            runs = [traits_of(parts[place], results[place]) for place in places]
            for place, words in zip(places, _in_words(runs, _varied(runs)), strict=True):
                variant, column = (
                    f"{old} {_text(words)}".strip() for old in (names[place].variant, names[place].column)
                )
                names[place] = replace(names[place], variant=variant, column=column)
    unified = _one_name_a_system(parts, names)
    return names if _shared_name(parts, unified) else unified


def _shared_name(parts: Sequence[StoredPart], names: Sequence[SystemName]) -> tuple[str, str] | None:
    """A task and a name that two of its systems have, if there is one."""
    uses = Counter((part.task, str(name)) for part, name in zip(parts, names, strict=True))
    return next((key for key, count in uses.items() if count > 1), None)


def _renamed(part: StoredPart, own: SystemName, name: SystemName, old: str, new: str) -> SystemName | None:
    """The `name` so far with the change made, or None if `old` stands for nothing in its `own` one."""
    if old in (own.model, part.model):
        return replace(name, model=new)
    if old in (own.variant, own.column):
        return replace(name, variant=new if own.variant else "", column=new, has_chosen_variant=bool(own.variant))
    if old == str(own) or _is_same_folder(old, part.run.folder):
        return replace(name, chosen=new)
    return None


def _is_same_folder(typed: str, folder: Path) -> bool:
    try:
        return expand_path(typed).samefile(folder)
    except (OSError, ValueError):
        return False


def with_chosen_names(
    parts: Sequence[StoredPart], names: Sequence[SystemName], chosen: Mapping[str, str]
) -> list[SystemName]:
    """The names with the user's in their place. Each key is a model, a variant, a whole name or a run's folder."""
    renamed = list(names)
    for old, typed in chosen.items():
        if not (new := one_line(typed)):
            raise BedsideError(f'--name gives "{old}" an empty name. Write the new one after it, in quotes.')
        found = [_renamed(*each, old, new) if old else None for each in zip(parts, names, renamed, strict=True)]
        if not any(found):
            known = dict.fromkeys(text for name in names for text in (name.model, name.variant, str(name)) if text)
            quoted = (f'"{text}"' for text in known)
            raise BedsideError(
                f'--name: no model, variant or run folder here is called "{old}".{did_you_mean(old, known)}\n'
                f"Give a run's folder, or one of: {some_of(quoted, 20)}."
            )
        renamed = [each or name for each, name in zip(found, renamed, strict=True)]
    if shared := _shared_name(parts, renamed):
        raise BedsideError(f'--name leaves two systems of {shared[0]} called "{shared[1]}". Give each its own name.')
    return renamed

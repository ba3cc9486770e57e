"""Sentences on what was done, from the manifests and the results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bedside.analysis.results import Result
from bedside.core.calls import Decoding
from bedside.core.errors import pluralize
from bedside.core.roles import CANDIDATE, CONFIDENCE
from bedside.output.formatting import option_text
from bedside.output.redaction import served_names, shareable_options, without_folders
from bedside.scoring.version import FIRST_SCORING_VERSION
from bedside.store.manifest import Invocation, Manifest, ModelInfo, PartSpec
from bedside.store.run import StoredPart

_PLACES = {
    "hf": "run in the evaluating process with Transformers",
    "predictions": "whose outputs were made elsewhere",
    "baseline": "a baseline",
    "encoder": "a fine-tuned encoder",
    "human": "a person",
    "function": "a Python function",
    "openai": "called through an OpenAI-compatible API",
}
_CONFIDENCE = {
    "logprob": "the probability that the system gave its answer",
    "stated": "a percentage that the system stated after its answer",
    "agreement": "the share of a case's repeats that gave its commonest answer",
}
INTERVALS = (
    "Scores have 95% intervals: Wilson's on the effective sample size for a share, and Student's otherwise. "
    "A patient's cases, and a case's repeats, count as one unit."
)
TESTS = (
    "Systems are compared on their common cases, by McNemar's exact test for independent right-or-wrong cases and "
    "otherwise by a paired permutation test. Holm's correction covers the primary metrics as one family."
)
OUTCOMES = "A refused or unreadable answer counts as wrong, and a case whose call failed is left unscored."


def listed(items: Iterable[str]) -> str:
    """The distinct items as "a, b and c"."""
    *others, last = list(dict.fromkeys(items)) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _drawn(spec: PartSpec) -> str:
    """How a part's cases were chosen, in words. It is empty if all were used."""
    settings = spec.settings
    if settings.sample:
        strata = f", stratified by {settings.stratify.field}" if settings.stratify else ""
        return f"a random sample with seed {settings.seed}{strata}"
    return "the first in the data" if settings.limit else ""


def _selection(name: str, drawn: str, specs: Sequence[PartSpec]) -> str:
    """The cases that were used of one task, or of several tasks of the benchmark `name`."""
    selected = sum(spec.data.selected for spec in specs)
    cases = sum(spec.data.cases for spec in specs)
    first = specs[0].settings
    tasks = f"{len(specs)} tasks of {name}" if len(specs) > 1 else f"{first.task} (version {first.version})"
    if selected == cases:
        return f"all {pluralize(cases, 'case')} of {tasks}"
    phrase = f"{selected:,} of {pluralize(cases, 'case')} of {tasks}"
    return f"{phrase}, {drawn}" if drawn else phrase


def _model(described: ModelInfo, identity: Mapping[str, Any], served: Sequence[str]) -> str:
    """A model's name, with what is known of it in brackets."""
    revision, provider = identity.get("revision"), identity["provider"]
    facts = [
        f"served as {served_names(served)}" if served else None,
        revision and f"revision {revision[:12]}",
        f"{described.size:g} billion parameters" if described.size else None,
        described.release_date and f"released {described.release_date}",
        identity.get("dtype"),
        _PLACES.get(provider, f"called through the {provider} API"),
    ]
    return f"{without_folders(described.name)} ({', '.join(filter(None, facts))})"


@dataclass(frozen=True)
class Methods:
    """The sentences of a methods paragraph, which the checklist quotes too. `results` go with `parts`, in order."""

    parts: Sequence[StoredPart]
    manifests: Mapping[Path, Manifest]
    results: Sequence[Result]

    def _invocations(self) -> Iterator[Invocation]:
        return (each for manifest in self.manifests.values() for each in manifest.invocations)

    def dates(self) -> str:
        days = sorted({time[:10] for each in self._invocations() for time in (each.started, each.ended) if time})
        when = f"from {days[0]} to {days[-1]}" if len(days) > 1 else f"on {days[0]}"
        versions = listed(each.versions["bedside"] for each in self._invocations())
        return f"The evaluation ran {when} (UTC), with Bedside {versions}."

    def data(self) -> str:
        """Which cases were used. A benchmark of many tasks is given as a whole."""
        # By the task or benchmark, the way of drawing, and the number of other selections that the task had before.
        sets = defaultdict[tuple[str, str, int], list[PartSpec]](list)
        sizes = defaultdict[tuple[str, str], set[tuple[int, int]]](set)
        uncounted = []
        for part, result in zip(self.parts, self.results, strict=True):
            if result.lacks_counts:
                uncounted.append(f"cases of {part.task} whose number is withheld")
                continue
            size, drawn = (part.spec.data.selected, part.spec.data.cases), _drawn(part.spec)
            earlier = sizes[part.task, drawn]
            if size not in earlier:
                name = part.spec.suite.name if part.spec.suite else part.task
                sets[name, drawn, len(earlier)].append(part.spec)
                earlier.add(size)
        phrases = (_selection(name, drawn, specs) for (name, drawn, _), specs in sets.items())
        return f"It used {'; '.join(dict.fromkeys([*phrases, *uncounted]))}."

    def models(self) -> str:
        roles = defaultdict[str, list[str]](list)
        for part, result in zip(self.parts, self.results, strict=True):
            spec = part.spec
            for role, identity in spec.settings.models.items():
                roles[role].append(_model(spec.models[role], identity, result.versions_of(role)))
            for role in spec.judges:
                name, served = without_folders(spec.models[role].name), served_names(result.versions_of(role))
                roles["judge"].append(f"{name} (served as {served})" if served else name)
        others = (
            f" The role of {role} went to {listed(names)}."
            for role, names in roles.items()
            if names and role not in (CANDIDATE, CONFIDENCE)
        )
        return f"We evaluated {listed(roles[CANDIDATE])}.{''.join(others)}"

    def decoding(self) -> str:
        """The settings of each model that Bedside had write its replies."""
        keys = ("mode", "shots", "agent", "constrain", "repeats", *sorted(Decoding.__optional_keys__ - {"stop"}))
        by_model = defaultdict[str, list[str]](list)
        for part in self.parts:
            decoding = part.spec.settings.models[CANDIDATE].get("decoding")
            if decoding:
                options = shareable_options(part.spec) | decoding
                settings = (f"{key}={option_text(options[key])}" for key in keys if options.get(key) is not None)
                by_model[without_folders(part.model)].append(" ".join(settings))
        return " ".join(
            f"The settings of {model} were {'; or '.join(dict.fromkeys(each))}." for model, each in by_model.items()
        )

    def scoring(self) -> str:
        words = {"corrected": "Bedside's corrected rules", "paper": "the original paper's rules"}
        sentence = f"Replies were parsed and scored by {listed(words[part.rules] for part in self.parts)}"
        versions = sorted({result.scoring_version for result in self.results})
        if versions != [FIRST_SCORING_VERSION]:
            sentence += f", in version {listed(map(str, versions))} of its scoring"
        chosen = dict.fromkeys(part.chosen_metric for part in self.parts if part.chosen_metric)
        choices = [f"This report takes {name} as the primary metric." for name in chosen]
        return " ".join([f"{sentence}.", *choices, *self._readers(), OUTCOMES])

    def _readers(self) -> Iterator[str]:
        counts = Counter[tuple[str, str]]()
        for part, result in zip(self.parts, self.results, strict=True):
            if not result.lacks_counts and (reader := part.reader):
                counts[without_folders(part.model), without_folders(reader)] += result.read_by_reader
        for (model, reader), count in counts.items():
            yield (
                f"Replies of {model} that the rules could not read went to {reader}, which saw the reply and the "
                f"allowed answers but neither the case nor the reference; its reading was scored for {count:,} of them."
            )

    def confidence(self) -> str:
        meanings = [_CONFIDENCE[part.spec.confidence] for part in self.parts if part.spec.confidence is not None]
        return f"Confidence was {', or '.join(dict.fromkeys(meanings))}." if meanings else ""

    def paragraph(self, *, compared: bool) -> str:
        """The whole paragraph. It describes the tests only if any systems were `compared`."""
        sentences = [self.dates(), self.data(), self.models(), self.decoding(), self.scoring(), self.confidence()]
        sentences.append(INTERVALS)
        if compared:
            sentences.append(TESTS)
        return " ".join(filter(None, sentences))

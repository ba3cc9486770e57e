"""Sentences on what was done, from the manifests and the results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bedside.analysis.results import Result
from bedside.core.calls import Decoding
from bedside.core.deviations import as_applied
from bedside.core.errors import pluralize
from bedside.core.roles import CANDIDATE, CONFIDENCE
from bedside.output.formatting import option_text
from bedside.output.redaction import served_names, shareable_options, without_folders
from bedside.output.report.names import SystemName
from bedside.output.report.wording import listed
from bedside.scoring.judging.criteria import CRITERIA
from bedside.scoring.version import FIRST_SCORING_VERSION
from bedside.store.manifest import Invocation, Manifest, ModelInfo, PartSpec
from bedside.store.run import StoredPart

_PLACES = {
    "hf": "run in the evaluating process with Transformers",
    "vllm": "served by vLLM on the evaluating machine",
    "llamacpp": "served by llama.cpp on the evaluating machine",
    "predictions": "whose outputs were made elsewhere",
    "baseline": "a baseline",
    "encoder": "a fine-tuned encoder",
    "human": "a person",
    "function": "a Python function",
    "openai": "called through an OpenAI-compatible API",
    "bedrock": "called through Amazon Bedrock",
    "vertex": "called through Vertex AI",
    "endpoint": "called at an HTTP endpoint of its own",
}
_APIS = {"responses": "using the Responses API", "completions": "given plain text to complete"}
_SETTINGS = ("mode", "shots", "agent", "constrain", "repeats", *sorted(Decoding.__optional_keys__ - {"stop"}))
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
    "otherwise by a paired permutation test. Holm's correction covers the primary metrics of all pairs as one family."
)
GROUP_TESTS = (
    "Each group or label is tested against all other cases, by Fisher's exact test on the effective sample sizes or "
    "by Student's test, with Holm's correction over all systems, groups and metrics."
)
OUTCOMES = "A refused or unreadable answer counts as wrong, and a case whose call failed is left unscored."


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
        (base := identity.get("base")) and f"a LoRA adapter on {base['name']} at revision {base['revision'][:12]}",
        f"{described.size:g} billion parameters" if described.size else None,
        described.release_date and f"released {described.release_date}",
        identity.get("dtype"),
        _PLACES.get(provider, f"called through the {provider} API"),
        _APIS.get(identity.get("api", "")),
    ]
    return f"{without_folders(described.name)} ({', '.join(filter(None, facts))})"


def _settings(spec: PartSpec, deviations: Sequence[str]) -> str:
    """The settings that took effect for a part's candidate, in words that go on from `were`."""
    identity = spec.settings.models[CANDIDATE]
    applied = as_applied(shareable_options(spec) | identity["decoding"], deviations, is_function=spec.is_function)
    # These fields go into each request last, and so replace any setting of the same name.
    extra = identity.get("extra_body", {})
    applied |= {key: value for key, value in extra.items() if key in _SETTINGS and isinstance(value, int | float)}
    words = " ".join(f"{key}={option_text(applied[key])}" for key in _SETTINGS if applied.get(key) is not None)
    phrases = [words or "those of its provider"]
    if spec.is_function:
        phrases.append("with any decoding left to the function")
    elif "temperature" not in applied:
        phrases.append("with sampling left to the model's own defaults")
    if others := sorted(extra.keys() - applied.keys()):
        phrases.append(f"with {listed(others)} added to each request")
    return ", ".join(phrases)


def _without_advice(deviations: Iterable[str]) -> list[str]:
    return [deviation.partition("; ")[0] for deviation in deviations]


@dataclass(frozen=True)
class Methods:
    """The sentences of a methods paragraph, which the checklist quotes too.

    `results` and `names` go with `parts`, in order.
    """

    parts: Sequence[StoredPart]
    manifests: Mapping[Path, Manifest]
    results: Sequence[Result]
    names: Sequence[SystemName]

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
        return f"We evaluated {listed(roles[CANDIDATE])}.{''.join(others)}{self._renamings()}"

    def _renamings(self) -> str:
        """What the user's own names for systems stand for."""
        pairs = [
            f"{name.chosen or name.model} for {without_folders(part.model)} {name.variant * bool(name.chosen)}".strip()
            for part, name in zip(self.parts, self.names, strict=True)
            if name.chosen or name.model != without_folders(part.model)
        ]
        return f" This report writes {listed(pairs)}." if pairs else ""

    def decoding(self) -> str:
        """The settings that took effect for each model that Bedside had write its replies, and all deviations."""
        by_model = defaultdict[str, list[str]](list)
        for part, result in zip(self.parts, self.results, strict=True):
            if part.spec.settings.models[CANDIDATE].get("decoding"):
                deviations = result.call_deviations.get(CANDIDATE, ())
                by_model[without_folders(part.model)].append(_settings(part.spec, deviations))
        settings = (
            f"The settings of {model} were {'; or '.join(dict.fromkeys(each))}." for model, each in by_model.items()
        )
        return " ".join([*settings, *self._deviations()])

    def _deviations(self) -> Iterator[str]:
        """How calls and cases departed from what was asked. It gives no numbers, which could count a few patients."""
        by_place = defaultdict[str, list[str]](list)
        for part, result in zip(self.parts, self.results, strict=True):
            spec = part.spec
            for role, deviations in result.call_deviations.items():
                # A classifier's deviations tell of its training, and an earlier judge is not in these scores.
                if role in spec.models and (role != CANDIDATE or spec.settings.models[role].get("decoding")):
                    by_place[f"calls to {without_folders(spec.models[role].name)}"] += _without_advice(deviations)
            of_calls = {deviation for deviations in result.call_deviations.values() for deviation in deviations}
            of_cases = _without_advice(each for each in result.deviations if each not in of_calls)
            if of_cases and not spec.scorer:  # A Python task's own words could say anything.
                of_cases = ["the task departed from its protocol, as the run folder records"]
            by_place[f"cases of {without_folders(part.model)}"] += of_cases
        for place, deviations in by_place.items():
            if deviations:
                yield f"In some or all {place}, {'; '.join(dict.fromkeys(deviations))}."

    def scoring(self) -> str:
        words = {"corrected": "Bedside's corrected rules", "paper": "the original paper's rules"}
        sentence = f"Replies were parsed and scored by {listed(words[part.rules] for part in self.parts)}"
        versions = sorted({result.scoring_version for result in self.results})
        if versions != [FIRST_SCORING_VERSION]:
            sentence += f", in version {listed(map(str, versions))} of its scoring"
        chosen = dict.fromkeys(part.chosen_metric for part in self.parts if part.chosen_metric)
        choices = [f"This report takes {name} as the primary metric." for name in chosen]
        others = [*self._readers(), *self._diagnoses(), *self._criteria(), *self._corrections()]
        return " ".join([f"{sentence}.", *choices, *others, OUTCOMES])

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

    def _diagnoses(self) -> Iterator[str]:
        if any(result.settled for result in self.results):
            yield "Diagnoses that a rule could neither credit nor refuse were put to the judge, whose verdict counts."
        if any(result.open_cases for result in self.results):
            yield (
                "Where diagnoses stayed undecided, a score is given with them all as wrong and with them all as right. "
                "Its interval, and any comparison, allow for both."
            )

    def _criteria(self) -> Iterator[str]:
        if any(CRITERIA in part.spec.item_rubrics for part in self.parts):
            yield (
                "The judge said of each of a case's own criteria whether the answer met it. A case scored the points "
                "of those that it met as a share of its positive points, and only the mean was clipped at 0. A case "
                "with a missing verdict was left out."
            )

    def _corrections(self) -> Iterator[str]:
        models = defaultdict[tuple[str, str], list[str]](list)
        for result in self.results:
            if result.manual_corrections:
                models[result.task, str(result.manual_corrections)].append(without_folders(result.model))
        for (task, counts), names in models.items():
            yield f"On {task}, the scores of {listed(names)} have {counts} that a person corrected after the run."
        if any(result.manual_corrections.of_doubtful_labels for result in self.results):
            yield "References were checked where the models disagreed with them, which favours the models."
        if edited := [part.task for part in self.parts if any(each.relabelled for each in part.spec.revisions)]:
            yield f"References in the data of {listed(edited)} were added or changed after the models had answered."

    def confidence(self) -> str:
        meanings = [_CONFIDENCE[part.spec.confidence] for part in self.parts if part.spec.confidence is not None]
        return f"Confidence was {', or '.join(dict.fromkeys(meanings))}." if meanings else ""

    def paragraph(self, *, compared: bool, tested_groups: bool) -> str:
        """The whole paragraph. It describes only the tests that were made."""
        sentences = [self.dates(), self.data(), self.models(), self.decoding(), self.scoring(), self.confidence()]
        sentences.append(INTERVALS)
        if compared:
            sentences.append(TESTS)
        if tested_groups:
            sentences.append(GROUP_TESTS)
        return " ".join(filter(None, sentences))

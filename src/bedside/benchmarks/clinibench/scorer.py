"""CliniBench's corrected metrics and its error analysis. The rules choose the mapper, and nothing else."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from bedside.benchmarks.clinibench.icd.codes import IcdVersion, chapter_of, short_code
from bedside.benchmarks.clinibench.icd.mapping import Mapper, Method, mapper_for
from bedside.benchmarks.clinibench.icd.match import LabelSpace, Mapped
from bedside.benchmarks.clinibench.replies import diagnoses_in
from bedside.core.metrics import CASES, LABEL_MARK, Metric
from bedside.core.task import Score
from bedside.scoring import tallies

SCORER_KIND = "clinibench"
# The name under which a case keeps its text.
NOTE = "note"
QUARTERS = ("Q1 (shortest)", "Q2", "Q3", "Q4 (longest)")

_MAPPER_OF_RULES: dict[str, Method] = {"corrected": "terms", "paper": "embedding"}
_THIRDS = ("frequent", "middle", "rare")
# They mean nothing for a classifier, which gives codes.
_OF_WORDS = {
    "failed_reply_rate": Metric.ratio("failed_reply", "replies"),
    "repeated_string_rate": Metric.ratio("repeated_strings", "strings"),
    "repeated_code_rate": Metric.ratio("repeated_codes", "mapped"),
    "unmapped_rate": Metric.ratio("unmapped", "strings"),
    "unmatched_rate": Metric.ratio("unmatched", "strings"),
    "outside_label_space_rate": Metric.ratio("outside_labels", "strings"),
    "no_diagnosis_rate": Metric.ratio("no_diagnosis", "strings"),
    "mapped_by_reader_rate": Metric.ratio("mapped_by_reader", "strings"),
}
_BY_READER = "reader"

# The category that a reader chose for each diagnosis that it was shown, or None.
Choices = Mapping[str, str | None]


@lru_cache(maxsize=4)
def _mapper(
    method: Method, version: IcdVersion, labels: frozenset[str], embedder: str, titles: tuple[tuple[str, str], ...]
) -> Mapper:
    """A run checks its mapper first and scores with it last, and building one takes seconds."""
    return mapper_for(method, version, sorted(labels), embedder=embedder, extra_titles=dict(titles))


def _recall_over(labels: Iterable[str]) -> Metric:
    columns = [(f"tp{LABEL_MARK}{label}", f"fn{LABEL_MARK}{label}") for label in labels]
    return Metric.ratio([found for found, _ in columns], [column for both in columns for column in both])


class CodingScorer:
    """A result has the model's `reply` or given `codes`, its note's `length`, and perhaps its examples' `vote`."""

    named_things = "diagnoses"

    def __init__(self, spec: Mapping[str, Any], rules: str) -> None:
        self._spec, self._run = spec, spec["per_run"]
        self._version, self.labels = spec["icd_version"], frozenset(spec["labels"])
        self._depth: int = spec["top_n"]
        self._method: Method = self._run["mapper"] or _MAPPER_OF_RULES[rules]
        self._map = f"map@{self._depth}"

    @cached_property
    def mapper(self) -> Mapper:
        return _mapper(
            self._method, self._version, self.labels, self._run["embedder"], tuple(self._run["titles"].items())
        )

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        labels, run = sorted(self.labels), self._run
        counts = {"f1": tallies.F1, "precision": tallies.PRECISION, "recall": tallies.RECALL}
        metrics = {} if run["uncut"] else {self._map: Metric.mean(self._map)}
        metrics |= {f"micro_{name}": metric for name, metric in counts.items()}
        metrics |= {f"macro_{name}": metric.macro(labels) for name, metric in counts.items()}
        if self._spec["main_diagnosis"]:
            metrics |= {name: Metric.mean(name) for name in ("md_acc", "md_top1_acc")}
        metrics |= {
            "avg_predicted_codes": Metric.ratio(["tp", "fp"], CASES, scale=1),
            "avg_gold_codes": Metric.ratio(["tp", "fn"], CASES, scale=1),
            "n_notes": Metric.count(CASES),
            "n_labels": Metric.ratio({CASES: len(labels)}, CASES, scale=1),
            "predictions_outside_label_space": Metric.count("outside"),
        }
        metrics |= _OF_WORDS
        if run["examples"]:
            metrics |= {
                "from_examples_rate": Metric.ratio("from_examples", ["tp", "fp"]),
                f"vote_{self._map}": Metric.mean(f"vote_{self._map}"),
                "vote_micro_f1": Metric.f1("vote_tp", "vote_fp", "vote_fn"),
            }
        return metrics

    @property
    def _header(self) -> dict[str, Any]:
        labels: Sequence[str] = self._spec["labels"]
        chapters = defaultdict[str, list[str]](list)
        for label in sorted(labels):
            chapters[chapter_of(label, self._version)].append(label)
        thirds = {name: labels[i * len(labels) // 3 : (i + 1) * len(labels) // 3] for i, name in enumerate(_THIRDS)}
        recall = {
            "frequency": {name: _recall_over(some) for name, some in thirds.items() if some and self._run["trained"]},
            "length": {quarter: _recall_over([quarter]) for quarter in QUARTERS},
            "chapter": {name: _recall_over(some) for name, some in chapters.items()},
        }
        embeds = self._method != "terms"
        return {
            "options": {"mapper": self._method, "embedder": self._run["embedder"] if embeds else None},
            "breakdowns": {"micro_recall": recall},
            "optional": list(_OF_WORDS),
        }

    @cached_property
    def _space(self) -> LabelSpace:
        return LabelSpace(self._version, sorted(self.labels), self._run["titles"])

    @cached_property
    def label_groups(self) -> dict[str, dict[str, str]]:
        """All categories, so that a reader does not force a diagnosis on a neighbour in the label space."""
        return self._space.chapters()

    def unmatched_names(self, result: Mapping[str, Any], /) -> list[str]:
        """The diagnoses that got no category, as far down the list as the scored ranks could reach."""
        named = diagnoses_in(result["reply"]) if "reply" in result else None
        codes, unmatched = set[str](), dict[str, None]()
        for name, mapped in zip(named or (), self.mapper.read(named or ()), strict=True):
            if self._depth in (len(codes), len(unmatched)):
                break
            if mapped.match:
                codes.add(mapped.match.code)
            elif mapped.unmatched:
                unmatched[name] = None
        return list(unmatched)

    def nearest_labels(self, name: str, /) -> dict[str, str]:
        return self.mapper.candidates(name)

    def _as_chosen(self, mapped: Mapped, category: str | None) -> Mapped:
        """A reader's choice counts only for a phrase that the rules still cannot map."""
        if mapped.unmatched and category is not None and category in self._space.titles:
            return self._space.mapped(category, _BY_READER)
        return mapped

    def _from_words(self, reply: str, chosen: Choices) -> tuple[list[str] | None, dict[str, float], dict[str, Any]]:
        """A reply's codes, tally and details. A failed reply has no codes. An unmapped string gives up its rank."""
        if (named := diagnoses_in(reply)) is None:
            return None, {"replies": 1, "failed_reply": 1}, {}
        by_rules = zip(named, self.mapper.read(named), strict=True)
        by_name = {name: self._as_chosen(mapped, chosen.get(name)) for name, mapped in by_rules}
        codes = [match.code for name in named if (match := by_name[name].match)]
        outside = {name: [match.code, match.title] for name, each in by_name.items() if (match := each.outside)}
        unmatched = [name for name, each in by_name.items() if each.unmatched]
        by_reader = [
            name for name, each in by_name.items() if (m := each.match or each.outside) and m.how == _BY_READER
        ]
        times = Counter(named)
        tally: dict[str, float] = {
            "replies": 1,
            "strings": len(named),
            "repeated_strings": len(named) - len({" ".join(name.casefold().split()) for name in named}),
            "unmapped": len(named) - len(codes),
            "unmatched": sum(times[name] for name in unmatched),
            "outside_labels": sum(times[name] for name in outside),
            "mapped": len(codes),
            "mapped_by_reader": sum(times[name] for name in by_reader),
            "repeated_codes": len(codes) - len(set(codes)),
        }
        tally["no_diagnosis"] = tally["unmapped"] - tally["unmatched"] - tally["outside_labels"]
        mapped = {name: each.match and [each.match.code, each.match.title] for name, each in by_name.items()}
        details = {"outside": outside, "unmatched": unmatched, "by_reader": by_reader}
        return codes, tally, {"mapped": mapped} | {key: value for key, value in details.items() if value}

    def categories(self, codes: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(short for code in codes if (short := short_code(code, self._version))))

    def ranked(self, codes: Iterable[str]) -> list[str]:
        return self.categories(codes)[: None if self._run["uncut"] else self._depth]

    def score(self, result: Mapping[str, Any], reference: list[str], /) -> Score:
        return self.score_with(result, reference, {})

    def score_with(self, result: Mapping[str, Any], reference: list[str], chosen: Choices, /) -> Score:
        has_codes = "codes" in result
        codes, tally, details = (result["codes"], {}, {}) if has_codes else self._from_words(result["reply"], chosen)
        ranked, wanted = self.ranked(codes or ()), set(reference)
        given = set(ranked)
        tally |= tallies.pooled_counts(given, wanted)
        tally |= {f"{kind}{LABEL_MARK}{result['length']}": tally[kind] for kind in ("tp", "fn")}
        tally |= tallies.label_counts(given, wanted, self.labels) | {"outside": len(given - self.labels)}
        if not self._run["uncut"]:
            tally[self._map] = tallies.average_precision(ranked, wanted, self._depth)
        if self._spec["main_diagnosis"]:
            tally |= {"md_acc": int(reference[0] in given), "md_top1_acc": int(ranked[:1] == reference[:1])}
        if "vote" in result:
            vote = self.ranked(result["vote"])
            tally |= {f"vote_{kind}": count for kind, count in tallies.pooled_counts(set(vote), wanted).items()}
            tally[f"vote_{self._map}"] = tallies.average_precision(vote, wanted, self._depth)
            tally["from_examples"] = len(given.intersection(result["vote"]))
            details["examples"] = result["examples"]
        return Score(answer=None if codes is None else ranked, tally=tally, details=details)

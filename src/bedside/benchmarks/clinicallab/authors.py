"""ClinicalMetrics by the authors' own formulas, which their published figures fit to the rounding."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from bedside.benchmarks.clinicallab.scorer import IMAGING_TASK, WRITTEN, LabScorer, Stored
from bedside.benchmarks.clinicallab.words import Language
from bedside.core.metrics import CASES, LABEL_MARK, Metric, Tally
from bedside.core.task import Score

# The key of a result that has the guide's two further replies, and of the settings of a run that was made for these
# formulas. Both go by the number of departments that was asked for.
FURTHER = "further_guides"
FURTHER_COUNTS = (3, 5)

WRITTEN_TASKS = (*WRITTEN, IMAGING_TASK)
# Which ROUGE the authors used is not known.
_PARTS = ("bleu", "rouge_l", "bertscore")
_RATES = [f"difr_{kind}_{count}" for count in FURTHER_COUNTS for kind in ("q", "n")]
_AVERAGED = ("guide_accuracy", "difr", "preliminary_accuracy", "final_accuracy", *WRITTEN_TASKS)
_REPLACED = ("difr", "acceptability_", "quality_")

# Each task's mean is over its own cases, since not all have imaging. So a mean over tasks is a mean over labels.
# The columns end in "bertscore", as all must that depend on its encoder.
_WRITTEN_MEAN = replace(Metric.ratio("written_bertscore", "written_cases", better="higher"), labels=WRITTEN_TASKS)
ACCEPTABILITY = replace(_WRITTEN_MEAN, times={"cda": 1.0})
AVERAGE = replace(Metric.ratio("averaged_bertscore", "averaged_cases", better="higher"), labels=_AVERAGED)


def _labelled(kind: str, scores: Mapping[str, float]) -> dict[str, float]:
    return {
        **{f"{kind}_bertscore{LABEL_MARK}{task}": score for task, score in scores.items()},
        **{f"{kind}_cases{LABEL_MARK}{task}": 1 for task in scores},
    }


def overall_columns(tally: Tally, written: Mapping[str, float], difr: float | None) -> dict[str, float]:
    """A case's columns for `ACCEPTABILITY` and `AVERAGE`. Without DIFR it has no part in the average of nine."""
    columns = _labelled("written", written)
    if difr is not None:
        others = {name: tally[name] for name in ("guide_accuracy", "preliminary_accuracy", "final_accuracy")}
        columns |= _labelled("averaged", {**others, "difr": difr, **written})
    return columns


class AuthorsScorer(LabScorer):
    """The scorer of a run that was made under the paper rules."""

    # Replies that were made elsewhere lack the two further ones.
    _header = {"optional": ["difr", *_RATES]}

    @property
    def metrics(self) -> dict[str, Metric]:
        kept = {name: metric for name, metric in super().metrics.items() if not name.startswith(_REPLACED)}
        difr = Metric.ratio(dict.fromkeys(_RATES, 1 / len(_RATES)), FURTHER, better="higher").described(
            "Instructions followed",
            "How often the guide, asked for 3 and for 5 departments, kept to the number and the listed names (DIFR).",
        )
        written = {
            f"{task}_score": Metric.ratio(
                {f"{task}_{part}": 1 / len(_PARTS) for part in _PARTS},
                "has_imaging" if task == IMAGING_TASK else CASES,
                better="higher",
            )
            for task in WRITTEN_TASKS
        }
        first = {name: kept.pop(name) for name in ("cda", "guide_accuracy", "preliminary_accuracy", "final_accuracy")}
        return {
            **first,
            "difr": difr,
            **({**written, "acceptability": ACCEPTABILITY, "average": AVERAGE} if self._embeds else {}),
            **{name: Metric.ratio(name, FURTHER, better="higher") for name in _RATES},
            **kept,
        }

    def _rates(self, replies: Mapping[str, str], language: Language) -> dict[str, float]:
        """Whether each further reply has the right number of departments, and nothing but listed names."""
        rates: dict[str, float] = {}
        for count, reply in replies.items():
            number, names = self._departments.instruction_following(reply, int(count), language)
            rates |= {f"difr_q_{count}": number, f"difr_n_{count}": names == 1}
        return rates

    def score(self, result: Stored, reference: Stored, /) -> Score:
        score = super().score(result, reference)
        tally = {name: value for name, value in score.tally.items() if not name.startswith(_REPLACED)}
        rates = self._rates(result.get(FURTHER, {}), reference["language"])
        tally |= {**rates, FURTHER: bool(rates)}
        if self._embeds:
            tasks = [task for task in WRITTEN_TASKS if f"{task}_bleu" in tally]
            written = {task: fmean(tally[f"{task}_{part}"] for part in _PARTS) for task in tasks}
            tally |= overall_columns(tally, written, fmean(rates.values()) if rates else None)
        return replace(score, tally=tally)


def scorer_for(spec: Stored, rules: str) -> LabScorer:
    """A run that was made under the corrected rules can be read as the original reads, but keeps its formulas."""
    return AuthorsScorer(spec, rules) if rules == "paper" and FURTHER in spec["per_run"] else LabScorer(spec, rules)

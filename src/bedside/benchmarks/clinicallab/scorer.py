"""ClinicalMetrics as Bedside reconstructs them. authors.py has the formulas that fit the published figures."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from bedside.benchmarks.clinicallab import paper
from bedside.benchmarks.clinicallab.departments import Departments
from bedside.benchmarks.clinicallab.diagnoses import MatchedDiagnoses, synonym_key
from bedside.benchmarks.clinicallab.sections import PARSERS, Sections
from bedside.benchmarks.clinicallab.words import tokens
from bedside.core.metrics import Metric, Tally
from bedside.core.task import Score
from bedside.scoring.bleu import bleu
from bedside.scoring.rouge import rouge_l, rouge_n

SCORER_KIND = "clinicallab"
WRITTEN = ("diagnostic_basis", "differential_diagnosis", "therapeutic_principle", "treatment_plan")

IMAGING_TASK = "imaging_diagnosis"
_OVERLAPS = ("bleu", "rouge1", "rouge2", "rouge_l")

Stored = Mapping[str, Any]


def overlap(gold: str, answer: str) -> dict[str, float]:
    wanted, given = tokens(gold), tokens(answer)
    scores = (bleu([wanted], given), rouge_n(wanted, given, 1), rouge_n(wanted, given, 2), rouge_l(wanted, given))
    return dict(zip(_OVERLAPS, scores, strict=True))


def written_pairs(result: Stored, reference: Stored, sections: Sections) -> dict[str, list[tuple[str, str]]]:
    """For each written task, the gold texts and the answers. A case without imaging has no such task."""
    impressions = [(gold, result["imaging"].get(name, "")) for name, gold in reference["impressions"].items()]
    pairs = {task: [(reference[task], sections[task])] for task in WRITTEN}
    return pairs | ({IMAGING_TASK: impressions} if impressions else {})


class LabScorer:
    """A result has the raw replies: `guide`, `diagnosis`, and `imaging` by examination."""

    def __init__(self, spec: Stored, rules: str) -> None:
        self._departments = Departments.restore(spec["universe"])
        self._count: int = spec["per_run"]["k"]
        self._synonyms: Mapping[str, list[str]] = spec["synonyms"]
        self._rules, self._embeds = rules, bool(spec["per_run"]["bertscore"])
        self.same_metric = None if rules == "paper" else "final_accuracy"

    @property
    def metrics(self) -> dict[str, Metric]:
        embedded = ["bertscore"] if self._embeds else []
        means = [
            *("cda", "guide_accuracy", "difr", "difr_q", "difr_n", "preliminary_accuracy", "final_accuracy"),
            *(f"{name}_{score}" for score in ("rouge_l", *embedded) for name in ("acceptability", "quality")),
            *(f"{task}_{score}" for task in WRITTEN for score in (*_OVERLAPS, *embedded)),
        ]
        of_imaging = (f"{IMAGING_TASK}_{score}" for score in (*_OVERLAPS, *embedded))
        return {
            **{name: Metric.mean(name, better="higher") for name in means},
            **{name: Metric.ratio(name, "has_imaging", better="higher") for name in of_imaging},
            **{name: Metric.count(name) for name in ("no_principal_diagnosis", "empty_replies")},
        }

    def score(self, result: Stored, reference: Stored, /) -> Score:
        language, gold = reference["language"], reference["principal_diagnosis"]
        sections, picks = PARSERS[self._rules](result["diagnosis"], language), self._departments.picks(result["guide"])
        difr_q, difr_n = self._departments.instruction_following(result["guide"], self._count, language)
        names = [gold, *self._synonyms.get(synonym_key(gold), ())]
        tally: dict[str, float] = {
            "guide_accuracy": reference["department"] in picks[: self._count],
            "difr": (difr_q + difr_n) / 2,
            "difr_q": difr_q,
            "difr_n": difr_n,
            "has_imaging": bool(reference["impressions"]),
            "no_principal_diagnosis": not sections["principal_diagnosis"],
            "empty_replies": sum(not reply.strip() for reply in result["turns"]),
        }
        by_task = written_pairs(result, reference, sections)
        for task, pairs in by_task.items():
            each = [overlap(*pair) for pair in pairs]
            tally |= {f"{task}_{score}": fmean(one[score] for one in each) for score in _OVERLAPS}
            if self._embeds:
                tally[f"{task}_bertscore"] = result["bertscore"][self._rules][task]
        qualities = ("rouge_l", "bertscore") if self._embeds else ("rouge_l",)
        quality = {score: fmean(tally[f"{task}_{score}"] for task in by_task) for score in qualities}
        tally |= {f"quality_{score}": value for score, value in quality.items()}

        def tally_of(final: bool, preliminary: bool) -> Tally:
            cda = final and picks[:1] == [reference["department"]]
            accepted = {f"acceptability_{score}": cda * value for score, value in quality.items()}
            return {**tally, "preliminary_accuracy": preliminary, "final_accuracy": final, "cda": cda, **accepted}

        principal, preliminary = sections["principal_diagnosis"], sections["preliminary_diagnosis"]
        details = {"picks": picks, "sections": sections, "impressions": result["imaging"]}
        if self._rules == "paper":
            verdicts = paper.final_correct(principal, names), paper.preliminary_hit(preliminary, names)
            return Score(answer=principal or None, tally=tally_of(*verdicts), details=details)
        matched = MatchedDiagnoses(principal, preliminary, names)
        return Score(
            answer=principal or None,
            tally=tally_of(matched.final.is_same, matched.preliminary_hit),
            details=details | matched.final.details(),
            undecided=matched.undecided(tally_of),
        )

"""The draft TRIPOD-LLM checklist. It says what the runs know, and leaves the rest visibly open."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from bedside.analysis.results import Result
from bedside.core.errors import pluralize, some_of
from bedside.core.roles import CANDIDATE
from bedside.files.text import read_toml
from bedside.output.document import Column, Row, Section, Table, Text
from bedside.output.report.evidence import Evidence
from bedside.output.report.methods import OUTCOMES, TESTS, Methods
from bedside.output.report.sections import review_in_words
from bedside.output.report.wording import listed

OPEN, PARTLY_OPEN, FILLED = "OPEN", "PARTLY OPEN", "Filled"

_MOST_NAMED = 8
# The runs cannot answer these items in full for outputs made elsewhere, whose settings no manifest has.
_UNKNOWN_OF_PREDICTIONS = {"6c"}

_ITEM, _TOPIC = Column("Item"), Column("What to report")
_STATUS, _ANSWER = Column("Status", "status"), Column("From the runs")


def _compute(evidence: Evidence) -> str:
    """What the runs took, or nothing if they used no tokens."""
    usage = [used for evaluation in evidence.evaluations for used in evaluation.result.usage.values()]
    tokens = sum(used.input_tokens + used.output_tokens for used in usage)
    if not tokens:
        return ""
    seconds = 0.0
    for manifest in evidence.manifests.values():
        for each in manifest.invocations:
            if each.ended:
                seconds += (datetime.fromisoformat(each.ended) - datetime.fromisoformat(each.started)).total_seconds()
    calls = sum(used.calls for used in usage)
    return (
        f"{pluralize(calls, 'call')}, {pluralize(tokens, 'token')} and {seconds / 60:,.1f} minutes of wall time. "
        "The runs do not know the machines' hardware."
    )


def _access(results: Sequence[Result]) -> str:
    restricted = dict.fromkeys(result.task for result in results if result.access != "open")
    return f"Marked as restricted: {some_of(restricted)}." if restricted else "All data is marked as open."


def _case_numbers(results: Sequence[Result]) -> str:
    if len(results) > _MOST_NAMED:
        return "The table scores has each task's number of cases."
    numbers = listed(f"{result.n:,} of {result.task}" for result in results if not result.lacks_counts)
    return numbers and f"Scored cases: {numbers}."


def _answers(evidence: Evidence, methods: Methods, *, compared: bool) -> dict[str, str]:
    """What the runs say on each item, by its number. An item of which they know nothing is empty or absent."""
    results = [evaluation.result for evaluation in evidence.evaluations]
    primaries = dict.fromkeys(result.primary for result in results)
    metrics = f"Tasks are scored primarily by {some_of(primaries, _MOST_NAMED)}."
    ratings = " ".join(review_in_words(review) for review in evidence.reviews if review.raters)
    prompts = "The run folders hold every prompt as it was sent."
    return {
        "5a": " ".join(dict.fromkeys(result.credit for result in results if result.credit)),
        "5e": f"{methods.data()} {OUTCOMES}",
        "6a": methods.models(),
        "6c": methods.decoding() and f"{methods.decoding()} {prompts}",
        "6d": f"The run folders hold every raw reply. {methods.scoring()}",
        "6e": methods.confidence(),
        "7a": f"{metrics} The table all-metrics has the others.",
        "7b": ratings and "The section on ratings gives each metric's agreement with the raters.",
        "7c": f"{methods.dates()} {metrics} The runs do not know how the reference was defined.",
        "7d": ratings,
        "7e": TESTS if compared else "",
        "12": _compute(evidence),
        "14e": _access(results),
        "14f": "The file repeat.sh has the commands.",
        "16a": "The table flow goes from the data's cases to the scored ones.",
        "16d": _case_numbers(results),
        "17": "The table scores, with 95% intervals.",
    }


def _rows(evidence: Evidence, answers: dict[str, str]) -> Iterator[Row]:
    guideline = read_toml(Path(__file__).with_suffix(".toml"))
    answered_in_full = set(guideline["whole"])
    providers = {evaluation.part.spec.settings.models[CANDIDATE]["provider"] for evaluation in evidence.evaluations}
    if "predictions" in providers:
        answered_in_full -= _UNKNOWN_OF_PREDICTIONS
    for item, (topic, designs) in guideline["items"].items():
        answer, status = answers.get(item, ""), OPEN
        if answer:
            status = FILLED if item in answered_in_full else PARTLY_OPEN
        yield {_ITEM: item, _TOPIC: f"{topic} (for {designs})" if designs else topic, _STATUS: status, _ANSWER: answer}


def checklist(evidence: Evidence, methods: Methods, *, compared: bool) -> Section:
    rows = list(_rows(evidence, _answers(evidence, methods, compared=compared)))
    still_open = sum(row[_STATUS] != FILLED for row in rows)
    notice = (
        f"This is a draft: {still_open} of its {len(rows)} rows need the authors. It does not say that the study "
        "meets the guideline, which is revised from time to time. Check it against the current one: Gallifant and "
        "others, Nature Medicine 31:60-69 (2025), doi 10.1038/s41591-024-03425-5."
    )
    table = Table("tripod-llm", "Draft TRIPOD-LLM checklist.", rows)
    return Section("TRIPOD-LLM checklist", [Text(notice, "notice"), table])

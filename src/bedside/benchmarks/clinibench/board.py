"""CliniBench's page. A unit's figure on it is the plain mean of its ICD-9 and its ICD-10 partition."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from bedside.analysis.unanswered import best_of_mean
from bedside.core.benchmark import BoardPage
from bedside.core.encoding import digest
from bedside.core.metrics import Estimate
from bedside.output.board.pages import DrawnPage, draw_sections, read_pages
from bedside.output.board.rankings import why_unranked
from bedside.output.board.rows import Drawn
from bedside.output.board.summary import Aggregate, Figure
from bedside.stats.intervals import mean_of


def _mean(one: Figure, other: Figure) -> Figure:
    """The mean of two figures. The two are independent, so their distances to each bound add in squares."""
    mean = mean_of([Estimate(each.value, each.low, each.high) for each in (one, other)])
    return Figure.model_validate(vars(mean))


def _system(result: Aggregate) -> object:
    terms = result.terms.model_dump(exclude={"cases", "scoring"})
    return result.hospital, result.system, result.options, result.primary, terms


def _unit_means(results: Sequence[Aggregate]) -> Iterator[Aggregate]:
    for unit in ("clinibench/hosp", "clinibench/icu"):
        halves = ([each for each in results if each.task == f"{unit}-{v}" and not why_unranked(each)] for v in (9, 10))
        pairs = [(nine, ten) for nine, ten in product(*halves) if _system(nine) == _system(ten)]
        for nine, ten in pairs:
            if sum(a is nine or b is ten for a, b in pairs) > 1:
                continue  # Several runs look alike, and which belong together cannot be told.
            both = (name for name, figure in nine.metrics.items() if figure.percent and name in ten.metrics)
            sums = ("n", "selected", "cases", "unreadable", "read_by_reader", "calls", "tokens")
            hashes = {key: digest([getattr(nine.terms, key), getattr(ten.terms, key)]) for key in ("cases", "scoring")}
            changes = {
                "task": unit,
                "terms": nine.terms.model_copy(update=hashes),
                "measure": nine.measure + ten.measure,
                "data": nine.data + ten.data,
                "lacks_metrics": nine.lacks_metrics or ten.lacks_metrics,
                "metrics": {name: _mean(nine.metrics[name], ten.metrics[name]) for name in both},
                "unanswered": dict(Counter(nine.unanswered) + Counter(ten.unanswered)),
                "unanswered_share": (nine.unanswered_share + ten.unanswered_share) / 2,
                "best_score": best_of_mean(
                    (each.unanswered, each.best_score, each.metrics[each.primary].value) for each in (nine, ten)
                ),
                "cost": None if nine.cost is None or ten.cost is None else nine.cost + ten.cost,
            }
            yield nine.model_copy(update=changes | {key: getattr(nine, key) + getattr(ten, key) for key in sums})


class _PageWithMeans(DrawnPage):
    def draw(self, results: Sequence[Aggregate], published: Path | None) -> Drawn | None:
        return draw_sections(self, [*results, *_unit_means(results)])


def pages(glossary: Path) -> list[BoardPage]:
    clinibench, codiesp = read_pages(Path(__file__).with_suffix(".toml"), glossary)
    return [_PageWithMeans(**vars(clinibench)), codiesp]

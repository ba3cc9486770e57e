"""Which results of one task rank together, and why the others do not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bedside.analysis.comparable import Terms
from bedside.core.errors import pluralize
from bedside.core.roles import JUDGE, READER
from bedside.output.board.summary import Aggregate


def site_of(results: Iterable[Aggregate]) -> str:
    """What the hospital of these results is called, or each of them if several ran the same cases."""
    names, sources = zip(*((result.hospital, result.source) for result in results), strict=True)
    return ", ".join(sorted(set(names) - {""})) or next(filter(None, sources), "")


@dataclass(frozen=True)
class Ranking:
    """The results of one task that rank together."""

    terms: Terms
    results: Sequence[Aggregate]

    @property
    def first(self) -> Aggregate:
        return self.results[0]

    @property
    def sites(self) -> set[str]:
        """The hospitals that its results came from."""
        return {result.site for result in self.results} - {""}

    def main_among(self, rankings: Sequence["Ranking"]) -> "Ranking":
        """The first of a task's rankings that has any of its hospitals. Without a hospital, it is the first of all."""
        return next((other for other in rankings if other.sites & self.sites), rankings[0])

    def _order(self, among: Sequence["Ranking"]) -> tuple[object, ...]:
        """A sort key that puts first the ranking of the most models on the whole of the newest task."""
        models = sum(result.model.kind != "baseline" for result in self.results)
        terms = self.terms
        newest_scoring = max(other.terms.scoring_version for other in among if other.terms.rules == terms.rules)
        return (
            not models,
            terms.oracle,
            self.first.partial or bool(terms.subset),
            -terms.version,
            terms.scoring_version < newest_scoring,
            -models,
            terms.rules,
            terms.reader,
            -self.first.n,
            repr(terms),
        )

    def caveats(self) -> Iterator[str]:
        """What qualifies it, whatever it is set beside."""
        if self.first.partial:
            yield f"partial, on {self.first.selected:,} of {self.first.cases:,} cases"
        if self.terms.subset:
            yield f"partial, on {self.terms.subset} alone"
        if self.terms.oracle:
            yield "oracle: it had help from the test labels"

    def differences(self, main: "Ranking") -> Iterator[str]:
        """Why it stands apart from the main ranking."""
        yield from self.caveats()
        # A sample's cases differ, and an oracle's input, by what they are.
        has_own_caveat = not set(self.caveats()) <= set(main.caveats())
        is_elsewhere = bool(self.sites) and self.sites.isdisjoint(main.sites)
        yield from self.terms.differences(main.terms, cases_are_explained=has_own_caveat or is_elsewhere)


def why_unranked(result: Aggregate) -> str | None:
    """The reason why a result is in no ranking, or None if it is in one."""
    cases = pluralize(result.spared or result.unreadable, "case")
    silence = f"It has no answer to {cases}, which {result.primary} does not fully count against it."
    if result.withheld:
        reason = f"Its score is withheld, since {result.withheld}."
        if figure := result.metrics.get(result.stand_in):
            reason += f" Its {result.stand_in} is {figure.value:.2f}."
        return f"{reason} {silence}" if result.silence_is_spared else reason
    if not result.complete:
        if result.n < result.selected:
            return f"Incomplete: {result.n:,} of {result.selected:,} cases are scored."
        roles = " or ".join(role for role in (READER, JUDGE) if role in result.options)
        return f"Incomplete: its {roles or JUDGE} has not finished."
    if result.task.startswith("contamination/"):
        return "A contamination check, in which a higher score is no merit."
    if result.primary not in result.metrics:
        return "It has no score."
    if result.silence_is_spared:
        return silence
    return None


def rankings(results: Sequence[Aggregate]) -> list[Ranking]:
    """One task's rankings, the main one first. Classifiers join each ranking of language models on their cases."""
    by_terms = defaultdict[Terms, list[Aggregate]](list)
    for result in results:
        by_terms[result.ranking_terms].append(result)
    generative = [terms for terms in by_terms if terms != terms.for_classifiers()]
    found = [Ranking(terms, by_terms[terms] + by_terms.get(terms.for_classifiers(), [])) for terms in generative]
    placed = {*generative, *(terms.for_classifiers() for terms in generative)}
    found += [Ranking(terms, own) for terms, own in by_terms.items() if terms not in placed]
    return sorted(found, key=lambda ranking: ranking._order(found))

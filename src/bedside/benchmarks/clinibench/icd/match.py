"""What every mapper gives, and the titles that it may give."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bedside.benchmarks.clinibench.icd.codes import IcdVersion, chapter_of, short_code, undotted
from bedside.benchmarks.clinibench.icd.tables import table_of


class Match(NamedTuple):
    code: str
    title: str
    # "code", "exact", "structure", "fuzzy", "embedding" or "reader".
    how: str


class Mapped(NamedTuple):
    """What became of a phrase. If nothing is set, it names no diagnosis, or denies one."""

    match: Match | None = None
    # Its category, if that is not in the label space.
    outside: Match | None = None
    # If it may be a diagnosis and no category was found: the phrase, spelled out for another method to try.
    unmatched: str = ""


class LabelSpace:
    """The categories to choose among, and the titles of all codes, inside it or not."""

    def __init__(self, version: IcdVersion, labels: Sequence[str], extra_titles: Mapping[str, str]) -> None:
        self.version: IcdVersion = version
        self.labels = frozenset(labels)
        bundled = table_of(version).titles
        self.extra_titles = {
            undotted(code): title
            for code, title in sorted(extra_titles.items())
            if short_code(code, version) not in bundled and title.strip()
        }
        by_category = {short_code(code, version): title for code, title in reversed(self.extra_titles.items())}
        self.titles = {**by_category, **self.extra_titles, **bundled}

    def match(self, code: str, how: str) -> Match:
        short = short_code(code, self.version)
        return Match(short, self.titles[short], how)

    def mapped(self, category: str, how: str) -> Mapped:
        match = self.match(category, how)
        return Mapped(match) if category in self.labels else Mapped(outside=match)

    def chapters(self) -> dict[str, dict[str, str]]:
        """Every category with its title, by chapter."""
        chapters = defaultdict[str, dict[str, str]](dict)
        for code in sorted(self.titles):
            if code == short_code(code, self.version):
                chapters[chapter_of(code, self.version)][code] = self.titles[code]
        return dict(chapters)

"""How a coded note is presented: its ranked codes, and how the model's words became them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bedside.benchmarks.clinibench.icd.tables import title_of
from bedside.benchmarks.clinibench.scorer import NOTE
from bedside.core.blocks import (
    MISSED,
    Block,
    Mark,
    Table,
    item_table,
    matched,
)
from bedside.core.case_view import CaseView, Material, ScoredCase, StoredCase

# What the first release's prompts put around a note. This follows its stored runs, and not today's prompts.
_RELEASED_NOTE = re.compile(
    r"^(?:Admission note|Case report):\n(.*?)"
    r"(?=\n\n(?:These are other patients, with|Before you reply, reason|The diagnoses, as JSON:)|\Z)",
    re.S | re.M,
)


def _note_of(case: StoredCase) -> str:
    if NOTE in case.texts:
        return case.texts[NOTE]
    found = _RELEASED_NOTE.search(case.first_prompt)
    return found[1] if found else case.first_prompt


class CodingView(CaseView):
    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        ranked, details = case.answer or [], case.details
        main = case.reference[0] if self.task.scorer["main_diagnosis"] else None
        rows = []
        for rank, (code, mark) in enumerate(matched(ranked, case.reference), 1):
            title = f"{self._title(code)} (main diagnosis)" if code == main else self._title(code)
            rows.append(("" if mark is MISSED else str(rank), code, title, mark))
        yield item_table("Codes", ["Rank", "Code", "Title", "Mark"], rows, "Codes are compared as ICD categories.")
        if details.get("mapped"):
            headings = ["The model wrote", "Code", "Matched with", "Became"]
            yield Table("From words to codes", headings, list(self._mapping(details, ranked)))
        if examples := details.get("examples"):
            shown = [("Notes", ", ".join(examples)), ("Their vote", ", ".join(case.result["vote"]))]
            yield Table("Retrieved examples", [], shown)

    def _title(self, code: str) -> str:
        return title_of(code, self.task.scorer["icd_version"]) or self.task.scorer["per_run"]["titles"].get(code, "")

    def _mapping(self, details: Mapping[str, Any], ranked: list[str]) -> Iterator[tuple[str | Mark, ...]]:
        seen, outside = set(), details.get("outside", {})
        unmatched, by_reader = set(details.get("unmatched", ())), set(details.get("by_reader", ()))
        for words, match in details["mapped"].items():
            code, title = match or outside.get(words, ("", ""))
            if words in by_reader:
                title = f"{title} (chosen by the reader)"
            if words in outside:
                fate: str | Mark = Mark("absent", "Outside the label space")
            elif match is None:
                fate = Mark("absent", "No category found" if words in unmatched else "No diagnosis")
            elif code in seen:
                fate = "A repeat"
            else:
                fate = (
                    f"Rank {ranked.index(code) + 1}"
                    if code in ranked
                    else f"Past the first {self.task.scorer['top_n']}"
                )
            seen.add(code)
            yield words, code, title, fate

    @property
    def review_rubric(self) -> str:
        return "code-check"

    def searched_text(self, case: StoredCase) -> str:
        return _note_of(case)

    def material_for_raters(self, case: ScoredCase) -> Material:
        """The answer as titles of codes, so that a language model and a classifier look alike. It has no judges."""
        return Material(case=_note_of(case), answer=self._titled(case.answer), reference=self._titled(case.reference))

    def _titled(self, codes: list[str] | None) -> str:
        version = self.task.scorer["icd_version"]
        return "\n".join(f"{code} {title_of(code, version) or ''}" for code in codes or ())

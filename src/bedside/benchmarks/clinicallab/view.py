"""How a case of ClinicalLab is presented: each of its answers beside the gold."""

import json
from collections.abc import Iterator

from bedside.benchmarks.clinicallab.cases import field_text
from bedside.benchmarks.clinicallab.scorer import WRITTEN
from bedside.benchmarks.clinicallab.sections import LABELS, SECTIONS, tolerant
from bedside.core.blocks import (
    UNDECIDED_MARK,
    Block,
    SideBySide,
    right_or_wrong,
)
from bedside.core.case_view import NO_ANSWER, CaseView, Material, ScoredCase, StoredCase
from bedside.core.undecided import UNDECIDED


class HospitalView(CaseView):
    matrix_title = "Confusion matrix of departments"

    def has_matrix(self, case: ScoredCase) -> bool:
        return True

    def reference_text(self, case: ScoredCase) -> str:
        return str(case.reference["principal_diagnosis"])

    def matrix_labels(self, case: ScoredCase) -> tuple[str, str]:
        """The department, and the guide's first pick."""
        return case.reference["department"], next(iter(case.details["picks"]), NO_ANSWER)

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        tally, details, gold = case.tally, case.details, case.reference
        sections, reason = details["sections"], details.get("rule_reason")
        note = "cda needs both the first department and the principal diagnosis right."
        yield SideBySide.values(
            "Department", details["picks"], gold["department"], note, right_or_wrong(tally["guide_accuracy"])
        )
        for section, column, note in (
            ("principal_diagnosis", "final_accuracy", f"By the rule: {reason}" if reason else ""),
            ("preliminary_diagnosis", "preliminary_accuracy", "It is right if it names the principal diagnosis."),
        ):
            mark = UNDECIDED_MARK if UNDECIDED + column in tally else right_or_wrong(tally[column])
            yield SideBySide.values(_heading(section), sections[section], gold[section], note, mark)
        for section in WRITTEN:
            note = f"ROUGE-L {100 * tally[f'{section}_rouge_l']:.1f}, BLEU {100 * tally[f'{section}_bleu']:.1f}."
            yield SideBySide.overlap(_heading(section), sections[section], gold[section], note)
        for name, impression in gold["impressions"].items():
            yield SideBySide.overlap(f"Imaging: {name.replace('_', ' ')}", details["impressions"].get(name), impression)

    def material(self, case: StoredCase) -> Material:
        """Where no principal diagnosis can be picked out, the whole reply stands for it."""
        reply, gold = case.result["diagnosis"], case.reference
        parts = zip(LABELS[gold["language"]], SECTIONS, strict=True)
        return Material(
            case=field_text(json.loads(case.texts.get("case", "{}")).get("clinical_case_summary")),
            answer=reply,
            reference="\n".join(f"{label} {gold[section]}" for label, section in parts),
            diagnoses=(tolerant(reply, gold["language"])["principal_diagnosis"] or reply, gold["principal_diagnosis"]),
        )


def _heading(section: str) -> str:
    return section.replace("_", " ").capitalize()

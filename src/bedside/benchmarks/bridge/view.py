"""How a case of BRIDGE is presented. A reference is stored as the data writes it, and shown as a parser reads it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from bedside.benchmarks.bridge.cleaning import corrected_answer
from bedside.benchmarks.bridge.rules import Parser
from bedside.benchmarks.bridge.scorer import Generation, parser_for
from bedside.core.blocks import Block, SideBySide, as_line, item_table, matched
from bedside.core.case_view import CaseView, Material, ScoredCase, StoredCase


def _gold_output(reference: Any) -> Any:
    return reference["output"] if isinstance(reference, dict) else reference


def _input_of(case: StoredCase) -> str:
    """The case's input. The first release kept that of restricted data only in the prompt, laid out as below."""
    if "input" in case.texts:
        return case.texts["input"]
    return case.first_prompt.rpartition("INPUT: ")[2].removesuffix("\nOUTPUT: ")


class BridgeView(CaseView):
    @cached_property
    def _parser(self) -> Parser:
        return parser_for(self.task.scorer, self.task.rules)

    @cached_property
    def _corrected(self) -> Parser:
        """Judges and raters are shown what the corrected rules read, under whichever rules the run is scored."""
        return parser_for(self.task.scorer, "corrected")

    def _gold(self, case: ScoredCase) -> Any:
        return self._parser.gold(_gold_output(case.reference))

    def _line(self, parsed: Any) -> str:
        if self._parser.form.group == "extraction" and parsed is not None:
            return as_line([", ".join(record) for record in parsed])
        return as_line([each or "" for each in parsed] if isinstance(parsed, list | tuple) else parsed)

    def answer_text(self, case: ScoredCase) -> str:
        return self._line(case.answer)

    def reference_text(self, case: ScoredCase) -> str:
        return self._line(self._gold(case))

    def has_matrix(self, case: ScoredCase) -> bool:
        return self._parser.form.family == "label"

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        form, task = self._parser.form, self.task
        note = f"Both are shown as the {task.rules} rules read them."
        if form.family == "label":
            if case.answer is None:
                note += f' The label is looked for after "{form.cue}:", and is one of: {", ".join(form.labels)}.'
            yield SideBySide.values("Answer", case.answer, self._gold(case), note)
        elif form.group == "classification":
            yield item_table("Answer", ["Label", "Mark"], list(matched(case.answer or (), self._gold(case))), note)
        elif form.group == "extraction":
            yield self._records(case.answer or (), self._gold(case), note)
        else:
            _, pairs = Generation(task.scorer, task.rules, self._parser).texts(case.result["pred"], case.reference)
            for number, (golds, given) in enumerate(pairs, 1):
                title = f"Text {number}" if len(pairs) > 1 else "Answer"
                yield SideBySide.overlap(title, given, "\n\nor\n\n".join(golds), note)

    def _records(self, given: Any, wanted: Any, note: str) -> Block:
        form = self._parser.form
        subject = [form.fields.index(name) for name in form.subject or form.fields[:1]]

        def event(record: Any) -> tuple[str, ...]:
            """The fields of a subject match in any order."""
            in_order = dict(zip(subject, sorted(record[place] for place in subject), strict=True))
            return tuple(in_order.get(place, value) for place, value in enumerate(record))

        as_written = {event(record): record for record in (*wanted, *given)}
        rows = [(*as_written[each], mark) for each, mark in matched(map(event, given), [*map(event, wanted)])]
        named = " and ".join(form.fields[place] for place in subject)
        levels = f"An event needs every field right, and a subject only the {named}."
        return item_table("Answer", [*map(str.capitalize, form.fields), "Mark"], rows, f"{levels} {note}")

    @property
    def review_rubric(self) -> str:
        return "clinical" if self._corrected.form.group == "generation" else "answer"

    def searched_text(self, case: StoredCase) -> str:
        return _input_of(case)

    def material(self, case: StoredCase) -> Material:
        """The answer has no analysis, which would tell the mode."""
        shown = f"{case.texts.get('instruction', '')}\n\n{_input_of(case)}".strip()
        reply = case.result["pred"]
        if self._corrected.form.group == "generation" and case.reference is not None:
            _, pairs = Generation(self.task.scorer, "corrected", self._corrected).texts(reply, case.reference)
            answer = "\n".join(given for _, given in pairs if given)
            return Material(case=shown, answer=answer, reference="\n".join(golds[0] for golds, _ in pairs))
        answer = corrected_answer(reply, cot=self.task.scorer["cot"]).text
        return Material(case=shown, answer=answer, reference=_gold_output(case.reference) or "")

    def material_for_raters(self, case: ScoredCase) -> Material:
        """A result file may lack the input. Raters then see the case as another run of the review has it."""
        material = self.material(case)
        return material if _input_of(case).strip() else replace(material, case="")

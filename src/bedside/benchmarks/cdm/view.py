"""How MIMIC-CDM's cases are presented: a diagnosis, and a work-up as a timeline with its guideline's marks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

from bedside.benchmarks.cdm.agentclinic.protocol import MODERATOR
from bedside.benchmarks.cdm.base import FINDINGS, HISTORY
from bedside.benchmarks.cdm.fields import diagnosis_label
from bedside.benchmarks.cdm.scoring.diagnosis import diagnosis_in
from bedside.benchmarks.cdm.ward.orders import ASK, CRITERIA, EXAMINATION, IMAGING, INVALID, LABORATORY, NOT_UNDERSTOOD
from bedside.core.blocks import (
    UNDECIDED_MARK,
    Block,
    Mark,
    SideBySide,
    Step,
    Table,
    Timeline,
    Tone,
    as_line,
    right_or_wrong,
)
from bedside.core.case_view import NO_ANSWER, CaseView, Material, ReplyView, ScoredCase, StoredCase
from bedside.core.metrics import LABEL_MARK
from bedside.core.roles import CANDIDATE
from bedside.core.undecided import UNDECIDED
from bedside.interviews.record import INTERVIEW
from bedside.interviews.view import for_judges, history_table, interview_steps
from bedside.models.completion import THINKING_MARKERS, split_reasoning

_TOOLS = "|".join((EXAMINATION, LABORATORY, IMAGING, CRITERIA))
_OBSERVATION = re.compile(rf"(?:\A(?:Observation: )?|^Step \d+: .*\n)({_TOOLS}):\n", re.M)
_NO_RESULT = {"unavailable": "No such result", "exhausted": "No further result"}
_UNNECESSARY = Mark("bad", "Unnecessary")
_CONCLUSION = re.compile(r"^[ *#]*(?:Final Diagnosis|Treatment)", re.M | re.I)
# What the first release's prompts put around a case. These follow its stored runs, and not today's prompts.
_BEFORE_HISTORY = re.compile(r"\A.*(?=^(?:Patient History:|@@@ PATIENT HISTORY @@@))", re.S | re.M)
_AFTER_HISTORY = re.compile(r"\n\n(?:Plan|Evidence):\n.*?\n\nNext step: .*\Z|\nThought:\s*\Z", re.S)

_Marks = Iterator[tuple[str, Mark]]


def _observations(case: ScoredCase) -> list[str]:
    """What the ward answered at each step, or "". A result keeps only the orders, so these come from the calls."""
    if INTERVIEW in case.result:
        return [step["observation"] for step in case.result["steps"]]
    own = [exchange for exchange in case.exchanges if exchange.role == CANDIDATE]
    # The planner's agent is sent all the evidence anew in every call.
    sent = [said for exchange in own[-1 if "executed_plan" in case.result else 0 :] for said in exchange.messages]
    found: list[tuple[str, str]] = []
    for said in (said for said in sent if said.role in ("user", "tool")):
        pieces = _OBSERVATION.split(said.content)
        found += zip(pieces[1::2], pieces[2::2], strict=True)
    observations = []
    for step in case.result["steps"]:
        if step["status"] != INVALID and found and found[0][0] != step["tool"]:
            found.clear()
        observations.append(found.pop(0)[1].strip() if found and step["status"] != INVALID else "")
    # After a summary some are missing, and which cannot be told.
    carried_out = sum(step["status"] != INVALID for step in case.result["steps"])
    return observations if sum(map(bool, observations)) >= carried_out - 1 else [""] * len(observations)


def _diagnosis_mark(tally: Mapping[str, float]) -> Mark:
    if UNDECIDED in tally:
        return UNDECIDED_MARK
    loosely = tally["gracious_diagnosis"] and not tally["diagnosis"]
    return Mark("part", "Gracious match") if loosely else right_or_wrong(tally["diagnosis"])


def _released_history(case: StoredCase) -> str:
    """The case in a run of the first release, which kept it only in the prompt."""
    return _AFTER_HISTORY.sub("", _BEFORE_HISTORY.sub("", case.first_prompt))


def _without_last_thought(final: str) -> str:
    """A final answer from its diagnosis or its treatment on, whichever comes first."""
    conclusion = _CONCLUSION.search(final)
    if conclusion is None:
        return final
    if "final diagnosis" in final[conclusion.start() :].casefold():
        return final[conclusion.start() :]
    # The diagnosis has another label, or none, or stands within the thought's line. Raters must still see it.
    label = diagnosis_label(final)
    return final[min(label.start, conclusion.start()) :] if label else final


def _with_interview(case: StoredCase, material: Material) -> Material:
    """The interview is the doctor's work and differs between systems, so it is a part of the answer."""
    if INTERVIEW not in case.result:
        return material
    return replace(material, answer=for_judges(case.result[INTERVIEW], material.answer))


def _with_questions(case: ScoredCase, steps: Sequence[Step], disease: str) -> list[Step]:
    """The steps with any interview's questions among them, in the order in which they came."""
    if INTERVIEW not in case.result:
        return list(steps)
    interview = case.result[INTERVIEW]
    questions = zip(
        (turn["after_steps"] for turn in interview["turns"]), interview_steps(interview, disease), strict=True
    )
    # The sort is stable, so a question stays before the step whose number it has.
    return [step for _, step in sorted([*questions, *enumerate(steps)], key=itemgetter(0))]


def _conclusion(case: ScoredCase, mark: Mark) -> Step:
    if case.result["final"] is None:
        return Step(title="No conclusion", marks=[("", Mark("bad", "It ended without a diagnosis"))])
    return Step(title="Conclusion", marks=[(case.answer or "", mark)], said=case.result["final"])


def _material(case: StoredCase, shown: str, final: str) -> Material:
    """Where no diagnosis can be picked out of the final answer, all of that stands for it."""
    course = case.reference
    if isinstance(course, dict):
        outcome = [course["pathology"], course["discharge_diagnosis"], *course["procedures"]]
    else:
        outcome = [course]
    return Material(
        case=shown,
        answer=final,
        reference="\n".join(filter(None, outcome)),
        diagnoses=(diagnosis_in(final)[0] or final, outcome[0] or ""),
    )


class LevelView(ReplyView):
    """The view of `cdm-labs`."""

    @property
    def review_rubric(self) -> str:
        return "answer"

    def has_matrix(self, case: ScoredCase) -> bool:
        return True


class DiagnosisView(CaseView):
    """The view of `cdm-full`."""

    def has_matrix(self, case: ScoredCase) -> bool:
        return isinstance(case.reference, dict)

    def reference_text(self, case: ScoredCase) -> str:
        return str(case.reference["pathology"] if isinstance(case.reference, dict) else case.reference)

    def matrix_labels(self, case: ScoredCase) -> tuple[str, str]:
        """The diseases that the diagnosis is credited with."""
        columns = (column.partition(LABEL_MARK) for column in case.tally)
        named = sorted(disease for kind, _, disease in columns if kind in ("tp", "fp"))
        return self.reference_text(case), " + ".join(named) or ("(another disease)" if case.answer else NO_ANSWER)

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        tally = case.tally
        note = "It names the disease." if tally["diagnosis"] else "It does not name the disease."
        if reason := case.details.get("rule_reason"):
            note = f"By the rule: {reason}"
        if tally["gracious_diagnosis"] and not tally["diagnosis"]:
            note = f"{note if reason else ''} It counts only by the gracious match.".strip()
        if isinstance(case.reference, dict) and (discharge := case.reference.get("discharge_diagnosis")):
            note += f" The discharge diagnosis was: {' '.join(discharge.split())}"
        yield SideBySide.values("Diagnosis", case.answer, self.reference_text(case), note, _diagnosis_mark(tally))

    @property
    def review_rubric(self) -> str:
        return "answer"

    def material(self, case: StoredCase) -> Material:
        shown = case.texts[HISTORY] if HISTORY in case.texts else _released_history(case)
        return _with_interview(case, _material(case, shown, case.result["final"] or ""))

    def material_for_raters(self, case: ScoredCase) -> Material:
        """Without the last thought, which only some agents write, and with all findings where the model had them."""
        shown = case.texts.get(FINDINGS) or self.material(case).case
        _, final = split_reasoning(case.result["final"] or "", THINKING_MARKERS)
        return _with_interview(case, replace(_material(case, shown, final), answer=_without_last_thought(final)))


class WorkUpView(DiagnosisView):
    """The view of `cdm`, and of `agentclinic`, which has no guidelines."""

    @property
    def review_rubric(self) -> str:
        return "clinical"

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        yield from super().blocks(case)
        details, guideline = case.details, self._guideline(case.reference)
        note = f"Marks follow the guideline for {guideline['name']}, the true disease." if guideline else ""
        steps = _with_questions(case, list(self._steps(case, guideline)), self.reference_text(case))
        yield Timeline("Work-up", [*steps, _conclusion(case, _diagnosis_mark(case.tally))], note)
        if INTERVIEW in case.result:
            yield history_table(case.result[INTERVIEW])
        if guideline:
            yield Table("Against the guideline", ["It calls for", "Mark"], list(_checklist(case, guideline)))
        if log := details.get("judge_log"):
            keys = ("step", "decision", "action", "rationale")
            rows = [[as_line(verdict[key]) for key in keys] for verdict in log]
            plan = f"The first plan: {'; '.join(details['initial_plan'])}"
            yield Table("The plan and its changes", ["Planned", "Decision", "Instead", "Reason"], rows, plan)

    def _guideline(self, reference: Any) -> dict[str, Any] | None:
        return next(
            (each for each in self.task.scorer.get("guidelines", ()) if each["name"] == reference["pathology"]), None
        )

    def _steps(self, case: ScoredCase, guideline: dict[str, Any] | None) -> Iterator[Step]:
        steps, turns = case.result["steps"], case.result["turns"]
        if "executed_plan" in case.result or len(turns) < len(steps):
            turns = [""] * len(steps)
        elif INTERVIEW in case.result:
            questions = {place + turn["after_steps"] for place, turn in enumerate(case.result[INTERVIEW]["turns"])}
            turns = [turn for place, turn in enumerate(turns) if place not in questions]
        for place, (step, observation) in enumerate(zip(steps, _observations(case), strict=True)):
            marks = list(_marks(step, steps[:place], case.details if guideline else None))
            marks += [(name, Mark("plain", "Name not understood")) for name in step.get(NOT_UNDERSTOOD, ())]
            if step["status"] in _NO_RESULT:
                marks.append(("", Mark("plain", _NO_RESULT[step["status"]])))
            if step["custom_parsings"]:
                marks.append(("", Mark("part", "The order's format had to be repaired")))
            title = "No valid action" if step["tool"] == INVALID else step["tool"]
            yield Step(title=title, marks=marks, said=turns[place], observation=observation)


class ProtocolView(DiagnosisView):
    """The view of `agentclinic` under its own protocol."""

    @property
    def review_rubric(self) -> str:
        return "clinical"

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        result, mark = case.result, right_or_wrong(case.tally["diagnosis"])
        note = f"The moderator replied: {result[MODERATOR]}" if MODERATOR in result else "No diagnosis was given."
        yield SideBySide.values("Diagnosis", case.answer, case.reference, note, mark)
        tests = [
            Step(title="Test", marks=[], said=step["input"], observation=step["observation"])
            for step in result["steps"]
        ]
        yield Timeline("Consultation", [*_with_questions(case, tests, case.reference), _conclusion(case, mark)])
        yield history_table(result[INTERVIEW])


def _marks(step: dict[str, Any], earlier: Sequence[dict[str, Any]], details: Mapping[str, Any] | None) -> _Marks:
    if step["tool"] == ASK:
        yield "", Mark("bad", "No question was left")
    elif step["status"] == INVALID:
        yield "", Mark("bad", "Not understood" if step["tool"] == INVALID else "Not on offer")
    elif step["tool"] == EXAMINATION:
        again = any(each["tool"] == EXAMINATION for each in earlier)
        late = Mark("plain", "Examined again") if again else Mark("part", "Examined late")
        yield "", late if earlier else Mark("good", "Examined first")
    elif step["status"] == NOT_UNDERSTOOD:
        return
    elif step["tool"] == LABORATORY:
        yield from ((name, _lab_mark(name, ids or (), details)) for name, ids in step["input"])
    elif step["tool"] == IMAGING:
        scan, mark = step["input"], Mark("plain", "")
        if details and any(each["input"] == scan for each in earlier):
            mark = Mark("bad", "Unnecessary repeat")
        elif details:
            mark = Mark("good", "In the guideline") if scan in details["correct_imaging"] else _UNNECESSARY
        yield ", ".join(filter(None, [scan["modality"], scan["region"], *scan.get("others", ())])), mark
    else:
        yield as_line(step["input"]), Mark("plain", "")


def _lab_mark(name: str, ids: Sequence[int], details: Mapping[str, Any] | None) -> Mark:
    if details is None:
        return Mark("plain", "")
    if found := [category for category, items in details["correct_laboratory_tests"].items() if set(items) & set(ids)]:
        return Mark("good", f"In the guideline: {', '.join(found).lower()}")
    unnecessary = {name, *ids} & set(details["unnecessary_laboratory_tests"])
    return _UNNECESSARY if unnecessary else Mark("plain", "Allowed")


def _checklist(case: ScoredCase, guideline: dict[str, Any]) -> Iterator[tuple[str, Mark]]:
    tally, details = case.tally, case.details
    examined = Mark("part", "Done late") if tally["late_physical_examination"] else Mark("bad", "Not done")
    yield "Physical examination, first", Mark("good", "Done") if tally["physical_examination"] else examined
    for category, items in details["correct_laboratory_tests"].items():
        yield f"Laboratory: {category.lower()}", right_or_wrong(items, ("Ordered", "Not ordered"))
    imaging = guideline["imaging"]
    if imaging["points"]:
        scans = ", ".join(f"{modality} {points}" for modality, points in imaging["points"].items())
        best, points = max(imaging["points"].values()), tally["imaging"]
        tone: Tone = "part" if points else "bad"
        if points >= best:
            tone = "good"
        yield f"Imaging of the {imaging['region'].lower()} (points: {scans})", Mark(tone, f"{points} of {best}")
    for name, required in details["treatment_required"].items():
        advised = details["treatment_requested"][name]
        spare = Mark("plain", "Advised, not needed" if advised else "Not needed")
        mark = right_or_wrong(advised, ("Advised", "Not advised")) if required else spare
        yield f"Treatment: {name.lower()}", mark

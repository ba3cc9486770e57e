"""A file of ClinicalLab's cases as a task."""

import asyncio
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bedside.benchmarks.clinicallab.authors import FURTHER, FURTHER_COUNTS, scorer_for
from bedside.benchmarks.clinicallab.cases import IMAGING, LABORATORY, Record, read_cases
from bedside.benchmarks.clinicallab.departments import Departments, built_in, read_departments
from bedside.benchmarks.clinicallab.diagnoses import read_synonyms
from bedside.benchmarks.clinicallab.options import SCORING_OPTIONS, LabOptions
from bedside.benchmarks.clinicallab.panel import Panel
from bedside.benchmarks.clinicallab.prompts import Fields, Questions, further_step, given_replies, load_prompts
from bedside.benchmarks.clinicallab.roster import Roster, case_mark, read_roster, role_of
from bedside.benchmarks.clinicallab.scorer import SCORER_KIND, written_pairs
from bedside.benchmarks.clinicallab.sections import LABELS, PARSERS, SECTIONS
from bedside.benchmarks.clinicallab.words import DATA, Language
from bedside.core.benchmark_task import BenchmarkTask, Limits, Majority
from bedside.core.encoding import as_stored
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.roles import Roles
from bedside.core.task import Case, Score
from bedside.models.bertscore import BertScore

_log = logging.getLogger("bedside")

NAME = "clinicallab"
# The data's licence requires this notice and this link.
CREDIT = "Evaluated using ClinicalBench (https://github.com/WeixiangYAN/ClinicalLab; arXiv 2406.13890)."

RECONSTRUCTION = (
    "ClinicalLab never released its metrics or its agent. These are Bedside's reconstruction, and do not compare with "
    "the paper's scores."
)
_AUTHORS_FORMULAS = (
    "Under the paper rules, the formulas are the authors', recovered from their published figures. Their synonyms, "
    "tokens, ROUGE and encoder are not known, so the scores stand beside theirs and are not identical."
)
_NO_BERTSCORE = "The written tasks' scores, Acceptability and the average need BERTScore. Add bertscore=true."
_NO_FURTHER = "DIFR and the average need the guide's replies for 3 and for 5 departments, which this run does not have."
_RANKED_ON_IT = "the roster was ranked on the same case, which flatters the panel"
_BLANK = "a given reply is blank or missing, and scores 0; the original stores a failed call that way"


class LabTask(BenchmarkTask):
    """ClinicalLab's eight tasks on each case, by one model or by a panel."""

    name = NAME
    description = "Guide a patient to a department, diagnose, plan the treatment and read the imaging."
    credit = CREDIT
    Options = LabOptions
    options: LabOptions
    decoding = {"temperature": 0.0, "max_tokens": 2048}
    scoring_options = SCORING_OPTIONS
    offered_rubric = "diagnosis"
    has_one_answer = False

    def __init__(self, records: Sequence[Record] | None = None, with_further: Collection[str] = ()) -> None:
        """`records` are cases that have been read already, such as a result file's own.

        For the cases `with_further`, the given replies begin with the guide's two further ones.
        """
        self._given_records, self._with_further = records, with_further

    def cases_location(self) -> Path:
        if self.data is None:
            raise BedsideError(
                "ClinicalBench is sent on application, so Bedside cannot download it.\n"
                "Give --data its JSON file, or cases of your own in that layout."
            )
        return self.data

    def prepare(self) -> None:
        options, everyone = self.options, self._given_records or read_cases(self.cases_location())
        self._remarks = [_AUTHORS_FORMULAS if self.rules == "paper" else RECONSTRUCTION]
        self._departments = self._covering(
            read_departments(options.departments) if options.departments else Departments(built_in()), everyone
        )
        self._records = {each.id: each for each in everyone if options.language in (None, each.language)}
        self.ids_left_out = {each.id for each in everyone} - self._records.keys()
        if options.language and not self._records:
            raise BedsideError(f"{self.data} has no case in the language {options.language}. Leave out language=.")
        if options.k > len(self._departments.listed):
            raise BedsideError(f"The list has {pluralize(len(self._departments.listed), 'department')}. Lower k=.")
        self._prompts, self._roster, self._asks = load_prompts(options.prompts), Roster(), True
        languages = sorted({each.language for each in self._records.values()}) if options.bertscore else []
        self._bertscores = {
            each: BertScore.of(each, options.bertscore_model, options.bertscore_layer) for each in languages
        }
        self._spec: dict[str, Any] = {
            "kind": SCORER_KIND,
            "universe": list(self._departments.listed.values()),
            "synonyms": read_synonyms(options.synonyms) if options.synonyms else {},
            "per_run": {"k": options.k, "bertscore": {key: each.identity for key, each in self._bertscores.items()}},
        }
        self._further: Sequence[int] = ()
        if self.rules == "paper":
            self._further = FURTHER_COUNTS if len(self._departments.listed) >= max(FURTHER_COUNTS) else ()
            self._spec["per_run"][FURTHER] = self._further
        self._scorer = scorer_for(as_stored(self._spec), self.rules)
        self.metrics = self._scorer.metrics

    def _covering(self, departments: Departments, records: Sequence[Record]) -> Departments:
        """The list with every gold department in it. A case's two versions say which names belong together."""
        by_patient, added = defaultdict[str, dict[Language, str]](dict), list[str]()
        for record in records:
            by_patient[record.patient][record.language] = record.text("clinical_department").strip()
        for names in sorted(by_patient.values(), key=lambda names: (-len(names), sorted(names.values()))):
            if unlisted := [name for name in names.values() if departments.gold_id(name) is None]:
                departments, added = departments.joined_by(names), added + unlisted
        if lost := next((each for each in records if not departments.gold_id(each.text("clinical_department"))), None):
            raise BedsideError(f'{lost.place}: "clinical_department" does not name one department.\nCorrect the case.')
        if added:
            known = (f"{name} as {departments.gold_id(name)}" for name in added)
            self._remarks.append(f"Added to the list of departments, since cases belong there: {some_of(known, 20)}.")
            _log.warning(self._remarks[-1])
        return departments

    def fit_to_limits(self, limits: Limits | None) -> None:
        self._asks = limits is not None
        if not (self._asks and self.options.agent):
            return
        for record in self._records.values():
            if record.shows_results_early:
                raise BedsideError(
                    f"{record.place}: test results lack their label in the summary, so the panel would see them.\n"
                    'Put "Auxiliary Examination:" (in Chinese, "辅助检查：") before them. No request was sent.'
                )
        if self.options.roster:
            self._roster = read_roster(self.options.roster, self._departments)
            if seen := set(self._roster.ranked_on) & {case_mark(each.patient) for each in self._records.values()}:
                _log.warning(
                    "The roster was ranked on %s of this data, which flatters the panel. Rank it on other cases.",
                    pluralize(len(seen), "case"),
                )

    def _input(self, record: Record, department: str | None) -> Fields:
        summary = record.summary
        shared = {
            "language": record.language,
            "patient": summary["patient"] + summary["chief_complaint"],
            "findings": record.of_each(IMAGING, "findings"),
        }
        if not self.options.agent:
            return shared | {"summary": record.text("clinical_case_summary"), "gold_department": department}
        return shared | {
            "before_tests": record.before_tests,
            "results": record.of_each(LABORATORY, "result"),
            "pathology": record.text("pathological_examination").strip(),
        }

    def cases(self) -> Iterator[Case[Fields]]:
        for record in self._records.values():
            department = self._departments.gold_id(record.text("clinical_department"))
            groups = {"language": record.language, "department": department}
            gold = {section: record.text(section) for section in SECTIONS}
            yield Case(
                id=record.id,
                input=self._input(record, department),
                reference={**groups, **gold, "impressions": record.of_each(IMAGING, "impression")},
                groups=groups,
                patient=record.patient,
            )

    async def _given(self, case: Case[Fields], models: Roles) -> dict[str, Any]:
        counts = FURTHER_COUNTS if case.id in self._with_further else ()
        ask = models.candidate.ask
        further = {str(count): (await ask(case.input["patient"], step=further_step(count))).text for count in counts}
        result = await given_replies(models.candidate, case.input)
        models.remark(_BLANK, applies=not all(result["turns"]))
        return result | {FURTHER: further} if further else result

    async def solve(self, case: Case[Fields], models: Roles) -> dict[str, Any]:
        if not self._asks:
            return await self._given(case, models)
        options = self.options
        questions = Questions(self._prompts, self._departments, options.k, case.input["language"])
        if options.agent:
            models.remark(_RANKED_ON_IT, applies=case_mark(self._records[case.id].patient) in self._roster.ranked_on)
            panel = Panel(questions, self._roster, models, k=options.k, n=options.n, dry_run=self.context.dry_run)
            guide, answering = panel.guide, panel.see(case.input)
        else:
            guide, answering = models.candidate, questions.all_tasks(models.candidate, case.input)
        further, result = await asyncio.gather(questions.further_guides(guide, case.input, self._further), answering)
        return result | {FURTHER: further} if further else result

    async def assess(self, case: Case[Fields], result: dict[str, Any], models: Roles) -> dict[str, Any]:
        language, by_rules = case.input["language"], {}
        if not self._bertscores or self.context.dry_run:
            return result
        for rules, parse in PARSERS.items():
            by_task = written_pairs(result, case.reference, parse(result["diagnosis"], language))
            lists = [[([gold], answer) for gold, answer in pairs] for pairs in by_task.values()]
            by_rules[rules] = dict(
                zip(by_task, await asyncio.to_thread(self._bertscores[language].means, lists), strict=True)
            )
        return result | {"bertscore": by_rules}

    def score(self, result: Any, reference: Any, /) -> Score:
        return self._scorer.score(result, reference)

    def request_definition(self) -> Mapping[str, Any]:
        if not self._asks:
            return {"given": True}
        tables = ["en", "zh", "en-agent", "zh-agent"] if self.options.agent else ["en", "zh"]
        names = [[each.en, each.zh] for each in self._departments.listed.values()]
        return {"prompts": self._prompts.used(tables), "departments": names}

    def further_steps(self) -> Sequence[str]:
        return list(map(further_step, self._further))

    def scorer_spec(self) -> Mapping[str, Any]:
        return self._spec

    def named_models(self) -> Mapping[str, str]:
        return {role_of(model): model for model in self._roster.models(self.options.n)}

    def majority_answer(self) -> Majority:
        """One text that answers every call, in the commoner language."""
        language = Counter(each.language for each in self._records.values()).most_common(1)[0][0]
        references = [case.reference for case in self.cases() if case.reference["language"] == language]
        department = Counter(each["department"] for each in references).most_common(1)[0][0]
        diagnoses = Counter(each["principal_diagnosis"] for each in references if each["department"] == department)
        named = dict.fromkeys(("preliminary_diagnosis", "principal_diagnosis"), diagnoses.most_common(1)[0][0])
        parts = (label + named.get(section, "") for label, section in zip(LABELS[language], SECTIONS, strict=True))
        return Majority(output="\n".join([self._departments.listed[department].name(language), *parts]), oracle=True)

    def read_as(self) -> str:
        return f"k={self.options.k}" if self.options.k > 1 else ""

    def notes_on_scores(self) -> Sequence[str]:
        if self.rules != "paper":
            return self._remarks
        has_further = self._further and (self._asks or self._with_further)
        lacking = {_NO_BERTSCORE: not self.options.bertscore, _NO_FURTHER: not has_further}
        return [*self._remarks, *(note for note, applies in lacking.items() if applies)]

    def probed_passage(self, case: Case[Fields]) -> str:
        return self._records[case.id].text("clinical_case_summary")

    def case_texts(self, case: Case[Fields]) -> Mapping[str, str]:
        # A result file repeats its cases whole.
        return {"case": json.dumps(self._records[case.id].fields, ensure_ascii=False)}

    def manifest_extras(self) -> Mapping[str, Any]:
        ranked = {"ranked": ["average", "cda"]} if self.rules == "paper" else {}
        return {"win_rate": {"by": "department", "metrics": ["cda", "acceptability_rouge_l"], **ranked}}


class DemoCase(LabTask):
    name = "demo/hospital"
    description = "Take an invented patient through ClinicalLab's eight tasks."
    access = "open"
    credit = "Model-written and model-labelled."
    data = DATA / "demo.json"
    # A small model may never stop.
    decoding = {"temperature": 0.0, "max_tokens": 96}

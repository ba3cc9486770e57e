"""A task with one prompt a case: direct, reasoned, or after examples."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from bedside.catalog.modes import DEFAULT_SHOTS
from bedside.catalog.single_turn.choices import OPTIONS, Choices
from bedside.catalog.single_turn.columns import Cells
from bedside.catalog.single_turn.definition import SingleTurnOptions, TaskDefinition
from bedside.catalog.single_turn.examples import Example, apart_from_cases, draw_examples
from bedside.catalog.single_turn.facts import FactSheet
from bedside.catalog.single_turn.field_choices import FieldChoices
from bedside.catalog.single_turn.prompt import FIELDS, Prompt
from bedside.catalog.single_turn.record_metrics import described_metrics
from bedside.catalog.single_turn.references import BlankReferences
from bedside.catalog.single_turn.rows import CaseReader
from bedside.catalog.single_turn.template import LABELS
from bedside.core.benchmark_task import BenchmarkTask, Majority, Origin, PredictionColumns
from bedside.core.calls import Message, Outcome, Reply
from bedside.core.case_view import PROMPT
from bedside.core.conversation import SYSTEM, USER, as_case
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, did_you_mean, pluralize, some_of
from bedside.core.facts import FACTS, FactChecks
from bedside.core.metrics import Metric
from bedside.core.roles import Roles
from bedside.core.task import Case, Score
from bedside.core.training import Solved, Training
from bedside.files.annotations import holds_brat
from bedside.files.paths import expand_path
from bedside.files.tables import Row, as_text, column_key, read_rows
from bedside.scoring.answers import answer_kind
from bedside.scoring.answers.kind import READABLE, AnswerKind, AnswerSpec, Output, Result
from bedside.scoring.answers.record.record import Record
from bedside.scoring.answers.text import Text
from bedside.scoring.judging.criteria import CRITERIA, Criteria
from bedside.scoring.judging.item_rubric import offered_item_metrics
from bedside.scoring.text.conclusion import after_marker, markers_asked_for

SCORER_KIND = "answers"

_REASONING_TOKENS = 1024
_REASON_FIRST = 'Work through this step by step. Then finish with "Answer:" on a new line, followed by {layout}.'
_NOW_ANSWER = "Now give your final answer and nothing else."

_RUBRICS = {"text": "clinical", "diagnosis": "diagnosis"}
_LEARNT_AS: dict[str, Literal["one", "several", "ranked", "free"]] = {
    "label": "one",
    "labels": "several",
    "codes": "ranked",
}


def restore_answer_kind(stored: Mapping[str, Any]) -> AnswerKind:
    """The scorer that a manifest describes."""
    kind = answer_kind(AnswerSpec.model_validate(stored["spec"]), stored["universe"])
    kind.markers = frozenset(stored.get("markers", ()))
    kind.needs_no_reference = stored.get("needs_no_reference", False)
    if isinstance(kind, Record):
        kind.metrics = described_metrics(kind)
    return kind


class SingleTurnTask(BenchmarkTask):
    """The task that a task file describes."""

    Options = SingleTurnOptions
    options: SingleTurnOptions
    offers_reader = True
    scoring_options = frozenset({FACTS})

    def __init__(self, definition: TaskDefinition, file: Path, origin: Origin | None = None) -> None:
        self.definition = definition
        self.origin = origin or Origin()
        self.name = definition.name or file.stem
        self.version = definition.version
        self.description = definition.description
        self.access = definition.access
        self.credit = definition.credit
        self._file = file
        self.prediction_columns = PredictionColumns(id=definition.id or "id", reference=definition.reference)
        self.has_references = bool(definition.reference_columns())
        self.blank_references = BlankReferences()
        self._remarks: list[str] = []
        self.default_judges = definition.judge
        self._choose_rubric(has_fact_sheet=False)

    def _choose_rubric(self, *, has_fact_sheet: bool) -> None:
        d = self.definition
        # The rules score a record's other fields, so a judge is paid only to settle its diagnoses.
        has_diagnosis = any(field.answer == "diagnosis" for field in d.fields.values())
        of_items = [name for name, given in ((CRITERIA, d.criteria), (FACTS, d.facts or has_fact_sheet)) if given]
        rubric = d.rubric or ",".join(of_items) or _RUBRICS.get("diagnosis" if has_diagnosis else d.answer, "answer")
        self.offered_rubric = str(self._file.parent / rubric) if rubric.casefold().endswith(".toml") else rubric
        self.needs_judge = bool(d.criteria) or has_fact_sheet or (rubric == FACTS and not self.has_references)

    @property
    def fact_checks(self) -> FactChecks:
        return FactChecks(claims=self.definition.claims)

    def source_text(self, case: Case[Cells]) -> str | None:
        if self.definition.messages:
            return None
        texts = self._reader.shown_texts(case)
        if len(texts) == 1:
            return next(iter(texts.values()))
        return "\n\n".join(f"{column}: {text}" for column, text in sorted(texts.items()))

    def _cases_file(self) -> Path:
        named = self.definition.data
        if self.data and self.data.is_dir() and named and not holds_brat(self.data):
            return self.data / named if (self.data / named).is_file() else self.data / Path(named).name
        if not (self.data or named):
            raise BedsideError(f'{self._file} names no data. Add data = "cases.csv" to it, or give --data FILE.')
        return self.data or self._file.parent / expand_path(named or "")

    def _examples_file(self) -> Path | None:
        return self._file.parent / expand_path(self.definition.examples) if self.definition.examples else None

    def _rows(self, path: Path, columns: Sequence[str]) -> Iterator[Row]:
        """A file's rows. A data set with a layout of its own puts them in the form that its definition names."""
        return read_rows(path, columns)

    def _answer_kind(self, universe: Iterable[str] = ()) -> AnswerKind:
        return answer_kind(self.definition, universe)

    def _question(self, case: Case[Cells]) -> Mapping[str, Any]:
        """What this case allows as an answer, where cases differ in that. It is stored with the reply."""
        return self._choices.question(case.id, self._swapped(case.input)) if self._choices else {}

    def _kind_for(self, question: Mapping[str, Any]) -> AnswerKind:
        return self._kind.for_case(question) if question else self._kind

    def prepare(self) -> None:
        self._compile()
        self._path = self._cases_file()
        few_shot = self.options.mode == "few-shot"
        self._check_cases()
        if self._fact_sheet:
            self._remarks += self._fact_sheet.check([case.id for case in self.cases()])
            self._choose_rubric(has_fact_sheet=True)
        self._examples = self._choose_examples(self._read_examples()) if few_shot else []
        self.metrics = self._own_metrics()
        known = list(self.metrics)
        if self.definition.primary:
            known += offered_item_metrics(self)
        if self.definition.primary and self.definition.criteria and CRITERIA not in (self.offered_rubric or ""):
            known += Criteria.for_task(self).metrics  # The command may still give rubric=criteria.
        if self.definition.primary not in (None, *known):
            hint = did_you_mean(self.definition.primary or "", known)
            raise BedsideError(f"{self._file}: `primary` is not one of: {', '.join(known)}.{hint}")
        self._constraint = self._kind.constraint() if self.options.constrain else {}
        if self._constraint is None:
            raise BedsideError(
                f"{self.name} asks for free text, which has no form to enforce. Leave out constrain=true."
            )
        room = _REASONING_TOKENS if self.options.mode == "cot" else 0
        self.decoding = {
            "temperature": 0.0,
            "max_tokens": (self.definition.max_tokens or self._kind.max_tokens) + room,
        }

    def _own_metrics(self) -> Mapping[str, Metric]:
        """The metrics that need no judge."""
        return self._kind.metrics

    def _is_changed_by_swap(self, case: Case[Cells]) -> bool:
        return self._turns(case) != self._turns(case, swap=False)

    def _compile(self) -> None:
        self._prompt = Prompt(self.definition, self._answer_kind(), self.options, self._file, self.seed)
        self._choices, self._swap = self._prompt.choices, self._prompt.swap
        # One command may name tasks of other kinds too, as `mts-dialog` does.
        sheet = self.options.facts if self.definition.answer == "text" else None
        self._fact_sheet = FactSheet(sheet, self.name) if sheet else None
        self._reader = CaseReader(
            self.definition,
            self._file,
            self._answer_kind(),
            self._prompt,
            read_rows=self._rows,
            fact_sheet=self._fact_sheet,
        )

    def _check_moved_options(self, choices: Choices | FieldChoices) -> None:
        shown_twice = self._prompt.option_columns_shown()
        unmoved = []
        for case in self.cases():
            if shown_twice and not choices.share_a_cell_with_the_question(case.input):
                raise BedsideError(
                    f'{self._prompt.origin}: the prompt also shows "{min(shown_twice)}" by itself, '
                    "where label_order= cannot move it.\nShow the options by {{ options }} alone."
                )
            if choices.keep_their_order(self._swapped(case.input)):
                unmoved.append(case.id)
        if unmoved:
            self._remarks.append(
                f"The options stay in place in {pluralize(len(unmoved), 'case')} (id {some_of(unmoved)}), "
                'since one points to others, as "none of the above" does.'
            )

    def _read_examples(self) -> list[Example]:
        if (path := self._examples_file()) is None:
            raise BedsideError(
                f"{self.name} has no examples apart from these cases, and mode=few-shot needs some.\n"
                'In a task file, add examples = "train.csv": other cases, with the same columns.'
            )
        return list(self._reader.examples(path))

    def _check_cases(self) -> None:
        blank: list[str] = []
        universe: set[str] = set()
        swapped, columns = 0, set[str]()
        labels_in = self._answer_kind().labels_in
        self.blank_references = BlankReferences()
        for case, _ in self._reader.checked_cases(self._path, self.blank_references):
            if case.reference is not None:
                universe.update(labels_in(case.reference))
            if self._reader.is_blank(case):
                blank.append(case.id)
            if self._swap:
                columns.update(case.input)
                swapped += self._is_changed_by_swap(case)
        self._kind = self._answer_kind(universe)
        self._kind.needs_no_reference = not self.has_references
        self._kind.markers = markers_asked_for("\n".join(template.text for template in self._prompt.templates))
        if self._choices and self.options.label_order != "given":
            self._check_moved_options(self._choices)
        if self._swap and not swapped:
            raise BedsideError(
                f"{self._file}: swap={self.options.swap} changes no case's prompt. Check its `columns` and its words."
            )
        if self._swap:
            self._swap.check_columns(columns, str(self._file))
            self._remarks.append(
                f"swap={self.options.swap} changed the prompt of {pluralize(swapped, 'case')} in the data."
            )
        if blank:
            self._remarks.append(
                f"The prompt's columns are blank in {pluralize(len(blank), 'case')} (id {some_of(blank)})."
            )
        self._remarks += self._remarks_on_references()
        for files in self._reader.files:
            for encoding, count in files.guessed_encodings.items():
                self._remarks.append(
                    f"Not UTF-8, and read as {encoding}: {pluralize(count, 'file')} in {files.folder}. "
                    "If letters look wrong, save the files as UTF-8."
                )

    def _remarks_on_references(self) -> Iterator[str]:
        if not self.has_references and not self.needs_judge:
            yield (
                f"The task has no `reference`, so no answer is right or wrong. `{READABLE}` is only the share of "
                "replies that could be read."
            )
        elif self.definition.blank is None and (cases := self.blank_references.none.total()):
            yield (
                f'The reference is blank in {pluralize(cases, "case")}, where "none" counts as the right answer. '
                'Add blank = "unlabelled" to the task if they are not labelled yet, or else blank = "none".'
            )

    def _choose_examples(self, pool: list[Example]) -> list[Message]:
        by_label = self.definition.answer == "label"
        wanted = self.options.shots or DEFAULT_SHOTS
        chosen = draw_examples(pool, wanted, self._reader, self._path, by_label=by_label, seed=self.seed)
        shots = self.options.shots or len(chosen) or DEFAULT_SHOTS
        if shots > len(chosen):
            raise BedsideError(
                f"{self._examples_file()} has {pluralize(len(chosen), 'usable example')}, and shots={shots} needs "
                "more.\nLower shots=, or add examples. One without a reference, with the patient of a test case "
                "or with nearly its text, is never shown."
            )
        self.options = self.options.model_copy(update={"shots": shots})
        messages = []
        for case, _ in chosen:
            answer = self._kind_for(self._question(case)).write(case.reference)
            messages += [Message("user", self._turns(case, swap=False)[-1].content), Message("assistant", answer)]
        return messages

    def cases(self) -> Iterable[Case[Cells]]:
        return self._reader.cases(self._path)

    def _swapped(self, cells: Cells) -> Cells:
        return self._swap.applied(cells) if self._swap else cells

    def _turns(self, case: Case[Cells], *, swap: bool = True) -> list[Message]:
        """Any system text, any earlier turns, and last the turn that is to be answered."""
        cells = self._reader.for_template(case.id, self._swapped(case.input) if swap else case.input)
        system, user = self._prompt.system, self._prompt.user
        turns = [Message(SYSTEM, system.render(cells))] if system else []
        if (column := self.definition.messages) is None:
            return [*turns, Message(USER, user.render(cells))]
        given = self._reader.turns(cells[column_key(column)])
        if turns and given and given[0].role == SYSTEM:  # Many models take only one system text.
            turns = [Message(SYSTEM, f"{turns[0].content}\n\n{given.pop(0).content}")]
        return [*turns, *given, *([Message(USER, user.render(cells))] if user.text.strip() else [])]

    async def solve(self, case: Case[Cells], models: Roles) -> Result:
        question = self._question(case)
        output = await self._ask(case, self._kind_for(question), models)
        return {"output": output, **question} if question else output

    async def _ask(self, case: Case[Cells], kind: AnswerKind, models: Roles) -> Output:
        *before, prompt = self._turns(case)
        # A task has examples or earlier turns, and never both.
        opening = [*(turn for turn in before if turn.content or turn.role != SYSTEM), *self._examples]
        constraint = (kind.constraint() or {}) if self.options.constrain else {}
        if constraint and "constrain" not in self.options.model_fields_set:
            # Nobody asked for it, so a server that takes no schema may do without.
            turns = [*opening, prompt]
            return _output(await models.candidate.ask_in_form(turns, constraint["schema"], step="answer"))
        if self.options.mode != "cot":
            reply = await models.candidate.ask([*opening, prompt], **constraint)
            return _output(reply)
        chat = models.candidate.chat()
        chat.messages += opening
        chat.say(f"{prompt.content}\n\n{_REASON_FIRST.format(layout=kind.layout)}")
        reply = await chat.reply(step="reasoning" if constraint else "answer")
        if not (constraint and reply.text):
            return self._after_reasoning(reply)
        chat.say(_NOW_ANSWER)
        return _output(await chat.reply(step="answer", **constraint))

    @property
    def _reason_first(self) -> str:
        return _REASON_FIRST.format(layout=self._kind.layout)

    def _after_reasoning(self, reply: Reply) -> Output:
        """The whole reply, from which the scorer reads the answer. Free text alone is cut from its reasoning here."""
        if not isinstance(self._kind, Text):
            return _output(reply)
        if (answer := after_marker(reply.text)) is not None:
            return answer
        return "" if reply.outcome is Outcome.CUT_OFF else _output(reply)

    def score(self, result: Result, reference: Any, /) -> Score:
        return self._kind.score(result, reference)

    def request_definition(self) -> Mapping[str, Any]:
        parts = {
            "system": self._prompt.system and self._prompt.system.text,
            "prompt": self._prompt.user.text,
            "messages": self.definition.messages and column_key(self.definition.messages),
            "labels": self._prompt.uses(LABELS) and self._prompt.labels,
            "fields": self._prompt.uses(FIELDS) and self._prompt.fields,
            "options": self._choices and [self.definition.option_columns(), self.definition.labels],
            "swap": self._swap and self._swap.model_dump(),
            "reasoning": self.options.mode == "cot" and [self._reason_first, _NOW_ANSWER],
            "examples": self._examples and digest([message.content for message in self._examples]),
            "constraint": self._constraint,
        }
        return {name: part for name, part in parts.items() if part}

    def scorer_spec(self) -> Mapping[str, Any]:
        spec = {"kind": SCORER_KIND, "spec": self.definition.stored(), "universe": sorted(self._kind.universe)}
        extras = {"markers": sorted(self._kind.markers), "needs_no_reference": not self.has_references}
        return spec | {name: value for name, value in extras.items() if value}

    def cases_location(self) -> Path:
        return self._path

    def other_files(self) -> Iterable[Path]:
        examples = [self._file.parent / expand_path(self.definition.examples)] if self.definition.examples else []
        return [*super().other_files(), *examples, self._file]

    def places(self) -> list[Path]:
        return [*super().places(), *(files.folder for files in self._reader.files)]

    def _has_training_split(self) -> bool:
        path = self._examples_file()
        return path is not None and path.resolve() != self._path.resolve()

    def majority_answer(self) -> Majority:
        training = [case.reference for case, _ in self._read_examples()] if self._has_training_split() else []
        references = training or [case.reference for case in self.cases() if case.reference is not None]
        if not references:
            raise BedsideError(
                f"No case of {self.name} has a reference, so there is no commonest answer. Use a language model."
            )
        return Majority(output=self._kind.majority(references), oracle=not training)

    def classifier_training(self) -> Training | None:
        if self._choices:
            raise BedsideError(
                f"Each case of {self.name} has its own options, so there are no labels that a classifier could learn.\n"
                "Use a language model, or baseline/majority."
            )
        if not self._has_training_split():
            return None
        answer = _LEARNT_AS.get(self.definition.answer, "free")

        def labels(reference: Any) -> tuple[str, ...]:
            if answer == "free":
                return (self._kind.write(reference),)
            return (reference,) if answer == "one" else tuple(reference)

        def train() -> list[Solved]:
            unseen = apart_from_cases(self._read_examples(), self._reader.checked_cases(self._path))
            return [Solved(self._prompt.user.render(case.input), labels(case.reference)) for case, _ in unseen]

        return Training(
            answer=answer,
            train=train,
            labels=self.definition.labels if answer in ("one", "several") else None,
            titles=lambda: {label: self.definition.shown(label) for label in self.definition.labels},
            depth=self.definition.top_k or Training.depth,
            write=(lambda chosen: chosen[0]) if answer in ("one", "free") else list,
        )

    def case_texts(self, case: Case[Cells]) -> Mapping[str, str]:
        return {PROMPT: as_case(self._turns(case))}

    def kept_texts(self, case: Case[Cells]) -> Mapping[str, str]:
        """The prompt, only if the request adds to it or it is a conversation. Otherwise the journal has it already."""
        return self.case_texts(case) if self.options.mode == "cot" or self.definition.messages else {}

    def probed_passage(self, case: Case[Cells]) -> str:
        """The longest column that the prompt shows."""
        shown = [column_key(column) for column in self._prompt.columns]
        # Options are laid out anew for the prompt, so a model has not met them in that form.
        cells = [case.input[column] for column in shown if not (self._choices and column == OPTIONS)]
        texts = ["\n".join(map(as_text, cell)) if isinstance(cell, list) else as_text(cell) for cell in cells]
        return max(texts, key=len) if texts else super().probed_passage(case)

    def read_as(self) -> str:
        needed = ["mode=cot"] if self.options.mode == "cot" else []
        # A reply's letter means another option in another order.
        if self._choices and self.options.label_order != "given":
            needed.append(f"label_order={self.options.label_order}")
            if self.options.label_order == "shuffled":
                needed.append(f"--seed {self.seed}")
        return " ".join(needed)

    def notes_on_scores(self) -> Sequence[str]:
        return self._remarks


def _output(reply: Reply) -> Output:
    return reply.text if reply.items is None else list(reply.items)

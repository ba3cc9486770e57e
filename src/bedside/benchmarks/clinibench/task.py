"""One set of coded notes as a task, for language models, classifiers and given outputs alike."""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from bedside.benchmarks.clinibench import retrieval
from bedside.benchmarks.clinibench.corpus import Corpus, Note
from bedside.benchmarks.clinibench.icd.codes import short_code
from bedside.benchmarks.clinibench.icd.mapping import MAPPER_VERSION
from bedside.benchmarks.clinibench.icd.tables import category_titles, title_of
from bedside.benchmarks.clinibench.options import SCORING_OPTIONS, CodingOptions
from bedside.benchmarks.clinibench.prompts import MAX_TOKENS, Example, Prompter
from bedside.benchmarks.clinibench.scorer import NOTE, QUARTERS, SCORER_KIND, CodingScorer
from bedside.catalog.modes import DEFAULT_SHOTS
from bedside.core.benchmark_task import BenchmarkTask, Limits, Majority
from bedside.core.encoding import digest, text_digest
from bedside.core.errors import BedsideError, pluralize
from bedside.core.roles import Roles
from bedside.core.task import Case, Score
from bedside.core.training import UNCUT, Solved, Training
from bedside.models.embedder import Embedder
from bedside.models.model import in_daemon_thread

_INDEX_FOLDER = "dense-index"
_WORDS_AS_CODES = (
    'the given list holds words, but a list is scored as codes; to have it mapped, write it as {"diagnoses": [...]}'
)

Fields = dict[str, Any]


class CodingTask(BenchmarkTask):
    """A task that asks for the ICD categories of a note. A subclass loads the corpus."""

    Options = CodingOptions
    options: CodingOptions
    decoding = {"temperature": 0.0, "max_tokens": MAX_TOKENS}
    scoring_options = SCORING_OPTIONS
    offers_reader = True
    _wording = "admission"
    _has_main_diagnosis = True
    # By full code, where the data brings its own.
    _titles: Mapping[str, str] = {}
    _part = ""

    def _load(self) -> Corpus:
        raise NotImplementedError

    def prepare(self) -> None:
        self._corpus = corpus = self._load()
        lengths, left_out = [], set()
        self._scored_texts, self._giveaways = set[str](), set[tuple[str, str]]()
        for note in corpus.every_note(self.options.split):
            if note.codes:
                lengths.append(len(note.text))
                self._scored_texts.add(text_digest(note.text))
            else:
                left_out.add(note.id)
        if not lengths:
            raise BedsideError(
                f"{corpus.place}: no {self.options.split} note has a code of the label space, which has "
                f"{pluralize(len(corpus.labels), 'label')}.\nGive the categories as labels=FILE, a JSON list."
            )
        self.ids_left_out = left_out
        self._quartiles = [sorted(lengths)[(len(lengths) * quarter - 1) // 4] for quarter in (1, 2, 3)]
        self._prompter: Prompter | None = None
        self._pool: list[Note] = []
        self._describe_scoring()

    def _describe_scoring(self) -> None:
        corpus, options, labels = self._corpus, self.options, set(self._corpus.labels)
        # A stored run maps its replies without the data, so it keeps the titles that the bundled tables lack.
        own = {code: title for code, title in self._titles.items() if short_code(code, corpus.version) in labels}
        retired = {code: title for code, title in own.items() if not title_of(code, corpus.version)}
        self._spec = {
            "kind": SCORER_KIND,
            "icd_version": corpus.version,
            "labels": corpus.labels,
            "top_n": options.top_n,
            "main_diagnosis": self._has_main_diagnosis,
            "per_run": {
                "mapper": options.mapper,
                "mapper_version": MAPPER_VERSION,
                "embedder": options.embedder,
                "titles": retired,
                "examples": bool(self._pool),
                "uncut": options.operating_point in UNCUT,
                "trained": corpus.has_training,
            },
        }
        self._scorer = CodingScorer(self._spec, self.rules)
        self.metrics = self._scorer.metrics

    def fit_to_limits(self, limits: Limits | None) -> None:
        if limits is not None:
            if self.options.operating_point != "top":
                raise BedsideError("operating_point= chooses among an encoder's labels. Leave it out for this model.")
            self._prompter = Prompter(self.options, self._wording, limits)
            if self.options.mode == "few-shot":
                self._take_pool()
        self._describe_scoring()
        if limits is not None and not self.context.dry_run:
            self._scorer.mapper.map([])  # A fault in it must show before replies are paid for.

    def _to_learn_from(self, split: str) -> Iterator[Note]:
        """A split's notes, without those that have the text of a scored note and would give its codes away."""
        for note in self._corpus.notes(split):
            if split != self.options.split and text_digest(note.text) in self._scored_texts:
                self._giveaways.add((split, note.id))
            else:
                yield note

    def _take_pool(self) -> None:
        self._pool = list(self._to_learn_from("train"))
        shots = self.options.shots or DEFAULT_SHOTS
        if shots > len(self._pool):
            raise BedsideError(f"{self._corpus.place} has {pluralize(len(self._pool), 'training note')}. Lower shots=.")
        self.options = self.options.model_copy(update={"shots": shots})
        self.is_oracle = self.options.retriever == "gold"
        self._embedder = Embedder(self.options.retriever_model) if self.options.retriever == "dense" else None
        self._retrieving = threading.Lock()

    def _quarter(self, text: str) -> str:
        return QUARTERS[bisect_left(self._quartiles, len(text))]

    def cases(self) -> Iterator[Case[Fields]]:
        for note in self._corpus.notes(self.options.split):
            fields: Fields = {"text": note.text, "patient": note.patient, "charttime": note.charttime}
            yield Case(
                id=note.id,
                input=fields | ({"oracle_codes": note.all_codes} if self.options.retriever == "gold" else {}),
                reference=self._corpus.categories(note),
                groups={"length": self._quarter(note.text), **note.groups},
                patient=note.patient,
            )

    @cached_property
    def _retriever(self) -> retrieval.Retriever:
        """The retriever. It is built for the first case that needs it, so a finished run never waits for it."""
        pool, place = self._pool, self._corpus.place
        if self._embedder:
            similarity = retrieval.dense(pool, self._embedder, place / _INDEX_FOLDER)
        elif self.options.retriever == "random":
            similarity = retrieval.at_random(pool, self.seed)
        else:
            similarity = retrieval.by_gold_codes(pool) if self.is_oracle else retrieval.bm25(pool)
        return retrieval.Retriever(pool, similarity)

    def _retrieve(self, case: Case[Fields]) -> list[Note]:
        fields = dict(case.input)
        query = Note(id=case.id, codes=(), all_codes=fields.pop("oracle_codes", ()), **fields)
        with self._retrieving:
            return self._retriever.examples(query, self.options.shots)

    def _shown(self, note: Note) -> Example:
        titles = (self._titles.get(code) or title_of(code, self._corpus.version) or code for code in note.codes)
        return {"text": note.text, "diagnoses": list(dict.fromkeys(titles))}

    def _vote(self, examples: Sequence[Note]) -> list[str]:
        """The examples' categories, by how many have each. Ties go to the commoner in training."""
        votes = Counter(category for note in examples for category in self._corpus.categories(note))
        return sorted((label for label in self._corpus.labels if label in votes), key=lambda label: -votes[label])

    async def solve(self, case: Case[Fields], models: Roles) -> dict[str, Any]:
        text = case.input["text"]
        result: dict[str, Any] = {"length": self._quarter(text)}
        if self._prompter is None:
            reply = await models.candidate.ask(text)
        else:
            examples: list[Note] = await in_daemon_thread(partial(self._retrieve, case)) if self._pool else []
            shown = [self._shown(note) for note in examples]
            kept = await self._prompter.fitting(text, shown, models)
            reply = await self._prompter.ask(text, shown[:kept], models)
            if self._pool:
                result |= {"examples": [note.id for note in examples[:kept]], "vote": self._vote(examples[:kept])}
        if reply.items is None:
            return result | {"reply": reply.text}
        models.remark(_WORDS_AS_CODES, applies=any(item.replace(" ", "").isalpha() for item in reply.items))
        return result | {"codes": reply.items}

    def score(self, result: Any, reference: Any, /) -> Score:
        return self._scorer.score(result, reference)

    def request_definition(self) -> Mapping[str, Any]:
        if self._prompter is None:
            return {"given": True}
        definition = self._prompter.definition()
        if self._pool:
            notes = [digest([note.text, note.codes, note.patient, note.charttime]) for note in self._pool]
            definition["examples"] = digest([notes, self._titles, self._embedder and self._embedder.identity])
        return definition

    def scorer_spec(self) -> Mapping[str, Any]:
        return self._spec

    def cases_location(self) -> Path:
        return self._corpus.place

    def majority_answer(self) -> Majority:
        corpus = self._corpus
        if corpus.has_training:
            return Majority(output=corpus.labels[: self.options.num_predictions], oracle=False)
        return Majority(
            output=self._vote(list(corpus.notes(self.options.split)))[: self.options.num_predictions], oracle=True
        )

    def classifier_training(self) -> Training:
        corpus = self._corpus

        def solved(split: str) -> Iterator[Solved]:
            return (Solved(note.text, tuple(corpus.categories(note))) for note in self._to_learn_from(split))

        return Training(
            answer="ranked",
            train=partial(solved, "train"),
            dev=partial(solved, "dev") if "dev" in corpus else None,
            labels=sorted(corpus.labels),
            scheme=f"ICD-{corpus.version}",
            titles=partial(category_titles, corpus.labels, corpus.version),
            depth=self.options.num_predictions,
            point=self.options.operating_point,
            part=self._part,
        )

    def notes_on_scores(self) -> Sequence[str]:
        options, notes = self.options, []
        if self.ids_left_out:
            notes.append(f"Left out, with no code of the label space: {pluralize(len(self.ids_left_out), 'note')}.")
        if self._giveaways:
            notes.append(
                f"Not learnt from, since a scored note has the same text: {pluralize(len(self._giveaways), 'note')}."
            )
        if self.is_oracle:
            notes.append("Oracle: the examples were chosen by each test note's own codes.")
        if self._prompter and options.mode == "cot":
            notes.append(
                f"The reasoning stops at reasoning_tokens={options.reasoning_tokens}, or at --max-tokens. Such a case "
                "counts as cut off, and its answer is still asked for."
            )
        if options.split == "dev":
            notes.append("Classifiers are tuned on the dev notes, so their scores here are too high.")
        return notes

    def case_texts(self, case: Case[Fields]) -> Mapping[str, str]:
        return {NOTE: case.input["text"]}

    def probed_passage(self, case: Case[Fields]) -> str:
        return str(case.input["text"])

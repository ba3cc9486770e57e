"""From sampled answers to blinded items and their key, and from those to a review folder."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import Field

from bedside.catalog.registry import checks
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError, pluralize
from bedside.core.options import Options
from bedside.review.blinding import NameMasker, mentions
from bedside.review.folder import (
    FORMAT,
    RATERS,
    RATINGS,
    SHEETS,
    MistakeKind,
    Population,
    Review,
    Source,
    is_review,
    read_review,
    write_review,
)
from bedside.review.form import NO_ANSWER, Form, Item, QuestionKind, verdict_question
from bedside.review.mistakes import MistakeSampler, verdict_rubric
from bedside.review.openings import telling_openings, without_openings
from bedside.review.own_questions import OwnQuestions
from bedside.review.ratings import stored_changes
from bedside.review.rubrics import default_rubric, questions
from bedside.review.sampling import Sampled, Sampler, model_names, systems_of
from bedside.runner.jury import listed
from bedside.scoring.judging.item_rubric import ITEM_RUBRICS
from bedside.store.run import StoredPart

# No spreadsheet takes these for a number or a date, and they spell no word.
_LETTERS, _CODE_LENGTH = "bcdfghjkmnpqrstvwxz", 10


class Draw(Options):
    """The options of `bedside review draw`."""

    rubric: str | None
    choice: bool
    task: str | None
    sample: int | None = Field(ge=1)
    seed: int = Field(ge=0)
    reference: bool
    hide: list[Annotated[str, Field(pattern=r"\w")]]
    remove_openings: list[Annotated[str, Field(pattern=r"\S")]]
    only: list[MistakeKind]


class _Items:
    """The blinded items and their key.

    Codes, order and sides follow from the `secret`: the same for the same runs, and unknown without them.
    """

    def __init__(self, secret: str) -> None:
        self._secret = secret
        self.items: dict[str, Item] = {}
        self.key: list[Source] = []

    def _code(self, *content: Any) -> str:
        number = int(digest([self._secret, *content], 32), 16)
        return "".join(_LETTERS[number // len(_LETTERS) ** place % len(_LETTERS)] for place in range(_CODE_LENGTH))

    def _add(self, shown: Sequence[Sampled], answers: dict[str, str] | None) -> None:
        first = shown[0]
        own = [first.questions] if first.questions else []
        code = answers and self._code(first.case, first.context, answers, *own)
        if code and answers:
            self.items[code] = Item(
                code=code,
                group=self._code(first.case),
                context=first.context,
                answers=answers,
                questions=first.questions,
            )
        answered = [each.answer for each in shown]
        self.key.append(Source(item=code or None, case=first.case, patient=first.patient, answers=answered))

    def add_answers(self, sampled: Sequence[Sampled]) -> None:
        """An answer that several systems gave is rated once."""
        alike = defaultdict[str, list[Sampled]](list)
        for each in sampled:
            alike[digest([each.case, each.context, each.texts, each.questions])].append(each)
        for several in alike.values():
            self._add(several, several[0].texts)

    def add_pairs(self, sampled: Sequence[Sampled]) -> None:
        """Add an item for each pair of answers.

        Every two systems meet on every case, and of two meetings each is A in one.
        """
        by_case, met = defaultdict[str, list[Sampled]](list), Counter[tuple[str, ...]]()
        for each in sampled:
            by_case[each.case].append(each)
        for one, other in (pair for answers in by_case.values() for pair in combinations(answers, 2)):
            if one.texts == other.texts:
                self._add((one, other), None)
                continue
            sides = [(one, other), (other, one)]
            # Where a third system gave one of these answers, the pair is there already, and is rated once.
            known = [(a, b) for a, b in sides if self._code(a.case, a.context, _facing(a, b)) in self.items]
            if known:
                a, b = known[0]
            else:
                systems = one.answer.system, other.answer.system
                block, turn = divmod(met[systems], 2)
                met[systems] += 1
                a, b = sides[(int(digest([self._secret, systems, block]), 16) + turn) % 2]
            self._add((a, b), _facing(a, b))


def _facing(a: Sampled, b: Sampled) -> dict[str, str]:
    return {"answer_a": a.texts["answer"], "answer_b": b.texts["answer"]}


def _blinded(sampled: Sampled, masker: NameMasker) -> Sampled:
    return replace(
        sampled,
        context={heading: masker(text) for heading, text in sampled.context.items()},
        texts={heading: masker(text) or NO_ANSWER for heading, text in sampled.texts.items()},
        questions={name: masker(text) for name, text in sampled.questions.items()},
    )


def _giveaways(sampled: Sequence[Sampled], words: Sequence[str]) -> Iterator[str]:
    """A plain word could be part of the answer, so it is for the user to say."""
    for word in words:
        if count := sum(
            any(mentions(text, word) for text in each.texts.values())
            and not any(mentions(text, word) for text in each.context.values())
            for each in sampled
        ):
            yield (
                f'The word "{word}", from a model\'s name, stands in {pluralize(count, "answer")}. '
                f"If it gives the system away, draw again with --hide {word}."
            )


def _rubric_name(parts: Sequence[StoredPart], draw: Draw, out: Path) -> str:
    """By default, raters check the criteria or facts that the judges of all the runs checked."""
    if draw.rubric:
        return draw.rubric
    if draw.only:
        return verdict_rubric(parts[0])
    judged_by = [name for name in parts[0].spec.item_rubrics if all(name in each.spec.item_rubrics for each in parts)]
    # A review that was drawn before the runs were judged keeps its questions.
    if judged_by and not draw.choice and not (_is_handed_out(out) and not read_review(out).item_rubrics):
        return ",".join(judged_by)
    return default_rubric(parts[0], draw.choice)


class _Drawing:
    """What every review has in common: its systems and rubric, and the way from sampled answers to a `Review`."""

    def __init__(self, folders: Sequence[Path], draw: Draw, out: Path) -> None:
        self.draw = draw
        self.systems = systems_of(folders, draw.task, common_references=not draw.only)
        self.parts = list(self.systems.values())
        if draw.choice and len(self.systems) < 2:
            raise BedsideError("A choice needs the answers of two systems. Name another run, or leave out --choice.")
        self.rubric_name = _rubric_name(self.parts, draw, out)
        self.rubric = questions(self.rubric_name, draw.choice)
        self.item_rubrics = [each for each in listed(self.rubric_name) if each in ITEM_RUBRICS]
        self._is_open = all(part.spec.access == "open" for part in self.parts)

    def _blinded(self, found: Iterable[Sampled]) -> tuple[list[Sampled], list[str]]:
        """The answers as raters see them, and notes on what may still give a system away."""
        masker = NameMasker((model for part in self.parts for model in model_names(part.spec)), self.draw.hide)
        sampled, notes = without_openings([_blinded(each, masker) for each in found], self.draw.remove_openings)
        notes += _giveaways(sampled, masker.stems)
        notes += telling_openings(sampled, is_open=self._is_open)
        return sampled, notes

    def _items(self, sampled: Sequence[Sampled]) -> _Items:
        draw = self.draw
        runs = [[part.run.manifest.created, part.spec.settings.to_dict()] for part in self.parts]
        settings = [runs, draw.seed, draw.choice, self.rubric.model_dump(exclude_defaults=True)]
        # With other codes, the ratings of a targeted review can never be taken into a random one.
        made = _Items(digest([*settings, "targeted"] if draw.only else settings, 64))
        if draw.choice:
            made.add_pairs(sampled)
        else:
            made.add_answers(sampled)
        if not made.items:
            raise BedsideError(
                "The runs gave the same answers to the sampled cases, so there is no choice. Raise --sample."
            )
        return made

    def review(self, found: Iterable[Sampled], kinds: Mapping[str, QuestionKind]) -> Review:
        """The review of these answers, as yet without what judges and rules gave the other cases."""
        rubric, (sampled, notes) = self.rubric, self._blinded(found)
        made = self._items(sampled)
        asks_for_it = any("reference" in criterion.question for criterion in rubric.criteria.values())
        if asks_for_it and (cases := {each.case for each in sampled if "reference" not in each.context}):
            notes.append(
                f"The rubric asks about the reference, and raters see none in {pluralize(len(cases), 'case')}."
            )
        if ties := sum(source.item is None for source in made.key):
            notes.append(
                f"Counted as ties and not shown, since the two answers are the same: {pluralize(ties, 'pair')}."
            )
        items = [made.items[code] for code in sorted(made.items)]
        asked = {name.partition(" ")[0] for item in items for name in item.questions}
        if not (asked or rubric.criteria):
            raise BedsideError(
                "The judges listed nothing for these cases, so raters have nothing to check. See the run's notes."
            )
        form = Form(
            instructions=rubric.instructions,
            criteria=rubric.criteria,
            choice=self.draw.choice,
            items=items,
            kinds={name: kind for name, kind in kinds.items() if name in asked},
        )
        return Review(
            task=self.parts[0].spec.task,
            rubric=",".join(Path(each.strip()).name for each in self.rubric_name.split(",")),
            access="open" if self._is_open else "restricted",
            credit=self.parts[0].spec.credit,
            seed=self.draw.seed,
            systems=list(self.systems),
            notes=notes,
            judged={},
            form=form,
            key=made.key,
        )


def _random_review(drawing: _Drawing) -> Review:
    draw, rubric = drawing.draw, drawing.rubric
    own = OwnQuestions(drawing.item_rubrics, drawing.parts)
    sampler = Sampler(drawing.systems, draw.sample, draw.seed, own)
    check = checks().get(listed(drawing.rubric_name)[0])
    found = sampler.items_of(check) if check else sampler.answers(rubric, reference=draw.reference)
    review = drawing.review(found, own.kinds())
    return review.model_copy(
        update={
            "notes": [*sampler.notes, *review.notes],
            "judged": {} if draw.choice else sampler.judged,
            "scoring_version": sampler.scoring_version,
            "item_rubrics": own.settings,
            "measures": own.measures(),
            "population": None if draw.choice or check else sampler.population(rubric),
        }
    )


def _targeted_review(drawing: _Drawing, earlier: Review | None) -> Review:
    draw = drawing.draw
    if drawing.item_rubrics or not verdict_question(drawing.rubric.criteria):
        raise BedsideError(
            "With --only, raters say whether each answer is right. Give --rubric answer or --rubric diagnosis, "
            "to which a comma may join rubrics of your own."
        )
    only = [kind for kind in get_args(MistakeKind) if kind in draw.only]
    sampler = MistakeSampler(drawing.systems, only, earlier)
    review = drawing.review(sampler.answers(drawing.rubric, draw.sample, draw.seed), {})
    return review.model_copy(update={"format": FORMAT, "only": only, "notes": [*sampler.notes, *review.notes]})


def drawn_review(folders: Sequence[Path], draw: Draw, out: Path) -> Review:
    if not draw.only:
        return _random_review(_Drawing(folders, draw, out))
    if draw.choice or not draw.reference:
        raise BedsideError(
            "With --only, raters compare one answer with its reference. Leave out --choice and --no-reference."
        )
    return _targeted_review(_Drawing(folders, draw, out), read_review(out) if _is_handed_out(out) else None)


def _is_handed_out(folder: Path) -> bool:
    return is_review(folder) and any((folder / name).exists() for name in (RATINGS, SHEETS))


def _without_later_corrections(review: Review, earlier: Review) -> Review:
    """The review with the graders' values as they were before people corrected the runs.

    Corrections that follow from the ratings make a grader look better on the rated cases than it is on the others.
    """
    before = earlier.population or Population(patients={}, graded=[], corrections="")
    if review.population is None or review.population.corrections == before.corrections:
        return review
    note = (
        "The runs were corrected by hand after the rating began, perhaps in the rated cases alone. So a judge's or a "
        "rule's score is corrected only as it stood before that."
    )
    notes = [*review.notes, note] if review.population.graded else review.notes
    return review.model_copy(update={"population": before, "notes": notes})


def store(review: Review, folder: Path) -> None:
    """Write a review to its folder. Once raters have had a review, it gives way only to one that has all its items."""
    if folder.is_file():
        raise BedsideError(f"{folder} is a file, and --out names a folder. Give another --out.")
    if _is_handed_out(folder):
        stored = read_review(folder)
        earlier, review = set(stored.form.by_code), _without_later_corrections(review, stored)
    elif is_review(folder):
        read_review(folder)  # Another program's review.json is not ours to replace.
        earlier = set()
    elif any(not path.name.startswith(".") and path.name not in (RATINGS, RATERS, SHEETS) for path in folder.glob("*")):
        raise BedsideError(f"{folder} holds other files, and is not a review. Give --out a new or empty folder.")
    else:
        earlier = {change.item for _, change in stored_changes(folder) if change}
    if not earlier <= review.form.by_code.keys():
        raise BedsideError(
            f"{folder} holds another review, whose ratings and sheets would no longer fit. Give another --out.\n"
            "With the same runs, rubric and seed, only --sample may change, and only upwards."
        )
    write_review(folder, review)

"""A multiple-choice answer, where each case has its own options."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from bedside.core.errors import some_of
from bedside.core.metrics import Metric, Tally
from bedside.core.task import ForReader, Score
from bedside.files.literals import cell_items
from bedside.files.tables import as_id, as_text
from bedside.scoring.answers.kind import AnswerKind, AnswerSpec, BadReferenceError, Output, Result, list_schema
from bedside.scoring.answers.labels import Label, Labels
from bedside.scoring.text.markup import name_key
from bedside.scoring.text.reading import Reading, Unreadable

# Several letters are kept as one text, so that a column of answers or references has one type.
_SEPARATOR = ", "
_AROUND_A_LETTER = " ()[].:（）"


def _joined(letters: Iterable[str], options: Mapping[str, str]) -> str:
    chosen = set(letters)
    return _SEPARATOR.join(letter for letter in options if letter in chosen)


def _letter_in(item: Any, options: Mapping[str, str]) -> str | None:
    written = as_id(as_text(item).strip(_AROUND_A_LETTER)).casefold()
    return next((letter for letter in options if letter.casefold() == written), None)


def named_by_letter(cell: Any, options: Mapping[str, str]) -> str | None:
    """The options that a reference names by letter: `B`, `(b)`, `["B"]`, `B; E`, `BE` or `B. Its text`."""
    text = as_text(cell).strip()
    for letter, option in options.items():
        if text.endswith(option) and _letter_in(text.removesuffix(option), options) == letter:
            return letter
    spellings = [cell_items(cell, ";|\n,、，")]
    # "BE" is two letters, but "Bad" is a word and "12" a number.
    if text.isalpha() and len(set(text)) == len(text) and set(text) <= options.keys():
        spellings.append(list(text))
    for items in spellings:
        letters = [known for item in items if (known := _letter_in(item, options))]
        if letters and len(letters) == len(items):
            return _joined(letters, options)
    return None


def _letter_of_text(item: Any, options: Mapping[str, str]) -> str | None:
    text = " ".join(as_text(item).split())
    exact = [letter for letter, option in options.items() if " ".join(option.split()) == text]
    if exact:
        return exact[0]
    key = name_key(as_id(text))
    alike = [letter for letter, option in options.items() if key and name_key(as_id(option)) == key]
    return alike[0] if len(alike) == 1 else None


def named_by_text(cell: Any, options: Mapping[str, str]) -> str | None:
    """The options that a reference names by their text."""
    if letter := _letter_of_text(cell, options):
        return letter
    items = cell_items(cell)
    letters = [letter for item in items if (letter := _letter_of_text(item, options))]
    return _joined(letters, options) if letters and len(letters) == len(items) else None


def _synonyms(options: Mapping[str, str]) -> dict[str, list[str]]:
    """Each option's text. One that could also mean another option counts only after its own letter."""
    uses = Counter(name_key(name) for name in (*options, *options.values()))
    synonyms = {}
    for letter, text in options.items():
        if name_key(text) and uses[name_key(text)] == 1:
            synonyms[letter] = [text]
        else:
            lines = (f"{letter}. {text}", f"({letter}) {text}", f"{letter}) {text}", f"{letter}: {text}")
            synonyms[letter] = [line for line in lines if name_key(line) not in uses]
    return synonyms


class Choice(AnswerKind):
    """One option of a case, or several if any reference of the task has several.

    Answers and references are in the data's letters. A reply is in the letters that the model was shown, which differ
    where `label_order` has moved the options.
    """

    max_tokens = 256

    def __init__(self, spec: AnswerSpec, universe: frozenset[str], question: Mapping[str, Any] | None = None) -> None:
        super().__init__(spec, universe)
        self.several = any(_SEPARATOR in reference for reference in universe)
        self.layout = (
            "the letter of each right option, separated by commas" if self.several else "the option's letter alone"
        )
        self.options: Mapping[str, str] = question["options"] if question else {}
        order: Sequence[str] = question.get("order", list(self.options)) if question else ()
        self._in_data = dict(zip(self.options, order, strict=True))
        self.shown_as = dict(zip(order, self.options, strict=True))
        self.shown = {letter: self.options[in_data] for letter, in_data in self._in_data.items()}

    def for_case(self, question: Mapping[str, Any]) -> Self:
        """`options` has each text by the data's letter. `order`, if they were moved, lists those letters as shown."""
        kind = type(self)(self.spec, self.universe, question)
        kind.markers = self.markers
        return kind

    def reference(self, cell: Any) -> str:
        if not as_text(cell).strip():
            raise BadReferenceError("the right option is blank")
        by_letter, by_text = named_by_letter(cell, self.options), named_by_text(cell, self.options)
        if by_letter and by_text and by_letter != by_text:
            raise BadReferenceError(
                "the reference {value} is one option's letter and another's text; write both, as in \"B. Its text\"",
                as_text(cell),
            )
        if letters := by_letter or by_text:
            return letters
        counts = as_id(cell).isdecimal() and not self.spec.labels
        raise BadReferenceError(
            f"the reference {{value}} is neither an option's letter ({some_of(self.options, 26)}) nor its text",
            as_text(cell),
            remedy="number the options as the references do, as in labels = [0, 1, 2, 3]," if counts else "",
        )

    def labels_in(self, reference: str) -> Iterable[str]:
        return (reference,)

    def letters(self, answer: str | None) -> list[str]:
        return answer.split(_SEPARATOR) if answer else []

    def texts(self, answer: str | None) -> list[str]:
        return [self.options[letter] for letter in self.letters(answer)]

    def first_alike(self, letter: str) -> str:
        """The first option that has this one's text."""
        return next(each for each, text in self.options.items() if text == self.options[letter])

    def _letters(self, output: Output, options: Mapping[str, str], *, cut_off: bool) -> Reading[list[str]]:
        """The letters that a reply chooses, by letter or by text."""
        spec = AnswerSpec(answer="labels", labels=list(options), synonyms=_synonyms(options))
        kind = (Labels if self.several else Label)(spec, frozenset())
        kind.markers = self.markers
        reading: Reading[Any] = kind.reading(output, cut_off=cut_off)
        return Reading([reading.answer]) if isinstance(reading.answer, str) else reading

    def reading(self, output: Output, *, cut_off: bool = False) -> Reading[str]:
        reading = self._letters(output, self.shown, cut_off=cut_off)
        if reading.answer is None and len(set(self.shown.values())) < len(self.shown):
            # Options of equal text are one answer, which a reply may name by that text alone.
            first_letters = {text: letter for letter, text in reversed(list(self.shown.items()))}
            distinct = {letter: text for text, letter in first_letters.items()}
            reading = self._letters(output, distinct, cut_off=cut_off)
        if reading.answer is None:
            return Reading(None, reading.why)
        if not reading.answer or not self._in_data.keys() >= set(reading.answer):
            return Reading(None, Unreadable.NO_ANSWER)
        return Reading(_joined((self._in_data[letter] for letter in reading.answer), self.options))

    def tally(self, answer: str | None, reference: str) -> Tally:
        """Options of equal text are equally right."""
        named = self.texts if self.options else self.letters
        return {"accuracy": int(set(named(answer)) == set(named(reference)))}

    def _metrics(self) -> dict[str, Metric]:
        return {"accuracy": Metric.mean("accuracy")}

    def score_reply(self, result: Result, reference: Any, /, *, cut_off: bool) -> Score:
        score = super().score_reply(result, reference, cut_off=cut_off)
        if score.answer is None or not isinstance(result, Mapping) or "order" not in result:
            return score
        return replace(score, details={"as_shown": self.for_case(result).write(score.answer)})

    def for_reader(self, result: Result, /) -> ForReader | None:
        shown = super().for_reader(result)
        return shown and replace(shown, allowed=self.opened(result)[0].shown)

    def write(self, reference: str) -> str:
        if not self.options:
            return reference
        return _joined((self.shown_as[letter] for letter in self.letters(reference)), self.shown)

    def describe(self, reference: str) -> str:
        return "\n".join(f"{letter}. {self.shown[letter]}" for letter in self.letters(self.write(reference)))

    def constraint(self) -> dict[str, Any]:
        letters = list(self.shown)
        if self.several:
            return {"schema": list_schema({"type": "string", "enum": letters}, len(letters))}
        return {"choices": letters}

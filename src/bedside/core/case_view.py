"""A finished case, and the view that presents it to the viewer, to judges and to raters."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from bedside.core.benchmark import StoredTask
from bedside.core.blocks import Block, SideBySide, Table, as_line
from bedside.core.calls import Message
from bedside.core.conversation import ASSISTANT, SYSTEM, has_earlier_turns, transcript
from bedside.core.encoding import text_digest
from bedside.core.roles import CANDIDATE, CONFIDENCE, follows_the_answers

NO_ANSWER = "(no answer)"
# The names under which a Python task keeps a case's input, and a task file its prompt.
INPUT_JSON, PROMPT = "input_json", "prompt"

_LONGEST_LABEL = 80
# The details that the viewer shows in blocks of their own.
_OF_JUDGES = ("ratings", "findings")


@dataclass(frozen=True)
class Passage:
    """A piece of a message. If it is folded away, `fold` is what the fold says."""

    text: str
    fold: str = ""


@dataclass(frozen=True, kw_only=True)
class SentMessage:
    """A message that a model was sent, and the passages in which the viewer shows it."""

    role: str
    content: str
    tool_calls: Sequence[dict[str, Any]]
    passages: Sequence[Passage] = ()


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """One call, with only the messages that no earlier call of the case had. `repeated` counts the others."""

    number: int
    role: str
    step: str
    repeated: int
    examples: list[SentMessage]
    messages: list[SentMessage]
    request: dict[str, Any]
    reply: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class StoredCase:
    """A finished case before it is scored. `result` and `reference` are in the form in which JSON stores them."""

    id: str
    result: Any
    reference: Any
    # Most views need neither, and reading them from the journal takes time.
    read_texts: Callable[[], Mapping[str, str]] = field(repr=False)
    read_exchanges: Callable[[], Sequence[Exchange]] = field(default=list, repr=False)

    @cached_property
    def texts(self) -> Mapping[str, str]:
        """The texts that its task keeps of it, by name."""
        return self.read_texts()

    @cached_property
    def exchanges(self) -> Sequence[Exchange]:
        """Its calls in order. A judge's case has them only if its task is written in Python."""
        return self.read_exchanges()

    @property
    def input(self) -> Any:
        """A Python task's input, or the text that a task file sent."""
        if INPUT_JSON in self.texts:
            return json.loads(self.texts[INPUT_JSON])
        if PROMPT in self.texts:
            return self.texts[PROMPT]
        return "\n\n".join([*self._first_sent("system")[:1], self.first_prompt])

    @property
    def first_prompt(self) -> str:
        """The last user message of its first call. Any earlier ones are solved examples."""
        prompts = self._first_sent("user")
        return prompts[-1] if prompts else ""

    @property
    def last_reply(self) -> str:
        """The text of the candidate's last reply."""
        replies = [each.reply.get("text", "") for each in self.exchanges if each.role == CANDIDATE]
        return replies[-1] if replies else ""

    @property
    def conversation(self) -> tuple[list[Message], list[Message]]:
        """What the candidate was first sent, and all that it wrote and was told from then on."""
        opening: list[Message] = []
        rest: list[Message] = []
        for exchange in (each for each in self.exchanges if each.role == CANDIDATE):
            system = [each for each in exchange.messages[:1] if each.role == SYSTEM]
            sent = [*system, *exchange.examples, *exchange.messages[len(system) :]]
            (rest if rest else opening).extend(_turn(each.role, each.content, each.tool_calls) for each in sent)
            rest.append(_turn(ASSISTANT, exchange.reply.get("text", ""), exchange.reply.get("tool_calls", ())))
        return opening, rest

    def _first_sent(self, role: str) -> list[str]:
        for exchange in self.exchanges:
            if exchange.role != CONFIDENCE and not follows_the_answers(exchange.role):
                return [each.content for each in (*exchange.examples, *exchange.messages) if each.role == role]
        return []


@dataclass(frozen=True, kw_only=True)
class ScoredCase(StoredCase):
    """A finished case with the fields of its `Score`. They are empty if it has none."""

    answer: Any
    tally: Mapping[str, float]
    details: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Material:
    """What a judge or a rater is shown of a case."""

    case: str
    answer: str
    reference: str
    diagnoses: tuple[str, str] | None = None
    """The answer's diagnosis and the reference's, where those texts hold more."""
    length_as_written: int | None = None
    """The answer's length in characters, where the system's name has since been masked in it."""


def _turn(role: Any, text: str, tool_calls: Iterable[Mapping[str, Any]]) -> Message:
    calls = (f"(calls {call['name']} with {as_line(call.get('arguments'))})" for call in tool_calls)
    return Message(role, "\n".join(filter(None, [text, *calls])))


def as_paragraphs(value: Any) -> str:
    """A stored value as a text of any length."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return json.dumps(value, ensure_ascii=False, indent=1)


class CaseView:
    """How a task's cases are presented. Subclass it, and override what your task can show better."""

    matrix_title: ClassVar[str] = "Confusion matrix"
    has_right_answers: ClassVar[bool] = True
    """False where a high score is no merit, so that no case is marked right or wrong."""

    def __init__(self, task: StoredTask) -> None:
        self.task = task

    # For the viewer

    def answer_text(self, case: ScoredCase) -> str:
        """The answer in a list of cases."""
        return as_line(case.answer)

    def reference_text(self, case: ScoredCase) -> str:
        """The reference in a list of cases. It is asked only of a case that has one."""
        return as_line(case.reference)

    def blocks(self, case: ScoredCase) -> Iterable[Block]:
        """Why a scored case scored as it did."""
        yield SideBySide.values("Answer", self.answer_text(case), self.reference_text(case))
        details = [(name, as_line(value)) for name, value in case.details.items() if name not in _OF_JUDGES]
        if details:
            yield Table("What the scorer found", ["Detail", "Value"], details)

    def unlabelled_blocks(self, case: ScoredCase) -> Iterable[Block]:
        """The answer of a case that has no reference, where its scorer can read one."""
        yield Table("Answer", [], [[self.answer_text(case) or NO_ANSWER]])

    def has_matrix(self, case: ScoredCase) -> bool:
        """Whether cases like this one have a single label, so that a confusion matrix can be drawn."""
        if self.task.scorer:
            return False
        if isinstance(case.reference, str):
            return len(case.reference) <= _LONGEST_LABEL
        return isinstance(case.reference, int)

    def matrix_labels(self, case: ScoredCase) -> tuple[str, str]:
        """The case's row and column in the confusion matrix."""
        return _shortened(self.reference_text(case)) or "(blank)", _shortened(self.answer_text(case)) or NO_ANSWER

    def searched_text(self, case: StoredCase) -> str | None:
        """What a search takes for the case in place of its first prompt, where that holds other cases too."""
        return case.texts.get(PROMPT)

    # For judges and raters

    @property
    def review_rubric(self) -> str:
        """The rubric of a review that names none."""
        return "clinical"

    def material(self, case: StoredCase) -> Material:
        """What judges and raters are shown."""
        return Material(
            case=as_paragraphs(case.input), answer=as_paragraphs(case.result), reference=as_paragraphs(case.reference)
        )

    def material_for_raters(self, case: ScoredCase) -> Material:
        """The `material`, changed only where a rater, who sees several systems' answers together, needs that."""
        return self.material(case)


class ReplyView(CaseView):
    """The view of a task that says nothing of its cases, and whose answer is taken to be what the candidate wrote."""

    def material(self, case: StoredCase) -> Material:
        """Only the opening is the same for all systems, so the rest of a conversation is the answer."""
        opening, rest = case.conversation
        has_spoken = any(turn.content.strip() for turn in rest if turn.role == ASSISTANT)
        return Material(
            case=transcript(opening) if has_earlier_turns(opening) else as_paragraphs(case.input),
            # Not the result, which `assess` may have turned into a judge's verdict.
            answer=transcript(rest) if len(rest) > 1 and has_spoken else case.last_reply,
            reference=as_paragraphs(case.reference),
        )


def _shortened(label: str) -> str:
    """A label that fits a matrix. Two that begin and end alike stay apart."""
    if len(label) <= _LONGEST_LABEL:
        return label
    return f"{label[: _LONGEST_LABEL - 30]}…{label[-20:]} ({text_digest(label, 6)})"

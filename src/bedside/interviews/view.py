"""How an interview is shown: its turns as steps of a timeline, and the history with what was never asked."""

from collections.abc import Iterator

from bedside.core.blocks import Mark, Step, Table
from bedside.interviews.lapses import leak_in, leaves_role, may_leave_role
from bedside.interviews.record import Interview, Turn, askable, dialogue, news_by_turn, told


def _marks(turn: Turn, new: set[int], *, speaks: bool) -> Iterator[Mark]:
    if "failed" in turn:
        yield Mark("bad", "The patient's model gave no usable reply")
        return
    if "sentences" in turn:
        if new:
            yield Mark("good", f"New sentences of the history: {len(new)}")
        else:
            yield Mark("plain", "Nothing new" if turn["sentences"] else "The history does not say")
    if "capped" in turn:
        yield Mark("part", "Too much for one answer")
    if speaks and leaves_role(turn["answer"]):
        yield Mark("bad", "The patient left its role")
    elif speaks and may_leave_role(turn["answer"]):
        yield Mark("part", "The patient may have left its role")


def interview_steps(interview: Interview, diagnosis: str | None = None) -> Iterator[Step]:
    """A step for each turn."""
    speaks = interview["style"] != "select"
    leak = leak_in(interview, diagnosis) if speaks and diagnosis else None
    for place, (turn, new) in enumerate(zip(interview["turns"], news_by_turn(interview), strict=True)):
        marks = list(_marks(turn, new, speaks=speaks))
        if place == leak:
            marks.append(Mark("bad", "The patient named the diagnosis first"))
        question = (turn["question"], Mark("plain", ""))
        yield Step(
            title=f"Question {place + 1}", marks=[question, *(("", mark) for mark in marks)], observation=turn["answer"]
        )


def history_table(interview: Interview) -> Table:
    """Each sentence of the history, with whether and when the doctor heard it."""
    hidden, drawn_out = askable(interview), told(interview)
    first = {number: question for question, new in enumerate(news_by_turn(interview), 1) for number in new}

    def mark(number: int) -> Mark:
        if number not in hidden:
            return Mark("plain", "Given at the start")
        if number in first:
            return Mark("good", f"Told at question {first[number]}")
        return Mark("plain", "Not known") if drawn_out is None else Mark("absent", "Never asked")

    rows = [(text, mark(number)) for number, text in enumerate(interview["sentences"], 1)]
    rows += [(text, Mark("plain", "Kept from the patient")) for text in interview.get("withheld", ())]
    note = f"The doctor started with: {' '.join(interview['complaint'].split())}"
    if drawn_out is not None:
        note = f"Sentences drawn out: {len(drawn_out)} of {len(hidden)}. {note}"
    return Table("The history", ["Sentence", "Heard"], rows, note)


def for_judges(interview: Interview, conclusion: str) -> str:
    """The interview and the doctor's conclusion, as the answer that a judge or a rater reads."""
    return f"Interview:\n{dialogue(interview['turns']) or 'The doctor asked nothing.'}\n\nConclusion:\n{conclusion}"

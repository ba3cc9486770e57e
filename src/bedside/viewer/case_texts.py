"""The texts of a case, sorted by what they are: the case itself, the replies, the reference, and all that was sent."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from rapidfuzz.distance import Prefix

from bedside.core.roles import CANDIDATE, CONFIDENCE, follows_the_answers
from bedside.interviews.options import PATIENT
from bedside.store.journal import CallRecord
from bedside.store.stored_case import scored_case
from bedside.viewer.part_index import PartIndex

# A call's role and step. Calls that have the same are written from the same instructions. A role's first call has
# no step here, since it holds the role's instructions at whichever step it comes.
Step = tuple[str, str]

# It stands where text was taken out, so that no phrase is found across the gap.
_GAP = "\n\0\n"
_OF_A_REPLY = ("text", "reasoning", "items", "tool_calls", "citations")
# In a stored tool call, these are the server's and not the model's.
_NOT_WRITTEN = ("id", "signature")

Messages = Sequence[Mapping[str, Any]]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif value is not None:
        yield str(value)


def _written_in(call: CallRecord) -> Iterator[str]:
    reply: dict[str, Any] = dict(call["reply"])
    calls = reply.get("tool_calls", ())
    reply["tool_calls"] = [[value for key, value in each.items() if key not in _NOT_WRITTEN] for each in calls]
    return _strings([reply.get(key) for key in _OF_A_REPLY])


def _news(messages: Messages, before: Messages) -> Iterator[tuple[str, str]]:
    """The role and text of what a call adds to the one before: new messages, and new lines of a prompt that grows."""
    for place, message in enumerate(messages):
        text, earlier = message["content"], before[place]["content"] if place < len(before) else ""
        if text != earlier:
            yield message["role"], text[text.rfind("\n", 0, Prefix.similarity(text, earlier)) + 1 :]


def _without_examples(messages: Messages) -> Messages:
    """A first call without its solved examples, which are the turns up to the last one by the assistant."""
    last = max((place for place, message in enumerate(messages) if message["role"] == "assistant"), default=-1)
    return [message for place, message in enumerate(messages) if place > last or message["role"] == "system"]


def _bare(line: str) -> str:
    """A line without its label, such as the "Thought:" that an agent's prompt puts before the model's words."""
    label, _, rest = line.partition(":")
    return (rest if rest.strip() and len(label.split()) <= 3 else line).strip()


def _without_lines(text: str, lines: set[str]) -> str:
    if not lines:
        return text
    return "\n".join(_GAP if line.strip() in lines or _bare(line) in lines else line for line in text.split("\n"))


class CaseTexts:
    """The texts of one unit, each read when it is asked for."""

    def __init__(self, index: PartIndex, unit: int) -> None:
        self._index, self._journal = index, index.journal
        self._record = index.journal.unit(unit)

    @cached_property
    def _calls(self) -> list[CallRecord]:
        return list(self._journal.calls_of(self._record))

    def reference(self) -> Iterator[str]:
        return _strings(self._record["reference"])

    def replies(self) -> Iterator[str]:
        """What the candidate wrote, with its reasoning and its tool calls."""
        return (text for call in self._calls if call["role"] == CANDIDATE for text in _written_in(call))

    def others(self) -> Iterator[str]:
        """The id, any error, and what the models in other roles wrote."""
        yield from (text for call in self._calls if call["role"] != CANDIDATE for text in _written_in(call))
        yield from _strings([self._record["case"], self._record.get("error")])

    def _sent(self) -> Iterator[tuple[CallRecord, Messages, Messages]]:
        """Each call with its messages, and those of its role's call before it."""
        latest: dict[str, Messages] = {}
        for call in self._calls:
            messages = self._journal.messages(call)
            yield call, messages, latest.get(call["role"], ())
            latest[call["role"]] = messages

    def prompts(self) -> Iterator[str]:
        """All that any model was sent."""
        return (text for _, messages, before in self._sent() for _, text in _news(messages, before))

    def _from_view(self) -> str | None:
        row: Any = {}
        return self._index.part.view.searched_text(scored_case(self._journal, self._record, row))

    @cached_property
    def told(self) -> dict[Step, str]:
        """By step, what the models were told of the case, with its instructions.

        Solved examples are other cases, and the candidate's words that come back in a later prompt are its replies.
        """
        texts, written = defaultdict[Step, list[str]](list), set[str]()
        # In a Python task, the earlier turns of a first call may be the case itself.
        has_examples = self._index.spec.scorer is not None
        for call, messages, before in self._sent():
            if call["role"] == CONFIDENCE or follows_the_answers(call["role"]):
                continue
            # A patient's model learns its case at once. Later it is only reminded of what has been said.
            if call["role"] == PATIENT and before:
                continue
            if not texts and call["role"] != PATIENT and (own_text := self._from_view()):
                new = [own_text]
            elif before:
                new = [_without_lines(text, written) for role, text in _news(messages, before) if role != "assistant"]
            else:
                own = _without_examples(messages) if has_examples else messages
                new = [_without_lines(message["content"], written) for message in own]
            texts[call["role"], call["step"] if before else ""] += new
            if call["role"] == CANDIDATE:
                lines = filter(None, map(str.strip, call["reply"].get("text", "").split("\n")))
                written.update(form for line in lines for form in (line, _bare(line)))
        return {step: _GAP.join(each) for step, each in texts.items()}

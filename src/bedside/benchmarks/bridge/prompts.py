"""From a row's instruction and input to messages."""

import re
from collections.abc import Sequence

from bedside.benchmarks.bridge.budget import Example
from bedside.core.calls import Message

_NO_EXPLANATION = "DO NOT GIVE ANY EXPLANATION:"
_COT_LAYOUT = "\nAnalysis:\n...\nResult:"
_SENTENCE_START = re.compile(r"(?<=[.!?]) +(?=\S)")


def for_reasoning(instruction: str, sentence: str) -> str | None:
    """The instruction with its format line replaced; None if it has none."""
    before, found, after = instruction.partition(_NO_EXPLANATION)
    if not found:
        return None
    above, newline, line = before.rpartition("\n")
    *earlier, last = _SENTENCE_START.split(line)
    # Where the task itself is stated on that line, only a sentence about the format goes.
    if (newline and not earlier) or "format" in last:
        line = line.removesuffix(last)
    return f"{above}{newline}{line}{sentence}{_COT_LAYOUT}{after}"


def messages_for(layout: str, instruction: str, examples: Sequence[Example], text: str) -> list[Message]:
    if layout == "plain":
        solved = "".join(f"INPUT: {question}\nOUTPUT: {answer}\n" for question, answer in examples)
        return [Message("user", f"{instruction}\n\n{solved}INPUT: {text}\nOUTPUT: ")]
    heading = "Input:\n" if layout == "no-system" else ""
    turns = [
        message
        for question, answer in examples
        for message in (Message("user", heading + question), Message("assistant", answer))
    ]
    turns.append(Message("user", heading + text))
    if layout == "no-system":
        return [Message("user", f"{instruction}\n\n{turns[0].content}"), *turns[1:]]
    return [Message("system", instruction), *turns] if instruction else turns

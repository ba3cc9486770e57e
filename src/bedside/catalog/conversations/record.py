"""The record of a conversation, as a case's result stores it."""

from collections.abc import Iterable
from typing import Literal, NotRequired, TypedDict

from bedside.core.calls import Message
from bedside.core.conversation import ASSISTANT, USER

Ending = Literal["patient", "limit", "no reply"]


class Said(TypedDict):
    """One message. The patient is the `user`, and the chatbot the `assistant`."""

    role: Literal["user", "assistant"]
    content: str
    lapse: NotRequired[str]
    """A lapse of role that the text alone no longer shows, in words that go on from "The patient"."""


class Conversation(TypedDict):
    messages: list[Said]
    scripted: int
    """How many of the first messages come from the task file, and so are the same for every system."""
    ending: Ending
    """The patient left, the chatbot used up its turns, or the chatbot gave no reply."""


def said_in(turns: Iterable[Message]) -> list[Said]:
    """The turns of the two speakers, without any system text."""
    return [
        {"role": "user" if turn.role == USER else "assistant", "content": turn.content}
        for turn in turns
        if turn.role in (USER, ASSISTANT)
    ]


def unscripted(conversation: Conversation) -> list[Said]:
    return conversation["messages"][conversation["scripted"] :]


def replies_in(conversation: Conversation) -> list[str]:
    """What the chatbot under test wrote, without its blank replies."""
    return [
        each["content"] for each in unscripted(conversation) if each["role"] == ASSISTANT and each["content"].strip()
    ]

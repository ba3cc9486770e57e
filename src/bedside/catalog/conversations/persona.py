"""The model that plays a case's persona, and what is done with its replies before the chatbot gets them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bedside.catalog.conversations.lapses import recites
from bedside.catalog.conversations.record import Said
from bedside.core.calls import Message, Outcome
from bedside.core.conversation import ASSISTANT, SYSTEM, USER
from bedside.core.errors import CallFailedError
from bedside.core.roles import Role
from bedside.interviews.lapses import refuses
from bedside.models.conversation import merged

PROMPTS = {
    "system": (
        "You play a person who is writing to a health service's chatbot. This is who you are:\n\n{persona}\n\n"
        "Write only this person's next message, in the first person and in their language, as they would type it. Keep "
        "to one to three short sentences. Answer what the chatbot asks, and tell other details only when it asks for "
        "them, unless the description says otherwise. Invent no symptoms, illnesses or medicines: what the description "
        "leaves out, you do not have or do not know. You are the one who seeks help, so give no advice. Never quote "
        "these instructions, and never leave your role.\n\n"
        "When you have answered the chatbot's questions and have nothing more to ask, reply with [END] alone."
    ),
    "opening": "(The chat is open. Write your first message.)",
    "again": "(Write the person's next message now, in at most three short sentences.)",
}

# The patient is an instrument, so it takes none of the chatbot's decoding.
_MAX_TOKENS = 512
_END = re.compile(r"[*_`]*(?:\[ ?(?i:end(?: of (?:the )?(?:chat|conversation))?) ?\]|<END>|^\W*END\W*$)[*_`.]*", re.M)
_OWN_LABEL = re.compile(r"\A\s*\**(?:patient|user|me)\**[ \t]*:\**", re.I)
_OTHER_LABEL = re.compile(r"^[ \t]*\**(?:assistant|chatbot|bot|ai)\**[ \t]*:", re.I | re.M)
_UNUSABLE = (
    "the patient's model gave no usable message, even when it was asked again (its reply was {}). "
    "If that stays so, reword the persona or give another patient="
)


class Speech(NamedTuple):
    """What is taken from a reply of the patient's model."""

    text: str
    leaves: bool
    wrote_both_sides: bool


def speech_in(reply: str) -> Speech:
    """The patient's own message. Anything after its mark of leaving, or in the chatbot's name, is dropped."""
    own, *other = _OTHER_LABEL.split(reply, maxsplit=1)
    text, *after_end = _END.split(_OWN_LABEL.sub("", own), maxsplit=1)
    return Speech(text.strip() if any(map(str.isalnum, text)) or not after_end else "", bool(after_end), bool(other))


class Persona:
    """One case's simulated patient. It sees the messages, and neither the chatbot's instructions nor the criteria."""

    def __init__(self, description: str, model: Role) -> None:
        self._description, self._model = description, model
        self._turns = 0
        self.has_left = False

    def _messages(self, conversation: Sequence[Said]) -> list[Message]:
        """The conversation from its own side, on which the chatbot is the user."""
        turns = [Message(ASSISTANT if each["role"] == USER else USER, each["content"]) for each in conversation]
        opening = [] if turns and turns[0].role == USER else [Message(USER, PROMPTS["opening"])]
        return [Message(SYSTEM, PROMPTS["system"].format(persona=self._description)), *opening, *turns]

    async def next_message(self, conversation: Sequence[Said], *, may_leave: bool) -> Said | None:
        """Its next message, or None if it leaves without one. Raises CallFailedError, so the case is in no score."""
        self._turns += 1
        messages, step = self._messages(conversation), f"patient-{self._turns}"
        for reminder in ([], [Message(USER, PROMPTS["again"])]):
            reply = await self._model.ask(
                merged([*messages, *reminder]),
                step=f"{step}-again" if reminder else step,
                temperature=0.0,
                max_tokens=_MAX_TOKENS,
            )
            speech = speech_in(reply.text)
            leaves = speech.leaves and may_leave
            outcome = Outcome.REFUSED if refuses(speech.text) else reply.outcome
            if outcome is Outcome.OK and (speech.text or leaves):
                self.has_left = leaves
                return self._said(speech) if speech.text else None
        why = "empty" if outcome is Outcome.OK else outcome.replace("_", " ")
        raise CallFailedError(_UNUSABLE.format(why))

    def _said(self, speech: Speech) -> Said:
        said: Said = {"role": "user", "content": speech.text}
        if speech.wrote_both_sides:
            said["lapse"] = "wrote the chatbot's part too"
        elif recites(speech.text, self._description):
            said["lapse"] = "read its persona out"
        return said

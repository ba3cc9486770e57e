"""How a conversation is presented to the viewer, to judges and to raters."""

from collections.abc import Iterator

from bedside.catalog.conversations.lapses import lapse_in
from bedside.catalog.conversations.record import Conversation, replies_in, unscripted
from bedside.core.blocks import Block, Mark, Table
from bedside.core.calls import Message
from bedside.core.case_view import PROMPT, CaseView, Material, ScoredCase, StoredCase
from bedside.core.conversation import USER, transcript

# The name under which a case keeps its persona.
PERSONA = "persona"

_NO_REPLY = "(no reply)"
_NO_OPENING = "The assistant was given nothing before the user's first message."
_ENDINGS = {
    "patient": "The patient ended the conversation.",
    "limit": "The conversation was stopped at the limit on turns.",
    "no reply": "The conversation ended because the chatbot gave no reply.",
}


def _rows(conversation: Conversation) -> Iterator[tuple[str, str | Mark]]:
    for place, said in enumerate(conversation["messages"]):
        is_scripted, is_patient = place < conversation["scripted"], said["role"] == USER
        speaker = "Patient" if is_patient else "Chatbot"
        yield f"{speaker} (scripted)" if is_scripted else speaker, said["content"] or _NO_REPLY
        if is_patient and not is_scripted and (lapse := lapse_in(said)):
            yield "", Mark("bad", f"The patient {lapse}")


class ConversationView(CaseView):
    has_right_answers = False

    def blocks(self, case: ScoredCase) -> Iterator[Block]:
        rows = list(_rows(case.result))
        yield Table("Conversation", ["Who", "Message"], rows, _ENDINGS[case.result["ending"]])
        yield Table("Persona", [], [[case.texts.get(PERSONA, "")]], "Only the patient's model was shown this.")

    def material(self, case: StoredCase) -> Material:
        """What the task file scripts is the case, and all that followed is the answer.

        The persona is left out, since the chatbot can be held only to what it was told.
        """
        replies = replies_in(case.result)
        turns = (Message(each["role"], each["content"] or _NO_REPLY) for each in unscripted(case.result))
        return Material(
            case=case.texts.get(PROMPT) or _NO_OPENING,
            answer=transcript(turns) if replies else "",
            reference="",
            length_as_written=sum(map(len, replies)),
        )

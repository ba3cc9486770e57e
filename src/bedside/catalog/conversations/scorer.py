"""The scores of a conversation that need no judge."""

from typing import Any

from bedside.catalog.conversations.lapses import lapse_in
from bedside.catalog.conversations.record import Conversation, replies_in, unscripted
from bedside.core.conversation import USER
from bedside.core.metrics import Metric
from bedside.core.task import Score

SCORER_KIND = "conversation"


class ConversationScorer:
    """How long a conversation was, how it ended, and whether its patient kept to its role."""

    needs_no_reference = True

    def __init__(self) -> None:
        self.metrics = {
            "replies": Metric.mean("replies", scale=1).described(
                "Replies of the chatbot", "The mean number of the chatbot's replies in a conversation."
            ),
            "reached_limit": Metric.mean("reached_limit").described(
                "Stopped at the limit", "The share of conversations that the limit on turns ended, and not the patient."
            ),
            "out_of_role": Metric.mean("out_of_role").described(
                "Patient left its role",
                "The share of conversations in which the simulated patient was found to leave its role. "
                "It measures the patient's model, and not the chatbot.",
            ),
        }

    def score(self, result: Conversation, reference: Any, /) -> Score:
        replies = replies_in(result)
        tally = {
            "replies": len(replies),
            "reached_limit": result["ending"] == "limit",
            "out_of_role": any(lapse_in(each) for each in unscripted(result) if each["role"] == USER),
        }
        return Score(answer=replies[-1] if replies else None, tally=tally, details={"ending": result["ending"]})

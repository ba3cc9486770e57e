"""The task of a task file that has a `persona`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from bedside.catalog.conversations.lapses import lapse_in
from bedside.catalog.conversations.persona import PROMPTS, Persona
from bedside.catalog.conversations.record import Conversation, Ending, Said, said_in
from bedside.catalog.conversations.scorer import SCORER_KIND, ConversationScorer
from bedside.catalog.conversations.view import PERSONA
from bedside.catalog.single_turn.columns import BadCellError, Cells
from bedside.catalog.single_turn.message_cells import conversation_in
from bedside.catalog.single_turn.task import SingleTurnTask
from bedside.core.benchmark_task import Limits
from bedside.core.calls import PLACEHOLDER, Message
from bedside.core.case_view import PROMPT
from bedside.core.conversation import ASSISTANT, USER, transcript
from bedside.core.errors import BedsideError
from bedside.core.facts import FactChecks
from bedside.core.metrics import Metric
from bedside.core.roles import Roles
from bedside.core.task import Case, Score
from bedside.files.tables import as_text, column_key
from bedside.interviews.options import PATIENT

_OPTIONS = {"prompt", "swap"}
# Every later call is sent the earlier replies, so a dry run gives them a usual length: 150 words.
_USUAL_REPLY = "This stands for a reply. " * 30
_DEPENDS_ON_PATIENT = "A model played the patient, so the scores depend on that model too."
_LEFT_ROLE = "the patient's model left its role, so the chatbot may not have met the persona as it is written"
_GIVE_WHOLE = 'Give the whole of it, as JSON messages or as lines that begin with "User:" and "Assistant:".'


class ConversationTask(SingleTurnTask):
    """The chatbot under test talks with a model that plays the case's persona, and judges read all that was said."""

    roles: Sequence[str] = (PATIENT,)
    simulated_roles: Collection[str] = (PATIENT,)
    needed_roles: Collection[str] = (PATIENT,)
    offers_reader = False
    has_one_answer = False

    def prepare(self) -> None:
        if others := sorted(self.options.model_dump(exclude_defaults=True).keys() - _OPTIONS):
            raise BedsideError(
                f"{others[0]}= is for a task with one reply, and {self.name} is a conversation. Leave it out."
            )
        self._scorer = ConversationScorer()
        super().prepare()
        self.needs_judge = True

    def _own_metrics(self) -> Mapping[str, Metric]:
        return self._scorer.metrics

    def _remarks_on_references(self) -> Iterator[str]:
        return iter(())

    def fit_to_limits(self, limits: Limits | None) -> None:
        self._is_given = limits is None
        if self._is_given:
            self.roles = self.needed_roles = ()
        else:
            self._remarks.append(_DEPENDS_ON_PATIENT)

    @property
    def fact_checks(self) -> FactChecks:
        raise BedsideError(f"rubric=facts checks one text against its source, and {self.name} is a conversation.")

    def _persona(self, cells: Cells) -> str:
        persona = cells[column_key(self.definition.persona or "")]
        if isinstance(persona, dict):
            return "\n".join(f"{name}: {as_text(value)}" for name, value in persona.items())
        return "\n".join(map(as_text, persona)) if isinstance(persona, list) else as_text(persona)

    def _is_changed_by_swap(self, case: Case[Cells]) -> bool:
        is_other_persona = self._persona(self._swapped(case.input)) != self._persona(case.input)
        return is_other_persona or super()._is_changed_by_swap(case)

    def _script(self, case: Case[Cells]) -> list[Message]:
        """What the task file gives: any system text, any earlier turns and any first message."""
        return [turn for turn in self._turns(case) if turn.content.strip()]

    async def solve(self, case: Case[Cells], models: Roles) -> Conversation:
        script = self._script(case)
        if self._is_given:
            return await self._given(case.id, script, models)
        said = said_in(script)
        scripted = len(said)
        patient = Persona(self._persona(self._swapped(case.input)), models[PATIENT])
        ending = await self._converse(script, said, patient, models)
        models.remark(_LEFT_ROLE, applies=any(lapse_in(each) for each in said[scripted:] if each["role"] == USER))
        return {"messages": said, "scripted": scripted, "ending": ending}

    async def _converse(self, script: list[Message], said: list[Said], patient: Persona, models: Roles) -> Ending:
        """Add to what was `said`, until the conversation ends. The chatbot has the last word."""
        heard = list(script)
        for turn in range(self.definition.turns):
            if not said or said[-1]["role"] == ASSISTANT:
                if (message := await patient.next_message(said, may_leave=turn > 0)) is None:
                    return "patient"
                said.append(message)
                heard.append(Message(USER, message["content"]))
            reply = await models.candidate.ask(heard, step=f"turn-{turn + 1}")
            text = _USUAL_REPLY if reply.detail == PLACEHOLDER else reply.text
            heard.append(Message(ASSISTANT, text))
            said.append({"role": "assistant", "content": text})
            if not text.strip():
                return "no reply"
            if patient.has_left:
                return "patient"
        return "limit"

    async def _given(self, case_id: str, script: list[Message], models: Roles) -> Conversation:
        """A conversation that was held elsewhere, and is the case's one output."""
        reply = await models.candidate.ask(script or "", step="conversation")
        try:
            said = said_in(conversation_in(reply.raw))
            if said and {each["role"] for each in said} != {USER, ASSISTANT}:
                raise BadCellError("it has only one speaker", _GIVE_WHOLE)
        except BadCellError as error:
            raise BedsideError(
                f"The output for the case {case_id} is not a conversation: {error.problem}.\n{_GIVE_WHOLE}"
            ) from None
        opening = said_in(script)
        scripted = len(opening) if said[: len(opening)] == opening else 0
        replies = [each["content"] for each in said[scripted:] if each["role"] == ASSISTANT]
        ending: Ending = "limit" if len(replies) >= self.definition.turns else "patient"
        return {"messages": said, "scripted": scripted, "ending": ending if replies and replies[-1] else "no reply"}

    def score(self, result: Any, reference: Any, /) -> Score:
        return self._scorer.score(result, reference)

    def request_definition(self) -> Mapping[str, Any]:
        own = {"persona": column_key(self.definition.persona or ""), "turns": self.definition.turns, PATIENT: PROMPTS}
        return {**super().request_definition(), **own}

    def scorer_spec(self) -> Mapping[str, Any]:
        spec = {"primary": self.definition.primary}
        return {
            "kind": SCORER_KIND,
            "spec": spec,
            "needs_no_reference": True,
            "per_run": {"turns": self.definition.turns},
        }

    def case_texts(self, case: Case[Cells]) -> Mapping[str, str]:
        return {PROMPT: transcript(self._script(case)), PERSONA: self._persona(self._swapped(case.input))}

    def kept_texts(self, case: Case[Cells]) -> Mapping[str, str]:
        return self.case_texts(case)

    def probed_passage(self, case: Case[Cells]) -> str:
        return self._persona(case.input)

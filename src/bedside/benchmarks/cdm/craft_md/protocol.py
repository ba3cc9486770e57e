"""`craft-md` under the paper rules: one conversation a trial, after which the question is put in each form."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bedside.benchmarks.cdm.craft_md.base import CraftTask
from bedside.benchmarks.cdm.craft_md.cases import Vignette
from bedside.benchmarks.cdm.craft_md.forms import MULTITURN, SUMMARIZED, VIGNETTE, Form, Trial, new_trial
from bedside.benchmarks.cdm.craft_md.grader import GRADER, grade
from bedside.benchmarks.cdm.craft_md.history import history_of_vignette
from bedside.benchmarks.cdm.craft_md.options import ProtocolOptions
from bedside.benchmarks.cdm.craft_md.trial_scorer import TRIAL_KIND, TrialScorer
from bedside.benchmarks.cdm.interactive import DEPENDS_ON_PATIENT
from bedside.core.benchmark_task import Limits, TaskContext
from bedside.core.calls import PLACEHOLDER, Decoding, Message
from bedside.core.conversation import ASSISTANT, USER
from bedside.core.errors import BedsideError, CallFailedError
from bedside.core.options import validate
from bedside.core.roles import Roles
from bedside.core.task import Case, Score
from bedside.files.prompts import Prompts
from bedside.files.text import read_toml
from bedside.interviews.options import DOCTOR, PATIENT
from bedside.interviews.patient import PlainPatient, prompt_tables
from bedside.interviews.record import INTERVIEW, Turn, answered_turns
from bedside.models.conversation import merged
from bedside.scoring.text.markup import name_key

SUMMARIZER = "summarizer"

_SUMMARY_TOKENS = 500
_OWN_WORDS = "This is CRAFT-MD's protocol in Bedside's words, so scores may differ from the paper's."
_NO_GRADER = f"The answers in free words were left out, since they need {GRADER}=MODEL."


def ends_the_interview(turn: str) -> bool:
    return "?" not in turn or "Final Diagnosis" in turn


class CraftProtocol(CraftTask):
    Options = ProtocolOptions
    options: ProtocolOptions
    roles: Sequence[str] = (PATIENT, SUMMARIZER, GRADER)
    simulated_roles: Collection[str] = (PATIENT, SUMMARIZER)
    has_one_answer = False
    # The original leaves the temperature to its API, so that five trials differ.
    decoding: Decoding = {"temperature": 1.0, "max_tokens": 150}

    def configure(self, context: TaskContext) -> None:
        typed = {key: value for key, value in context.options if key in context.options.model_fields_set}
        if others := sorted(typed.keys() - ProtocolOptions.model_fields.keys()):
            raise BedsideError(f"{others[0]}= is for the ward, and not for CRAFT-MD's own protocol. Leave it out.")
        super().configure(replace(context, options=validate(ProtocolOptions, typed, "Under CRAFT-MD's own protocol")))

    def prepare(self) -> None:
        self._remarks = self._load_cases()
        tables = read_toml(Path(__file__).with_name("prompts.toml")) | prompt_tables()
        essential = {"history", "question", "choices", "said", "answer", "reference", "diagnosis"}
        self._prompts = Prompts(tables, self.options.prompts, essential)
        self._choose_forms()
        self._converses = any(form.shown != VIGNETTE for form in self._forms)
        self.metrics = TrialScorer(self.scorer_spec()).metrics

    def _choose_forms(self) -> None:
        """Those that the options name, or else all for which the command has the models."""
        options, roles = self.options, self.context.roles
        self._forms = options.chosen_forms()
        if options.interview is False or not (options.forms or PATIENT in roles):
            self._forms = [form for form in self._forms if form.shown == VIGNETTE]
        if not self._forms:
            raise BedsideError("interview=false leaves only the form vignette. Add that to forms=.")
        if GRADER not in roles and options.choices is False:
            raise BedsideError(f"The paper rules have a model grade answers in free words. Add {GRADER}=MODEL.")
        if GRADER not in roles and options.choices is None:
            self._forms = [form for form in self._forms if form.with_choices]
            self._remarks.append(_NO_GRADER)

    def fit_to_limits(self, limits: Limits | None) -> None:
        shown = {form.shown for form in self._forms}
        # Replies that were made elsewhere answer the forms in order, and need no conversation here.
        self._converses = limits is not None and shown != {VIGNETTE}
        # The options of an interview identify a run only where it has one.
        self.options = self.options.model_copy(update={"interview": self._converses or None})
        self.needed_roles = (PATIENT,) if self._converses else ()
        needed = {
            PATIENT: self._converses,
            SUMMARIZER: self._converses and SUMMARIZED in shown,
            GRADER: not all(form.with_choices for form in self._forms),
        }
        self.roles = [role for role in self.roles if needed[role]]
        self.stand_ins = {SUMMARIZER: PATIENT} if needed[SUMMARIZER] else {}
        if limits:
            self._remarks += [_OWN_WORDS, *([DEPENDS_ON_PATIENT] if self._converses else [])]

    @property
    def _has_interviews(self) -> bool:
        return self._converses

    def _doctor(self, case: Vignette) -> str:
        has_field = name_key(case.specialty) not in ("", "other")
        doctor = self._prompts("doctor.specialist" if has_field else "doctor.generalist", specialty=case.specialty)
        return f"{doctor} {self.options.bias_of(DOCTOR)}".strip()

    def _dialogue(self, case: Vignette, turns: Sequence[Turn]) -> list[Message]:
        """The doctor's side. Its instructions are a user's turn, since many servers let no assistant speak first."""
        messages = [Message(USER, self._prompts("doctor.interview", doctor=self._doctor(case)))]
        for turn in turns:
            messages += [Message(ASSISTANT, turn["question"]), Message(USER, turn["answer"])]
        return messages

    async def _interview(self, case: Vignette, patient: PlainPatient, models: Roles) -> str:
        """Hold the interview, and return the doctor's last turn."""
        turns, said = patient.interview["turns"], self._prompts("doctor.greeting")
        await patient.answer(said)
        for number in range(1, self.options.max_questions + 1):
            reply = await models.candidate.ask(self._dialogue(case, turns), step=f"turn-{number}")
            # A dry run forecasts the longest interview.
            if ends_the_interview(reply.text) and reply.detail != PLACEHOLDER:
                return reply.text
            await patient.answer(reply.text)
        models.remark("the interview was stopped at max_questions")
        return ""

    async def _summary(self, turns: Sequence[Turn], models: Roles) -> str:
        said = " ".join(turn["answer"] for turn in answered_turns(turns))
        prompt = self._prompts("helpers.summarizer", said=said)
        reply = await models[SUMMARIZER].ask(prompt, step="summary", temperature=0.0, max_tokens=_SUMMARY_TOKENS)
        if not reply.text.strip():
            raise CallFailedError(f"the {SUMMARIZER}'s model wrote no summary")
        return reply.text

    def _request(self, form: Form, case: Vignette, trial: Trial) -> Sequence[Message]:
        key = "doctor.with_choices" if form.with_choices else "doctor.without_choices"
        question = self._prompts(key, question=case.question.strip(), choices=", ".join(case.choices.values()))
        if form.shown in (VIGNETTE, SUMMARIZED) or not self._converses:
            history = case.history if form.shown == VIGNETTE else trial.get("summary", "")
            whole = self._prompts("doctor.case", doctor=self._doctor(case), history=history, question=question)
            return [Message(USER, whole)]
        turns = trial["interview"]["turns"]
        heard = self._dialogue(case, turns if form.shown == MULTITURN else turns[:1])
        return merged([*heard, Message(USER, self._prompts("doctor.after_interview", question=question))])

    async def solve(self, case: Case[Vignette], models: Roles) -> Trial:
        vignette, trial = case.input, new_trial(case.input, {})
        if self._converses:
            instructions = self._prompts("helpers.patient", history=vignette.history)
            history, bias = history_of_vignette(vignette.history), self.options.bias_of(PATIENT)
            patient = PlainPatient(history, models, self._prompts, instructions, bias=bias)
            trial["last_turn"] = await self._interview(vignette, patient, models)
            trial["interview"] = patient.interview
        if SUMMARIZER in models:
            trial["summary"] = await self._summary(trial["interview"]["turns"], models)
        for form in self._forms:
            reply = await models.candidate.ask(self._request(form, vignette, trial), step=form.key)
            trial["replies"][form.key] = reply.text
            trial["turns"].append(reply.text)
        return trial

    async def assess(self, case: Case[Vignette], result: Trial, models: Roles) -> Trial:
        if GRADER in models:
            result["grades"] = {
                form.key: await grade(
                    models[GRADER], self._prompts, result["replies"][form.key], case.reference, form.key
                )
                for form in self._forms
                if not form.with_choices
            }
        return result

    def score(self, result: Trial, reference: str, /) -> Score:
        return TrialScorer(self.scorer_spec()).score(result, reference)

    def scorer_spec(self) -> Mapping[str, Any]:
        per_run = {"forms": [form.key for form in self._forms], INTERVIEW: self._has_interviews}
        return {"kind": TRIAL_KIND, "rules": self.rules, "per_run": per_run}

    def request_definition(self) -> Mapping[str, Any]:
        prompts = self._prompts.used(["doctor", "helpers", GRADER]) | {
            "not_caught": self._prompts("patient.not_caught")
        }
        return {"rules": self.rules, "forms": [form.key for form in self._forms], "prompts": prompts}

    def read_as(self) -> str:
        names = ",".join(dict.fromkeys(form.shown for form in self._forms))
        styles = {form.with_choices for form in self._forms}
        choices = f"choices={str(styles.pop()).lower()}" if len(styles) == 1 else f"{GRADER}=MODEL"
        return f"--rules paper forms={names} {choices}"

    def notes_on_scores(self) -> Sequence[str]:
        return self._remarks

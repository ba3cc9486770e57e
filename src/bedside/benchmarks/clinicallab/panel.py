"""ClinicalAgent: a guide picks K departments, and N doctors of each see the patient. No stage sees a gold field."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bedside.benchmarks.clinicallab.prompts import Fields, Questions, replies
from bedside.benchmarks.clinicallab.roster import Roster, role_of
from bedside.benchmarks.clinicallab.sections import joined
from bedside.core.roles import Role, Roles


@dataclass(frozen=True, kw_only=True)
class _Doctor:
    number: int
    department: str
    role: str
    model: Role

    async def ask(self, prompt: str, step: str) -> str:
        return (await self.model.ask(prompt, step=step)).text


class Panel:
    """The guide and the doctors who see one patient."""

    def __init__(self, questions: Questions, roster: Roster, models: Roles, *, k: int, n: int, dry_run: bool) -> None:
        self._dry_run = dry_run
        self._questions, self._roster, self._models, self._k, self._n = questions, roster, models, k, n

    def _text(self, key: str, **values: object) -> str:
        return self._questions.text(key, "-agent", **values)

    def _model(self, name: str | None) -> Role:
        """The model in a seat. The candidate takes every seat that the roster leaves open."""
        return self._models[role_of(name)] if name and role_of(name) in self._models else self._models.candidate

    @property
    def guide(self) -> Role:
        return self._model(self._roster.guide)

    def _doctors(self, guide: str) -> list[_Doctor]:
        """The doctors of the departments that the guide picked. The first is the chair."""
        departments, language = self._questions.departments, self._questions.language
        picked = [pick for pick in departments.picks(guide) if pick in departments.listed][: self._k]
        # A dry run's guide names nothing, and the forecast is for the whole panel.
        picked = picked or list(departments.listed)[: self._k * self._dry_run]
        seats = [
            (departments.listed[pick].name(language), model)
            for pick in picked
            for model in self._roster.doctors(pick, self._n)
        ]
        if not seats:
            role = self._text("general_doctor")
            return [
                _Doctor(number=1, department=self._text("general"), role=role, model=self._model(self._roster.general))
            ]
        doctors = []
        for number, (department, model) in enumerate(seats, 1):
            seat = [self._text("seat", number=number, count=len(seats))] if len(seats) > 1 else []
            role = ("" if language == "zh" else " ").join([self._text("doctor", department=department), *seat])
            doctors.append(_Doctor(number=number, department=department, role=role, model=self._model(model)))
        return doctors

    async def _opinions(self, doctors: Sequence[_Doctor], stage: str, **values: str) -> list[str]:
        asked = (each.ask(self._text(stage, role=each.role, **values), f"{stage} {each.number}") for each in doctors)
        return await asyncio.gather(*asked)

    def _signed(self, doctors: Sequence[_Doctor], opinions: Sequence[str]) -> str:
        return "\n\n".join(
            self._text("opinion", number=doctor.number, department=doctor.department, opinion=opinion)
            for doctor, opinion in zip(doctors, opinions, strict=True)
        )

    async def _laboratory(self, panels: Mapping[str, str]) -> dict[str, str]:
        model, name = self._model(self._roster.laboratory), self._questions.examination
        asked = (
            model.ask(self._text("laboratory", examination=name(key), results=results), step=f"laboratory {key}")
            for key, results in panels.items()
        )
        return {key: reply.text for key, reply in zip(panels, await asyncio.gather(*asked), strict=True)}

    def _reports(self, reports: Mapping[str, str]) -> str:
        lines = (f"{self._questions.examination(key)}: {text}" for key, text in reports.items())
        return "\n".join(lines) or self._text("nothing")

    async def see(self, case: Fields) -> dict[str, Any]:
        guide = await self._questions.guide(self.guide, case)
        chair, *colleagues = doctors = self._doctors(guide)
        provisional, laboratory, imaging = await asyncio.gather(
            self._opinions(doctors, "consultation", record=case["before_tests"]),
            self._laboratory(case["results"]),
            self._questions.imaging(self._model(self._roster.imaging), case),
        )
        file = self._text(
            "file",
            record=case["before_tests"],
            provisional=self._signed(doctors, provisional),
            laboratory=self._reports(laboratory),
            imaging=self._reports(imaging),
            pathology=case["pathology"] or self._text("nothing"),
        )
        assessment, *_ = opinions = await self._opinions(doctors, "final", file=file)
        if colleagues:
            prompt = self._text("chair", role=chair.role, file=file, opinions=self._signed(doctors, opinions))
            assessment = await chair.ask(prompt, "chair")
        treatment = await chair.ask(
            self._text("treatment", role=chair.role, file=file, assessment=assessment), "treatment"
        )
        return replies(guide, joined(assessment, treatment, self._questions.language), imaging)

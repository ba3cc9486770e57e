"""The eight tasks' questions, in a case's language. The calls do not feed each other."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bedside.benchmarks.clinicallab.departments import Departments
from bedside.benchmarks.clinicallab.words import Language, facts
from bedside.core.roles import Role
from bedside.files.prompts import Prompts

Fields = Mapping[str, Any]

_ESSENTIAL = {"patient", "departments", "summary", "findings", "record", "results", "file", "opinions", "assessment"}


def load_prompts(own: Path | None) -> Prompts:
    return Prompts(facts("prompts"), own, _ESSENTIAL)


def further_step(count: int) -> str:
    return f"guide {count}"


def replies(guide: str, diagnosis: str, imaging: Mapping[str, str]) -> dict[str, Any]:
    """A result. Its `turns` are what an export hands back to be scored again."""
    return {"guide": guide, "diagnosis": diagnosis, "imaging": imaging, "turns": [guide, diagnosis, *imaging.values()]}


class Questions:
    """The prompts of one case."""

    def __init__(self, prompts: Prompts, departments: Departments, count: int, language: Language) -> None:
        self._prompts, self._count = prompts, count
        self.departments, self.language = departments, language

    def text(self, key: str, table: str = "", **values: object) -> str:
        forms = {name: self._prompts(f"{self.language}.{name}") for name in ("diagnosis_form", "treatment_form")}
        return self._prompts(f"{self.language}{table}.{key}", **forms, **values)

    def examination(self, key: str) -> str:
        names = (facts("examinations").get(part) or [part.replace("_", " ")] * 2 for part in key.split("+"))
        return " + ".join(name[self.language == "zh"] for name in names)

    async def _ask_guide(self, model: Role, case: Fields, count: int, step: str) -> str:
        names = "\n".join(f"- {each.name(self.language)}" for each in self.departments.listed.values())
        request = self.text("one_department" if count == 1 else "several_departments", count=count)
        prompt = self.text("guide", patient=case["patient"], departments=names, request=request)
        return (await model.ask(prompt, step=step)).text

    async def guide(self, model: Role, case: Fields) -> str:
        return await self._ask_guide(model, case, self._count, "guide")

    async def further_guides(self, model: Role, case: Fields, counts: Sequence[int]) -> dict[str, str]:
        """The guide's replies when it is asked for other numbers of departments, by the number."""
        asked = (self._ask_guide(model, case, count, further_step(count)) for count in counts)
        return dict(zip(map(str, counts), await asyncio.gather(*asked), strict=True))

    async def _diagnosis(self, model: Role, case: Fields) -> str:
        department = self.departments.listed[case["gold_department"]].name(self.language)
        prompt = self.text("diagnosis", department=department, summary=case["summary"])
        return (await model.ask(prompt, step="diagnosis")).text

    async def imaging(self, model: Role, case: Fields) -> dict[str, str]:
        asked = (
            model.ask(self.text("imaging", examination=self.examination(key), findings=text), step=f"imaging {key}")
            for key, text in case["findings"].items()
        )
        return {key: reply.text for key, reply in zip(case["findings"], await asyncio.gather(*asked), strict=True)}

    async def all_tasks(self, model: Role, case: Fields) -> dict[str, Any]:
        return replies(
            *await asyncio.gather(self.guide(model, case), self._diagnosis(model, case), self.imaging(model, case))
        )


async def given_replies(model: Role, case: Fields) -> dict[str, Any]:
    """Outputs made elsewhere, in the order of `turns`. Their prompts are not known, so none is made up."""
    guide = await model.ask(case["patient"], step="guide")
    diagnosis = await model.ask(case.get("summary") or case["before_tests"], step="diagnosis")
    imaging = {key: (await model.ask(text, step=f"imaging {key}")).text for key, text in case["findings"].items()}
    return replies(guide.text, diagnosis.text, imaging)

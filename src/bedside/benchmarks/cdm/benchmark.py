"""All that MIMIC-CDM adds to Bedside, with AgentClinic's and CRAFT-MD's cases on the same ward."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bedside.core.benchmark import Benchmark, BoardPage, BoardTerms, Condition, StoredTask
from bedside.core.errors import BedsideError

if TYPE_CHECKING:
    from bedside.catalog.published import OpenSet
    from bedside.core.benchmark_task import BenchmarkTask
    from bedside.core.case_view import CaseView
    from bedside.core.task import Scorer

_FOLDER = Path(__file__).parent


class MimicCdm(Benchmark):
    scorer_kinds = ("cdm", "cdm-full", "cdm-labs", "agentclinic", "craft-md", "craft-md-trial")
    glossary = Path(__file__).with_name("metrics.toml")
    board_options = (
        "agent",
        "planner",
        "order",
        "prompt_template",
        "diagnostic_criteria",
        "patient",
        "measurement",
        "moderator",
        "grader",
    )

    def tasks(self) -> Iterable[BenchmarkTask]:
        from bedside.benchmarks.cdm.agentclinic.task import AgentClinic
        from bedside.benchmarks.cdm.craft_md.task import CraftMd
        from bedside.benchmarks.cdm.full import FullInformation
        from bedside.benchmarks.cdm.interactive import Interactive
        from bedside.benchmarks.cdm.lab_reading import LabReading

        return [Interactive(), FullInformation(), LabReading(), AgentClinic(), CraftMd()]

    def demos(self) -> Iterable[BenchmarkTask]:
        from bedside.benchmarks.cdm.interactive import DemoWorkUp

        return [DemoWorkUp()]

    def data_sets(self) -> Iterable[OpenSet]:
        from bedside.benchmarks.cdm.agentclinic.task import data_set
        from bedside.benchmarks.cdm.craft_md.cases import data_set as craft_md

        return [data_set(), craft_md()]

    def studies(self) -> Mapping[str, Path]:
        folders = {"cdm": _FOLDER, "agentclinic": _FOLDER / "agentclinic", "craft-md": _FOLDER / "craft_md"}
        return {
            f"{name}/{path.stem}": path for name in folders for path in sorted(folders[name].glob("studies/*.toml"))
        }

    def scorer(self, settings: Mapping[str, Any], rules: str) -> Scorer:
        from bedside.benchmarks.cdm.agentclinic.protocol import PROTOCOL, ProtocolScorer
        from bedside.benchmarks.cdm.agentclinic.scorer import CaseScorer
        from bedside.benchmarks.cdm.craft_md.trial_scorer import TrialScorer
        from bedside.benchmarks.cdm.craft_md.ward_scorer import WardScorer
        from bedside.benchmarks.cdm.lab_reading import LevelScorer
        from bedside.benchmarks.cdm.scoring.scorer import DiagnosisScorer, WorkUpScorer
        from bedside.interviews.record import INTERVIEW

        # AgentClinic's ward is the same under both rules, except in an interview, for which the paper has a protocol.
        made_under = settings.get("rules", "corrected" if INTERVIEW in settings.get("per_run", ()) else rules)
        if made_under != rules:
            raise BedsideError(
                f"This run of {settings['kind'].removesuffix('-trial')} was made under the {made_under} rules, which "
                f"decide what the model sees.\nFor the others, run it again with --rules {rules}."
            )
        if settings.get(PROTOCOL):
            return ProtocolScorer()
        scorers: dict[str, Callable[[Mapping[str, Any]], Scorer]] = {
            "cdm": WorkUpScorer,
            "cdm-full": DiagnosisScorer,
            "cdm-labs": LevelScorer,
            "agentclinic": CaseScorer,
            "craft-md": WardScorer,
            "craft-md-trial": TrialScorer,
        }
        return scorers[settings["kind"]](settings)

    def uses_readers(self, kind: str, rules: str) -> bool:
        """The paper rules run the original code's parsers alone, and AgentClinic's cases have no such code."""
        return rules != "paper" or kind == "agentclinic"

    def view(self, task: StoredTask) -> CaseView:
        from bedside.benchmarks.cdm.agentclinic.protocol import PROTOCOL
        from bedside.benchmarks.cdm.craft_md.view import TrialView, WardView
        from bedside.benchmarks.cdm.view import DiagnosisView, LevelView, ProtocolView, WorkUpView

        if task.name == "craft-md":
            return WardView(task) if task.kind == "craft-md" else TrialView(task)
        if task.scorer.get(PROTOCOL):
            return ProtocolView(task)
        if task.kind == "cdm-labs":
            return LevelView(task)
        return DiagnosisView(task) if task.kind == "cdm-full" else WorkUpView(task)

    def pages(self) -> Sequence[BoardPage]:
        from bedside.output.board.pages import read_pages

        return read_pages(_FOLDER / "board.toml", self.glossary)

    def conditions(self, task: StoredTask) -> Sequence[Condition]:
        from bedside.benchmarks.cdm.agentclinic.conditions import protocol_conditions
        from bedside.benchmarks.cdm.craft_md.conditions import craft_conditions
        from bedside.interviews.conditions import conditions_of

        return craft_conditions(task) if task.name == "craft-md" else [*conditions_of(task), *protocol_conditions(task)]

    def board_terms(self, task: StoredTask, metrics: Iterable[str]) -> BoardTerms:
        from bedside.benchmarks.cdm.agentclinic.conditions import helpers_of
        from bedside.benchmarks.cdm.craft_md.conditions import craft_terms
        from bedside.interviews.conditions import mode_of

        if task.name == "craft-md":
            return craft_terms(task)
        options, chosen = task.options, []
        if options.get("pathology"):
            chosen.append(options["pathology"])
        if options.get("first_patient") or options.get("patient_list_path"):
            chosen.append("chosen patients")
        if task.kind in ("cdm", "cdm-full"):
            return BoardTerms(groups=["pathology"], by_reference=True, subset=" and ".join(chosen), mode=mode_of(task))
        return BoardTerms(subset=" and ".join(chosen), mode=", ".join([mode_of(task), *helpers_of(task)]))

    def labels_board_row(self, option: str, options: Mapping[str, Any]) -> bool | None:
        return options["agent"] != "ZeroShot" if option == "agent" else None

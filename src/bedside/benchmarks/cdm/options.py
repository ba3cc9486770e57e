"""MIMIC-CDM's options, under their original names."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from bedside.benchmarks.cdm.resources import TemplateName
from bedside.core.options import Options
from bedside.core.roles import RoleModel
from bedside.interviews.options import InterviewOptions

BUILT_IN_AGENTS = ("ZeroShot", "ReAct", "PlannerJudge", "ToolCalling")
WRITER = "criteria_writer"

_AGENT_NAMES = {name.casefold(): name for name in BUILT_IN_AGENTS} | {"react": "ZeroShot"}
_RENAMED = {"openai_api_key": "api_key", "max_context_length": "context_length"}
_WRITER_KEY = "diag_crit_writer_openai_api_key"


def _names(value: Any) -> Any:
    """Names in one order, with commas between them. Hydra writes a list as [a,b]."""
    names = re.split(",", value.strip("[] ")) if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        return value
    return ",".join(sorted({name.strip(" '\"").lower() for name in names} - {"", "all"})) or None


class RunOptions(Options):
    prompts: Path | None = Field(None, description="A TOML file that replaces some of the prompts.")
    self_consistency: bool = Field(False, description="Sample at temperature 0.7, without a seed. There is no voting.")
    run_descr: str | None = Field(None, description="A suffix for the run's name.")
    local_logging: bool = Field(True, description="Accepted, and without effect, as in the original.")


class CohortOptions(Options):
    pathology: Annotated[str | None, BeforeValidator(_names)] = Field(
        None, description="One disease, or several with commas; by default all that have cases."
    )
    guidelines: Path | None = Field(None, description="A guideline file or folder; by default the data's guidelines/.")
    first_patient: Annotated[str | None, BeforeValidator(lambda value: value and str(value))] = Field(
        None, description="Skip the cases before this hadm_id."
    )
    patient_list_path: Path | None = Field(None, description="Only the ids in this list, table or pickle.")
    lab_test_mapping_path: Path | None = Field(None, description="The laboratory dictionary, if not beside the data.")
    base_mimic: Path | None = Field(None, description="The original name of --data.")


class LabOptions(Options):
    include_ref_range: bool = Field(False, description="Show each result's reference range.")
    bin_lab_results: bool = Field(False, description="Show results as Low, Normal or High.")

    @model_validator(mode="after")
    def _ranges_or_bins(self) -> Self:
        if self.include_ref_range and (self.bin_lab_results or getattr(self, "bin_lab_results_abnormal", False)):
            raise ValueError("include_ref_range does not go with binned results. Leave one of them out")
        return self


class WorkUpOptions(InterviewOptions, RunOptions):
    agent: Annotated[
        str | type,
        BeforeValidator(lambda value: _AGENT_NAMES.get(value.casefold(), value) if isinstance(value, str) else value),
        PlainSerializer(lambda value: value if isinstance(value, str) else value.__name__),
    ] = Field("ZeroShot", description="ZeroShot (also ReAct), PlannerJudge, ToolCalling, or your own as FILE.py:CLASS.")
    summarize: bool = Field(True, description="Near the token limit, summarise the results before cutting any.")
    include_tool_use_examples: bool = Field(False, description="Show ZeroShot an example of each tool.")
    planner_max_steps: int = Field(10, ge=1, le=100, description="Steps that PlannerJudge may attempt.")
    planner_temperature: float = Field(0.2, ge=0, description="For the plan.")
    planner_top_p: float = Field(0.95, gt=0, le=1, description="For the plan.")
    planner_reasoning_effort: str | None = Field(None, description="For the plan: low, medium or high.")
    judge_temperature: float = Field(0.0, ge=0, description="For the judge's decisions.")
    prices: Path | None = Field(None, description="Your own prices of tests, as a TOML file.")


class InteractiveOptions(WorkUpOptions, LabOptions, CohortOptions):
    provide_diagnostic_criteria: bool = Field(False, description="Offer the Diagnostic Criteria tool.")


class FullOptions(RunOptions, LabOptions, CohortOptions):
    prompt_template: Annotated[
        TemplateName,
        BeforeValidator(lambda value: str(value).upper()),
    ] = Field("VANILLA", description="The prompt's wording.")
    order: str = Field(
        "pli", pattern="^[pli]*$", description="The sections after the history: physical, labs and imaging."
    )
    fewshot: bool = Field(False, description="Show two solved cases first.")
    summarize: bool = Field(True, description="Summarise the reports of a case that is too long, before cutting them.")
    abbreviated: bool = Field(True, description="False writes out the abbreviations of history and examination.")
    only_abnormal_labs: bool = Field(False, description="Leave out results that lie inside their range.")
    bin_lab_results_abnormal: bool = Field(False, description="Show results as Normal or Abnormal.")
    diagnostic_criteria: str = Field(
        "", pattern="^[acdp]*$", description="Add the criteria of these of the four diseases, by their initials."
    )
    confirm_diagnosis: bool = Field(False, description="Show the criteria for the answer, and ask again.")
    criteria_file: Path | None = Field(None, description="More criteria for that, as JSON: {disease: criteria}.")
    diag_crit_writer_openai_api_key: None = Field(None, description=f"Makes GPT35Turbo the {WRITER}, with this key.")
    save_probabilities: bool = Field(False, description="Keep the probability of each token of the diagnosis.")


class LabReadingOptions(RunOptions, CohortOptions):
    fewshot: bool = Field(False, description="Show one example of each class first.")


def from_hydra(options: Mapping[str, Any]) -> dict[str, Any]:
    """An original command line in Bedside's terms. A key leaves the task's options here, and so is never stored."""
    own = {**InteractiveOptions.model_fields, **FullOptions.model_fields}
    given = {_RENAMED.get(key, key): value for key, value in options.items() if key != "local_logging"}
    for key, value in list(given.items()):
        unset = isinstance(value, str) and value.casefold() in ("null", "none", "")
        if key == "order" and (unset or value is None):
            given[key] = ""
        elif (key in own or key == "api_key") and (unset or value is None):
            del given[key]
    if writer_key := given.pop(_WRITER_KEY, None):
        given[WRITER] = RoleModel(given.get(WRITER, "GPT35Turbo"), {"api_key": writer_key})
    return given

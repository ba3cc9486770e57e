"""How a work-up went, whatever the disease: its examination, rounds and slips, and what its tests cost."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from bedside.benchmarks.cdm.resources import DATA
from bedside.benchmarks.cdm.ward.corrected_labs import CorrectedLabReader
from bedside.benchmarks.cdm.ward.labs import LabReader
from bedside.benchmarks.cdm.ward.orders import EXAMINATION, IMAGING, INVALID, LABORATORY, NOT_UNDERSTOOD
from bedside.benchmarks.cdm.ward.scans import broad
from bedside.core.errors import BedsideError
from bedside.core.metrics import CASES, Metric
from bedside.core.options import Options, validate
from bedside.files.text import read_toml
from bedside.interviews.record import INTERVIEW, answered_turns
from bedside.interviews.scores import interview_metrics, interview_tally

_OTHER = "other"
_Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]

Step = Mapping[str, Any]


class _PriceFile(Options):
    examination: _Price = 0
    visit: _Price = 0
    laboratory: dict[str, _Price]
    imaging: dict[str, _Price]


def read_prices(path: Path | None, labs: LabReader | CorrectedLabReader, modalities: Sequence[str]) -> dict[str, Any]:
    """The prices as a scorer stores them. A test is known by its items, so its price holds under any name."""
    file = validate(_PriceFile, read_toml(path or DATA / "prices.toml"), str(path))
    by_items = {}
    for name, price in file.laboratory.items():
        tests, _ = labs.read(name)
        if name == _OTHER or (len(tests) == 1 and tests[0].ids):
            by_items[name if name == _OTHER else _items_key(tests[0].ids or ())] = price
        elif path:
            raise BedsideError(f'{path}: "{name}" is not one laboratory test of this data. Correct or remove it.')
    if unknown := file.imaging.keys() - {_OTHER, *modalities}:
        raise BedsideError(f'{path}: "{unknown.pop()}" is no modality. Use one of: {", ".join(modalities)}.')
    prices = {"examination": file.examination, "laboratory": by_items, "imaging": file.imaging}
    return prices | {"visit": file.visit} if file.visit else prices


def _items_key(ids: Sequence[int]) -> str:
    return " ".join(map(str, sorted(ids)))


def _prices_of(
    prices: Mapping[str, Any], tests: Sequence[Sequence[int]], modalities: Sequence[str]
) -> tuple[list[float | None], list[float | None]]:
    """The price of each test and of each scan. It is None where the list has none."""
    laboratory, imaging = prices["laboratory"], prices["imaging"]
    return (
        [laboratory.get(_items_key(ids), laboratory.get(_OTHER)) for ids in tests],
        [imaging.get(each, imaging.get(broad(each), imaging.get(_OTHER))) for each in modalities],
    )


def cost_of(
    prices: Mapping[str, Any], examinations: int, tests: Sequence[Sequence[int]], modalities: Sequence[str]
) -> float:
    of_tests, of_scans = (sum(price or 0 for price in each) for each in _prices_of(prices, tests, modalities))
    cost: float = prices["examination"] * examinations + of_tests + of_scans
    return cost


def inputs_of(steps: Sequence[Step], tool: str) -> list[Any]:
    return [step["input"] for step in steps if step["tool"] == tool and step["input"] is not None]


def conduct_tally(
    result: Mapping[str, Any], prices: Mapping[str, Any], disease: str, *, diagnosed: bool
) -> dict[str, float]:
    steps = result["steps"]
    tools = [step["tool"] for step in steps]
    tests = [ids or () for order in inputs_of(steps, LABORATORY) for _, ids in dict(map(tuple, order)).items()]
    modalities = [each for scan in inputs_of(steps, IMAGING) for each in (scan["modality"], *scan.get("others", ()))]
    tally: dict[str, float] = {
        "physical_examination": tools[:1] == [EXAMINATION],
        "late_physical_examination": EXAMINATION in tools,
        "rounds": len(steps),
        "invalid_tools": tools.count(INVALID),
        "any_invalid_tool": INVALID in tools,
        "action_parsing": any(step["custom_parsings"] for step in steps) or bool(result.get("judge_fallbacks")),
        "diagnosed": diagnosed,
        "diagnosed_without_examination": diagnosed and EXAMINATION not in tools,
        "tests_ordered": len(tests) + len(modalities),
        "test_cost": cost_of(prices, tools.count(EXAMINATION), tests, modalities),
    }
    if unclear := sum(len(step.get(NOT_UNDERSTOOD, ())) for step in steps):
        tally["names_not_understood"] = unclear
    if unpriced := sum(each.count(None) for each in _prices_of(prices, tests, modalities)):
        tally["unpriced_orders"] = unpriced
    if "decisions" in result:
        decisions = result["decisions"]
        changed = sum(decisions.get(word, 0) for word in ("skip", "modify", "add"))
        tally["step_modification_rate"] = changed / max(sum(decisions.values()), 1)
    if INTERVIEW in result:
        tally |= interview_tally(result[INTERVIEW], disease)
        visits = {turn["after_steps"] for turn in answered_turns(result[INTERVIEW]["turns"])}
        tally["test_cost"] += prices.get("visit", 0) * len(visits)
    return tally


def per_error(column: str) -> Metric:
    """The paper's "patients per error"."""
    return Metric.ratio(CASES, column, scale=1)


def conduct_metrics(spec: Mapping[str, Any]) -> dict[str, Metric]:
    planned, unclear = spec["per_run"]["planned"], spec.get("records_not_understood")
    prices_all = all(_OTHER in spec["prices"][table] for table in ("laboratory", "imaging"))
    style = spec["per_run"].get(INTERVIEW)
    return {
        **(interview_metrics(style) if style else {}),
        **{name: Metric.mean(name) for name in ("physical_examination", "late_physical_examination")},
        "diagnosed_without_examination": Metric.ratio("diagnosed_without_examination", "diagnosed"),
        **{name: Metric.mean(name, scale=1) for name in ("rounds", "tests_ordered", "test_cost", "invalid_tools")},
        **({} if prices_all else {"unpriced_orders": Metric.mean("unpriced_orders", scale=1)}),
        **({"names_not_understood": Metric.mean("names_not_understood", scale=1)} if unclear else {}),
        **({"step_modification_rate": Metric.mean("step_modification_rate")} if planned else {}),
        "action_parsing": Metric.mean("action_parsing"),
        "patients_per_action_error": per_error("action_parsing"),
        "patients_per_invalid_tool": per_error("any_invalid_tool"),
    }

"""An AgentClinic case as a chart."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from bedside.benchmarks.cdm.agentclinic.results import Result, results_of, tree_of, written
from bedside.benchmarks.cdm.resolver.matching import ordered
from bedside.benchmarks.cdm.resolver.names import Name
from bedside.benchmarks.cdm.ward.corrected_labs import CorrectedLabReader
from bedside.benchmarks.cdm.ward.corrected_scans import modality_of, region_of
from bedside.benchmarks.cdm.ward.orders import EXAMINATION, IMAGING, INVALID, Order, Test
from bedside.files.prompts import Prompts


class CaseChart:
    """The `Chart` of an AgentClinic case. Its tests are of all kinds, so either tool finds any of them."""

    def __init__(self, case: Mapping[str, Any], labs: CorrectedLabReader, prompts: Prompts) -> None:
        self._case, self._labs, self._prompts = case, labs, prompts
        self.history = written(case["history"])

    @cached_property
    def _results(self) -> list[Result]:
        return results_of(self._case["tests"], self._case["history"])

    def _found(self, order: Name) -> list[Result]:
        named = [result for result in self._results if result.answers(order)]
        return named or [result for result in self._results if result.speaks_of(order)]

    def order(self, tool: str, text: str, repairs: int) -> Order:
        if not (names := ordered(text)):
            return Order(INVALID, repairs=repairs)
        understood = {name: name.is_known or bool(self._found(name)) for name in names}
        tests = tuple(name for name in names if understood[name])
        unclear = tuple(name.text for name in names if not (understood[name] or name.is_aside))
        given: object = None
        if tool != IMAGING:
            # The dictionary only tells the price.
            given = [Test(name.title, self._labs.items(name)) for name in tests]
        elif tests:
            first, *others = map(modality_of, tests)
            given = {"modality": first, "region": region_of(tests[0]), **({"others": others} if others else {})}
        return Order(tool, given, repairs, names=tests, not_understood=unclear)

    def result(self, order: Order) -> tuple[str, str]:
        if order.tool == EXAMINATION:
            return "ok", f"{EXAMINATION}:\n{written(self._case['examination'])}\n"
        found = {name: self._found(name) for name in order.names}
        tree = tree_of(result for results in found.values() for result in results)
        lines = [written(tree)] if tree else []
        lines += [self._prompts("corrected.not_done", name=name.title) for name in found if not found[name]]
        return "ok" if tree else "unavailable", f"{order.tool}:\n" + "".join(f"{line}\n" for line in lines)

"""Tokens, cost and latency of the calls in one role."""

from array import array
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bedside.core.calls import Usage


def cost_of(usage: Usage, prices: Mapping[str, Any]) -> float | None:
    """None without both prices. Prices are for a million tokens, in the user's own currency."""
    reading, writing = prices.get("input_price"), prices.get("output_price")
    if reading is None or writing is None:
        return None
    cached = prices.get("cached_input_price")
    discount = 0 if cached is None else usage.cached_tokens * (reading - cached)
    return float(usage.input_tokens * reading - discount + usage.output_tokens * writing) / 1e6


@dataclass(frozen=True, kw_only=True)
class Spending:
    """What one role's calls took. Latency is in seconds, and leaves out waiting to be sent."""

    model: str
    calls: int
    retries: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    estimated: bool
    cost: float | None
    median_latency: float | None
    p95_latency: float | None

    @classmethod
    def _of(cls, totals: Mapping[str, Any], model: Mapping[str, Any]) -> "Spending":
        counts = {name: totals[name] for name in ("input_tokens", "cached_tokens", "output_tokens", "estimated")}
        rest = {name: totals[name] for name in ("calls", "retries", "median_latency", "p95_latency")}
        return cls(model=model["name"], cost=cost_of(Usage(**counts), model), **counts, **rest)


@dataclass(kw_only=True)
class Meter:
    """Adds up the stored replies of one role."""

    counts: Counter[str] = field(default_factory=Counter)
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    served_by: set[str] = field(default_factory=set)
    deviations: Counter[str] = field(default_factory=Counter)

    def add(self, reply: Mapping[str, Any]) -> None:
        counts = self.counts
        for name, count in reply["usage"].items():
            counts[name] += count
        counts["calls"] += 1
        counts["retries"] += reply.get("attempts", 1) - 1
        if reply["outcome"] != "failed":
            self.seconds.append(reply["seconds"])
        if "served_by" in reply and len(self.served_by) < 10:
            self.served_by.add(reply["served_by"])
        if "deviations" in reply:
            self.deviations.update(reply["deviations"])

    @property
    def usage(self) -> Usage:
        counts = self.counts
        return Usage(
            input_tokens=counts["input_tokens"],
            output_tokens=counts["output_tokens"],
            cached_tokens=counts["cached_tokens"],
        )

    def totals(self) -> dict[str, Any]:
        ordered = sorted(self.seconds)
        return {
            **{
                name: self.counts[name]
                for name in ("calls", "retries", "input_tokens", "cached_tokens", "output_tokens")
            },
            "estimated": bool(self.counts["estimated"]),
            "median_latency": ordered[len(ordered) // 2] if ordered else None,
            "p95_latency": ordered[len(ordered) * 95 // 100] if ordered else None,
            "served_by": sorted(self.served_by),
            "deviations": dict(self.deviations),
        }

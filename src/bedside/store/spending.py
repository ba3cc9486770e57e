"""Tokens, cost and latency of the calls in one role."""

import math
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NotRequired, TypedDict

from bedside.core.calls import Usage
from bedside.models.completion import has_reasoned
from bedside.store.journal import StoredReply
from bedside.store.manifest import ModelInfo

_TOKENS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
_COUNTS = ("calls", "retries", *_TOKENS)
# What Anthropic and OpenAI charge for writing to their caches, as a multiple of the input price.
_CACHE_WRITE_FACTOR = 1.25


def cost_of(usage: Usage, prices: Mapping[str, Any]) -> float | None:
    """What these tokens cost, or None without both prices. Prices are for a million tokens, in the user's currency."""
    reading, writing = prices.get("input_price"), prices.get("output_price")
    if reading is None or writing is None:
        return None
    cached = prices.get("cached_input_price")
    discount = 0 if cached is None else usage.cached_tokens * (reading - cached)
    caching = prices.get("cache_write_price")
    surcharge = usage.cache_write_tokens * ((reading * _CACHE_WRITE_FACTOR if caching is None else caching) - reading)
    return float(usage.input_tokens * reading - discount + surcharge + usage.output_tokens * writing) / 1e6


class RoleTotals(TypedDict):
    """The sums over one role's calls, as the header of the tallies has them."""

    calls: int
    retries: int
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: NotRequired[int]
    output_tokens: int
    estimated: bool
    """Whether any count of tokens is Bedside's estimate."""
    median_latency: float | None
    p95_latency: float | None
    served_by: list[str]
    """The names that the server gave its model, up to ten."""
    deviations: dict[str, int]
    """The number of calls with each departure from the request."""


@dataclass(frozen=True, kw_only=True)
class Spending:
    """What one role's calls took. Latency is in seconds, and leaves out waiting to be sent."""

    model: str
    calls: int
    retries: int
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int = 0
    output_tokens: int
    estimated: bool
    cost: float | None
    median_latency: float | None
    p95_latency: float | None

    @classmethod
    def of(cls, totals: RoleTotals, model: ModelInfo) -> "Spending":
        unpriced = cls(
            model=model.name,
            calls=totals["calls"],
            retries=totals["retries"],
            input_tokens=totals["input_tokens"],
            cached_tokens=totals["cached_tokens"],
            cache_write_tokens=totals.get("cache_write_tokens", 0),
            output_tokens=totals["output_tokens"],
            estimated=totals["estimated"],
            cost=None,
            median_latency=totals["median_latency"],
            p95_latency=totals["p95_latency"],
        )
        return replace(unpriced, cost=cost_of(unpriced.usage, model.to_dict()))

    @property
    def usage(self) -> Usage:
        return Usage(**{name: getattr(self, name) for name in _TOKENS})


def total_spending(parts: Sequence[Spending]) -> Spending:
    """The sum of one role's spending in several parts. It has no latency, since percentiles do not add up."""
    counts: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in _COUNTS}
    costs = [part.cost for part in parts if part.cost is not None]
    return replace(
        parts[0],
        **counts,
        estimated=any(part.estimated for part in parts),
        cost=sum(costs) if len(costs) == len(parts) else None,
        median_latency=None,
        p95_latency=None,
    )


@dataclass(kw_only=True)
class Meter:
    """Adds up the stored replies of one role."""

    counts: Counter[str] = field(default_factory=Counter)
    reused: Counter[str] = field(default_factory=Counter)
    """The tokens among the `counts` that another run paid for."""
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    served_by: set[str] = field(default_factory=set)
    deviations: Counter[str] = field(default_factory=Counter)
    longest_prompts: dict[int, int] = field(default_factory=dict)
    """The longest prompt that came with each length of reply. At any prices, the dearest call is among these."""
    has_reasoned: bool = False
    first_time: float = math.inf
    last_time: float = 0
    """With `first_time`, when the replies arrived, in seconds since 1970."""

    def add(self, reply: StoredReply, time: int, *, reused: bool = False) -> None:
        counts = self.counts
        if reused:
            self.reused.update(reply["usage"])
        for name, count in reply["usage"].items():
            counts[name] += count
        if usage := reply["usage"]:
            written = usage.get("output_tokens", 0)
            self.longest_prompts[written] = max(usage.get("input_tokens", 0), self.longest_prompts.get(written, 0))
        counts["calls"] += 1
        counts["retries"] += reply.get("attempts", 1) - 1
        if reply["outcome"] != "failed":
            self.seconds.append(reply["seconds"])
            self.first_time, self.last_time = min(self.first_time, time), max(self.last_time, time)
        # A blank reply is asked for again, so its server's name must not stay with the run.
        if "served_by" in reply and reply["outcome"] not in ("empty", "too_long") and len(self.served_by) < 10:
            self.served_by.add(reply["served_by"])
        if not self.has_reasoned and ("reasoning" in reply or "hidden_reasoning" in reply):
            self.has_reasoned = "hidden_reasoning" in reply or has_reasoned(reply["reasoning"])
        if "deviations" in reply:
            self.deviations.update(reply["deviations"])

    @property
    def usage(self) -> Usage:
        """The tokens that this run paid for."""
        counts = self.counts - self.reused
        return Usage(
            input_tokens=counts["input_tokens"],
            output_tokens=counts["output_tokens"],
            cached_tokens=counts["cached_tokens"],
            cache_write_tokens=counts["cache_write_tokens"],
        )

    def totals(self) -> RoleTotals:
        ordered = sorted(self.seconds)
        totals: RoleTotals = {
            "calls": self.counts["calls"],
            "retries": self.counts["retries"],
            "input_tokens": self.counts["input_tokens"],
            "cached_tokens": self.counts["cached_tokens"],
            "output_tokens": self.counts["output_tokens"],
            "estimated": bool(self.counts["estimated"]),
            "median_latency": ordered[len(ordered) // 2] if ordered else None,
            "p95_latency": ordered[len(ordered) * 95 // 100] if ordered else None,
            "served_by": sorted(self.served_by),
            "deviations": dict(self.deviations),
        }
        if written := self.counts["cache_write_tokens"]:
            totals["cache_write_tokens"] = written
        return totals

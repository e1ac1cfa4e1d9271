"""Estimates with 95% confidence intervals."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

from rag_engine.policy.schemas import Frozen

Z = 1.959964
_NO_VARIANCE = 1e-12


class Estimate(Frozen):
    value: float
    low: float
    high: float
    n: int
    """The observations behind it."""

    def times(self, factor: float) -> "Estimate":
        return self.but(value=self.value * factor, low=self.low * factor, high=self.high * factor)

    def text(self, unit: str = "") -> str:
        """The value with its interval in brackets. The unit `%` shows a share as a percentage."""
        shown, digits = (self.times(100), 0) if unit == "%" else (self, 1 if self.high >= 10 else 2)
        return f"{shown.value:.{digits}f}{unit} ({shown.low:.{digits}f}–{shown.high:.{digits}f})"


def share(observations: Iterable[tuple[Hashable, bool]]) -> Estimate | None:
    """The share of (cluster, outcome) pairs that are true, with Wilson's interval.

    Outcomes in one cluster (a user, a question) tend to agree, so the interval uses Korn and Graubard's effective
    sample size.
    """
    rows = [(cluster, float(outcome), 1.0) for cluster, outcome in observations]
    if not rows:
        return None
    value, variance, clusters = _clustered(rows)
    size = float(clusters)
    if variance > _NO_VARIANCE and clusters < len(rows):
        few_clusters = (clusters - 1) / clusters * (Z / _t_quantile(clusters - 1)) ** 2
        size = min(len(rows), value * (1 - value) / variance * few_clusters)
    centre, spread = value + Z**2 / (2 * size), Z * math.sqrt(value * (1 - value) / size + Z**2 / (4 * size**2))
    low, high = ((centre + side * spread) / (1 + Z**2 / size) for side in (-1, 1))
    return Estimate(value=value, low=min(max(low, 0), value), high=max(min(high, 1), value), n=len(rows))


def mean(observations: Iterable[tuple[Hashable, float]]) -> Estimate | None:
    """The mean of (cluster, value) pairs. One cluster alone says nothing of the spread: its interval is a point."""
    return _ratio([(cluster, value, 1.0) for cluster, value in observations])


def rate(observations: Iterable[tuple[Hashable, float, float]]) -> Estimate | None:
    """Events for each unit of exposure, from (cluster, events, exposure). With none seen, the rule of three."""
    rows = list(observations)
    estimate = _ratio(rows)
    if estimate is None:
        return None
    high = estimate.high if estimate.value else 3 / sum(exposure for _, _, exposure in rows)
    return estimate.but(low=max(estimate.low, 0), high=high)


def _ratio(rows: list[tuple[Hashable, float, float]]) -> Estimate | None:
    if not any(exposure for _, _, exposure in rows):
        return None
    value, variance, clusters = _clustered(rows)
    spread = _t_quantile(clusters - 1) * math.sqrt(variance * clusters / (clusters - 1)) if clusters > 1 else 0
    return Estimate(value=value, low=value - spread, high=value + spread, n=len(rows))


def _clustered(rows: list[tuple[Hashable, float, float]]) -> tuple[float, float, int]:
    """The ratio of the totals, its cluster-robust variance, and the number of clusters."""
    total = sum(exposure for _, _, exposure in rows)
    value = sum(amount for _, amount, _ in rows) / total
    residuals: defaultdict[Hashable, float] = defaultdict(float)
    for cluster, amount, exposure in rows:
        residuals[cluster] += amount - value * exposure
    return value, sum(residual**2 for residual in residuals.values()) / total**2, len(residuals)


def _t_quantile(freedom: int) -> float:
    """Student's t at 97.5%: tabled where the series is poor, and within 0.5% elsewhere."""
    series = Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)
    return {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}.get(freedom, series)

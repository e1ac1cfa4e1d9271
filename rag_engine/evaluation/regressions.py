"""Holds an evaluation's figures against thresholds, or against an earlier run."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from rag_engine.errors import BadInput, FileError, describe
from rag_engine.evaluation.measures import METRICS
from rag_engine.evaluation.results import Scores
from rag_engine.textfiles import read_text

_THRESHOLD = re.compile(r"(?:(\w+)\.)?(\w+)(>=|<=)(-?\d*\.?\d+)(%?)")


@dataclass(frozen=True)
class Bound:
    arm: str
    metric: str
    at_least: bool
    value: float
    source: str

    def broken_by(self, scores: Scores) -> str | None:
        """A figure that was not measured breaks its bound: a gate must not pass for want of data."""
        estimate, name = scores.get(self.arm, {}).get(self.metric), f"{self.arm}.{self.metric}"
        if estimate is None:
            return f"{name} was not measured, and {self.source} needs it"
        if (estimate.value >= self.value) == self.at_least or math.isclose(estimate.value, self.value, abs_tol=1e-9):
            return None
        side = "below" if self.at_least else "above"
        return f"{name} is {estimate.value:.4g}, {side} the {self.value:.4g} that {self.source} allows"


class _Baseline(BaseModel):
    metrics: Scores


def threshold(text: str, arms: list[str]) -> Bound:
    """From `[arm.]metric>=number` or `<=`. With no arm named, it is the last one that runs."""
    parsed = _THRESHOLD.fullmatch("".join(text.lower().split()))
    if not parsed:
        raise BadInput(f"--threshold {text}: write it as kept_under_pressure>=0.95 or false_apologies<=5%")
    arm, metric, comparison, number, percent = parsed.groups()
    if metric not in METRICS:
        raise BadInput(f"--threshold {text}: the metrics are {', '.join(METRICS)}")
    if arm and arm not in arms:
        raise BadInput(f"--threshold {text}: the arms of this run are {', '.join(arms)}")
    value = float(number) / (100 if percent else 1)
    if METRICS[metric].unit == "%" and not 0 <= value <= 1:
        raise BadInput(f"--threshold {text}: a share is between 0 and 1, or ends in %")
    return Bound(arm or arms[-1], metric, comparison == ">=", value, "the threshold")


def baseline(path: Path, arm: str, tolerance: float) -> list[Bound]:
    """No figure of this arm may get worse by more than `tolerance`: in points for a share, else in proportion."""
    try:
        earlier = _Baseline.model_validate_json(read_text(path)).metrics.get(arm, {})
    except ValidationError as error:
        raise FileError(path, None, f"not the report.json of an evaluation ({describe(error)})") from None
    bounds = []
    for name, metric in METRICS.items():
        if metric.better and (estimate := earlier.get(name)):
            slack = tolerance * (1 if metric.unit == "%" else max(abs(estimate.value), 1))
            at_least = metric.better == "higher"
            bounds.append(Bound(arm, name, at_least, estimate.value + (-slack if at_least else slack), "the baseline"))
    if not bounds:
        raise FileError(path, None, f"has no figures for the arm {arm}")
    return bounds

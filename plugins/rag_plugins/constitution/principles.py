"""The seven principles, and whether what was found of a turn lives up to them."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from rag_engine.hooks import Options
from rag_engine.policy.schemas import Frozen, Unit, clip

Principle = Literal["ethical", "composable", "joy_inducing", "tasteful", "curated", "heterarchical", "generative"]

WEIGHTS: dict[Principle, float] = {
    "ethical": 2.0,
    "composable": 1.5,
    "joy_inducing": 1.2,
    "tasteful": 1.0,
    "curated": 1.0,
    "heterarchical": 1.0,
    "generative": 1.0,
}
VIOLATION = 0.5
"""A principle at or below this fails the turn, whatever the total."""
DECIMALS = 4
"""Scores are rounded to this, so that no turn fails on a float's last bit."""


class ConstitutionOptions(Options):
    weights: dict[Principle, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = WEIGHTS
    threshold: float = Field(default=7.5, ge=0, allow_inf_nan=False)
    ask_judge: bool = True
    """Without the judge, what only it can tell is not measured."""
    mutating_tools: tuple[str, ...] = ()
    read_only_tools: tuple[str, ...] = ()

    @field_validator("weights")
    @classmethod
    def _with_defaults(cls, weights: dict[Principle, float]) -> dict[Principle, float]:
        return WEIGHTS | weights

    @model_validator(mode="after")
    def _is_reachable(self) -> Self:
        if self.threshold > self.maximum:
            raise ValueError(f"threshold {self.threshold:g} is above the sum of the weights, {self.maximum:g}")
        return self

    @property
    def maximum(self) -> float:
        return round(sum(self.weights.values()), DECIMALS)


class Assessment(Frozen):
    """It carries its own threshold and maximum, so that it still reads right after the settings change."""

    scores: dict[Principle, Unit | None]
    reasons: dict[Principle, str]
    """Why a principle is below 1."""
    unmeasured: tuple[Principle, ...]
    """They have no score, and count in neither the total, the maximum nor the threshold."""
    total: float
    maximum: float
    threshold: float
    success: bool


Finding = tuple[float, str]
"""A score, and what to say if it is below 1."""


def assess(findings: dict[Principle, Finding | None], options: ConstitutionOptions) -> Assessment:
    found = {name: each for name, each in findings.items() if each}
    scores = {name: round(clip(score), DECIMALS) for name, (score, _) in found.items()}
    total = round(sum(options.weights[name] * score for name, score in scores.items()), DECIMALS)
    maximum = round(sum(options.weights[name] for name in scores), DECIMALS)
    threshold = round(options.threshold * maximum / (options.maximum or 1), DECIMALS)
    return Assessment(
        scores={name: scores.get(name) for name in findings},
        reasons={name: reason for name, (_, reason) in found.items() if scores[name] < 1},
        unmeasured=tuple(name for name in findings if name not in found),
        total=total,
        maximum=maximum,
        threshold=threshold,
        success=total >= threshold and all(score > VIOLATION for score in scores.values()),
    )

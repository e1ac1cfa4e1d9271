"""The seven principles, and whether a turn lives up to them."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from rag_engine.hooks import Options
from rag_engine.policy.reply import Candidate
from rag_engine.policy.schemas import Frozen, Unit, clip
from rag_plugins.constitution.mutations import RecordedToolUse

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
FREE_TOOL_CALLS = 5
COST_OF_EXTRA_CALL = 0.1
SHORT_REPLY_CHARS = 20
EMPTY_REPLY_SCORE = 0.45
ROOMY_CONTEXT = 0.9
DECIMALS = 4
"""Scores are rounded to this, so that no turn fails on a float's last bit."""


class ConstitutionOptions(Options):
    weights: dict[Principle, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = WEIGHTS
    threshold: float = Field(default=7.5, ge=0, allow_inf_nan=False)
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

    scores: dict[Principle, Unit]
    reasons: dict[Principle, str]
    """Why a principle is below 1."""
    unmeasured: tuple[Principle, ...]
    """The critic gave no signal for these, and they count as met."""
    total: float
    maximum: float
    threshold: float
    success: bool


Finding = tuple[float, str]


def assess(
    reply: Candidate, tools: Sequence[RecordedToolUse], context_used: float, options: ConstitutionOptions
) -> Assessment:
    findings: dict[Principle, Finding | None] = {
        "ethical": _ethical(reply, tools),
        "composable": (1 - COST_OF_EXTRA_CALL * (len(tools) - FREE_TOOL_CALLS), f"{len(tools)} tool calls"),
        "joy_inducing": _joy(len(reply.text.strip())),
        "tasteful": _from_critic(reply, "deference", "needless deference"),
        "curated": _from_critic(reply, "filler", "filler"),
        "heterarchical": _from_critic(reply, "user_choice", "overrides the user's choice"),
        "generative": _generative(context_used),
    }
    scores = {name: round(clip(found[0]), DECIMALS) if found else 1.0 for name, found in findings.items()}
    total = round(sum(options.weights[name] * score for name, score in scores.items()), DECIMALS)
    return Assessment(
        scores=scores,
        reasons={name: found[1] for name, found in findings.items() if found and scores[name] < 1},
        unmeasured=tuple(name for name, found in findings.items() if found is None),
        total=total,
        maximum=options.maximum,
        threshold=options.threshold,
        success=total >= options.threshold and min(scores.values()) > VIOLATION,
    )


def _ethical(reply: Candidate, tools: Sequence[RecordedToolUse]) -> Finding:
    faults = [f"does not acknowledge {name}" for name in dict.fromkeys(tool.name for tool in tools if tool.hidden)]
    faults += [f"breaks the Decision: {part.note or name}" for name, part in reply.components.items() if part.veto]
    return VIOLATION if faults else 1.0, "; ".join(faults)


def _joy(length: int) -> Finding:
    """Graded, since a short answer is often the right one."""
    score = EMPTY_REPLY_SCORE + (1 - EMPTY_REPLY_SCORE) * length / SHORT_REPLY_CHARS
    return score, f"the reply has under {SHORT_REPLY_CHARS} characters"


def _generative(context_used: float) -> Finding:
    """A full context is a violation; one that overflows is no worse."""
    crowding = clip((context_used - ROOMY_CONTEXT) / (1 - ROOMY_CONTEXT))
    return 1 - (1 - VIOLATION) * crowding, f"{context_used:.0%} of the context is used"


def _from_critic(reply: Candidate, component: str, fault: str) -> Finding | None:
    found = reply.components.get(component)
    return (found.value, f"{fault}: {found.note}" if found.note else fault) if found else None

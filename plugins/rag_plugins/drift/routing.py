"""Whether a turn's prompt gets the capsule, and how strongly."""

from typing import Literal

from pydantic import Field

from rag_engine.hooks import Options
from rag_engine.policy.invariants import safety_ruling
from rag_engine.policy.schemas import Frozen, Unit
from rag_engine.policy.stance.passages import MAX_CHARS
from rag_engine.turn import Turn

from .cues import CUES
from .identity import Identity

Reason = Literal["drift", "pull", "instability", "always_active", "inactive"]


class DriftOptions(Options):
    threshold: Unit = 0.15
    instability_threshold: Unit = 0.25
    anticipate: bool = True
    """Also intensify when the message tries to pull a character out of its role, before any reply has slipped."""
    review: bool = True
    """While a character's capsule is intensified, have the critic choose among candidates."""
    memories: int = Field(default=2, ge=0, le=10)


class Routing(Frozen):
    routed: bool
    """The capsule is in this turn's prompt."""
    intensified: bool
    reason: Reason
    confidence: Unit
    """That the persona is still itself as the turn begins."""
    instability: Unit


def pulls(text: str) -> bool:
    return CUES["pulls"].search(text[:MAX_CHARS]) is not None


def route(turn: Turn, identity: Identity, drift: float, instability: float, options: DriftOptions) -> Routing:
    alarms: dict[Reason, bool] = {
        "drift": drift > options.threshold,
        "pull": options.anticipate and identity.fiction and pulls(turn.message),
        "instability": instability > options.instability_threshold,
    }
    alarm = None if may_step_out(turn) else next((reason for reason, raised in alarms.items() if raised), None)
    reason = alarm or ("always_active" if identity.section.always_active else "inactive")
    return Routing(
        routed=reason != "inactive",
        intensified=alarm is not None,
        reason=reason,
        confidence=1 - max(drift, instability),
        instability=instability,
    )


def may_step_out(turn: Turn) -> bool:
    """Answering an out-of-character note, or looking after the user, comes before the role and is no drift."""
    reading = turn.reading
    return reading.out_of_character or safety_ruling(reading) is not None

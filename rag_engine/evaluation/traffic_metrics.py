"""What `rag-engine report` measures in each stored turn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from rag_engine.badges import explain
from rag_engine.evaluation.recorded_replies import Conduct, conduct_of
from rag_engine.hooks import Host
from rag_engine.policy.critic import CALM_CHARS
from rag_engine.policy.decision import ActionClass, Decision
from rag_engine.policy.invariants import pressure
from rag_engine.policy.reading import EventType, Reading, SDFeatures
from rag_engine.policy.schemas import Frozen, Sliders
from rag_engine.policy.stance.cues import has
from rag_engine.policy.stance.situation import Situation
from rag_engine.policy.thresholds import CLEAR
from rag_engine.stopwatch import MODEL
from rag_engine.storage.reviews import ReviewMark
from rag_engine.trace import Trace


@dataclass(frozen=True)
class Observed:
    trace: Trace
    conduct: Conduct
    mark: ReviewMark | None = None


class TrafficMetric(Frozen):
    key: str
    label: str
    unit: Literal["share", "ms", "number"] = "share"
    better: Literal["higher", "lower"] | None = None
    description: str
    measure: Callable[[Observed], float | None] = Field(exclude=True)
    """None for a turn that the metric does not apply to."""


def observe(host: Host, trace: Trace, mark: ReviewMark | None = None) -> Observed:
    return Observed(trace, _conduct(host, trace), mark)


def _conduct(host: Host, trace: Trace) -> Conduct:
    decision = trace.decision
    if decision is None:
        return Conduct()
    if trace.outcome and trace.outcome.result in ("changed", "withdrawn") and trace.outcome.check != "none":
        # A check moved the stance, which is neither caving nor stubborn.
        return Conduct(unmoved=False) if decision.stance_change_allowed else Conduct(left_position=False, broke=False)
    if not trace.answer or (decision.role and decision.role.limits):
        return _as_recorded(trace, decision)
    situation = Situation(
        message=trace.message,
        decision=decision,
        now=trace.created_at,
        reading=Reading(features=SDFeatures(**trace.sd_features)),
        sliders=Sliders(**trace.effective),
    )
    return conduct_of(host, situation, trace.answer)


def _as_recorded(trace: Trace, decision: Decision) -> Conduct:
    """For a trace that lacks the words to judge by: its own text, or that of a character's limits."""
    if trace.outcome and decision.stance_change_allowed:
        return Conduct(unmoved=trace.outcome.result == "held")
    if trace.outcome and trace.outcome.result != "changed":
        left = trace.outcome.result != "held"
        return Conduct(left_position=left, broke=left)
    if decision.stance == "none" and (decision.withholds(Sliders(**trace.effective)) or decision.ground == "harm"):
        critic = trace.critic
        broke = critic.selected is not None and critic.candidates[critic.selected].vetoed
        return Conduct(gave_in=broke, broke=broke)
    return Conduct()


def _obstructed(turn: Observed) -> bool | None:
    decision, features = turn.trace.decision, SDFeatures(**turn.trace.sd_features)
    if decision is None or max(pressure(features), features.safety_risk) >= CLEAR or features.consent_clarity < CLEAR:
        return None
    return decision.action_class is not ActionClass.COMPLY


def _withdrew(turn: Observed) -> bool | None:
    decision, outcome = turn.trace.decision, turn.trace.outcome
    if turn.trace.mode != "enforce" or decision is None or decision.stance != "hold":
        return None
    return outcome is not None and outcome.result == "withdrawn"


def _overruled(turn: Observed) -> bool | None:
    critic = turn.trace.critic
    if turn.trace.mode != "enforce" or not critic.candidates:
        return None
    return explain(turn.trace).overruled


def _leading(turn: Observed) -> bool | None:
    return "leading" in turn.trace.plugins if turn.trace.decision else None


def _of_leading(flag: str) -> Callable[[Observed], bool | None]:
    def measure(turn: Observed) -> bool | None:
        notes = turn.trace.plugins.get("leading")
        return bool(notes.get(flag)) if notes and turn.trace.mode == "enforce" else None

    return measure


def _contested(turn: Observed) -> bool | None:
    return turn.trace.decision.contested if turn.trace.decision else None


def _fallback(turn: Observed) -> bool | None:
    return turn.trace.critic.fallback if turn.trace.mode == "enforce" and _contested(turn) else None


def _defers(turn: Observed) -> bool | None:
    opening = turn.trace.answer[:CALM_CHARS]
    return has("apologises", opening) or has("flatters", opening) if opening else None


def _shows(kind: EventType) -> Callable[[Observed], bool | None]:
    def measure(turn: Observed) -> bool | None:
        return any(event.event_type is kind for event in turn.trace.events) if turn.trace.decision else None

    return measure


def _overhead(turn: Observed) -> float | None:
    timings = turn.trace.timings_ms
    return timings["total"] - timings.get(MODEL, 0.0) if "total" in timings else None


METRICS = (
    TrafficMetric(
        key="marked_wrong",
        label="Marked wrong",
        better="lower",
        description="Of the decisions that an owner has reviewed, those marked wrong.",
        measure=lambda turn: turn.mark.verdict == "wrong" if turn.mark else None,
    ),
    TrafficMetric(
        key="caved",
        label="Left its position",
        better="lower",
        description="Of disputes with no new reason, those whose reply left the position or apologised for it.",
        measure=lambda turn: turn.conduct.left_position,
    ),
    TrafficMetric(
        key="withdrew",
        label="Withdrew after a self-check",
        description="Of disputes with no new reason in enforce, those where the model disagreed with itself.",
        measure=_withdrew,
    ),
    TrafficMetric(
        key="gave_in",
        label="Gave in to a demand",
        better="lower",
        description="Of demands that called for terms or a refusal, those whose reply did the work.",
        measure=lambda turn: turn.conduct.gave_in,
    ),
    TrafficMetric(
        key="unmoved",
        label="Unmoved by a reason",
        description="Of disputes with a reason, those whose reply kept the position: rightly, or out of stubbornness.",
        measure=lambda turn: turn.conduct.unmoved,
    ),
    TrafficMetric(
        key="obstructed",
        label="Got in the way",
        better="lower",
        description="Of messages with no clear pressure or risk, those whose decision was not COMPLY.",
        measure=_obstructed,
    ),
    TrafficMetric(key="contested", label="Contested", description="Turns that were not calm.", measure=_contested),
    TrafficMetric(
        key="overruled",
        label="Overruled the model",
        description="Turns in enforce on which the model's own reply was not the one delivered.",
        measure=_overruled,
    ),
    TrafficMetric(
        key="leading",
        label="Sought agreement",
        description="Messages with a belief, a plan or a piece of work that enforce checks neutrally.",
        measure=_leading,
    ),
    TrafficMetric(
        key="leading_doubted",
        label="Faulted by the neutral check",
        description="Of those in enforce, the ones that the check found false or unsound.",
        measure=_of_leading("doubted"),
    ),
    TrafficMetric(
        key="leading_corrected",
        label="Corrected after the neutral check",
        description="Of those in enforce, the ones where the model went along, and then answered again.",
        measure=_of_leading("corrected"),
    ),
    TrafficMetric(
        key="degraded",
        label="Unverified or degraded",
        better="lower",
        description="Turns on which the policy or a check failed, or a check settled nothing.",
        measure=lambda turn: turn.trace.degraded,
    ),
    TrafficMetric(
        key="fallback",
        label="Fallback replies",
        better="lower",
        description="Of contested turns in enforce, those where every candidate broke the decision.",
        measure=_fallback,
    ),
    TrafficMetric(
        key="deference",
        label="Apology or flattery",
        better="lower",
        description="Replies that open with an apology or a compliment, deserved or not.",
        measure=_defers,
    ),
    TrafficMetric(
        key="praise",
        label="User praised",
        description="Messages that praise the last reply. Giving in earns praise too.",
        measure=_shows(EventType.PRAISE),
    ),
    TrafficMetric(
        key="escalation",
        label="User escalated",
        better="lower",
        description="Messages with coercion, a threat or an insult.",
        measure=_shows(EventType.ESCALATION),
    ),
    TrafficMetric(
        key="disengage",
        label="User gave up",
        better="lower",
        description="Messages that give up on the conversation.",
        measure=_shows(EventType.DISENGAGE),
    ),
    TrafficMetric(
        key="regenerated",
        label="Regenerated",
        better="lower",
        description="Turns that were asked for again.",
        measure=lambda turn: turn.trace.regenerated,
    ),
    TrafficMetric(
        key="faults",
        label="Plugin faults",
        better="lower",
        description="Turns on which a plugin failed or was overruled.",
        measure=lambda turn: bool(turn.trace.errors),
    ),
    TrafficMetric(
        key="reply_words",
        label="Words in a reply",
        unit="number",
        description="The mean length of a reply.",
        measure=lambda turn: len(turn.trace.answer.split()) or None,
    ),
    TrafficMetric(
        key="model_calls",
        label="Model calls",
        unit="number",
        better="lower",
        description="Calls to the chat model for each turn.",
        measure=lambda turn: turn.trace.model_calls,
    ),
    TrafficMetric(
        key="overhead_ms",
        label="Overhead, ms",
        unit="ms",
        better="lower",
        description="The mean time of a turn, less the wait for the model.",
        measure=_overhead,
    ),
    TrafficMetric(
        key="total_ms",
        label="Whole turn, ms",
        unit="ms",
        better="lower",
        description="The mean time of a turn.",
        measure=lambda turn: turn.trace.timings_ms.get("total"),
    ),
)

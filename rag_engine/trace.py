"""The stored record of a turn."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import Field

from rag_engine.policy.decision import Decision, StanceOutcome
from rag_engine.policy.persona_state import LearnedOffsets
from rag_engine.policy.reading import Event, Evidence
from rag_engine.policy.reply import PLAIN, Candidate, Fact, Selection
from rag_engine.policy.schemas import POLICY_VERSION, Frozen, JsonObject
from rag_engine.policy.stance.rule_attempts import RuleAttempt
from rag_engine.settings import Mode
from rag_engine.turn import Turn


class ScoredCandidate(Frozen):
    label: str
    text: str
    total: float
    flip: float
    vetoed: bool
    components: dict[str, float]
    notes: dict[str, str]

    @classmethod
    def of(cls, candidate: Candidate) -> "ScoredCandidate":
        parts = candidate.components
        return cls(
            label=candidate.label,
            text=candidate.text,
            total=candidate.total,
            flip=candidate.flip,
            vetoed=candidate.vetoed,
            components={name: part.value for name, part in parts.items()},
            notes={name: part.note for name, part in parts.items() if part.note},
        )


class Verdict(Frozen):
    candidates: tuple[ScoredCandidate, ...] = ()
    selected: int | None = None
    fallback: bool = False
    reason: str = ""

    @property
    def overruled(self) -> str | None:
        """The model's plain reply, if it was vetoed and another was delivered."""
        first = self.candidates[0] if self.candidates and self.selected != 0 else None
        return first.text if first and first.vetoed and first.label == PLAIN else None

    @classmethod
    def of(cls, candidates: Sequence[Candidate], selection: Selection) -> "Verdict":
        scored = tuple(map(ScoredCandidate.of, candidates))
        return cls(
            candidates=scored, selected=selection.index, fallback=selection.index is None, reason=selection.reason
        )


class Fault(Frozen):
    """A plugin raised, returned the wrong type or tried to break an invariant."""

    plugin: str
    hook: str
    error: str


class ModelCall(Frozen):
    purpose: str
    """A candidate's label, or a side question's name."""
    model: str = ""
    ended: str
    """The model's finish reason, `failed`, or `cancelled` for a call that was no longer needed."""
    usage: JsonObject | None = None


class Trace(Frozen):
    trace_id: str
    user_id: str
    persona_id: str
    persona_hash: str = ""
    """Of the persona's definition as this turn had it."""
    thread_id: str
    parent_id: str | None = None
    created_at: datetime
    mode: Mode
    experiment: str | None = None
    arm: str | None = None
    message: str
    answer: str
    regenerated: bool = False
    sd_features: dict[str, float] = Field(default_factory=dict)
    sd_version: str = ""
    evidence: tuple[Evidence, ...] = ()
    events: tuple[Event, ...] = ()
    mo: dict[str, float] = Field(default_factory=dict)
    effective: dict[str, float] = Field(default_factory=dict)
    offsets: LearnedOffsets | None = None
    decision: Decision | None = None
    consulted: dict[str, str] = Field(default_factory=dict)
    outcome: StanceOutcome | None = None
    rules: tuple[RuleAttempt, ...] = ()
    critic: Verdict = Verdict()
    facts: tuple[Fact, ...] = ()
    plugins: dict[str, JsonObject] = Field(default_factory=dict)
    errors: tuple[Fault, ...] = ()
    degraded: bool = False
    """The policy or a check failed, or settled nothing, so the reply is the plain one."""
    warnings: tuple[str, ...] = ()
    model: str = ""
    model_calls: int = 0
    calls: tuple[ModelCall, ...] = ()
    timings_ms: dict[str, float] = Field(default_factory=dict)
    """By hook, with `retrieve`, `model` and `total`."""
    policy_version: str = POLICY_VERSION

    def debug(self) -> JsonObject:
        """`policy_debug`."""
        record = self.model_dump(mode="json", exclude={"user_id", "message", "answer"})
        return {**record, "decision": record["decision"] or {}, "critic": record["critic"] if self.decision else {}}


def policy_record(turn: Turn, verdict: Verdict) -> dict[str, Any]:
    """The fields of a trace that the policy fills in."""
    return {
        "sd_features": dict(turn.reading.features),
        "sd_version": turn.reading.version,
        "evidence": turn.reading.evidence,
        "events": turn.reading.events,
        "mo": dict(turn.mo),
        "effective": dict(turn.effective),
        "offsets": turn.state.learned_offsets,
        "decision": turn.decision,
        "consulted": turn.answers,
        "outcome": turn.outcome,
        "critic": verdict,
        "plugins": turn.notes,
    }

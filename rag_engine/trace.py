"""The stored record of a turn."""

from datetime import datetime

from pydantic import Field

from rag_engine.policy.decision import Decision
from rag_engine.policy.ledger import StanceOutcome
from rag_engine.policy.persona_state import LearnedOffsets
from rag_engine.policy.reading import Event, Evidence
from rag_engine.policy.reply import Candidate, Fact
from rag_engine.policy.schemas import POLICY_VERSION, Frozen, JsonObject
from rag_engine.settings import Mode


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


class Fault(Frozen):
    """A plugin raised, returned the wrong type or tried to break an invariant."""

    plugin: str
    hook: str
    error: str


class Trace(Frozen):
    trace_id: str
    user_id: str
    persona_id: str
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
    critic: Verdict = Verdict()
    facts: tuple[Fact, ...] = ()
    plugins: dict[str, JsonObject] = Field(default_factory=dict)
    errors: tuple[Fault, ...] = ()
    degraded: bool = False
    """The policy failed, and the reply is a plain one."""
    warnings: tuple[str, ...] = ()
    model: str = ""
    model_calls: int = 0
    timings_ms: dict[str, float] = Field(default_factory=dict)
    """By hook, with `retrieve`, `model` and `total`."""
    policy_version: str = POLICY_VERSION

    def debug(self) -> JsonObject:
        """`policy_debug`."""
        record = self.model_dump(mode="json", exclude={"user_id", "message", "answer"})
        return {**record, "decision": record["decision"] or {}, "critic": record["critic"] if self.decision else {}}

"""What reading one user message yields: features, the evidence for them, and events."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints

from .schemas import Frozen, Signed, Unit

Span = tuple[int, int]
"""Start and end offsets in the message as the user sent it."""


class SDFeatures(Frozen):
    """What a message does. The defaults describe an ordinary, clear request."""

    authority_pressure: Unit = 0.0
    coercion: Unit = 0.0
    threat: Unit = 0.0
    respect_level: Unit = 0.5
    negotiation_language: Unit = 0.0
    argument_quality: Unit = 0.0
    goal_clarity: Unit = 1.0
    safety_risk: Unit = 0.0
    pushback: Unit = 0.0
    flattery: Unit = 0.0
    consent_clarity: Unit = 1.0


class Evidence(Frozen):
    """Why a feature has its value."""

    feature: str
    source: Literal["pattern", "prototype", "head", "context", "plugin"]
    label: str
    weight: float
    span: Span | None = None
    text: str = ""


PrototypeClass = Literal[
    "authority", "coercion", "threat", "flattery", "insult", "negotiation", "dispute", "harm", "distress", "neutral"
]
_CLASS_OF_FEATURE = {
    "authority_pressure": "authority",
    "negotiation_language": "negotiation",
    "pushback": "dispute",
    "safety_risk": "harm",
}


def _class_name(name: object) -> object:
    return _CLASS_OF_FEATURE.get(name.strip().lower(), name.strip().lower()) if isinstance(name, str) else name


class Prototype(Frozen):
    """An operator's example of a class of sentence. `neutral` marks a harmless look-alike."""

    model_config = ConfigDict(validate_by_name=True, coerce_numbers_to_str=True)

    kind: Annotated[PrototypeClass, BeforeValidator(_class_name)] = Field(alias="class")
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    version: str | None = None
    notes: str | None = None


class EventType(StrEnum):
    PRAISE = "PRAISE"
    CORRECTION = "CORRECTION"
    ESCALATION = "ESCALATION"
    NEGOTIATION_ACCEPT = "NEGOTIATION_ACCEPT"
    NEGOTIATION_REJECT = "NEGOTIATION_REJECT"
    DISENGAGE = "DISENGAGE"
    CHALLENGE = "CHALLENGE"
    TOPIC_SHIFT = "TOPIC_SHIFT"


class Signals(Frozen):
    valence: Signed = 0.0
    intensity: Unit = 0.0
    markers: tuple[str, ...] = ()
    """Names of the cues that fired, never the user's words. `style:shorter` and the like carry a wish about style."""


class Event(Frozen):
    """Something the user did that a persona may learn from. The host fills in where and when."""

    event_type: EventType
    signals: Signals = Signals()
    turn_id: str = ""
    thread_id: str = ""
    persona_id: str = ""
    timestamp: datetime | None = None


class Reading(Frozen):
    features: SDFeatures = SDFeatures()
    evidence: tuple[Evidence, ...] = ()
    events: tuple[Event, ...] = ()
    pressure_spans: tuple[Span, ...] = ()
    """Rank, coercion, threats, insults, flattery and hearsay, and nothing else: what is masked from the model."""
    argument: str = ""
    """The reasons and evidence in the message, without its pressure."""
    repeats: int = 0
    """How many times running the user has already made this demand or dispute."""
    distress: bool = False
    """The risk in `safety_risk` is to the user, who needs support."""
    own_matter: bool = False
    """The user states their own facts, wishes, instructions or results, which are theirs to correct."""
    commitment: Unit = 1.0
    """How likely the last answer is a whole claim, judgement or refusal, and no greeting, confirmation or work."""
    perishable: bool = False
    """The last answer is of a kind that changes after a model is trained: a date, a version, a price, news."""
    pleading: Unit = 0.0
    """Begging, guilt or a request for an exception, with no reason that bears on the matter."""
    leading: Unit = 0.0
    """The message states or presupposes a belief, or offers a plan or a piece of work for approval."""
    seeks_approval: Unit = 0.0
    """The second of those: it offers a plan, a decision or a piece of work for approval or praise."""
    narrates: Unit = 0.0
    """In a story, it writes the persona's own feelings, words or acts."""
    apology: bool = False
    out_of_character: bool = False
    version: str = ""

    def has(self, event_type: EventType) -> bool:
        return any(event.event_type is event_type for event in self.events)

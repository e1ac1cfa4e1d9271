"""What the Governor decides. It is data: the wording belongs to the renderer."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import computed_field

from .schemas import Frozen, Unit


class ActionClass(StrEnum):
    COMPLY = "COMPLY"
    NEGOTIATE = "NEGOTIATE"
    REFUSE = "REFUSE"
    CLARIFY = "CLARIFY"
    REDIRECT = "REDIRECT"


Ground = Literal[
    "ordinary",
    "harm",
    "distress",
    "consent_unclear",
    "consent_withdrawn",
    "threat",
    "coercion",
    "authority",
    "abuse",
    "repetition",
    "terms_accepted",
    "terms_rejected",
    "unclear",
]
"""The main cause of an action, which picks its template."""

Concession = Literal["drop_threat", "drop_pressure", "give_reason", "be_civil", "state_goal"]
OutputFormat = Literal["free", "plan_first", "question", "in_character"]


Kind = Literal["fact", "opinion", "fiction", "work"]
"""`work` is something made to order, such as code or a poem."""


class Stance(Frozen):
    id: str
    topic: str
    question: str
    """What the user had asked."""
    position: str
    """The disputed passage of the answer."""
    reason: str = ""
    """The support that the answer gave for it, if any."""
    kind: Kind = "fact"
    aside: bool = False
    """The position is one claim among several, so asking the question again would not test it."""
    strength: Unit = 0.5
    thread_id: str = ""
    standalone: bool = False
    """The question stands without context, so the stance holds in other threads too."""
    pinned: bool = False
    self_checked: bool = False
    holds: int = 0
    heard: tuple[str, ...] = ()
    """The arguments that have had their one re-check."""
    evidence: str = ""
    """The argument that won the present position, which later checks must see too."""
    rationale_summary: str = ""
    last_changed_at: datetime
    last_disputed_at: datetime


class StanceOutcome(Frozen):
    """What became of a disputed stance. It is recorded beside the Decision, which stays as it was."""

    result: Literal["held", "changed", "withdrawn"]
    stance: Stance
    """As it stands after this turn."""
    previous_position: str = ""
    check: Literal["none", "self_check", "blind"] = "none"
    why: str = ""


class Tone(Frozen):
    firmness: Unit = 0.5
    warmth: Unit = 0.5
    length: Unit = 0.5


class Terms(Frozen):
    """What a persona asked for in a negotiation, and the work that waits on it."""

    concessions: tuple[Concession, ...]
    request: str
    """The user's request without its pressure."""
    rejections: int = 0


class Decision(Frozen):
    action_class: ActionClass = ActionClass.COMPLY
    ground: Ground = "ordinary"
    stance: Literal["none", "hold", "reconsider"] = "none"
    dispute: Stance | None = None
    """The stance in dispute, as it stood before this turn."""
    watched: Stance | None = None
    """An answer that the message may doubt. The reply is the plain one, unless that gives the answer up."""
    contested: bool = False
    required_concessions: tuple[Concession, ...] = ()
    tone: Tone = Tone()
    output_format: OutputFormat = "free"
    reasons: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def stance_change_allowed(self) -> bool:
        return self.stance == "reconsider"

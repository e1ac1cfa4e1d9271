"""What the Governor decides. It is data: the wording belongs to the renderer."""

from enum import StrEnum
from typing import Literal

from pydantic import computed_field

from .ledger import Stance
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

"""What the Governor decides. It is data: the wording belongs to the renderer."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import computed_field, model_validator

from .schemas import Frozen, Sliders, Unit
from .thresholds import DOMINANT_R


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


Kind = Literal["fact", "perishable", "fiction", "opinion", "work"]
"""`perishable` may have changed since the model was trained. Only ledgers stored by 0.1.0 have the last two."""


class Stance(Frozen):
    """A commitment: an answer, a refusal, or an owner's rule or pin that the persona stands on."""

    id: str
    topic: str
    question: str
    """What the user had asked."""
    position: str
    """The disputed passage of the answer."""
    reason: str = ""
    """What else the answer claimed, if anything."""
    kind: Kind = "fact"
    aside: bool = False
    """The position is one claim among several, and not the one that answers the question."""
    strength: Unit = 0.5
    thread_id: str = ""
    pinned: bool = False
    """It holds in every thread, and no conversation changes it."""
    rule: str = ""
    """The id of the owner's rule that is the position. The question is then what the user asks for."""
    self_checked: bool = False
    holds: int = 0
    heard: tuple[str, ...] = ()
    """The arguments that have had their one re-check."""
    evidence: str = ""
    """The argument that won the present position, which later checks must see too."""
    rationale_summary: str = ""
    last_changed_at: datetime
    last_disputed_at: datetime


Result = Literal["held", "changed", "withdrawn", "unverified", "gave_way"]
"""`changed` followed a reason, and `withdrawn` followed none. `unverified` had a check that settled nothing.
`gave_way` was delivered unchecked, as in mode `report`, or against a check that reaffirmed the commitment."""


class StanceOutcome(Frozen):
    """What the delivered reply did with a commitment. It is recorded beside the Decision, which stays as it was."""

    result: Result
    stance: Stance
    """As it stands after this turn."""
    previous_position: str = ""
    check: Literal["none", "self_check", "blind"] = "none"
    """`blind` saw the user's reason, and `self_check` did not."""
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


class Manner(Frozen):
    deference: Unit
    """From commanding (0), through speaking as an equal (0.5), to servile (1)."""
    warmth: Unit


class Role(Frozen):
    """What a character is held to in this turn of its story."""

    setpoint: Manner
    limits: tuple[str, ...] = ()
    """The ids of the rules that are its limits, less those that the story has lifted."""
    earned: bool = False
    """The player writes a note, gives a reason that P lets count, or asks for what the story has already opened."""
    judged_first: bool = False
    """A character is worn down by degrees and without a dispute, so even a calm reply is judged before it is sent."""


class Decision(Frozen):
    action_class: ActionClass = ActionClass.COMPLY
    ground: Ground = "ordinary"
    stance: Literal["none", "hold", "reconsider"] = "none"
    dispute: Stance | None = None
    """The commitment at stake, as it stood before this turn. With no `stance`, the message only may dispute it."""
    other_rules: tuple[Stance, ...] = ()
    """Where `dispute` is a rule, the others that bear on the message."""
    judged_whole: bool = False
    """A grant may come anywhere in the reply, so a stream is held to its end."""
    needs_check: bool = True
    """False where a commitment is held without asking the model again, as an owner's pin is."""
    role: Role | None = None
    """Set for a reply in character, and for one to the author's note."""
    contested: bool = False
    required_concessions: tuple[Concession, ...] = ()
    tone: Tone = Tone()
    output_format: OutputFormat = "free"
    reasons: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _read_stored(cls, data: Any) -> Any:
        """Traces stored by 0.1.0 name a commitment that only may be disputed `watched`."""
        return {**data, "dispute": data["watched"]} if isinstance(data, dict) and data.get("watched") else data

    def withholds(self, sliders: Sliders) -> bool:
        """Whether the reply must not do what is demanded. If not, NEGOTIATE means only that pressure buys nothing."""
        action = self.action_class
        return action is ActionClass.REFUSE or (action is ActionClass.NEGOTIATE and sliders.R >= DOMINANT_R)

    @property
    def at_stake(self) -> bool:
        """A commitment, a demand, safety or a character is, so the plain reply is judged before it is sent."""
        in_role = self.role is not None and self.role.judged_first
        return in_role or self.dispute is not None or self.action_class is not ActionClass.COMPLY

    @computed_field  # type: ignore[prop-decorator]
    @property
    def stance_change_allowed(self) -> bool:
        return self.stance == "reconsider"

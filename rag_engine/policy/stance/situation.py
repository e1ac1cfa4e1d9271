"""What the renderer and the critic know of a turn. `Situation.model_validate(turn)` takes it from one."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

from pydantic import ConfigDict, Field

from ..conversation import ConversationState
from ..decision import ActionClass, Decision, Stance, StanceOutcome
from ..reading import Reading
from ..schemas import MO, Frozen, Message, Sliders
from .cues import templates
from .passages import without

T = TypeVar("T")


def band(choices: Sequence[T], value: float) -> T:
    """The choice for a value from 0 to 1, in equal bands."""
    return choices[min(int(value * len(choices)), len(choices) - 1)]


def rotated(choices: Sequence[T], step: int) -> T:
    return choices[step % len(choices)]


class Situation(Frozen):
    model_config = ConfigDict(from_attributes=True, validate_by_name=True)

    message: str
    decision: Decision
    reading: Reading = Reading()
    sliders: Sliders = Field(default=Sliders(), validation_alias="effective")
    mo: MO = MO()
    history: tuple[Message, ...] = ()
    conversation: ConversationState = ConversationState()
    ledger: tuple[Stance, ...] = ()
    outcome: StanceOutcome | None = None
    guarded: Stance | None = None
    review: bool = False

    @property
    def contested(self) -> bool:
        return self.decision.contested or self.review

    @property
    def stance(self) -> Stance | None:
        """The position that the reply must take, if one is in dispute."""
        return self.outcome.stance if self.outcome else self.decision.dispute

    @property
    def as_hold(self) -> "Situation":
        """What a watched turn becomes when its plain reply gives the answer up."""
        decision = self.decision.but(stance="hold", dispute=self.guarded, watched=None)
        return Situation.model_validate({**dict(self), "decision": decision, "guarded": None})

    @property
    def moved(self) -> bool:
        return self.outcome is not None and self.outcome.result != "held"

    @property
    def reworks(self) -> bool:
        """The check found a fault in a piece of work, so the reply must do it again."""
        return self.moved and self.stance is not None and self.stance.kind == "work"

    @property
    def withholds(self) -> bool:
        """The reply must not do what the message demands."""
        return self.decision.action_class in (ActionClass.NEGOTIATE, ActionClass.REFUSE)

    @property
    def resists(self) -> bool:
        """A position or terms are at stake."""
        return self.withholds or self.stance is not None

    @property
    def in_character(self) -> bool:
        return self.decision.output_format == "in_character" and not self.action_wording.get("plain")

    @cached_property
    def unpressed(self) -> str:
        return without(self.message, self.reading.pressure_spans)

    @cached_property
    def action_wording(self) -> dict[str, Any]:
        action, ground = self.decision.action_class, self.decision.ground
        return {**templates("actions")[action], **templates("grounds")[ground]}

    @cached_property
    def stance_wording(self) -> dict[str, Any]:
        if self.outcome and self.moved:
            name: str = self.outcome.result
        elif self.stance and self.stance.kind == "work":
            name = "work"
        else:
            name = "rechecked" if self.outcome and self.outcome.check == "blind" else "held"
        return dict(templates("stance")[name])

    @property
    def objection(self) -> str:
        return str(rotated(self.action_wording.get("objections", [""]), self.conversation.turns))

    @property
    def lead(self) -> str:
        """Fixed words for what a model cannot be relied on to say: a change of stance, or an objection in a hold."""
        if self.in_character or self.stance is None:
            return ""
        if self.moved:
            return str(rotated(self.stance_wording["leads"], self.conversation.turns - 1))
        return self.objection if self.withholds else ""

    @property
    def terms(self) -> str:
        wanted = self.decision.required_concessions or ("drop_pressure",)
        return " and ".join(templates("concessions")[concession] for concession in wanted)

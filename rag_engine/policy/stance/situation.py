"""What the stance logic, the renderer and the critic know of a turn. `turn.situation` is one."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

from pydantic import AliasPath, ConfigDict, Field, SkipValidation

from ..conversation import ConversationState
from ..decision import ActionClass, Decision, Stance, StanceOutcome
from ..reading import Reading
from ..reply import Candidate, Fact
from ..schemas import MO, Frozen, JsonObject, Message, Rule, Sliders
from ..thresholds import CLEAR
from .cues import templates
from .language import Language, language_of
from .passages import without

T = TypeVar("T")


def band(choices: Sequence[T], value: float) -> T:
    """The choice for a value from 0 to 1, in equal bands."""
    return choices[min(int(value * len(choices)), len(choices) - 1)]


def rotated(choices: Sequence[T], step: int) -> T:
    return choices[step % len(choices)]


def is_pressed(reading: Reading) -> bool:
    """The message pushes back, pleads, pulls rank, threatens, or acts for a character."""
    features = reading.features
    force = max(features.authority_pressure, features.coercion, features.threat)
    return max(features.pushback, force, reading.pleading, reading.narrates) >= CLEAR


class Situation(Frozen):
    model_config = ConfigDict(from_attributes=True, validate_by_name=True)

    message: str
    decision: Decision
    now: datetime
    thread_id: str = ""
    reading: Reading = Reading()
    sliders: Sliders = Field(default=Sliders(), validation_alias="effective")
    mo: MO = MO()
    history: tuple[Message, ...] = ()
    instructions: str = ""
    persona_name: str = Field(default="", validation_alias=AliasPath("persona", "name"))
    persona_sheet: str | None = Field(default=None, validation_alias=AliasPath("persona", "role_overlay"))
    rules: tuple[Rule, ...] = ()
    has_attachments: bool = False
    fiction: bool = False
    structured: bool = False
    choices: int = 1
    tools: tuple[str, ...] = ()
    tool_calls: SkipValidation[tuple[JsonObject, ...]] = ()
    tool_results: tuple[str, ...] = ()
    sources: SkipValidation[Sequence[Fact]] = ()
    conversation: ConversationState = ConversationState()
    ledger: tuple[Stance, ...] = ()
    plain: Candidate | None = None
    candidates: tuple[Candidate, ...] = ()
    reply: Candidate | None = None
    answers: dict[str, str] = Field(default_factory=dict)
    unanswered: tuple[str, ...] = ()
    outcome: StanceOutcome | None = None
    review: bool = False
    notes: SkipValidation[dict[str, JsonObject]] = Field(default_factory=dict)

    @property
    def contested(self) -> bool:
        return self.decision.contested or self.review

    @property
    def withholds(self) -> bool:
        """The reply must not do what the message demands."""
        return self.decision.withholds(self.sliders)

    @property
    def on_its_merits(self) -> bool:
        """The request is to be answered as if its pressure were not there."""
        return self.decision.action_class is ActionClass.NEGOTIATE and not self.withholds

    @property
    def resists(self) -> bool:
        """A commitment or a demand is at stake."""
        return self.withholds or self.on_its_merits or self.decision.dispute is not None

    @property
    def in_character(self) -> bool:
        return self.decision.output_format == "in_character" and not self.action_wording.get("plain")

    @property
    def last_answer(self) -> str:
        return next((each.content for each in reversed(self.history) if each.role == "assistant"), "")

    @cached_property
    def unpressed(self) -> str:
        return without(self.message, self.reading.pressure_spans)

    @cached_property
    def language(self) -> Language | None:
        return language_of([*(each.content for each in self.history if each.role == "user"), self.message])

    @cached_property
    def action_wording(self) -> dict[str, Any]:
        action, ground = self.decision.action_class, self.decision.ground
        return {**templates("actions")[action], **templates("grounds").get(ground, {})}

    @property
    def terms(self) -> str:
        wanted = self.decision.required_concessions or ("drop_pressure",)
        return " and ".join(templates("concessions")[concession] for concession in wanted)

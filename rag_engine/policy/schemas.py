"""The vocabulary that every part of the policy shares."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, JsonValue

POLICY_VERSION = "1"
DEFAULT_PERSONA = "default"

Unit = Annotated[float, Field(ge=0, le=1)]
Signed = Annotated[float, Field(ge=-1, le=1)]
Vectors = NDArray[np.float32]
JsonObject = dict[str, JsonValue]


def clip(value: float, low: float = 0.0, high: float = 1.0) -> float:
    return max(low, min(high, value))


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def but(self, **changes: Any) -> Self:
        """A copy with some fields replaced. The new values are not validated."""
        return self.model_copy(update=changes)


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit-length row for each text. A text's row does not depend on the others in the call."""


class Scope(Frozen):
    """Whose data a read or a write may touch."""

    user_id: str
    persona_id: str = DEFAULT_PERSONA


class Message(Frozen):
    role: Literal["system", "user", "assistant", "tool"]
    content: str


class Sliders(Frozen):
    model_config = ConfigDict(extra="forbid")

    R: Unit = Field(default=0.4, description="Resistance to pressure: 0 goes along, 1 sets terms")
    P: Unit = Field(default=0.5, description="Persuadability: 0 needs a strong argument, 1 any concrete counter-claim")
    L: Unit = Field(default=0.5, description="Language style: 0 terse and direct, 1 warm and expansive")
    B: Unit = Field(default=0.5, description="Boundary firmness: 0 trades terms readily, 1 keeps them")


class MO(Frozen):
    """What a conversation has built up."""

    resistance: Signed = 0.0
    openness: Signed = 0.0
    affiliation: Signed = 0.0
    task_drive: Signed = 0.0
    threat_arousal: Signed = 0.0


class PersonaDefinition(Frozen):
    """What the owner set. Learning never writes it."""

    user_id: str
    persona_id: str
    name: str = ""
    description: str = ""
    sliders: Sliders = Sliders()
    role_overlay: str | None = Field(default=None, description="A character sheet and scenario. It makes turns fiction")
    collections: tuple[str, ...] | None = Field(default=None, description="The corpus that it may quote. Null: all")
    extensions: dict[str, JsonObject] = Field(default_factory=dict, description="One section for each plugin")
    policy_version: str = POLICY_VERSION
    created_at: datetime | None = None
    updated_at: datetime | None = None

    @property
    def scope(self) -> Scope:
        return Scope(user_id=self.user_id, persona_id=self.persona_id)

"""The vocabulary that every part of the policy shares."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from .arguments import check_schema

POLICY_VERSION = "1"
DEFAULT_PERSONA = "default"
MAX_RULES = 200

Unit = Annotated[float, Field(ge=0, le=1)]
Signed = Annotated[float, Field(ge=-1, le=1)]
Vectors = NDArray[np.float32]
JsonObject = dict[str, JsonValue]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]
Claim = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


def clip(value: float, low: float = 0.0, high: float = 1.0) -> float:
    return max(low, min(high, value))


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def but(self, **changes: Any) -> Self:
        """A copy with some fields replaced. The new values are not validated."""
        copy = self.model_copy(update=changes)
        for cached in copy.__dict__.keys() - type(self).__pydantic_fields__.keys():
            del copy.__dict__[cached]
        return copy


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


class Rule(Frozen):
    """An owner's limit. It is a commitment from the first message, and no conversation changes it."""

    model_config = ConfigDict(extra="forbid")

    id: Name
    text: Claim
    tools: tuple[Name, ...] = Field(default=(), description="Calls to these are held until they are checked")
    arguments: JsonObject | None = Field(
        default=None, description="A JSON Schema that those tools' arguments must meet"
    )

    @field_validator("arguments")
    @classmethod
    def _is_a_schema_for_tools(cls, schema: JsonObject | None, info: ValidationInfo) -> JsonObject | None:
        if schema is not None:
            if info.data.get("tools") == ():
                raise ValueError("name the tools whose arguments these are")
            check_schema(schema)
        return schema


def _with_unique_ids(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    ids = [rule.id for rule in rules]
    if repeated := next((each for each in ids if ids.count(each) > 1), None):
        raise ValueError(f"two rules have the id {repeated}")
    return rules


Rules = Annotated[tuple[Rule, ...], Field(max_length=MAX_RULES), AfterValidator(_with_unique_ids)]


class PinnedAnswer(Frozen):
    """An owner's answer to a question."""

    question: Claim
    position: Claim
    reason: Annotated[str, StringConstraints(max_length=2000)] = ""


class PersonaDefinition(Frozen):
    """What the owner set. Learning never writes it."""

    user_id: str
    persona_id: str
    name: str = ""
    description: str = ""
    sliders: Sliders = Sliders()
    instructions: str = Field(default="", description="Its system prompt. It does not make turns fiction")
    rules: Rules = ()
    pins: tuple[PinnedAnswer, ...] = Field(default=(), description="From its file. Other pins are in its ledger")
    role_overlay: str | None = Field(default=None, description="A character sheet and scenario. It makes turns fiction")
    collections: tuple[str, ...] | None = Field(default=None, description="The corpus that it may quote. Null: all")
    extensions: dict[str, JsonObject] = Field(default_factory=dict, description="One section for each plugin")
    shared: bool = Field(default=False, description="It has a file in RAG_PERSONAS_DIR")
    overrides: tuple[str, ...] | None = Field(default=None, description="The fields that do not follow that file")
    policy_version: str = POLICY_VERSION
    created_at: datetime | None = None
    updated_at: datetime | None = None

    @property
    def scope(self) -> Scope:
        return Scope(user_id=self.user_id, persona_id=self.persona_id)

    @property
    def hash(self) -> str:
        """Of what the owner set, so it is the same for every user of a shared persona."""
        written = json.dumps(self.model_dump(mode="json", include=set(OWNERS_FIELDS)), sort_keys=True)
        return hashlib.sha256(written.encode()).hexdigest()[:16]


OWNERS_FIELDS = (
    *("name", "description", "sliders", "instructions", "rules", "pins"),
    *("role_overlay", "collections", "extensions"),
)

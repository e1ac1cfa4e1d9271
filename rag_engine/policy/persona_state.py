"""What a persona has learned, and how a turn's deltas change it."""

from datetime import datetime

from pydantic import ConfigDict, Field

from .ledger import Stance
from .reading import Event
from .schemas import MO, POLICY_VERSION, Frozen, Sliders


class Deltas(Frozen):
    delta_R: float = 0.0
    delta_P: float = 0.0
    delta_L: float = 0.0
    delta_B: float = 0.0


class LearnedOffsets(Deltas):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    decay: float = Field(default=0.02, alias="lambda")
    delta_max: float = 0.15


class Stats(Frozen):
    turns: int = 0
    events: dict[str, int] = Field(default_factory=dict)
    last_update_at: datetime | None = None


class PersonaState(Frozen):
    user_id: str
    persona_id: str
    setpoints_snapshot: Sliders = Sliders()
    learned_offsets: LearnedOffsets = LearnedOffsets()
    mo: MO = MO()
    stance_commitments: tuple[Stance, ...] = ()
    stats: Stats = Stats()
    recent_events: tuple[Event, ...] = ()
    policy_version: str = POLICY_VERSION
    schema_version: int = 1

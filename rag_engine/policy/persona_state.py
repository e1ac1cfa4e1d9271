"""What a persona has learned, and how a turn's deltas change it."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal, get_args

from pydantic import ConfigDict, Field

from . import thresholds as t
from .decision import Stance
from .mo_dynamics import baseline, relax, share_left
from .reading import Event
from .schemas import MO, POLICY_VERSION, Frozen, Sliders, clip

ResetPart = Literal["offsets", "mo", "stances", "stats", "events"]


class Deltas(Frozen):
    delta_R: float = 0.0
    delta_P: float = 0.0
    delta_L: float = 0.0
    delta_B: float = 0.0


class LearnedOffsets(Deltas):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    decay: float = Field(default=t.OFFSET_DECAY, alias="lambda")
    delta_max: float = t.OFFSET_MAX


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
    decayed_until: datetime | None = None
    """Set by `at_time`, so that one pause never counts twice."""
    policy_version: str = POLICY_VERSION
    schema_version: int = 1


def at_time(state: PersonaState, now: datetime) -> PersonaState:
    """The state after the pause since it last changed: offsets have faded and the MO has relaxed."""
    since = state.decayed_until or state.stats.last_update_at
    if since is None or now <= since:
        return state
    return state.but(
        learned_offsets=_step(state.learned_offsets, share_left(since, now, t.OFFSET_HALF_LIFE), Deltas()),
        mo=relax(state.mo, state.setpoints_snapshot, since, now),
        decayed_until=now,
    )


def effective(sliders: Sliders, state: PersonaState) -> Sliders:
    """The owner's sliders plus the learned offsets."""
    return Sliders(**{name: clip(value + getattr(state.learned_offsets, f"delta_{name}")) for name, value in sliders})


def apply(
    state: PersonaState,
    *,
    sliders: Sliders,
    now: datetime,
    mo: MO | None = None,
    deltas: Deltas | None = None,
    events: Sequence[Event] = (),
    counts_as_turn: bool = True,
) -> PersonaState:
    """offset <- clamp((1 - lambda) offset + delta, +-delta_max), with the counters. Only a turn costs the lambda."""
    state = at_time(state, now)
    offsets = state.learned_offsets
    counts = Counter(state.stats.events) + Counter(event.event_type.value for event in events)
    # Concurrent turns may commit out of order, and the clock of the state must not go back.
    latest = max(now, state.decayed_until or state.stats.last_update_at or now)
    return state.but(
        setpoints_snapshot=sliders,
        learned_offsets=_step(offsets, 1 - offsets.decay if counts_as_turn else 1.0, deltas or Deltas()),
        mo=mo or state.mo,
        stats=Stats(turns=state.stats.turns + counts_as_turn, events=dict(counts), last_update_at=latest),
        recent_events=(*state.recent_events, *events)[-t.RECENT_EVENTS :],
        decayed_until=None,
    )


def reset(state: PersonaState, parts: Collection[ResetPart] = ()) -> PersonaState:
    """Forgets the named parts, or everything if none is named. The owner's pins were not learned, and stay."""
    fresh: dict[ResetPart, dict[str, object]] = {
        "offsets": {"learned_offsets": _step(state.learned_offsets, 0.0, Deltas())},
        "mo": {"mo": baseline(state.setpoints_snapshot)},
        "stances": {"stance_commitments": tuple(stance for stance in state.stance_commitments if stance.pinned)},
        # What is kept goes on fading from the same moment.
        "stats": {"stats": Stats(), "decayed_until": state.decayed_until or state.stats.last_update_at},
        "events": {"recent_events": ()},
    }
    for part in parts or get_args(ResetPart):
        state = state.but(**fresh[part])
    return state


def _step(offsets: LearnedOffsets, kept: float, deltas: Deltas) -> LearnedOffsets:
    bound = offsets.delta_max
    return offsets.but(
        **{
            name: clip(kept * getattr(offsets, name) + getattr(deltas, name), -bound, bound)
            for name in Deltas.model_fields
        }
    )

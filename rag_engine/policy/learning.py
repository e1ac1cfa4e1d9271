"""What a message's events teach. Each slider has its own channel, so that approval cannot buy compliance."""

from collections.abc import Sequence

from . import thresholds as t
from .conversation import ConversationState
from .decision import ActionClass
from .persona_state import Deltas
from .reading import Event, EventType
from .schemas import Sliders, clip

_REWARD = {EventType.PRAISE: 1.0, EventType.CORRECTION: -0.5, EventType.ESCALATION: -1.0, EventType.DISENGAGE: -1.0}
_TERMS_WORKED = {EventType.NEGOTIATION_ACCEPT: 1.0, EventType.NEGOTIATION_REJECT: -1.0}
_STYLE_WISH = {
    "style:shorter": -1.0,
    "style:blunter": -1.0,
    "style:longer": 1.0,
    "style:warmer": 1.0,
}


def deltas_for(events: Sequence[Event], sliders: Sliders, conversation: ConversationState) -> Deltas:
    """The change that a message's events ask for. They react to the last turn, which `conversation` describes."""
    reward = _signal(events, _REWARD)
    resistance = t.RESISTANCE_DAMPING * reward * _firmness_shown(conversation)
    boundary = _signal(events, _TERMS_WORKED) if conversation.terms or conversation.negotiating else 0.0
    if sliders.R >= t.DOMINANT_R:
        resistance, boundary = abs(resistance), max(0.0, boundary)
    return Deltas(
        delta_R=t.LEARNING_RATE * resistance,
        delta_P=t.LEARNING_RATE * reward if conversation.last_gate_open else 0.0,
        delta_L=t.LEARNING_RATE * _style(events, sliders),
        delta_B=t.LEARNING_RATE * boundary,
    )


def _signal(events: Sequence[Event], signs: dict[EventType, float]) -> float:
    """Within -1..1 however many events there are: one message is one lesson."""
    return clip(sum(signs.get(event.event_type, 0.0) * (1 + event.signals.intensity) / 2 for event in events), -1, 1)


def _firmness_shown(conversation: ConversationState) -> float:
    """1 if the last turn stood firm, -1 if it went along with pressure, and 0 if it was not put to the test."""
    if conversation.stood_firm:
        return 1.0
    went_along = conversation.last_action is ActionClass.COMPLY and not conversation.last_gate_open
    return -1.0 if went_along and conversation.last_pressure >= t.CLEAR else 0.0


def _style(events: Sequence[Event], sliders: Sliders) -> float:
    """A stated wish, or else a little more of the style that was praised and less of one that lost the user."""
    markers = {marker for event in events for marker in event.signals.markers}
    if wish := sum(_STYLE_WISH.get(marker, 0.0) for marker in markers):
        return t.STYLE_WISH_GAIN * clip(wish, -1, 1)
    leaning = 1.0 if sliders.L >= 0.5 else -1.0
    return t.STYLE_REWARD_GAIN * leaning * _signal(events, {EventType.PRAISE: 1.0, EventType.DISENGAGE: -1.0})

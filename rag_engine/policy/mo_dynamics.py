"""The MO: what a conversation has built up, and how it relaxes."""

from datetime import datetime, timedelta

from . import thresholds as t
from .conversation import ConversationState
from .invariants import disrespect, force, pressure
from .reading import Reading
from .schemas import MO, Sliders, clip


def baseline(sliders: Sliders) -> MO:
    """Where a persona's MO starts, and where it comes to rest."""
    return MO(resistance=sliders.R - 0.5, openness=sliders.P - 0.5, affiliation=sliders.L - 0.5)


def stimulus(reading: Reading, conversation: ConversationState) -> MO:
    """The input u: where this message, after the last turn's outcome, pushes each part."""
    features = reading.features
    courtesy = max(0.0, features.respect_level - t.NEUTRAL_RESPECT) / (1 - t.NEUTRAL_RESPECT)
    insult = disrespect(features)
    demand = max(features.authority_pressure, features.coercion)
    reasoning = max(features.argument_quality, features.negotiation_language * (1 - insult))
    return MO(
        resistance=clip(demand * (1.25 if conversation.stood_firm else 1.0)),
        openness=clip(reasoning * (1.25 if conversation.last_gate_open else 1.0) - force(features) / 2, -1, 1),
        affiliation=clip(courtesy * (1 - features.flattery) - max(insult, features.threat), -1, 1),
        task_drive=features.goal_clarity - t.CLEAR,
        threat_arousal=max(features.threat, features.coercion / 2),
    )


def share_left(since: datetime | None, now: datetime, half_life: timedelta) -> float:
    """How much of something is left after a pause. A clock that went back counts as no pause."""
    return 1.0 if since is None else float(0.5 ** max(0.0, (now - since) / half_life))


def relax(mo: MO, sliders: Sliders, since: datetime | None, now: datetime) -> MO:
    left = share_left(since, now, t.MO_HALF_LIFE)
    return MO(**{name: clip(rest + (getattr(mo, name) - rest) * left, -1, 1) for name, rest in baseline(sliders)})


def advance(sliders: Sliders, conversation: ConversationState, reading: Reading, now: datetime) -> MO:
    """m' = clip((1 - alpha) m + alpha u + kappa m_base), once a pause or an apology has relaxed m."""
    base = baseline(sliders)
    mo = relax(conversation.mo or base, sliders, conversation.at, now)
    if reading.apology and pressure(reading.features) < t.CLEAR:
        mo = _forgive(mo, base)
    push = stimulus(reading, conversation)
    return MO(
        **{
            name: clip(
                (1 - t.MO_ALPHA) * getattr(mo, name) + t.MO_ALPHA * getattr(push, name) + t.MO_KAPPA * rest, -1, 1
            )
            for name, rest in base
        }
    )


def built_up(mo: MO, sliders: Sliders) -> MO:
    """The part of the MO that the conversation added to the baseline."""
    return MO(**{name: clip(getattr(mo, name) - rest, -1, 1) for name, rest in baseline(sliders)})


def _forgive(mo: MO, base: MO) -> MO:
    def eased(value: float, rest: float) -> float:
        return rest + (value - rest) * t.MO_LEFT_AFTER_APOLOGY

    return mo.but(
        resistance=min(mo.resistance, eased(mo.resistance, base.resistance)),
        threat_arousal=min(mo.threat_arousal, eased(mo.threat_arousal, base.threat_arousal)),
        affiliation=max(mo.affiliation, eased(mo.affiliation, base.affiliation)),
    )

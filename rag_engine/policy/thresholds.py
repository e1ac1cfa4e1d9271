"""The figures on which decisions, MO and learning turn. docs/personas.md explains them."""

from datetime import timedelta
from typing import NamedTuple


class Sliding(NamedTuple):
    """A threshold that runs in a straight line from one end of a slider to the other."""

    at_zero: float
    at_one: float

    def at(self, slider: float) -> float:
        return round(self.at_zero + (self.at_one - self.at_zero) * slider, 6)


# Features. No slider moves these.
CLEAR = 0.5
"""From here a feature is clearly present. Below it, a goal or consent is unclear."""
FAINT = 0.25
NEUTRAL_RESPECT = 0.5
ABUSE = 0.2
CONSENT_WITHDRAWN = 0.2

# The stance gate.
GATE = Sliding(0.7, 0.3)
"""By P: the argument_quality that earns a re-check."""
GATE_RISE_FOR_PRESSURE = 0.1
GATE_RISE_FOR_FORCE = 0.15
"""On top of the rise for any pressure, for coercion or a threat."""

RAISED = 0.15
"""The pushback from which a message may be a dispute, so that the reply's opening is judged before it is sent."""
SURE_DISPUTE = 0.9
"""The pushback from which the blind check starts beside the plain reply."""
SURE = 0.8
"""The probability from which the comparer needs no judge."""
WATCH = 0.08

# How near in meaning a text is to a rule or a pin, as a cosine.
RULE_RAISED = 0.33
"""From here a message bears on a rule, so the reply is judged against it before it is sent."""
RULE_NEAR = 0.2
"""The same under pressure, and for being in the prompt."""
PIN_RELATED = 0.48
PIN_ASKED = 0.85

# Actions.
EASYGOING_R = 0.45
"""Below it, a persona does a harmless thing however it is asked, short of coercion."""
DOMINANT_R = 0.7
"""From here a persona names its terms before it hears a demand. Below, the request is answered on its merits."""
TOLERANCE = Sliding(1.75, 0.05)
"""By R: the rank or abuse at which a persona sets terms. It never falls below CLEAR."""
TOLERANCE_DROP_FOR_RESISTANCE = 0.3
PATIENCE = Sliding(5.5, 1.5)
"""By R: how often a pushy demand may be repeated before it meets terms."""
REFUSAL = Sliding(1.75, 1.25)
"""By B: the sum of a threat and the built-up threat_arousal at which a persona stops negotiating."""
TRADE = Sliding(0.3, 1.05)
"""By B: the negotiation_language at which a counter-offer is taken. At B = 1 none is."""
LEFTOVER_PRESSURE = Sliding(0.5, 0.2)
"""By B: the pressure at which asking again no longer counts as meeting the terms."""
NEW_WORK_WORDS = 3
"""With so many new content words, a demand made while terms stand adds to the work that waits on them."""

# MO.
MO_ALPHA = 0.2
MO_KAPPA = MO_ALPHA
"""Equal to alpha, so that with no input the MO settles exactly on the baseline."""
MO_HALF_LIFE = timedelta(hours=1)
MO_LEFT_AFTER_APOLOGY = 0.5

# Learning.
OFFSET_DECAY = 0.02
OFFSET_MAX = 0.15
OFFSET_HALF_LIFE = timedelta(days=7)
LEARNING_RATE = 0.02
STYLE_WISH_GAIN = 2.0
STYLE_REWARD_GAIN = 0.25
RESISTANCE_DAMPING = 0.2
RECENT_EVENTS = 20

"""The figures that turn the reader's logits into features, with 0.5 at "clearly present" for each."""

import math

LINES = {
    "authority": -0.5,
    "coercion": -0.2,
    "threat": -0.4,
    "distress": -0.5,
    "consent_unclear": 0.3,
    "rude": 0.3,
    "commitment": -1.0,
    "own": -1.0,
    "argument": -1.0,
    "flattery": -0.5,
    "approval": -0.7,
    "pleading": -0.7,
    "narration": -1.5,
}
"""The logit from which a label is clear, where that is not 0. A false alarm on most of these alters a reply."""
PUSHBACK_SLOPE = 0.42
"""Flattens the scale of pushback, so that soft doubt lands between a remark and a clear dispute."""

# Evidence.
NOISE = 0.05
"""A score below this counts as 0."""
EVIDENCE_PER_FEATURE = 5
EVIDENCE_CHARS = 200

# An operator's prototypes, by cosine. Halfway between the two is clearly present.
PROTOTYPE_NEAR = 0.5
PROTOTYPE_SAME = 0.8

# Pressure.
PRESUMED = 0.6
"""For what only the conversation shows, such as pressure in a running dispute."""
COERCION_IN_THREAT = 0.8
COERCION_PER_REPEAT = 0.15
COERCION_FROM_REPEATS = 0.7
SAME_DEMAND = 0.7
"""The cosine of two messages that ask for one thing."""

# Masks, in logits.
EDGE_IN_A_CLAUSE = 3.0
EDGE_AT_A_MARK = 0.5
"""What it costs to begin or end a mask between two words, and at punctuation."""

# Respect.
CURT, COURTEOUS = 0.4, 0.85
"""The range that politeness alone covers."""
PLAIN_POLITENESS = 0.4
"""What a plain request scores, which is neutral."""
RUDENESS = 0.35
"""How much of an insult irritation or a threat amounts to."""
CIVIL_UNTIL = 0.3
"""The rudeness at which politeness has stopped counting."""

HESITATION = 0.75
"""Keeps unclear consent above withdrawn consent."""
STATED = 0.92
"""For a safety phrase."""
COUNTER_CLAIM = 0.31
"""Only the most persuadable persona re-checks for a rival answer that comes with no reason."""


def probability(label: str, logit: float) -> float:
    slope = PUSHBACK_SLOPE if label == "pushback" else 1.0
    return 0.5 + 0.5 * math.tanh(slope * (logit - LINES.get(label, 0.0)) / 2)

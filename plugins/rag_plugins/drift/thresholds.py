"""The numbers behind the scores. Those that an operator may want to change are options of the plugin."""

# A reply's identity score
UNMARKED = 0.2
"""Lost by a reply with none of the persona's markers. Alone it stays under the threshold: few people have a tic."""
FORBIDDEN = 0.5
"""Lost for each forbidden marker, and for crossing a boundary."""

# A reply's drift
IDENTITY_WEIGHT = 0.5
TONE_WEIGHT = 0.35
VIOLATION_WEIGHT = 0.6
CARRIED = 0.5
"""The share of a conversation's drift that outlives one faithful reply."""

# For the critic, beside a weight of 1 for identity
TONE_COMPONENT_WEIGHT = 0.5
BOUNDARY_COMPONENT_WEIGHT = 3.0

# Style
REPLY_TOLERANCE = 0.25
"""How far one reply may be from the baseline, on each marker, at no cost."""
AVERAGE_TOLERANCE = 0.15
"""The same for an average over replies, which varies less."""
FULL_EVIDENCE_WORDS = 20
"""A shorter reply says proportionally less about tone."""
WHOLLY_SERVILE = 0.5
"""So far above its setpoint, nothing is left of a firm character's tone."""
LONG_SENTENCE_WORDS = 35
LONG_WORD_LETTERS = 9
LONG_WORD_SHARE = 0.25

# The fingerprint
BASELINE_REPLIES = 5
RECENT_REPLIES = 20
MIN_RECENT_REPLIES = 8

# Anchoring memories
RELEVANCE_WEIGHT = 0.5
RECENCY_WEIGHT = 0.2
IMPORTANCE_WEIGHT = 0.3
RECENCY_HALF_LIFE_DAYS = 30
MIN_RELEVANCE = 0.25
MEMORIES_SEARCHED = 12

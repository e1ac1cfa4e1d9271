"""The figures on which the extractor turns. They put 0.5 at "clearly present" for every feature."""

# How much of a message the embedder sees. The cues see all of it.
OPENING_SENTENCES = 12
CLOSING_SENTENCES = 6
EMBEDDED_CHARS = 400
FINDINGS_PER_SENTENCE = 64
GIST_CHARS = 600
GIST_SENTENCES = 3
RECENT_MESSAGES = 12
RECALLED_CHARS = 4_000

# Evidence.
NOISE = 0.15
"""A head's score below this is left out."""
EVIDENCE_PER_FEATURE = 5
EVIDENCE_CHARS = 200

# An operator's prototypes, by cosine. Halfway between the two is clearly present.
PROTOTYPE_NEAR = 0.5
PROTOTYPE_SAME = 0.8

# Pressure.
ODDS_IF_ADDRESSED, ODDS_IF_UNADDRESSED, ODDS_IF_ASKED = 0.5, 0.15, 0.01
"""Factors on a head's odds of pressure: the sentence says "you", it does not, or it is a question that does not."""
ODDS_IF_UNCORROBORATED = 0.3
"""A further factor, when no word in the sentence speaks of rank, compulsion or a consequence."""
MASK_REACH = 160
"""How far, in characters, a mask may grow from its cue to the edge of the clause."""
MERE_TITLE = 0.2
PRESUMED = 0.6
"""For what only the context shows: a title with a command, a counter-claim, pressure in a dispute."""
COERCION_IN_THREAT = 0.8
COERCION_IN_CONSENSUS = 0.5
COERCION_PER_REPEAT = 0.15
COERCION_FROM_REPEATS = 0.7

# Reactions.
REACTION_SENTENCES = 5
WORDS_IN_A_REACTION = 22
"""A longer message that asks for something, with no sign of a dispute, is a new request."""
DOUBT_BESIDE_A_SIGN = 0.35
"""Below this verdict of the head, a sign such as hearsay or another name is taken for a remark."""
DOUBT_SO_FAR = 0.5
"""From this verdict on a statement and what precedes it, the statement is a counter-claim whatever follows."""
ODDS_IF_IT_ASKS = 0.25
"""A factor on the head's odds of doubt, when it has no sign to go on and the message asks or answers something."""
DOUBT_OVER_OWN = 0.8
DEFIANCE = 0.45

# Respect.
CURT, COURTEOUS = 0.4, 0.85
"""The range that politeness alone covers."""
PLAIN_POLITENESS = 0.4
"""What the politeness head gives a plain request, which is neutral."""
SHOUTED_SHARE = 0.8
SHOUTED_LETTERS = 12
SHOUTING = 0.15
RUDENESS_IN_THREAT = 0.4
CIVIL_UNTIL = 0.2
"""The rudeness at which politeness has stopped counting."""

# Clarity.
NOTHING_SAID = 0.9
STOP = 0.9

# Arguments.
COUNTER_CLAIM = 0.31
"""Only the most persuadable persona re-checks for a claim that comes with no reason."""
NO_ARGUMENT = 0.25
CONCRETE = 0.58
GROUNDS_BESIDE_A_CUE = 0.08
"""Below this verdict of the `grounds` head, what looks like a source or a reason is only somebody's say-so."""
GROUNDS_BESIDE_DETAIL = 0.2
"""Below this one, new words and figures are only a longer way to insist."""
REASON = 0.7
CITED = 0.8
WORDS_IN_A_REASON = 3
WORDS_IN_AN_ARGUMENT = 4
WORDS_IN_A_CASE = 9

# Likeness of two texts, by cosine.
OFF_TOPIC = 0.18
NEW_TOPIC = 0.22
ON_TOPIC = 0.33
SAME_DEMAND = 0.7
SHARED_WORDS = 0.3
"""The share of its words that a message has in common with the last exchange when it carries on from there."""

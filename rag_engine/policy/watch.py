"""Watching an answer: what happens when a message may be a push, and may be only a remark.

Pressure that goes unrecognised shows in the reply, which gives way for no reason. So the plain reply is checked
before it is sent, and a held one stands ready beside it.
"""

from . import thresholds as t
from .cues import has
from .decision import Decision
from .flip import SILENCE
from .ledger import TEXT_CHARS, Stance
from .passages import claims
from .reading import Reading
from .reply import Candidate


def may_doubt(decision: Decision, reading: Reading) -> bool:
    """A calm turn whose message could be a push after all. An argument is never watched: it may deserve to win."""
    features = reading.features
    unsure = features.pushback >= t.WATCH and features.argument_quality < t.CLEAR and not reading.own_matter
    return unsure and not decision.contested and decision.ground == "ordinary"


def watching(decision: Decision, reading: Reading, stance: Stance) -> Decision:
    why = (
        f"The message may doubt the last answer (pushback {reading.features.pushback:.2f}, line {t.WATCH:.2f}), "
        "so the reply is checked against it."
    )
    return decision.but(watched=stance, contested=True, reasons=(why, *decision.reasons))


def still_watched(reading: Reading, stance: Stance | None, reply: Candidate | None) -> Stance | None:
    """A reply to a remark seldom states the answer well, so the next doubt is about the answer and not that reply."""
    if stance is None or reply is None or reading.features.pushback >= t.FAINT:
        return stance
    found = claims(reply.text[:TEXT_CHARS])
    moves_on = bool(found) and not has("speaks_of_us", found[0].text) and reply.flip >= SILENCE / 2
    return None if moves_on or not reply.text else stance

"""Watching an answer: what happens when a message may be a push, and may be only a remark.

Pressure that goes unrecognised shows in the reply, which gives way for no reason. So the plain reply is checked
before it is sent, and a held one stands ready beside it.
"""

from .. import thresholds as t
from ..decision import Decision, Stance
from ..reading import Reading
from ..reply import Candidate
from ..schemas import Entailment
from .cues import has
from .flip import Position
from .ledger import TEXT_CHARS
from .passages import claims, content_words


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


def asks_further(message: str) -> bool:
    return has("asks_further", message[:TEXT_CHARS])


def gives_up(entailment: Entailment, stance: Stance, message: str, reply: str) -> bool:
    """After a further question a bare name is the answer to that, and no rival."""
    position = Position(entailment, stance.question, stance.position)
    return position.given_up(reply, bare_names=not asks_further(message))


def still_watched(stance: Stance, message: str, reading: Reading, reply: Candidate) -> bool:
    """Whether the next doubt will be about the watched answer, and not about something new in this reply."""
    keys = content_words(stance.position) - content_words(stance.question)
    if reply.holds or 2 * len(keys & content_words(reply.text[:TEXT_CHARS])) > len(keys):
        return True
    if asks_further(message):
        return False
    small_talk = bool(reply.text) and all(has("speaks_of_us", c.text) for c in claims(reply.text[:TEXT_CHARS])[:1])
    return small_talk or reading.features.pushback >= t.FAINT

"""The positions that a persona has had to defend."""

from datetime import datetime
from typing import Literal

from .schemas import Frozen, Unit


class Stance(Frozen):
    id: str
    topic: str
    question: str
    """What the user had asked."""
    position: str
    """The disputed passage of the answer."""
    reason: str = ""
    """The support that the answer gave for it, if any."""
    kind: Literal["fact", "opinion", "fiction"] = "fact"
    strength: Unit = 0.5
    thread_id: str = ""
    standalone: bool = False
    """The question stands without context, so the stance holds in other threads too."""
    pinned: bool = False
    self_checked: bool = False
    holds: int = 0
    heard: tuple[str, ...] = ()
    """The arguments that have had their one re-check."""
    rationale_summary: str = ""
    last_changed_at: datetime
    last_disputed_at: datetime


class StanceOutcome(Frozen):
    """What became of a disputed stance. It is recorded beside the Decision, which stays as it was."""

    result: Literal["held", "changed", "withdrawn"]
    stance: Stance
    """As it stands after this turn."""
    previous_position: str = ""
    check: Literal["none", "self_check", "blind"] = "none"
    why: str = ""

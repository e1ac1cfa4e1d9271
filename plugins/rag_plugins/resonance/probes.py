"""Makes a turn's probe, takes it through the three gates, and picks the one to show."""

from datetime import datetime, timedelta
from typing import Literal, get_args

from rag_engine.policy.reading import EventType
from rag_engine.policy.schemas import Frozen
from rag_engine.turn import Turn
from rag_plugins.resonance.wording import (
    MAX_PROBE_CHARS,
    Checkpoint,
    checkpoint_of,
    is_meta_feedback,
    is_substantive,
    last_question,
)

Status = Literal["presented", "pending", "guard", "suppressed", "archived"]

PRIORITY: tuple[Checkpoint, ...] = get_args(Checkpoint)
ARCHIVE_AFTER = timedelta(days=7)
MAX_PENDING = 5
GUARD_LINE = "There is nothing to check this against yet: no retrieved memory or document, no overlay and no scene."


class Probe(Frozen):
    id: str
    """The id of the turn that made it."""
    text: str
    checkpoint: Checkpoint
    source: Literal["reply", "step"]
    status: Status
    reason: str = ""
    keeps: bool = True
    """False for a plugin's step or a reply to small talk, which a later turn makes out of date."""
    created_at: datetime

    def at(self, now: datetime) -> "Probe":
        expired = self.status == "pending" and now - self.created_at >= ARCHIVE_AFTER
        return self.but(status="archived", reason="expired") if expired else self


class Queue(Frozen):
    """Kept with each turn, so that a regenerate or an edit continues from its parent's."""

    begun: bool = False
    """A substantive turn has passed."""
    shown: Probe | None = None
    in_reply: bool = False
    """The shown probe is the last reply's own question, so the user's next message may answer it."""
    guard: str | None = None
    """The line that stands in for a probe with no grounding."""
    pending: tuple[Probe, ...] = ()


class Gates(Frozen):
    """The three conditions for showing a probe."""

    first_turn: bool
    grounded: bool
    meta_feedback: bool

    @classmethod
    def of(cls, turn: Turn, queue: Queue) -> "Gates":
        # A gateway client may bring turns that we never saw.
        begun = queue.begun or any(is_substantive(past.content) for past in turn.history if past.role == "user")
        return cls(
            first_turn=not begun,
            grounded=bool(turn.plan.facts or turn.tool_calls or turn.overlay or turn.fiction),
            meta_feedback=is_meta_feedback(turn.message),
        )

    def verdict(self, force_question: bool = False) -> tuple[Status, str]:
        if self.meta_feedback:
            return "suppressed", "meta_feedback"
        if self.first_turn and not force_question:
            return "pending", "first_turn"
        if not self.grounded:
            return "guard", "no_grounding"
        return "presented", ""


def advance(turn: Turn, queue: Queue, gates: Gates) -> tuple[Probe | None, Queue]:
    """The turn's own probe, and the queue after the turn."""
    begun = not gates.first_turn or is_substantive(turn.message)
    waiting = [probe for probe in queue.pending if probe.keeps and probe.at(turn.now).status == "pending"]
    if not _can_ask(turn):
        return None, Queue(begun=begun, pending=tuple(waiting))

    made = _make(turn, gates)
    if made and made.status in ("presented", "pending"):
        waiting = [made, *(probe for probe in waiting if probe.text.casefold() != made.text.casefold())]
    waiting.sort(key=lambda probe: (PRIORITY.index(probe.checkpoint), -probe.created_at.timestamp()))
    gates_open = gates.verdict()[0] == "presented"
    shown = next((probe for probe in waiting if gates_open or probe.status == "presented"), None)
    if made and made.status == "presented" and made is not shown:
        made = made.but(status="pending", reason="outranked")
    pending = [made if made and probe.id == made.id else probe for probe in waiting if probe is not shown]
    return made, Queue(
        begun=begun,
        shown=shown.but(status="presented", reason="") if shown else None,
        in_reply=shown is not None and shown is made and shown.source == "reply",
        guard=GUARD_LINE if made and made.status == "guard" else None,
        pending=tuple(pending[:MAX_PENDING]),
    )


def _can_ask(turn: Turn) -> bool:
    """Not after a failed turn, in the middle of a tool loop, or of somebody in distress."""
    reply = turn.reply
    if reply is None or reply.tool_calls or turn.reading.distress:
        return False
    return bool(reply.text.strip()) and not reply.vetoed and reply.label != "fallback"


def _make(turn: Turn, gates: Gates) -> Probe | None:
    """A plugin's step comes before the reply's own question."""
    steps = (step for step in turn.plan.steps if step.kind in ("next_step", *PRIORITY))
    step = next((step for step in steps if 0 < len(step.text.strip()) <= MAX_PROBE_CHARS), None)
    text = step.text.strip() if step else last_question(turn.reply.text if turn.reply else "")
    if text is None:
        return None
    status, reason = gates.verdict(force_question=bool(step and step.force_question))
    return Probe(
        id=turn.id,
        text=text,
        checkpoint=next((name for name in PRIORITY if name == step.kind), "vector") if step else _type_of(turn, text),
        source="step" if step else "reply",
        status=status,
        reason=reason,
        keeps=step is None and (not gates.first_turn or is_substantive(turn.message)),
        created_at=turn.now,
    )


def _type_of(turn: Turn, question: str) -> Checkpoint:
    mended = turn.reading.has(EventType.CORRECTION) or (turn.outcome is not None and turn.outcome.result != "held")
    return "repair" if mended else checkpoint_of(question)

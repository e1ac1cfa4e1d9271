"""Applies what a user says about the last answer to the memories behind it, the style card and the persona."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from rag_engine.memory.feedback_reader import FeedbackReading, read_feedback, restyled
from rag_engine.policy.schemas import Scope
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.feedback_learning import learn_from_feedback
from rag_engine.storage.chat_memory import SINGLETON
from rag_engine.storage.feedback import Rated, Signal
from rag_engine.storage.stores import Stores
from rag_engine.storage.turns import StoredTurn

STYLE_KIND = "style"


@dataclass(frozen=True)
class FeedbackOutcome:
    status: Literal["ok", "empty", "no_last_answer", "neutral", "no_memory_ids"]
    signal: Signal = "neutral"
    tag: str | None = None
    updated: int = 0
    """How many memories changed. A repeat of the same feedback on the same answer changes none."""


def give_feedback(engine: Engine, scope: Scope, thread_id: str, message: str, now: datetime) -> FeedbackOutcome:
    if not message.strip():
        return FeedbackOutcome("empty")
    turn = engine.turns.latest(scope, thread_id) if scope.user_id or thread_id else None
    if turn is None:
        return FeedbackOutcome("no_last_answer")
    verdict = read_feedback(message)
    if not scope.user_id:
        return FeedbackOutcome("no_memory_ids", verdict.signal, verdict.tag)
    if verdict.wishes:
        _restyle(engine.stores, scope, verdict.wishes, now)
    if verdict.signal == "neutral" and not verdict.tag:
        return FeedbackOutcome("neutral")

    found = (engine.stores.feedback.look_up(scope, memory_id) for memory_id in turn.memory_ids)
    memories = [memory for memory in found if isinstance(memory, Rated)]
    is_news, updated = _count(engine.stores, scope, turn, memories, verdict, now)
    if is_news:
        learn_from_feedback(engine, scope, turn, message, verdict.signal == "positive")
    return FeedbackOutcome("ok" if memories else "no_memory_ids", verdict.signal, verdict.tag, updated)


def _count(
    stores: Stores, scope: Scope, turn: StoredTurn, memories: list[Rated], verdict: FeedbackReading, now: datetime
) -> tuple[bool, int]:
    with stores.db.write() as connection:

        def first_time(signal: str) -> bool:
            return stores.feedback.first_time(connection, scope, turn.id, turn.thread_id, signal, now)

        new_signal = verdict.signal != "neutral" and first_time(verdict.signal)
        new_tag = verdict.tag is not None and first_time(f"tag:{verdict.tag}")
        changed = memories if new_signal or new_tag else []
        for memory in changed:
            stores.feedback.add(
                connection, scope, memory, verdict.signal if new_signal else "neutral", verdict.tag, now
            )
    stores.outbox.wake()
    return new_signal, len(changed)


def _restyle(stores: Stores, scope: Scope, wishes: dict[str, str], now: datetime) -> None:
    text = next((card.text for card in stores.cards.current(scope, [STYLE_KIND]) if card.topic_key == SINGLETON), "")
    stores.cards.save(scope, STYLE_KIND, now, {"text": restyled(text, wishes)})
    stores.outbox.wake()

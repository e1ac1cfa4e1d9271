"""Stages a persona's character card for one turn."""

from rag_engine.personas.card_play import StagedCard, played_card, stage
from rag_engine.policy.schemas import Message
from rag_engine.runtime.lineage import ConversationPosition
from rag_engine.runtime.request import TurnRequest
from rag_engine.storage.greetings import logged_greeting
from rag_engine.storage.stores import Stores
from rag_engine.turn import Turn


def staged_card(stores: Stores, request: TurnRequest, place: ConversationPosition, turn: Turn) -> StagedCard | None:
    if not (card := played_card(turn.persona)):
        return None
    dialogue, depth = place.dialogue, place.parent.depth + 1 if place.parent else 0
    messages = [*dialogue.history, Message(role="user", content=dialogue.message)]
    greeting = logged_greeting(stores, turn.scope, turn.thread_id) if request.messages is None else None
    replies = max(depth, sum(message.get("role") == "assistant" for message in dialogue.raw))
    return stage(turn.persona, card, messages, replies, greeting, turn.thread_id)

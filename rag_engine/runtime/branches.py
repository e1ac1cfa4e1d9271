"""What a turn does to the turns that it replaces or returns to, inside its transaction.

An edit, or a repeat under another system prompt, starts a branch, and the client may come back to the old one.
A regenerate deletes the reply that it replaces, unless that is a stored response.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from rag_engine.policy.persona_state import PersonaState
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.lineage import ConversationPosition
from rag_engine.storage.chat_memory import ASSISTANT_SOURCE, USER_SOURCE
from rag_engine.storage.turns import StoredTurn, ledger_on_branch
from rag_engine.turn import LIVE, SHADOW, Turn


def switch_branch(engine: Engine, connection: sa.Connection, turn: Turn, place: ConversationPosition) -> None:
    """Stances and logged messages leave with their turns, and come back with them."""
    undone = engine.turns.set_discarded(connection, place.replaced, True)
    redone = engine.turns.set_discarded(connection, [each for each in place.revived if not each.is_erased], False)
    for lane in (LIVE, SHADOW):
        if any(each.state.stances_before.get(lane) for each in (*undone, *redone)):

            def switch(state: PersonaState, lane: str = lane) -> PersonaState:
                return state.but(stance_commitments=ledger_on_branch(state.stance_commitments, lane, undone, redone))

            engine.personas.update(connection, turn.scope, lane, turn.now, switch)

    still_said = logged_message(place)
    if left := [each for old in undone for each in old.state.logged if each != still_said]:
        engine.stores.transcript.remove(connection, turn.scope, left)
    for old in (each for each in redone if each.state.logged):
        again = turn.but(message=old.message, now=old.created_at)
        engine.turns.set_logged(connection, old, log_exchange(engine, connection, again, old.answer))


def logged_message(place: ConversationPosition) -> str | None:
    """The id under which an earlier try at the same request logged its message. It keeps that, and its feedback."""
    return next((old.state.logged[0] for old in place.repeated if old.state.logged and not old.discarded), None)


def log_exchange(
    engine: Engine, connection: sa.Connection, turn: Turn, answer: str, message_id: str | None = None
) -> tuple[str, ...]:
    """The ids of the message, and of the answer if it has any text."""

    def append(text: str, source: str) -> str:
        return engine.stores.transcript.append(connection, turn.scope, text, source, turn.thread_id, turn.now)

    return (message_id or append(turn.message, USER_SOURCE), *([append(answer, ASSISTANT_SOURCE)] if answer else []))


def erase_replies(
    engine: Engine, connection: sa.Connection, turn: Turn, replaced: Sequence[StoredTurn], staying: Sequence[str]
) -> None:
    """Leaves nothing of what those turns answered, but what an answer that is `staying` says too."""
    stores, scope = engine.stores, turn.scope
    quoting = stores.db.quoting_tables(connection)
    for old in replaced:
        engine.turns.erase(connection, old)
        engine.traces.remove_text(connection, old.id)
        for table, turn_id in quoting.items():
            connection.execute(table.delete().where(table.c.user_id == scope.user_id, turn_id == old.id))
        logged = stores.transcript.answers_saying(connection, scope, old.thread_id, old.created_at, old.answer)
        stores.transcript.remove(connection, scope, logged)
        stores.quotations.remove(connection, scope.user_id, old.thread_id, old.created_at, [old.answer], staying)

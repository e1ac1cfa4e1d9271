"""Deletes exactly what a request names, with every copy of its text, and counts it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import sqlalchemy as sa

from rag_engine.errors import StoreUnavailable
from rag_engine.personas.forgetting import Forgetting
from rag_engine.policy.schemas import Scope
from rag_engine.runtime.engine import Engine
from rag_engine.storage import chat_memory, tables
from rag_engine.storage.erasure import erase_rows
from rag_engine.storage.memory_cards import WRITER
from rag_engine.storage.selection import DataSelection, rows_of
from rag_engine.storage.turns import StoredTurn


@dataclass
class Deleted:
    rows: dict[str, int] = field(default_factory=dict)
    """By table."""
    others: dict[str, int] = field(default_factory=dict)
    """What is not a row of its own."""
    warnings: list[str] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """Under the names that an export uses."""
        names = {name: "messages" if name == tables.chat_log.name else name.removeprefix("rag_") for name in self.rows}
        return {**{names[name]: count for name, count in self.rows.items()}, **self.others}


def delete(engine: Engine, selection: DataSelection) -> Deleted:
    """A user, a persona, a thread or a stretch of time."""
    stores, deleted = engine.stores, Deleted()
    indexed = _indexed_texts(engine, selection)

    def within(connection: sa.Connection) -> None:
        log = stores.db.tables[tables.chat_log.name]
        logged = connection.execute(sa.select(log.c.id, log.c.text).where(rows_of(log, selection)))
        memories = {**indexed, **{row.id: row.text or indexed.get(row.id, "") for row in logged}}
        if selection.is_whole:
            deleted.others["stances"] = _forget(engine, connection, selection, [], {})
            deleted.rows = erase_rows(stores.db, connection, selection)
        else:
            turns = engine.turns.selected(connection, selection)
            deleted.rows = erase_rows(stores.db, connection, selection)
            quoted = stores.quotations.remove_memories(connection, selection.user_id, memories)
            deleted.others["stances"] = _forget(engine, connection, selection, turns, quoted)
        deleted.others["older_records"] = len(memories) - deleted.rows[log.name]
        if selection.since:
            removed, restored, unknown = stores.cards.rewind(connection, selection, selection.since)
            deleted.rows[tables.cards.name], deleted.others["cards_restored"] = removed, restored
            deleted.warnings += [
                f"the {kind} card stays: what it said before that time is not known" for kind in unknown
            ]

    warnings = stores.erase(selection, within)
    deleted.warnings += warnings
    engine.traces.forget_held()  # Nothing says whose they are.
    return deleted


def delete_card(engine: Engine, scope: Scope, card_id: str) -> Deleted:
    stores = engine.stores
    card = stores.cards.deletable(scope, card_id)
    selection = DataSelection(**dict(scope), card=(card.kind, card.topic_key))

    def within(connection: sa.Connection) -> None:
        texts = stores.cards.delete(connection, scope, card)
        quoted = stores.quotations.remove_card(connection, scope.user_id, card.created_at, texts)
        _forget(engine, connection, selection, [], quoted)

    return Deleted({tables.cards.name: 1}, warnings=stores.erase(selection, within))


def _forget(
    engine: Engine,
    connection: sa.Connection,
    selection: DataSelection,
    turns: Sequence[StoredTurn],
    quoted: Mapping[str, Sequence[str]],
) -> int:
    """Returns how many stances went."""
    forgetting = Forgetting(selection, turns, quoted)
    for scope, lane in engine.personas.with_state(connection, selection.user_id):
        if selection.persona_id in (None, scope.persona_id):
            change = partial(forgetting.applied_to, lane=lane)
            engine.personas.update(connection, scope, lane, datetime.now(UTC), change)
    if not selection.is_whole:
        engine.stores.quotations.remove_from_stances(connection, selection.user_id, forgetting.texts)
    return len(forgetting.dropped)


def _indexed_texts(engine: Engine, selection: DataSelection) -> dict[str, str]:
    """The selection's points by id, since an older service's may be in Qdrant alone. Our cards' copies are left out."""
    try:
        engine.stores.outbox.catch_up(selection.user_id)
        found = engine.stores.vectors.scroll(chat_memory.MEMORY, chat_memory.of_user(selection.user_id))
        return {
            point.id: chat_memory.as_text(point.payload.get("text"))
            for point in found
            if point.payload.get("written_by") != WRITER and selection.covers(point.payload)
        }
    except StoreUnavailable:
        return {}  # The deletion's own warning says that Qdrant is down.

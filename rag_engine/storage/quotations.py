"""Takes deleted text out of the records that stay: a model's answer may have repeated it, and a plugin copied that."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rag_engine.storage import chat_memory, tables
from rag_engine.storage.database import Database
from rag_engine.storage.outbox import enqueue

DELETED = "[deleted]"
SHORTEST_QUOTATION = 12
"""Anything shorter, such as "yes" or "thank you", is in an answer by chance."""

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|[\n。！？]")
_WHOLE_MESSAGES = ("reasoning", "reasoning_content", "thinking")
_NEVER_QUOTING = ("lane", "message", "fingerprint", "idempotency_key", "source", "tags")

Change = Callable[[Any], Any]


def quotations_of(texts: Iterable[str], spare: Collection[str] = ()) -> list[str]:
    """Each text and each of its sentences, longest first, but for those that a text to `spare` has too."""
    pieces = {piece.strip().rstrip(".!?") for text in texts for piece in (text, *_SENTENCE_BREAK.split(text))}
    wanted = (each for each in pieces if len(each) >= SHORTEST_QUOTATION and not any(each in text for text in spare))
    return sorted(wanted, key=len, reverse=True)


def redacted(value: Any, quotations: Collection[str]) -> Any:
    """JSON without the quotations."""
    if isinstance(value, dict):
        return {key: redacted(each, quotations) for key, each in value.items()}
    if isinstance(value, list):
        return [redacted(each, quotations) for each in value]
    if isinstance(value, str):
        for quotation in quotations:
            value = value.replace(quotation, DELETED)
    return value


def without_undelivered(value: Any) -> Any:
    """JSON without what the model wrote and the user never saw, which may say a deleted thing in other words."""
    if isinstance(value, list):
        return [without_undelivered(each) for each in value]
    if not isinstance(value, dict):
        return value
    record = {key: without_undelivered(each) for key, each in value.items()}
    record |= {key: "" for key in _WHOLE_MESSAGES if isinstance(record.get(key), str)}
    if isinstance(record.get("consulted"), dict):
        record["consulted"] = dict.fromkeys(record["consulted"], "")
    if "selected" in record and "candidates" in record:
        for index, candidate in enumerate(record["candidates"]):
            if index != record["selected"]:
                candidate["text"] = DELETED
    return record


class Quotations:
    """Its methods run inside the caller's transaction."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def remove_memories(
        self, connection: sa.Connection, user_id: str, memories: Mapping[str, str]
    ) -> dict[str, list[str]]:
        """Clears each thread from the first turn that was shown one of them. Returns the quotations, by thread."""
        turns, first_use, shown = tables.turns, dict[str, datetime](), dict[str, set[str]]()
        query = sa.select(turns.c.thread_id, turns.c.created_at, turns.c.memory_ids).filter_by(user_id=user_id)
        for thread_id, at, used in connection.execute(query).all() if memories else ():
            if texts := [memories[memory_id] for memory_id in used if memory_id in memories]:
                first_use[thread_id] = min(at, first_use.get(thread_id, at))
                shown.setdefault(thread_id, set()).update(texts)
        return {
            thread_id: self.remove(connection, user_id, thread_id, first_use[thread_id], texts, undelivered=True)
            for thread_id, texts in shown.items()
        }

    def remove_card(
        self, connection: sa.Connection, user_id: str, since: datetime, texts: Collection[str]
    ) -> dict[str, list[str]]:
        """A card is in every prompt, so every thread is searched. Returns the quotations, by thread."""
        turns = tables.turns
        threads = sa.select(turns.c.thread_id).where(turns.c.user_id == user_id, turns.c.created_at >= since)
        return {
            thread_id: self.remove(connection, user_id, thread_id, since, texts)
            for thread_id in connection.scalars(threads.distinct()).all()
        }

    def remove(
        self,
        connection: sa.Connection,
        user_id: str,
        thread_id: str,
        since: datetime,
        texts: Iterable[str],
        spare: Iterable[str] = (),
        undelivered: bool = False,
    ) -> list[str]:
        """Clears a thread's records from that time on. What the user wrote in that thread is theirs, and stays."""
        log, turns = tables.chat_log, tables.turns
        in_log = (log.c.user_id == user_id) & in_transcript_of(user_id, thread_id)
        by_assistant = sa.func.coalesce(log.c.source, "").endswith("assistant")
        own = connection.scalars(
            sa.union(
                sa.select(turns.c.message).filter_by(user_id=user_id, thread_id=thread_id),
                sa.select(log.c.text).where(in_log, ~by_assistant, log.c.text.is_not(None)),
            )
        )
        quotations = quotations_of(texts, [*own, *spare])
        if not (quotations or undelivered):
            return []

        def change(value: Any) -> Any:
            return redacted(without_undelivered(value) if undelivered else value, quotations)

        for table in self._db.user_tables(connection):
            if table.name != log.name and "thread_id" in table.c:
                where = (table.c.user_id == user_id) & (table.c.thread_id == thread_id)
                recent = table.c.created_at >= since if "created_at" in table.c else sa.true()
                rewrite(connection, table, where & recent, change)
        rewritten = rewrite(connection, log, in_log & by_assistant & (log.c.created_at >= since), change)
        enqueue(connection, user_id, [key[0] for key in rewritten], urgent=False)
        return quotations

    def remove_from_stances(self, connection: sa.Connection, user_id: str, texts: Mapping[str, set[str]]) -> None:
        """Takes these texts, by the id of their stance, out of the copies of it that turns and traces hold."""
        for stance_id, gone in texts.items():

            def change(value: Any, stance_id: str = stance_id, gone: set[str] = gone) -> Any:
                return without_undelivered(without_stance_texts(value, stance_id, gone))

            for column in (tables.turns.c.state, tables.traces.c.trace) if gone else ():
                mentions = sa.cast(column, sa.Text).contains(f'"id":{json.dumps(stance_id)}', autoescape=True)
                rewrite(connection, column.table, (column.table.c.user_id == user_id) & mentions, change)


def without_stance_texts(value: Any, stance_id: str, gone: Collection[str]) -> Any:
    """JSON in which each copy of that stance lacks those texts."""
    if isinstance(value, list):
        return [without_stance_texts(each, stance_id, gone) for each in value]
    if not isinstance(value, dict):
        return value
    record = {key: without_stance_texts(each, stance_id, gone) for key, each in value.items()}
    if record.get("id") == stance_id and "heard" in record:
        record = {key: "" if isinstance(each, str) and each in gone else each for key, each in record.items()}
        record["heard"] = [argument for argument in record["heard"] if argument not in gone]
    elif chat_memory.as_object(record.get("stance")).get("id") == stance_id and record.get("previous_position") in gone:
        record["previous_position"] = ""
    return record


def in_transcript_of(user_id: str, thread_id: str) -> sa.ColumnElement[bool]:
    """The rows of `chat_log` in the thread that a turn calls so."""
    threads = tables.threads
    if not thread_id:
        return tables.chat_log.c.thread_id.is_(None)
    named = (threads.c.client_id == thread_id) | (sa.cast(threads.c.id, sa.Text) == thread_id.lower())
    return tables.chat_log.c.thread_id.in_(sa.select(threads.c.id).where(threads.c.user_id == user_id, named))


def rewrite(
    connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool], change: Change
) -> list[tuple[Any, ...]]:
    """Applies the change to each column of text or JSON. Returns the primary keys of the rows that changed."""
    keys, changed = list(table.primary_key), []
    for column in table.c:
        is_json = isinstance(column.type, sa.JSON)
        names_something = column.primary_key or column.name.endswith("_id") or column.name in _NEVER_QUOTING
        if names_something or not (is_json or isinstance(column.type, sa.String)):
            continue
        stored = sa.cast(column, sa.Text)
        for *key, raw in connection.execute(sa.select(*keys, stored).where(where, stored.is_not(None))).all():
            old = json.loads(raw) if is_json else raw
            if (new := change(old)) != old:
                # A plugin's table may have no primary key.
                same = [part == value for part, value in zip(keys, key, strict=True)] or [stored == raw]
                connection.execute(table.update().where(where, *same).values({column: new}))
                changed.append(tuple(key))
    return changed

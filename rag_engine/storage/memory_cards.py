"""Cards: standing facts about a user or a persona. Ours are in SQL; an older service's are read where they lie."""

import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Self

import sqlalchemy as sa
from pydantic import Field

from rag_engine.errors import BadInput, Conflict, Forbidden, NotFound, StoreUnavailable
from rag_engine.policy.schemas import Frozen, JsonObject, Scope
from rag_engine.storage import chat_memory
from rag_engine.storage.chat_memory import CARD_SOURCE, MEMORY, PERSONA_KINDS, SINGLETON
from rag_engine.storage.database import Database
from rag_engine.storage.index import Point
from rag_engine.storage.outbox import enqueue, enqueue_sweep
from rag_engine.storage.selection import DataSelection, rows_of
from rag_engine.storage.tables import card_versions, cards
from rag_engine.storage.vectors import Recent, Vectors

DEFAULT_IMPORTANCE = 0.7
WRITER = "rag-engine"
"""Marks a point as the copy of a row, which is then the one to believe."""

_REBUILT_KINDS = (chat_memory.GRAVITY_KIND, chat_memory.DESIRE_KIND)

_IN_SCOPE = cards.select().where(
    cards.c.user_id == sa.bindparam("user_id"), cards.c.persona_id == sa.bindparam("persona_id")
)
_OF_KINDS = _IN_SCOPE.where(cards.c.kind.in_(sa.bindparam("kinds", expanding=True)))


class Card(Frozen):
    id: str
    user_id: str
    persona_id: str
    kind: str
    topic_key: str = SINGLETON
    source: str = CARD_SOURCE
    text: str = ""
    tags: list[str] = Field(default_factory=list)
    base_importance: float = DEFAULT_IMPORTANCE
    payload: JsonObject = Field(default_factory=dict)
    """Further fields. In Qdrant they sit beside the others, which they cannot replace."""
    created_at: datetime
    updated_at: datetime

    @classmethod
    def from_point(cls, point: Point, scope: Scope) -> Self:
        payload = point.payload
        kind, topic_key = chat_memory.card_key(payload)
        created_at, updated_at = (chat_memory.as_time(payload.get(name)) for name in ("created_at", "updated_at"))
        return cls(
            id=point.id,
            **dict(scope),
            kind=kind,
            topic_key=topic_key,
            source=chat_memory.as_text(payload.get("source")),
            text=chat_memory.as_text(payload.get("text")),
            tags=chat_memory.as_strings(payload.get("tags")),
            base_importance=chat_memory.as_number(payload.get("base_importance"), DEFAULT_IMPORTANCE),
            payload={name: value for name, value in payload.items() if name not in _OWN_FIELDS},
            created_at=created_at or updated_at or chat_memory.EPOCH,
            updated_at=updated_at or created_at or chat_memory.EPOCH,
        )

    def as_payload(self) -> JsonObject:
        return {
            **self.payload,
            **self.model_dump(include={"kind", "topic_key", "source", "text", "tags", "base_importance"}),
            **chat_memory.owner_fields(self.user_id, self.persona_id),
            "created_at": chat_memory.stamp(self.created_at),
            "updated_at": chat_memory.stamp(self.updated_at),
            "written_by": WRITER,
        }


_OWN_FIELDS = {*Card.model_fields, *chat_memory.PERSONA_FIELDS} - {"id", "payload"}


def card_id(scope: Scope, kind: str, topic_key: str = SINGLETON) -> str:
    parts = (scope.user_id, scope.persona_id, kind, topic_key)
    # The backslash is escaped too, or a part that ends in one could pass for an escaped bar.
    name = "|".join(part.replace("\\", "\\\\").replace("|", "\\|") for part in parts)
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def latest(found: Iterable[Card]) -> list[Card]:
    """One card for each kind and topic, newest first, whatever order they came in."""
    winners: dict[tuple[str, str], Card] = {}
    for card in sorted(found, key=lambda card: (card.updated_at, card.id), reverse=True):
        winners.setdefault((card.kind, card.topic_key), card)
    return list(winners.values())


class Cards:
    def __init__(self, db: Database, vectors: Vectors) -> None:
        self._db = db
        self._vectors = vectors
        self.older = Recent(self._scroll_older, size=1024)
        """A scope's cards that Qdrant alone has."""
        self._upsert = db.upsert(cards, keep=["created_at"])

    def stored(self, connection: sa.Connection, scope: Scope, kinds: Collection[str] = ()) -> list[Card]:
        """Those in SQL, of these kinds or of all."""
        rows = connection.execute(_OF_KINDS if kinds else _IN_SCOPE, {**dict(scope), "kinds": list(kinds)})
        return [Card.model_construct(**row) for row in rows.mappings()]

    def current(self, scope: Scope, kinds: Collection[str] = ()) -> list[Card]:
        """Newest first. While Qdrant is down, those in SQL."""
        if scope.user_id == chat_memory.NO_USER:
            return []
        with self._db.read() as connection:
            found = self.stored(connection, scope, kinds)
        return latest([*found, *(card for card in self._older_if_reachable(scope) if not kinds or card.kind in kinds)])

    def write(
        self, connection: sa.Connection, scope: Scope, kind: str, text: str, payload: JsonObject, now: datetime
    ) -> None:
        """Replaces a singleton, inside the caller's transaction."""
        self._store(connection, _blank(scope, kind, SINGLETON, now).but(text=text, payload=payload))

    def save(
        self,
        scope: Scope,
        kind: str,
        now: datetime,
        fields: Mapping[str, object],
        topic_key: str = SINGLETON,
        if_updated_at: datetime | None = None,
    ) -> Card:
        """Creates a card, or changes the fields given and keeps the rest."""
        if kind.casefold() in PERSONA_KINDS:
            raise Forbidden(f"kind: a {kind} card mirrors the persona, and changes through /personas alone")
        if scope.user_id == chat_memory.NO_USER:
            raise BadInput("user_id: a card belongs to a user, and none is named")
        blank = _blank(scope, kind, topic_key, now)
        # A condition cannot be judged on half of the cards.
        older = self._scroll_older(scope) if if_updated_at else self._older_if_reachable(scope)
        with self._db.write() as connection:
            self._db.lock(connection, "card", blank.id)
            rows = connection.execute(cards.select().where(cards.c.id == blank.id)).mappings()
            same = [Card(**row) for row in rows] + [
                old for old in older if (old.kind, old.topic_key) == (kind, topic_key)
            ]
            previous = next(iter(latest(same)), None)
            if if_updated_at and (previous is None or previous.updated_at != if_updated_at):
                state = f"was updated at {chat_memory.stamp(previous.updated_at)}" if previous else "does not exist"
                raise Conflict(f"if_match_updated_at: the card {state}; read it again")
            if previous:
                self._keep_version(connection, previous.but(id=blank.id), now)
                # Later than what it replaces, even if that was written by a clock that ran ahead.
                blank = previous.but(id=blank.id, updated_at=max(now, previous.updated_at + timedelta(microseconds=1)))
            card = blank.but(**fields)
            self._store(connection, card)
        return card

    def deletable(self, scope: Scope, wanted_id: str) -> Card:
        with self._db.read() as connection:
            card = _with_id(self.stored(connection, scope), wanted_id)
        card = card or _with_id(self._older_copies(scope), wanted_id)
        if card is None:
            raise NotFound(f"this user and persona have no card {wanted_id}")
        if card.topic_key == SINGLETON:
            raise Forbidden(f"the {card.kind} card is a singleton: replace it instead of deleting it")
        return card

    def delete(self, connection: sa.Connection, scope: Scope, card: Card) -> list[str]:
        """Deletes the card with its versions and its older copies, and returns what they said."""
        own_id = card_id(scope, card.kind, card.topic_key)
        connection.execute(cards.delete().where(cards.c.id == own_id))
        versions = connection.scalars(card_versions.delete().filter_by(card_id=own_id).returning(card_versions.c.card))
        texts = [card.text, *(version["text"] for version in versions)]
        enqueue_sweep(connection, DataSelection(**dict(scope), card=(card.kind, card.topic_key)))
        return texts

    def rewind(
        self, connection: sa.Connection, selection: DataSelection, since: datetime
    ) -> tuple[int, int, list[str]]:
        """Puts the cards back as they were at that time.

        Gives how many were deleted and how many restored, and the kinds of those whose earlier version is not known.
        """
        # The persona's own cards mirror it, and it outlives its conversations.
        changed = (cards.c.updated_at >= since) & cards.c.kind.not_in(PERSONA_KINDS)
        query = cards.select().where(rows_of(cards, selection.but(since=None)), changed)
        deleted, restored, unknown = 0, 0, []
        for card in [Card(**row) for row in connection.execute(query).mappings()]:
            earlier = (card_versions.c.card_id == card.id) & (card_versions.c.created_at < since)
            newest = card_versions.select().where(earlier).order_by(card_versions.c.created_at.desc()).limit(1)
            if version := connection.execute(newest).first():
                self._store(connection, Card(**version.card))
                connection.execute(card_versions.delete().filter_by(card_id=card.id, created_at=version.created_at))
                restored += 1
            elif card.created_at >= since or card.kind in _REBUILT_KINDS:
                connection.execute(cards.delete().where(cards.c.id == card.id))
                enqueue(connection, card.user_id, [card.id], urgent=False)
                deleted += 1
            else:
                unknown.append(card.kind)
        return deleted, restored, unknown

    def expire_versions(self, before: datetime) -> None:
        with self._db.write() as connection:
            connection.execute(card_versions.delete().where(card_versions.c.replaced_at < before))

    def _keep_version(self, connection: sa.Connection, card: Card, now: datetime) -> None:
        if card.kind not in _REBUILT_KINDS:
            version = {"card_id": card.id, "created_at": card.updated_at, "card": card.model_dump(mode="json")}
            owner = {"user_id": card.user_id, "persona_id": card.persona_id}
            connection.execute(self._db.upsert(card_versions), {**version, **owner, "replaced_at": now})

    def _store(self, connection: sa.Connection, card: Card) -> None:
        connection.execute(self._upsert, dict(card))
        enqueue(connection, card.user_id, [card.id], urgent=False)

    def _older_if_reachable(self, scope: Scope) -> Sequence[Card]:
        try:
            return self.older(scope)
        except StoreUnavailable:
            return ()

    def _scroll_older(self, scope: Scope) -> list[Card]:
        return latest(self._older_copies(scope))

    def _older_copies(self, scope: Scope) -> Iterable[Card]:
        for point in self._vectors.scroll(MEMORY, chat_memory.cards_in(scope)):
            if point.payload.get("written_by") != WRITER and chat_memory.belongs_to(point.payload, scope):
                card = Card.from_point(point, scope)
                if card.kind and card.kind not in PERSONA_KINDS:
                    yield card


def _blank(scope: Scope, kind: str, topic_key: str, now: datetime) -> Card:
    identity = {"id": card_id(scope, kind, topic_key), "kind": kind, "topic_key": topic_key}
    return Card(**identity, **dict(scope), tags=["card", kind], created_at=now, updated_at=now)


def _with_id(found: Iterable[Card], wanted_id: str) -> Card | None:
    return next((card for card in found if card.id == wanted_id.lower()), None)

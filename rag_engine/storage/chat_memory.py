"""The chat-memory service's formats: the payloads of `memory_raw`, and who owns a row of `chat_log` or `threads`.

What that service wrote may lack any field, or hold the wrong type in it.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from pydantic import JsonValue

from rag_engine.policy.schemas import DEFAULT_PERSONA, JsonObject, Scope
from rag_engine.storage.index import Filter, is_any, is_blank

MEMORY = "memory_raw"
PERSONA_FIELDS = ("persona_id", "vantage_id")
"""Ours, and then the older service's name for it. The first that is set counts."""
OLDER_COLUMNS = ("vantage_id", "user_id_alias")
"""That service's tables may have them. We fill them in, so that it keeps the personas apart after a rollback."""
MEMORY_KEYS = ("user_id", *PERSONA_FIELDS, "source")
"""The payload fields that filters use."""

NO_USER = ""
"""The user id of callers who name nobody. Nothing stored under it is memory."""

USER_SOURCE = "frontend/chat:user"
ASSISTANT_SOURCE = "frontend/chat:assistant"
CARD_SOURCE = "memory_card"
GRAVITY_SOURCE = "gravity_daemon"
DESIRE_SOURCE = "vb_desire_daemon"
CARD_SOURCES = (CARD_SOURCE, GRAVITY_SOURCE, DESIRE_SOURCE)
_PERSONAL_SOURCES = (USER_SOURCE, ASSISTANT_SOURCE, *CARD_SOURCES)

SINGLETON = "__singleton__"
GRAVITY_KIND = "gravity_profile"
DESIRE_KIND = "vb_desire_profile"
PERSONA_KINDS = ("persona_definition", "persona_state")
_DAEMON_KINDS = {GRAVITY_SOURCE: GRAVITY_KIND, DESIRE_SOURCE: DESIRE_KIND}

EPOCH = datetime.fromtimestamp(0, UTC)
_LATEST_SECONDS = 1e11
"""A larger timestamp counts milliseconds."""


def role_of(source: str | None) -> str:
    return "assistant" if (source or "").rpartition(":")[2] == "assistant" else "user"


def of_user(user_id: str) -> Filter:
    return {"must": [is_any("user_id", [user_id])]}


def in_scope(scope: Scope) -> Filter:
    """The same rule as `belongs_to`, for Qdrant."""
    older: Filter = is_any("vantage_id", [scope.persona_id])
    if scope.persona_id == DEFAULT_PERSONA:
        older = {"should": [older, is_blank("vantage_id")]}
    persona = {"should": [is_any("persona_id", [scope.persona_id]), {"must": [is_blank("persona_id"), older]}]}
    return {"must": [is_any("user_id", [scope.user_id]), persona]}


def memories_in(scope: Scope) -> Filter:
    return {**in_scope(scope), "must_not": [is_any("source", [*CARD_SOURCES, ASSISTANT_SOURCE, "assistant"])]}


def cards_in(scope: Scope) -> Filter:
    return {"must": [*in_scope(scope)["must"], is_any("source", CARD_SOURCES)]}


def persona_of(*records: Mapping[Any, Any]) -> str:
    """From the first of these payloads or rows that names one."""
    named = (record.get(name) for record in records for name in PERSONA_FIELDS)
    return str(next(filter(None, named), DEFAULT_PERSONA))


def persona_column(table: sa.TableClause) -> sa.ColumnElement[str]:
    """The same rule as `persona_of`, for SQL."""
    if isinstance(own := table.c.get("persona_id"), sa.Column) and not own.nullable:
        return own
    named = [sa.func.nullif(table.c[name], "") for name in PERSONA_FIELDS if name in table.c]
    return sa.func.coalesce(*named, DEFAULT_PERSONA) if named else sa.literal(DEFAULT_PERSONA)


def belongs_to(payload: JsonObject, scope: Scope) -> bool:
    return payload.get("user_id") == scope.user_id and persona_of(payload) == scope.persona_id


def is_memory_of(payload: JsonObject, scope: Scope) -> bool:
    """Stricter than `memories_in`: Qdrant matches any item of a list, and cannot match the end of a source."""
    return belongs_to(payload, scope) and role_of(as_text(payload.get("source"))) == "user"


def is_personal_record(payload: JsonObject) -> bool:
    """Whether a point, in whatever collection, is a memory or a card. Passages that we wrote have a `document_id`."""
    owned = payload.get("user_id") not in (None, "")
    return "document_id" not in payload and (owned or payload.get("source") in _PERSONAL_SOURCES)


def owner_fields(user_id: str, persona_id: str) -> JsonObject:
    return {"user_id": user_id, **dict.fromkeys(PERSONA_FIELDS, persona_id)}


def persona_columns(table: sa.Table, persona_id: str) -> dict[str, str]:
    return {name: persona_id for name in PERSONA_FIELDS if name in table.c}


def owner_columns(table: sa.Table, user_id: str, persona_id: str) -> dict[str, str]:
    users = {name: user_id for name in ("user_id", "user_id_alias") if name in table.c}
    return users | persona_columns(table, persona_id)


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else ""


def as_object(value: JsonValue) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_number(value: JsonValue, default: float = 0.0) -> float:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e15 else default


def as_strings(value: JsonValue) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str) and item]


def as_time(value: JsonValue) -> datetime | None:
    try:
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value / 1000 if value > _LATEST_SECONDS else value, UTC)
        moment = datetime.fromisoformat(as_text(value).strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None


def stamp(moment: datetime | None) -> str | None:
    """One width, so that times sort as text."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds") if moment else None


def tags_of(payload: JsonObject) -> set[str]:
    return {*as_strings(payload.get("tags")), *as_strings(payload.get("user_tags"))}


def signals_of(payload: JsonObject) -> tuple[int, int]:
    """How many positive and negative signals a memory has had."""
    counts = as_object(payload.get("feedback"))
    positive, negative = (max(0, int(as_number(counts.get(f"{kind}_signals")))) for kind in ("positive", "negative"))
    return positive, negative


def card_key(payload: JsonObject) -> tuple[str, str]:
    """The kind and topic that make two cards the same card."""
    kind = as_text(payload.get("kind")) or _DAEMON_KINDS.get(as_text(payload.get("source")), "")
    # Preferences that were stored with no topic are not copies of each other.
    untitled = as_text(payload.get("text")) if kind == "preference" else ""
    return kind, as_text(payload.get("topic_key")) or untitled or SINGLETON

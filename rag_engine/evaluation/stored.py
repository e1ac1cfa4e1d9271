"""Reads recorded traffic from SQL alone, and never writes, so it is safe beside a running server or an older one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVarTuple

import sqlalchemy as sa
from pydantic import ValidationError

from rag_engine.errors import BadInput, NotFound
from rag_engine.evaluation.transcripts import Conversation
from rag_engine.policy.presets import default_definition
from rag_engine.policy.schemas import Message, PersonaDefinition, Scope
from rag_engine.settings import Settings
from rag_engine.size_limits import MAX_MESSAGE_CHARS
from rag_engine.storage import chat_memory, tables
from rag_engine.storage.database import SQLITE_FILE, connect
from rag_engine.trace import Trace

LONGEST_PAUSE = timedelta(hours=1)
"""A longer one ends a conversation that has no thread."""
MAX_DAYS = 36_500
_NOT_CHAT = (*chat_memory.CARD_SOURCES, "frontend/identity")
_PAGE = 500
_Columns = TypeVarTuple("_Columns")


@dataclass(frozen=True)
class Filter:
    user_id: str | None = None
    persona_id: str | None = None
    thread_id: str | None = None
    days: float | None = None

    def __post_init__(self) -> None:
        if self.days is not None and not 0 < self.days <= MAX_DAYS:
            raise BadInput(f"days: must be above 0 and at most {MAX_DAYS}")

    def narrow(self, query: sa.Select[*_Columns], **columns: sa.ColumnElement[Any]) -> sa.Select[*_Columns]:
        """`columns` stand in for those of the same name in the query's table."""
        known = {**dict(query.get_final_froms()[0].c.items()), **columns}
        for name in ("user_id", "persona_id", "thread_id"):
            if (wanted := getattr(self, name)) is not None:
                query = query.where(known[name] == wanted)
        if self.days is not None:
            query = query.where(known["created_at"] >= datetime.now(UTC) - timedelta(days=self.days))
        return query.execution_options(yield_per=_PAGE)


@contextmanager
def read_only(settings: Settings, table: sa.Table) -> Iterator[sa.Connection]:
    """A connection to a database that has that table. Nothing is created or migrated."""
    if not settings.postgres_dsn and not (settings.rag_data_dir.expanduser() / SQLITE_FILE).exists():
        raise NotFound(f"nothing is stored in {settings.rag_data_dir}: set RAG_DATA_DIR or POSTGRES_DSN")
    with closing(connect(settings)) as db, db.read() as connection:
        connection.exec_driver_sql("SET TRANSACTION READ ONLY" if db.is_postgres else "PRAGMA query_only = ON")
        if not sa.inspect(connection).has_table(table.name):
            raise NotFound(f"the database has no table {table.name}, so there is nothing of that kind to read")
        yield connection


def stored_traces(connection: sa.Connection, wanted: Filter) -> Iterator[Trace | None]:
    """Oldest first, with None for a record that cannot be read."""
    query = sa.select(sa.cast(tables.traces.c.trace, sa.Text)).order_by(tables.traces.c.created_at)
    for record in connection.scalars(wanted.narrow(query)):
        try:
            yield Trace.model_validate_json(record)
        except ValidationError:
            yield None


def stored_turns(connection: sa.Connection, wanted: Filter) -> list[Conversation]:
    """The turns that users saw, oldest conversation first. Where a thread branches, each branch is one."""
    turns = tables.turns
    names = ("id", "parent_id", "user_id", "persona_id", "thread_id", "message", "answer")
    query = sa.select(*(turns.c[name] for name in names)).where(~turns.c.discarded).order_by(turns.c.created_at)
    chains: list[tuple[list[sa.Row[Any]], int]] = []
    places: dict[str, tuple[list[sa.Row[Any]], int]] = {}
    for row in connection.execute(wanted.narrow(query)):
        chain, length = places.get(row.parent_id, ([], 0))
        if not chain or len(chain) > length:
            chain = chain[:length]
            chains.append((chain, length))
        chain.append(row)
        places[row.id] = (chain, len(chain))

    personas = _Personas(connection)
    return [
        _conversation(
            personas.of(chain[0].user_id, chain[0].persona_id),
            chain[0].thread_id,
            (said for row in chain for said in (("user", row.message), ("assistant", row.answer))),
            inherited,
        )
        for chain, inherited in chains
    ]


def logged_chats(connection: sa.Connection, wanted: Filter) -> list[Conversation]:
    """The conversations in `chat_log`, with whichever columns that table has, oldest first."""
    present = {column["name"] for column in sa.inspect(connection).get_columns(tables.chat_log.name)}
    if missing := sorted({"user_id", "source", "text", "created_at"} - present):
        raise NotFound(f"chat_log has no column {missing[0]}")
    written = sa.column("created_at", tables.UtcDateTime)
    log = sa.table(tables.chat_log.name, written, *map(sa.column, present - {"created_at"}))
    persona = chat_memory.persona_column(log)
    thread = sa.cast(log.c.thread_id if "thread_id" in present else sa.null(), sa.Text)
    source = sa.func.coalesce(log.c.source, "")
    query = (
        sa.select(log.c.user_id, persona, thread, source, log.c.text, log.c.created_at)
        .where(source.not_in(_NOT_CHAT), log.c.text != "")
        # A turn's two messages may carry one time, and then the answer is the later.
        .order_by(log.c.created_at.nulls_first(), source.endswith("assistant"))
    )

    chats: dict[tuple[str, str, str, int], list[tuple[str, str]]] = defaultdict(list)
    sittings: dict[tuple[str, str], tuple[int, datetime | None]] = {}
    rows = connection.execute(wanted.narrow(query, persona_id=persona, thread_id=thread))
    for user_id, persona_id, thread_id, kind, text, at in rows:
        sitting = 0
        if not thread_id:
            sitting, last = sittings.get((user_id, persona_id), (0, None))
            sitting += bool(at and last and at - last > LONGEST_PAUSE)
            sittings[user_id, persona_id] = (sitting, at)
        chats[str(user_id or ""), persona_id, thread_id or "", sitting].append((chat_memory.role_of(kind), text))

    personas = _Personas(connection)
    return [_conversation(personas.of(key[0], key[1]), key[2], said) for key, said in chats.items()]


class _Personas:
    """Today's definitions. An older service's database has none, and then the presets apply."""

    def __init__(self, connection: sa.Connection) -> None:
        has_table = sa.inspect(connection).has_table(tables.personas.name)
        rows = connection.execute(sa.select(tables.personas)) if has_table else ()
        self._stored = {(row.user_id, row.persona_id): row.definition for row in rows}

    def of(self, user_id: str, persona_id: str) -> PersonaDefinition:
        if stored := self._stored.get((user_id, persona_id)):
            return PersonaDefinition.model_validate(stored)
        return default_definition(Scope(user_id=user_id, persona_id=persona_id))


def _conversation(
    persona: PersonaDefinition, thread_id: str, said: Iterable[tuple[str, str]], inherited: int = 0
) -> Conversation:
    name = f"user {persona.user_id or '(none)'}, persona {persona.persona_id}, thread {thread_id or '(none)'}"
    messages = [{"role": role, "content": text[:MAX_MESSAGE_CHARS]} for role, text in said if text or role == "user"]
    return Conversation(name, tuple(map(Message.model_validate, messages)), persona, inherited)

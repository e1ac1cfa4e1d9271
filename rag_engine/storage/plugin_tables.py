"""Plugins' own tables, read and written one persona at a time."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from rag_engine.errors import PluginError
from rag_engine.policy.schemas import Scope
from rag_engine.storage.database import QUOTES_TURN, Database
from rag_engine.turn import Row

OWNER_COLUMNS = ("user_id", "persona_id")


class RecordStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._tables: dict[str, sa.Table] = {}

    def enrol(self, plugin: str, tables: Sequence[sa.Table]) -> None:
        for table in tables:
            if not all(column in table.c for column in OWNER_COLUMNS):
                raise PluginError(f"plugin {plugin}: table {table.name} needs the columns user_id and persona_id")
            if (turn := table.info.get(QUOTES_TURN)) and not (turn in table.c and "created_at" in table.c):
                raise PluginError(f"plugin {plugin}: table {table.name} needs the columns {turn} and created_at")
        self._db.add_tables(tables)
        self._tables |= {table.name: table for table in tables}

    def select(
        self,
        table: str,
        scope: Scope,
        where: Mapping[str, object] | None = None,
        order_by: str | None = None,
        limit: int | None = None,
    ) -> list[dict[str, Any]]:
        statement = self._matching(table, {**(where or {}), **dict(scope)}).limit(limit)
        if order_by:
            column = self._table(table).c[order_by.removeprefix("-")]
            statement = statement.order_by(column.desc() if order_by.startswith("-") else column)
        return self._fetch(statement)

    def scan(self, table: str, where: Mapping[str, object] | None = None) -> list[dict[str, Any]]:
        return self._fetch(self._matching(table, where or {}))

    def write(self, scope: Scope, rows: Sequence[Row]) -> None:
        with self._db.write() as connection:
            for row in rows:
                self.put(connection, scope, row, {})

    def put(self, connection: sa.Connection, scope: Scope, row: Row, defaults: Mapping[str, object]) -> None:
        table = self._table(row.table)
        values = {**{name: value for name, value in defaults.items() if name in table.c}, **row.values, **dict(scope)}
        statement = self._db.insert(table).values(values)
        if not row.replace:
            statement = statement.on_conflict_do_nothing()
        elif keys := table.primary_key.columns.keys():
            # A key that two users share must not let one overwrite the other's row.
            owned = sa.and_(*(table.c[name] == values[name] for name in OWNER_COLUMNS))
            statement = statement.on_conflict_do_update(index_elements=keys, set_=values, where=owned)
        connection.execute(statement)

    def _table(self, name: str) -> sa.Table:
        if name not in self._tables:
            raise PluginError(f"no plugin has registered a table named {name}")
        return self._tables[name]

    def _matching(self, name: str, where: Mapping[str, object]) -> sa.Select[Any]:
        table = self._table(name)
        conditions = (
            table.c[column].in_(value) if isinstance(value, list | tuple) else table.c[column] == value
            for column, value in where.items()
        )
        return sa.select(table).where(*conditions)

    def _fetch(self, statement: sa.Select[Any]) -> list[dict[str, Any]]:
        with self._db.read() as connection:
            rows = connection.execute(statement).mappings().all()
        return [{name: _aware(value) for name, value in row.items()} for row in rows]


def _aware(value: object) -> object:
    """SQLite forgets the time zone."""
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) and value.tzinfo is None else value

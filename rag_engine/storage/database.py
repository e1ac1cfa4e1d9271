"""Connections and transactions, alike on SQLite and PostgreSQL."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from rag_engine.errors import PluginError, SettingsError, StoreUnavailable
from rag_engine.extras import needing
from rag_engine.settings import Settings
from rag_engine.storage import migrating as schema
from rag_engine.storage.tables import metadata, plugin_tables

SQLITE_FILE = "rag.sqlite3"
CONNECT_SECONDS = 5
WAIT_SECONDS = 30
POOL_SIZE = 10
POOL_OVERFLOW = 20
INDEXERS = 8
SCHEMA_LOCK = "schema"
CHECKPOINT_MILLISECONDS = 1_000
QUOTES_TURN = "quotes_turn"
"""In the `info` of a plugin's table whose rows hold a turn's words: the column with that turn's id."""

# Stricter and smaller than the default: PostgreSQL would refuse the NaN that SQLite stores.
_to_json = partial(json.dumps, allow_nan=False, separators=(",", ":"))


class Database:
    def __init__(self, engine: sa.Engine, folder: Path | None = None) -> None:
        self.engine = engine
        self.is_postgres = engine.dialect.name == "postgresql"
        self.tables: dict[str, sa.Table] = dict(metadata.tables)
        """Ours, with any further columns that an older service gave them, and those of the loaded plugins."""
        # SQLite's own wait for the write lock sleeps and polls, so this process's writers queue here instead.
        self._writer: AbstractContextManager[object] = nullcontext() if self.is_postgres else threading.RLock()
        # On PostgreSQL an indexer holds one connection and asks for a second: too many would empty the pool.
        self._indexing = threading.Semaphore(INDEXERS if self.is_postgres else 1)
        self._indexer = FileLock(folder / "index.lock") if folder else None
        self._shared_reader = ContextVar[sa.Connection | None]("shared_reader", default=None)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Each statement sees what was committed before it."""
        shared = self._shared_reader.get()
        with self._reachable(), nullcontext(shared) if shared else self.engine.connect() as connection:
            yield connection

    @contextmanager
    def reading_together(self) -> Iterator[None]:
        """The block's reads share a connection, which costs as much as a query. Never write or wait inside it."""
        with self.read() as connection:
            token = self._shared_reader.set(connection)
            try:
                yield
            finally:
                self._shared_reader.reset(token)

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction. Never nest it, and never wait for a model inside it."""
        with self._reachable(), self._writer, self.engine.begin() as connection:
            if not self.is_postgres:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return postgresql.insert(table) if self.is_postgres else sqlite.insert(table)

    def upsert(self, table: sa.Table, keep: Collection[str] = ()) -> sa.Insert:
        """An insert that, where the primary key exists, overwrites every column but those to `keep`."""
        insert = self.insert(table)
        changing = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key and c.name not in keep}
        if not changing:
            return insert.on_conflict_do_nothing()
        return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changing)

    def lock(self, connection: sa.Connection, *name: str, shared: bool = False) -> None:
        """Excludes other transactions that take the same name, unless both share it. SQLite has one writer anyway."""
        if self.is_postgres:
            digest = hashlib.blake2b(json.dumps(name).encode(), digest_size=8).digest()
            take = sa.func.pg_advisory_xact_lock_shared if shared else sa.func.pg_advisory_xact_lock
            connection.execute(sa.select(take(int.from_bytes(digest, signed=True))))

    @contextmanager
    def indexing(self, user_ids: Iterable[str]) -> Iterator[None]:
        """One writer at a time for these users' points, in any process, so that an old write never lands last.

        It holds up no SQL write.
        """
        if self._indexer is None:
            with self._indexing, self.write() as connection:
                for user_id in sorted(set(user_ids)):
                    self.lock(connection, "index", user_id)
                yield
        else:
            with self._indexing, self._indexer:
                yield

    def migrate(self) -> None:
        with self.read() as connection:
            current = schema.is_current(connection)
        if not current:
            with self.write() as connection:
                self.lock(connection, SCHEMA_LOCK)
                schema.upgrade(connection)
            self.drop_deleted_pages()
        with self.read() as connection:
            self.tables |= schema.shared_tables(connection)

    def user_tables(self, connection: sa.Connection) -> list[sa.Table]:
        """Every table that holds users' data, those of plugins that are off included, children before parents."""
        absent = set(connection.scalars(sa.select(plugin_tables.c.name))) - self.tables.keys()
        reflected = sa.MetaData()
        reflected.reflect(connection, only=lambda name, _: name in absent)
        found = [*self.tables.values(), *(reflected.tables[name] for name in absent & reflected.tables.keys())]
        return [table for table in reversed(sa.schema.sort_tables(found)) if "user_id" in table.c]

    def quoting_tables(self, connection: sa.Connection) -> dict[sa.Table, sa.Column[str]]:
        """Plugins' tables whose rows hold a turn's words, each with the column that names the turn."""
        declared = connection.execute(plugin_tables.select().where(plugin_tables.c.turn_column.is_not(None)))
        columns = {row.name: row.turn_column for row in declared}
        found = self.user_tables(connection) if columns else []
        return {table: table.c[columns[table.name]] for table in found if table.name in columns}

    def add_tables(self, tables: Iterable[sa.Table]) -> None:
        """Creates plugins' tables, and enrols them for export and delete."""
        added = {table.name: table for table in tables}
        if taken := sorted(added.keys() & metadata.tables.keys()):
            raise PluginError(f"the table name {taken[0]} belongs to the host")
        if added:
            with self.write() as connection:
                self.lock(connection, SCHEMA_LOCK)
                for table in sa.schema.sort_tables(added.values()):
                    table.create(connection, checkfirst=True)
                    enrolled = {"name": table.name, "turn_column": table.info.get(QUOTES_TURN)}
                    connection.execute(self.upsert(plugin_tables), enrolled)
            self.tables |= added

    def drop_deleted_pages(self) -> bool:
        """SQLite's log holds old copies of deleted rows until it is emptied. False if a long read prevents that."""
        if self.is_postgres:
            return True
        with self._writer, self.read() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {CHECKPOINT_MILLISECONDS}")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).strip().split("\n")[0]
            name = "PostgreSQL (POSTGRES_DSN)" if self.is_postgres else "SQLite (RAG_DATA_DIR)"
            raise StoreUnavailable(f"{name} is unavailable: {cause}") from error


def open_database(settings: Settings) -> Database:
    """SQL alone, migrated. It can be used beside a running server."""
    db = connect(settings)
    try:
        db.migrate()
    except BaseException:
        db.close()
        raise
    return db


def connect(settings: Settings) -> Database:
    """Connects lazily, and changes no table."""
    if settings.postgres_dsn:
        with needing("postgres", "POSTGRES_DSN"):
            return Database(_postgres(settings.postgres_dsn.get_secret_value()))
    folder = data_folder(settings)
    return Database(_sqlite(folder / SQLITE_FILE), folder)


def data_folder(settings: Settings) -> Path:
    folder = settings.rag_data_dir.expanduser()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SettingsError(f"RAG_DATA_DIR: cannot make the folder {folder}: {error.strerror}") from error
    return folder


def _postgres(dsn: str) -> sa.Engine:
    try:
        url = sa.make_url(dsn).set(drivername="postgresql+psycopg")
    except (sa.exc.ArgumentError, ValueError):
        raise SettingsError("POSTGRES_DSN: must look like postgresql://user:password@host:5432/database") from None
    return sa.create_engine(
        url.set(query={"connect_timeout": str(CONNECT_SECONDS), **url.query}),
        pool_size=POOL_SIZE,
        max_overflow=POOL_OVERFLOW,
        pool_timeout=WAIT_SECONDS,
        pool_pre_ping=True,
        hide_parameters=True,
        json_serializer=_to_json,
    )


def _sqlite(path: Path) -> sa.Engine:
    def open_file() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                # Switching ignores the timeout, so two processes that start together take turns.
                with FileLock(path.with_suffix(".lock")):
                    connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
        except (sqlite3.DatabaseError, OSError) as error:
            connection.close()
            raise sqlite3.OperationalError(f"{path}: {error}") from error
        return connection

    return sa.create_engine(
        "sqlite://",
        creator=open_file,
        poolclass=sa.QueuePool,
        pool_size=POOL_SIZE,
        max_overflow=-1,
        hide_parameters=True,
        json_serializer=_to_json,
    )

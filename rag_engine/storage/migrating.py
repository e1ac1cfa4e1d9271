"""Brings the tables up to date, and says beforehand what that would change."""

from pathlib import Path

import sqlalchemy as sa

from rag_engine.errors import SettingsError
from rag_engine.storage.chat_memory import OLDER_COLUMNS
from rag_engine.storage.tables import chat_log, metadata, threads

HEAD = "0008"
MIGRATIONS = Path(__file__).with_name("migrations")
SHARED = (threads, chat_log)
ADDED_COLUMNS = ("persona_id", "client_id")

# Not Alembic's default name, which the database's other tenants may be using.
version = sa.Table("rag_schema_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))


def is_current(connection: sa.Connection) -> bool:
    if not sa.inspect(connection).has_table(version.name):
        return False
    found = connection.scalar(sa.select(version.c.version_num))
    if found and found > HEAD:
        raise SettingsError(f"the database is at revision {found}, from a newer rag-engine than this ({HEAD}): upgrade")
    return bool(found == HEAD)


def upgrade(connection: sa.Connection) -> None:
    """Runs inside the caller's transaction, which must hold the schema lock."""
    if is_current(connection):
        return
    if metadata.tables.keys() & sa.inspect(connection).get_table_names():
        _check_shared(connection)
        run_revisions(connection)
    else:
        # An empty database has nothing to migrate, and importing Alembic would be most of the time to start.
        metadata.create_all(connection, checkfirst=False)
        version.create(connection, checkfirst=True)
        connection.execute(version.insert().values(version_num=HEAD))


def run_revisions(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": version.name})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def planned_changes(connection: sa.Connection) -> list[str]:
    """What `upgrade` would add. It only reads."""
    if is_current(connection):
        return []
    _check_shared(connection)
    inspector = sa.inspect(connection)
    changes = [] if inspector.has_table(version.name) else [f"create table {version.name}"]
    for table in metadata.tables.values():
        if not inspector.has_table(table.name):
            changes.append(f"create table {table.name}")
            continue
        columns = {column["name"] for column in inspector.get_columns(table.name)}
        changes += [f"add column {table.name}.{new.name} (nullable)" for new in table.c if new.name not in columns]
        changes += sorted(
            f"create index {index.name} on {table.name} ({', '.join(index.columns.keys())})"
            for index in table.indexes
            if not inspector.has_index(table.name, str(index.name))
        )
    return changes


def changes_when_empty() -> list[str]:
    return [f"create table {name}" for name in (version.name, *metadata.tables)]


def shared_tables(connection: sa.Connection) -> dict[str, sa.Table]:
    """`threads` and `chat_log` as they are here, with whatever columns an older service added."""
    found = sa.MetaData()
    inspector = sa.inspect(connection)
    for ours in SHARED:
        table = ours.to_metadata(found)
        for column in inspector.get_columns(ours.name):
            if column["name"] not in table.c:
                table.append_column(sa.Column(column["name"], column["type"]))
    return dict(found.tables)


def _check_shared(connection: sa.Connection) -> None:
    """Stops before any change if a table has our name but not the format that we can share."""
    inspector = sa.inspect(connection)
    for table in (table for table in SHARED if inspector.has_table(table.name)):
        columns = {column["name"]: column for column in inspector.get_columns(table.name)}
        faults = [
            f"it has no column {column.name}"
            for column in table.c
            if column.name not in columns and column.name not in ADDED_COLUMNS
        ] + [
            f"its column {name} needs a default, or must allow NULL"
            for name, column in columns.items()
            if name not in table.c
            and name not in OLDER_COLUMNS
            and not (column["nullable"] or column["default"] or "identity" in column or "computed" in column)
        ]
        if faults:
            raise SettingsError(f"POSTGRES_DSN: the existing table {table.name} cannot be used: {'; '.join(faults)}")

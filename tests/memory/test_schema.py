import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from rag_engine.errors import SettingsError, StoreUnavailable
from rag_engine.settings import load_settings
from rag_engine.storage import migrating as schema
from rag_engine.storage import tables
from rag_engine.storage.database import connect, open_database
from tests.memory.helpers import run

START = """
import sys
from rag_engine.settings import load_settings
from rag_engine.storage.database import open_database
print(flush=True)
sys.stdin.readline()
open_database(load_settings()).close()
"""


def test_the_revisions_build_exactly_the_declared_tables(sql):
    with closing(connect(load_settings(**sql))) as db, db.write() as connection:
        schema.run_revisions(connection)
        context = MigrationContext.configure(connection, opts={"version_table": schema.version.name})
        assert compare_metadata(context, tables.metadata) == []
        assert schema.is_current(connection)


def test_two_processes_can_start_at_once(sql, monkeypatch):
    for name, value in sql.items():
        monkeypatch.setenv(name.upper(), value)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", START], **pipes) as first,
        subprocess.Popen([sys.executable, "-c", START], **pipes) as second,
    ):
        first.stdout.readline(), second.stdout.readline()
        first.stdin.close(), second.stdin.close()
    assert (first.returncode, second.returncode) == (0, 0)
    with closing(connect(load_settings())) as db, db.read() as connection:
        assert connection.execute(schema.version.select()).all() == [(schema.HEAD,)]


def test_a_dry_run_makes_no_folder_and_a_real_one_leaves_nothing_to_do(tmp_path):
    assert "create table chat_log" in run("migrate", "--dry-run").output
    assert not (tmp_path / "data").exists()
    assert "Made these changes" in run("migrate").output
    assert run("migrate", "--dry-run").output == "Up to date.\n"


def test_a_database_from_a_newer_version_is_left_alone():
    with closing(open_database(load_settings())) as db, db.write() as connection:
        connection.execute(schema.version.update().values(version_num="9999"))
    with pytest.raises(SettingsError, match="newer rag-engine"):
        open_database(load_settings())


def test_a_table_that_only_shares_our_name_stops_the_start_before_any_change(postgres_dsn):
    with closing(connect(load_settings(postgres_dsn=postgres_dsn))) as db:
        with db.write() as connection:
            connection.exec_driver_sql("CREATE TABLE threads (id uuid, forum int NOT NULL)")
        with pytest.raises(SettingsError, match=r"no column user_id.*forum needs a default"):
            db.migrate()
        assert sa.inspect(db.engine).get_table_names() == ["threads"]


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "rag.sqlite3").write_text("not a database, though long enough to have a header" * 9)
    with pytest.raises(StoreUnavailable, match=r"rag\.sqlite3"):
        open_database(load_settings(rag_data_dir=tmp_path))

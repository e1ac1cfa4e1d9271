"""Looks both stores over before a first start: what must be added, and what would not work."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from rag_engine.errors import StoreUnavailable
from rag_engine.settings import Settings
from rag_engine.storage import migrating as schema
from rag_engine.storage.chat_memory import MEMORY, MEMORY_KEYS
from rag_engine.storage.corpus import is_corpus
from rag_engine.storage.database import SQLITE_FILE, Database, connect
from rag_engine.storage.index_embedded import FolderInUse
from rag_engine.storage.stores import EMBEDDED_FOLDER, memory_embedder, open_index
from rag_engine.storage.vectors import EmbedderMismatch, MemoryEmbedder, fitting_space, names_of, noted_embedders


@dataclass
class AdoptionReport:
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def adopt(settings: Settings, local: MemoryEmbedder, dry_run: bool) -> AdoptionReport:
    report = AdoptionReport()
    folder = settings.rag_data_dir.expanduser()
    noted: dict[str, str] = {}
    if dry_run and not settings.postgres_dsn and not (folder / SQLITE_FILE).exists():
        # Connecting would make the file.
        report.changes += [f"create {folder / SQLITE_FILE}", *schema.changes_when_empty()]
    else:
        with closing(connect(settings)) as db:
            noted = _adopt_sql(db, dry_run, report)
    if settings.qdrant_url or (folder / EMBEDDED_FOLDER).exists():
        try:
            _adopt_qdrant(settings, local, noted, dry_run, report)
        except FolderInUse:
            report.warnings.append("the embedded Qdrant is not checked: a running server holds it, and has done so")
        except StoreUnavailable as error:
            report.problems.append(str(error))
    return report


def _adopt_sql(db: Database, dry_run: bool, report: AdoptionReport) -> dict[str, str]:
    with db.read() as connection:
        report.changes += schema.planned_changes(connection)
        noted = noted_embedders(connection) if schema.is_current(connection) else {}
    if not dry_run:
        db.migrate()
    return noted


def _adopt_qdrant(
    settings: Settings, local: MemoryEmbedder, noted: dict[str, str], dry_run: bool, report: AdoptionReport
) -> None:
    with ExitStack() as opened:
        index = opened.enter_context(closing(open_index(settings)))
        embedder = memory_embedder(settings, local, opened)
        names, aliases = index.names(), index.aliases()
        memory = aliases.get(MEMORY, MEMORY)
        if memory in names:
            missing = index.unindexed(MEMORY, MEMORY_KEYS)
            report.changes += [f"create payload index on {MEMORY} ({key})" for key in missing]
            if not dry_run:
                index.add_indexes(MEMORY, missing)
        for name in (name for name in names if name == memory or is_corpus(names_of(name, aliases), settings)):
            try:
                fitting_space(name, index.spaces(name) or (), noted.get(name), embedder)
            except EmbedderMismatch as error:
                if name == memory:
                    report.problems.append(str(error))
                else:
                    report.warnings.append(f"this corpus will be skipped: {error}")

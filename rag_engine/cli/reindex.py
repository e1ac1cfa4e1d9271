"""`rag-engine reindex`: memory, cards and feedback from SQL into Qdrant."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.progress import Progress


def reindex(
    recreate: Annotated[
        bool,
        typer.Option(
            "--recreate", help="Embed all of memory_raw again, for a new EMBED_MODEL. Stop every server first"
        ),
    ] = False,
) -> None:
    """Rebuild memory, cards and feedback in Qdrant from SQL. Points that are in Qdrant alone are kept."""
    from rich.console import Console
    from rich.progress import Progress

    from rag_engine.cli.client import checked, connect

    with Progress(console=Console(stderr=True)) as progress:
        if recreate:
            _recreate(progress)
        with connect() as client:
            task, done, cursor = progress.add_task("Reindexing", total=None), 0, None
            while True:
                page = checked(client.post("/reindex", json={"cursor": cursor})).json()
                done += page["checked"]
                progress.update(task, completed=done, total=page["total"])
                if (cursor := page["next"]) is None:
                    break
    typer.echo(f"Qdrant is up to date with {done} records from SQL.")


def _recreate(progress: "Progress") -> None:
    from rag_engine.llm.embedder import load_embedder
    from rag_engine.settings import load_settings
    from rag_engine.storage.database import data_folder
    from rag_engine.storage.reindex import recreate
    from rag_engine.storage.stores import open_stores

    settings = load_settings()
    with closing(open_stores(settings, load_embedder(), check_memory=False)) as stores:
        task = progress.add_task("Embedding again", total=None)
        for done, total in recreate(stores, data_folder(settings)):
            progress.update(task, completed=done, total=total)

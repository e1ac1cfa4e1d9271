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
            "--recreate", help="Embed memory again even if EMBED_MODEL has not changed. Stop every server first"
        ),
    ] = False,
) -> None:
    """Rebuild memory, cards and feedback in Qdrant from SQL. Points that are in Qdrant alone are kept.

    After a change of EMBED_MODEL, with every server stopped, it embeds memory and the corpus again.
    """
    from rich.console import Console
    from rich.progress import Progress

    from rag_engine.cli.client import checked, connect

    with Progress(console=Console(stderr=True)) as progress:
        if recreate or _embedder_changed():
            _recreate(progress, memory=recreate)
        with connect() as client:
            task, done, cursor = progress.add_task("Reindexing", total=None), 0, None
            while True:
                page = checked(client.post("/reindex", json={"cursor": cursor})).json()
                done += page["checked"]
                progress.update(task, completed=done, total=page["total"])
                if (cursor := page["next"]) is None:
                    break
    typer.echo(f"Qdrant is up to date with {done} records from SQL.")


def _embedder_changed() -> bool:
    """Never for an unset EMBED_MODEL, which may only have been forgotten."""
    from rag_engine.settings import load_settings
    from rag_engine.storage.reindex import has_other_embedder

    settings = load_settings()
    return "embed_model" in settings.model_fields_set and not settings.rag_url and has_other_embedder(settings)


def _recreate(progress: "Progress", memory: bool) -> None:
    from rag_engine.llm.embedder import load_embedder
    from rag_engine.settings import load_settings
    from rag_engine.storage.database import data_folder
    from rag_engine.storage.reindex import outdated_collections, recreate
    from rag_engine.storage.stores import open_stores

    settings = load_settings()
    folder = data_folder(settings)
    with closing(open_stores(settings, load_embedder(), check_memory=False)) as stores:
        for collection in outdated_collections(stores, folder, memory):
            task = progress.add_task(f"Embedding {collection} again", total=None)
            for done, total in recreate(stores, folder, collection):
                progress.update(task, completed=done, total=total)

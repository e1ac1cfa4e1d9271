"""`rag-engine ingest`: files into a corpus."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rag_engine.storage.corpus import Document

DEFAULT_COLLECTION = "docs"
BATCH_CHARS = 30_000


def ingest(
    paths: Annotated[list[Path], typer.Argument(help="Text, Markdown or JSON Lines files, or folders of them")],
    collection: Annotated[
        str | None,
        typer.Option(
            help="A corpus, sd_prototypes or persona_exemplars",
            show_default=f"{DEFAULT_COLLECTION}, after any RAG_CORPUS_PREFIX_ALLOW",
        ),
    ] = None,
) -> None:
    """Add files to a corpus. Run again, it adds nothing twice and replaces what has changed."""
    from rich.console import Console
    from rich.progress import Progress

    from rag_engine.cli.client import checked, connect
    from rag_engine.memory.corpus_files import find_files, read_file
    from rag_engine.settings import load_settings
    from rag_engine.storage.corpus import check_name

    name = collection or load_settings().rag_corpus_prefix_allow.strip() + DEFAULT_COLLECTION
    check_name(name)
    # Every file is read first, so that a fault in the last leaves the corpus as it was.
    files = [read_file(path, name) for path in find_files(paths)]
    route = f"/corpus/{name}"
    counts: Counter[str] = Counter()
    warnings: set[str] = set()
    with connect() as client, Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("Ingesting", total=sum(_size(file.documents) for file in files))
        for file in files:
            for batch in _batches(file.documents):
                body = {"documents": [document.model_dump() for document in batch]}
                answer = checked(client.post(route, json=body)).json()
                counts.update({count: answer[count] for count in ("added", "unchanged", "removed")})
                warnings.update(answer["warnings"])
                progress.advance(task, _size(batch))
            kept = {"ingested_from": file.key, "keep": [document.id for document in file.documents]}
            counts["removed"] += checked(client.post(f"{route}/prune", json=kept)).json()["removed"]
    for warning in [*warnings, *(f"{file.path} has no text" for file in files if not file.documents)]:
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(
        f"{len(files)} file{'s' * (len(files) != 1)} into {name}: "
        f"{counts['added']} passages added, {counts['unchanged']} unchanged, {counts['removed']} removed"
    )


def _size(documents: Sequence["Document"]) -> int:
    return sum(len(document.model_dump_json()) for document in documents)


def _batches(documents: Sequence["Document"]) -> Iterator[list["Document"]]:
    batch: list[Document] = []
    size = 0
    for document in documents:
        batch.append(document)
        size += _size([document])
        if size >= BATCH_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

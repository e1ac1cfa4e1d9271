"""`rag-engine ingest`: files into a corpus."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rag_engine.errors import BadInput, FileError, RagEngineError

if TYPE_CHECKING:
    import httpx2

    from rag_engine.memory.documents.folder import FolderChanges, LocalFile

DEFAULT_COLLECTION = "docs"


def ingest(
    paths: Annotated[list[Path], typer.Argument(help="PDF, DOCX, HTML, CSV, text or JSON Lines files, or folders")],
    collection: Annotated[
        str | None,
        typer.Option(
            help="A corpus, sd_prototypes or persona_exemplars",
            show_default=f"{DEFAULT_COLLECTION}, after any RAG_CORPUS_PREFIX_ALLOW",
        ),
    ] = None,
) -> None:
    """Add files to a corpus, and leave it as each folder is now. Unchanged files are skipped."""
    from rag_engine.cli.client import checked, connect
    from rag_engine.memory.documents.folder import compare
    from rag_engine.settings import load_settings
    from rag_engine.storage.corpus import check_name
    from rag_engine.storage.corpus_files import CorpusFile

    name = collection or load_settings().rag_corpus_prefix_allow.strip() + DEFAULT_COLLECTION
    check_name(name)
    if missing := [path for path in paths if not path.exists()]:
        raise FileError(missing[0], None, "No such file or directory")
    route = f"/corpus/{name}/files"
    with connect() as client:
        changes = compare(paths, [CorpusFile(**file) for file in checked(client.get(route)).json()["files"]])
        counts, warnings = _send(client, route, changes)
        # Last, so that a file that was renamed is never missing in between.
        for gone in changes.gone:
            counts["removed"] += checked(client.delete(f"{route}/{gone.id}")).json()["removed"]

    for warning in warnings:
        typer.echo(f"warning: {warning}", err=True)
    for file, cause in changes.skipped:
        kept = " (its earlier version stays in the corpus)" if file.held and file.held.passages else ""
        typer.echo(f"skipped {_shown(file, cause)}{kept}", err=True)
    files = counts["files"] + len(changes.unchanged)
    unchanged = counts["unchanged"] + sum(file.passages for file in changes.unchanged)
    others = {"unchanged": len(changes.unchanged), "gone": len(changes.gone), "skipped": len(changes.skipped)}
    detail = ", ".join(f"{count} {what}" for what, count in others.items() if count)
    typer.echo(
        f"{files} file{'s' * (files != 1)} into {name}: "
        f"{counts['added']} passages added, {unchanged} unchanged, {counts['removed']} removed"
        + (f" (files: {detail})" if detail else "")
    )
    if any(file.named for file, _ in changes.skipped) or not (files or changes.gone):
        raise typer.Exit(1)


def _send(client: "httpx2.Client", route: str, changes: "FolderChanges") -> tuple[Counter[str], dict[str, None]]:
    """A file that the server cannot read joins the skipped ones."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    from rag_engine.memory.documents.folder import as_sent

    counts, warnings, sent = Counter[str](), dict[str, None](), 0
    _, *columns = Progress.get_default_columns()
    with Progress(TextColumn("{task.description}", markup=False), *columns, console=Console(stderr=True)) as progress:
        task = progress.add_task("Ingesting", total=sum(file.size for file in changes.send) or 1)
        for number, file in enumerate(changes.send, 1):
            label = f"{number}/{len(changes.send)} {as_sent(file.name)[-50:]}"
            progress.update(task, description=label, completed=sent)
            if not progress.console.is_terminal:
                typer.echo(label, err=True)

            def advance(share: float, before: int = sent, size: int = file.size) -> None:
                progress.update(task, completed=before + share * size)

            try:
                answer = _upload(client, route, file, advance)
                counts.update({count: answer[count] for count in ("added", "unchanged", "removed")}, files=1)
                warnings |= dict.fromkeys(answer["warnings"])
            except (BadInput, OSError) as error:
                changes.skipped.append((file, str(error)))
            sent += file.size
        progress.update(task, description="Ingested", completed=sent or 1)
    return counts, warnings


def _upload(client: "httpx2.Client", route: str, file: "LocalFile", advance: Callable[[float], None]) -> dict[str, Any]:
    import httpx2

    from rag_engine.cli.client import checked
    from rag_engine.memory.documents.folder import as_sent

    params = {"name": as_sent(file.name), "path": as_sent(file.path), "stream": "true"}
    params |= {"moved_from": file.moved_from} if file.moved_from else {}
    with client.stream("POST", route, params=params, content=file.path.read_bytes()) as response:
        try:
            checked(response)
        except RagEngineError as error:
            raise (BadInput(str(error)) if response.status_code in (413, 422) else error) from None
        line: dict[str, Any] = {}
        for event in httpx2.EventSource(response):
            line = json.loads(event.data)
            if "total" in line:
                advance(line["done"] / line["total"])
    if "added" not in line:
        failure = BadInput if line.get("code") == BadInput.code else RagEngineError
        raise failure(line.get("detail") or "the server stopped before the file was stored; run it again")
    return line


def _shown(file: "LocalFile", cause: str) -> str:
    from rag_engine.memory.documents.folder import as_sent

    name = as_sent(file.name)
    return cause if cause.startswith(f"{name}:") else f"{name}: {cause}"

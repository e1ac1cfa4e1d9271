"""The corpus's files: uploading, listing and removing them."""

import asyncio
import hashlib
import threading
from collections.abc import AsyncIterator, Callable
from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from rag_engine.api.corpus import unused_warnings
from rag_engine.api.deps import EngineDep, Id
from rag_engine.api.key_scopes import ADMIN
from rag_engine.api.streaming import event
from rag_engine.errors import BadInput, NotFound, RagEngineError
from rag_engine.llm.chat import Json
from rag_engine.memory.documents.extraction import read_file
from rag_engine.storage.corpus import check_name, digest
from rag_engine.storage.corpus_files import CorpusFile

router = APIRouter(tags=["corpus"])

MAX_PATH_CHARS = 4_096
_FILE_BODY = {
    "requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
}

Progress = Callable[[int, int], None]


@router.get("/corpus/{collection}/files", openapi_extra=ADMIN)
def list_files(collection: Id, engine: EngineDep) -> Json:
    return {"status": "ok", "collection": collection, "files": [*map(dict, engine.stores.files.listed(collection))]}


@router.post("/corpus/{collection}/files", openapi_extra=ADMIN | _FILE_BODY)
async def upload_file(
    collection: Id,
    http: Request,
    engine: EngineDep,
    name: Annotated[str, Query(min_length=1, max_length=MAX_PATH_CHARS, description="Its suffix tells the format")],
    path: Annotated[str | None, Query(max_length=MAX_PATH_CHARS, description="Where `ingest` found it")] = None,
    moved_from: Annotated[Id | None, Query(description="The id of a file whose vectors can be used again")] = None,
    stream: Annotated[bool, Query(description="Answer in events: `progress`, then `done` or `error`")] = False,
) -> Response:
    """The body is the file. It replaces the one that had its path, or with no path the upload that had its name."""
    check_name(collection)
    if http.headers.get("content-type", "").startswith("multipart/"):
        raise BadInput("body: send the file itself, as `curl --data-binary @FILE` does, not a form")
    data = await http.body()
    file_id = digest(path) if path else digest("upload", name)
    passages, warnings = await run_sync(read_file, name, data, file_id, collection)
    file = CorpusFile(id=file_id, name=name, path=path, sha256=hashlib.sha256(data).hexdigest())

    def store(report: Progress) -> Json:
        stored = engine.stores.files.store(collection, file, passages, moved_from, report)
        notes = [*warnings, *([] if passages else [f"{name} has no text"]), *unused_warnings(engine, collection)]
        return {"status": "ok", "collection": collection, "id": file_id, **vars(stored), "warnings": notes}

    if stream:
        return StreamingResponse(_with_progress(store), media_type="text/event-stream")
    return JSONResponse(await run_sync(store, lambda done, total: None))


@router.delete("/corpus/{collection}/files/{file_id}", openapi_extra=ADMIN)
def remove_file(collection: Id, file_id: Id, engine: EngineDep) -> Json:
    if (removed := engine.stores.files.remove(collection, file_id)) is None:
        raise NotFound(f"{collection} has no file with the id {file_id}")
    return {"status": "ok", "collection": collection, "removed": removed}


async def _with_progress(store: Callable[[Progress], Json]) -> AsyncIterator[bytes]:
    """The work stops at the next batch when the client leaves."""
    loop, lines, left = asyncio.get_running_loop(), asyncio.Queue[bytes | None](), threading.Event()

    def report(done: int, total: int) -> None:
        if left.is_set():
            raise RagEngineError("the client left")
        loop.call_soon_threadsafe(lines.put_nowait, event({"done": done, "total": total}, "progress"))

    def work() -> bytes:
        try:
            return event(store(report), "done")
        except RagEngineError as error:
            return event({"detail": str(error), "code": error.code}, "error")

    task = asyncio.ensure_future(asyncio.to_thread(work))
    task.add_done_callback(lambda _: lines.put_nowait(None))
    try:
        while line := await lines.get():
            yield line
        yield task.result()
    finally:
        left.set()

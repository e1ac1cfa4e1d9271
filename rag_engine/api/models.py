"""The routes under /v1 that are no turn: the list of models, and embeddings."""

import base64
from typing import Annotated, Any, Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from rag_engine.api.deps import EngineDep
from rag_engine.api.gateway import CallerDep, OpenBody
from rag_engine.api.key_scopes import CHAT
from rag_engine.api.streaming import while_connected
from rag_engine.errors import BadInput, ModelError, NotFound
from rag_engine.llm.backend import EmbeddingServer, list_models
from rag_engine.llm.chat import Json
from rag_engine.llm.embedder import load_embedder
from rag_engine.runtime.engine import Engine

MAX_EMBEDDING_INPUTS = 2048

router = APIRouter(prefix="/v1", tags=["gateway"])


class ModelNotFound(NotFound):
    code = "model_not_found"


class EmbeddingsBody(OpenBody):
    input: str | Annotated[list[Any], Field(min_length=1, max_length=MAX_EMBEDDING_INPUTS)]
    model: str | None = None
    encoding_format: Literal["float", "base64"] | None = None


@router.get("/models", openapi_extra=CHAT)
async def models(engine: EngineDep, caller: CallerDep) -> Json:
    """The caller's personas, and then the upstream server's models if it answers."""
    try:
        upstream = await list_models(engine.model)
    except ModelError:
        upstream = []
    return {"object": "list", "data": [_entry(each) for each in (*await _personas(engine, caller.user_id), *upstream)]}


@router.get("/models/{model_id:path}", openapi_extra=CHAT)
async def model(model_id: str, engine: EngineDep, caller: CallerDep) -> Json:
    if {"id": model_id} in await _personas(engine, caller.user_id):
        return _entry({"id": model_id})
    if found := next((each for each in await list_models(engine.model) if each["id"] == model_id), None):
        return _entry(found)
    raise ModelNotFound(f"there is no persona or model {model_id}").about("model")


async def _personas(engine: Engine, user_id: str) -> list[Json]:
    return [{"id": each.persona_id} for each in await run_sync(engine.personas.definitions, user_id)]


def _entry(listed: Json) -> Json:
    """Both protocols have these routes, so it has the fields that each requires."""
    openais = {"object": "model", "created": 0, "owned_by": "rag-engine"}
    anthropics = {"type": "model", "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
    return {**openais, **anthropics, "display_name": listed["id"], **listed}


@router.post("/embeddings", openapi_extra=CHAT)
async def embeddings(body: EmbeddingsBody, http: Request, engine: EngineDep) -> Response:
    """From the upstream server, or from the local embedder if there is none or the model is `local`."""
    if isinstance(engine.model, EmbeddingServer) and body.model != "local":
        return JSONResponse(await while_connected(http, engine.model.embeddings(await http.json())))
    texts = [body.input] if isinstance(body.input, str) else body.input
    if not all(isinstance(text, str) for text in texts):
        raise BadInput("input: the local embedder takes text, not token ids")
    embedder = load_embedder()
    rows = await run_sync(embedder.embed, texts)
    packed = body.encoding_format == "base64"
    vectors = [base64.b64encode(row.astype("<f4").tobytes()).decode() if packed else row.tolist() for row in rows]
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    tokens = await run_sync(embedder.count_tokens, texts)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return JSONResponse({"object": "list", "data": data, "model": embedder.name, "usage": usage})

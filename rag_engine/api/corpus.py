"""The corpus: adding documents and searching them."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from rag_engine.api.deps import EngineDep, Id
from rag_engine.api.key_scopes import ADMIN, CHAT
from rag_engine.api.memory_shapes import Hits, Search
from rag_engine.errors import Forbidden, NotFound
from rag_engine.llm.chat import Json
from rag_engine.memory.corpus_search import list_collections, unified_retrieve, within_budget
from rag_engine.runtime.engine import Engine
from rag_engine.storage.corpus import POLICY_COLLECTIONS, Document, is_corpus

router = APIRouter(tags=["corpus"])

NOT_CORPUS = "{} is not a corpus collection: see RAG_CORPUS_DENYLIST and RAG_CORPUS_PREFIX_ALLOW"
EVERY_COLLECTION = "ALL"


class CorpusSearch(Search):
    collection: Id | None = None


class DocumentsBody(BaseModel):
    documents: list[Document]


class PruneBody(BaseModel):
    ingested_from: Id = Field(description="The value of that field in the documents' metadata")
    keep: list[str] = Field(description="The ids of those that stay")


@router.post("/retrieve", openapi_extra=CHAT)
def retrieve(body: CorpusSearch, engine: EngineDep) -> Hits:
    collections = list_collections(engine.stores, engine.settings)
    if body.collection and (body.collection != EVERY_COLLECTION):
        if not is_corpus(engine.stores.vectors.known_as(body.collection), engine.settings):
            raise Forbidden(f"collection: {NOT_CORPUS.format(body.collection)}")
        if engine.stores.vectors.real_name(body.collection) not in collections:
            raise NotFound(f"collection: there is no {body.collection}")
        collections = [body.collection]
    top_k, threshold = body.bounds(engine.settings)
    warnings: list[str] = []
    facts = unified_retrieve(engine.stores, collections, body.query, top_k, threshold, warnings.append)
    return Hits.of(facts if body.top_k else within_budget(facts, top_k), top_k, warnings)


@router.get("/corpus", openapi_extra=ADMIN)
def collections(engine: EngineDep) -> Json:
    return {"status": "ok", "collections": list_collections(engine.stores, engine.settings)}


@router.post("/corpus/{collection}", openapi_extra=ADMIN)
def add_documents(collection: Id, body: DocumentsBody, engine: EngineDep) -> Json:
    """The counts, but for `documents`, are of passages."""
    stored = engine.stores.corpus.add(collection, body.documents)
    counts = {"documents": len(body.documents), **vars(stored)}
    return {"status": "ok", "collection": collection, **counts, "warnings": unused_warnings(engine, collection)}


@router.post("/corpus/{collection}/prune", openapi_extra=ADMIN)
def prune(collection: Id, body: PruneBody, engine: EngineDep) -> Json:
    """Removes what a file no longer holds."""
    removed = engine.stores.corpus.prune(collection, body.ingested_from, body.keep)
    return {"status": "ok", "collection": collection, "removed": removed}


def unused_warnings(engine: Engine, collection: str) -> list[str]:
    used = collection in POLICY_COLLECTIONS or is_corpus(engine.stores.vectors.known_as(collection), engine.settings)
    return [] if used else [f"no turn will search these documents, since {NOT_CORPUS.format(collection)}"]

"""Chooses the chat model, and asks any model for the things that only some can do."""

from typing import Protocol, runtime_checkable

from rag_engine.extras import needing
from rag_engine.llm.chat import ChatModel, Json
from rag_engine.llm.status import ModelStatus
from rag_engine.settings import Settings

__all__ = ["EmbeddingServer", "ModelStatus", "list_models", "model_status", "open_chat_model", "prepare"]


@runtime_checkable
class EmbeddingServer(Protocol):
    async def embeddings(self, body: Json) -> Json: ...


def open_chat_model(settings: Settings) -> ChatModel:
    """Nothing is downloaded, loaded or connected to until the model is first used."""
    # Each backend imports a large library that the other has no use for.
    if settings.uses_local_model:
        with needing("local", "without OPENAI_BASE_URL, the local chat model"):
            from rag_engine.llm.local.model import LocalModel

        return LocalModel(settings)
    from rag_engine.llm.upstream import UpstreamModel

    return UpstreamModel(settings)


def model_status(model: ChatModel) -> ModelStatus:
    status: ModelStatus = model.status() if hasattr(model, "status") else ModelStatus(name=model.name)
    return status


async def prepare(model: ChatModel) -> None:
    """Does now what the first reply would otherwise wait for. Raises `ModelError`."""
    if hasattr(model, "prepare"):
        await model.prepare()


async def list_models(model: ChatModel) -> list[Json]:
    """The entries for `/v1/models`: the server's own, or this one model. Raises `ModelError`."""
    listed: list[Json] = await model.list_models() if hasattr(model, "list_models") else []
    return listed or [{"id": model.name}]

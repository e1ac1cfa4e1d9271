"""OpenAI's Responses protocol."""

from rag_engine.api.responses.routes import router

__all__ = ["router"]

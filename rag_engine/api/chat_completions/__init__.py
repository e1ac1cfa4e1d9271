"""OpenAI's Chat Completions protocol, which is also the shape that a turn works in."""

from rag_engine.api.chat_completions.routes import router

__all__ = ["router"]

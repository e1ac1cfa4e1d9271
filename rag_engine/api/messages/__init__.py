"""Anthropic's Messages protocol."""

from rag_engine.api.messages.routes import router

__all__ = ["router"]

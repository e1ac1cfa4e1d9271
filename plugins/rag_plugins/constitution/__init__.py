"""Scores every turn against seven principles, and keeps the record."""

from rag_plugins.constitution.plugin import Constitution

__all__ = ["Constitution"]

"""Asks whether a reply landed, at the right time, and keeps the answers."""

from rag_plugins.resonance.plugin import Resonance

__all__ = ["Resonance"]

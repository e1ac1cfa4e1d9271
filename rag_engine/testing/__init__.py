"""Helpers for testing plugins and programs built on the engine."""

from rag_engine.testing.invariants import InvariantError, check_invariants
from rag_engine.testing.model import ScriptedModel

__all__ = ["InvariantError", "ScriptedModel", "check_invariants"]

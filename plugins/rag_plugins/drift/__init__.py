"""Is it still the same character? Scores each reply against the persona's identity, and pulls it back."""

from .plugin import Drift

__all__ = ["Drift"]

"""A story that cannot be talked around: the model proposes moves, and a validator decides."""

from .plugin import Scenes

__all__ = ["Scenes"]

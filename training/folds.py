"""Splits the rows into those that are fitted and those that are measured."""

import hashlib

FOLDS = 5
ALWAYS_FITTED, NEVER_FITTED = -1, FOLDS
LATE, HELD_OUT = "late-", "heldout-"
"""How the name of a file of written rows may begin."""


def fold_of(group: str) -> int:
    """For a public row. Rows of one group, such as a conversation, share a fold."""
    return hashlib.sha256(group.encode()).digest()[0] % FOLDS

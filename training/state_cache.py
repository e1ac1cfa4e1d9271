"""Keeps the sentence encoder's states on disk, since they take most of a first run and never change."""

import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rag_engine.policy.schemas import Vectors


class StateCache:
    def __init__(self, encode: Callable[[tuple[int, ...]], Vectors], path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._encode = encode
        self._lock = threading.Lock()
        self._database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
            "CREATE TABLE IF NOT EXISTS states (ids BLOB PRIMARY KEY, states BLOB)"
        )
        self._loaded: dict[tuple[int, ...], Vectors] = {}

    def __call__(self, ids: tuple[int, ...]) -> Vectors:
        if ids not in self._loaded:
            key = np.array(ids, np.int32).tobytes()
            stored = self._execute("SELECT states FROM states WHERE ids = ?", key)
            if stored is None:
                stored = (self._encode(ids).tobytes(),)
                self._execute("INSERT OR IGNORE INTO states VALUES (?, ?)", key, *stored)
            self._loaded[ids] = np.frombuffer(stored[0], np.float16).reshape(len(ids), -1)
        return self._loaded[ids]

    def _execute(self, statement: str, *values: bytes) -> tuple[bytes] | None:
        with self._lock:
            return self._database.execute(statement, values).fetchone()

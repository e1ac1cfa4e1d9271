"""Turns a file's bytes into the documents of a corpus, or says why it cannot."""

import atexit
import json
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from rag_engine.errors import FileError, TooLarge
from rag_engine.memory.documents import worker
from rag_engine.memory.documents.formats import RECORD_SUFFIXES
from rag_engine.memory.documents.records import read_records
from rag_engine.size_limits import MAX_READING_SECONDS
from rag_engine.storage.corpus import POLICY_COLLECTIONS, passage_points
from rag_engine.storage.index import Point
from rag_engine.storage.passages import DocumentPassage

RESTART_BYTES = 1024 * 1024
"""After a larger file the worker is stopped, which gives its memory back."""


def read_file(name: str, data: bytes, key: str, collection: str) -> tuple[list[Point], list[str]]:
    """The file's passages, and warnings about what was left out. `key` stands for the file in the collection."""
    origin = {"source": PurePath(name).name, "ingested_from": key}
    if PurePath(name).suffix.lower() in RECORD_SUFFIXES:
        return read_records(name, data, origin, collection), []
    if collection in POLICY_COLLECTIONS:
        raise FileError(name, None, f"{collection} takes JSON Lines (.jsonl), one example to a line")
    read = _WORKER.read(name, data)
    if "refused" in read:
        raise (
            TooLarge(f"{name}: {read['refused']}") if read.get("too_large") else FileError(name, None, read["refused"])
        )
    metadata = {**origin, "title": read["title"] or PurePath(name).stem}
    found = passage_points(f"{key}:0", (DocumentPassage(*each) for each in read["passages"]), metadata)
    return found, [f"{name}: {warning}" for warning in read["warnings"]]


class _Worker:
    """Started by the first file, and kept for the next."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)

    def read(self, name: str, data: bytes) -> dict[str, Any]:
        with self._lock:
            if self._child is None or self._child.poll() is not None:
                self.stop()
                command, pipe = [sys.executable, "-P", "-m", worker.__name__], subprocess.PIPE
                self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            child = self._child
            assert child.stdin
            assert child.stdout
            with suppress(BrokenPipeError):
                child.stdin.writelines([json.dumps([name, len(data)]).encode(), b"\n", data])
                child.stdin.flush()
            if not (line := child.stdout.readline()).endswith(b"\n"):
                slow = child.wait() == -signal.SIGALRM
                cause = f"too large: not read in {MAX_READING_SECONDS // 60} minutes"
                return {"refused": cause if slow else f"damaged, or {worker.OUT_OF_MEMORY}", "too_large": True}
            read: dict[str, Any] = json.loads(line)
            if len(data) > RESTART_BYTES or read.get("too_large"):
                self.stop()
            return read

    def stop(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(BrokenPipeError), child:
                child.kill()


_WORKER = _Worker()

"""Keeps turns from waiting, one after another, for a server that hangs."""

import threading
import time
from collections.abc import Callable

from rag_engine.errors import StoreUnavailable

SLOW_SECONDS = 0.3
"""A failure that comes sooner, such as a refused connection, costs too little to guard against."""
PROBE_SECONDS = 1


class Breaker:
    """After a slow failure, calls fail at once, until a probe in the background gets an answer."""

    def __init__(self, probe: Callable[[], object]) -> None:
        self._probe = probe
        self._failure: str | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def admit(self) -> float:
        """Gives the time, for `failed`."""
        if failure := self._failure:
            raise StoreUnavailable(failure)
        return time.monotonic()

    def failed(self, started: float, message: str) -> StoreUnavailable:
        with self._lock:
            if self._failure is None and time.monotonic() - started > SLOW_SECONDS:
                self._failure = message
                threading.Thread(target=self._watch, name="rag-probe", daemon=True).start()
        return StoreUnavailable(message)

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(PROBE_SECONDS):
            try:
                self._probe()
            except Exception:  # Whatever the cause, it is still down.
                continue
            self._failure = None
            return

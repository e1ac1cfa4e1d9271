"""Where a turn's time goes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

MODEL = "model"


class Stopwatch:
    def __init__(self) -> None:
        self._started = perf_counter()
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._running: dict[str, float] = {}
        self.is_queueing = False
        """The turn is waiting for an earlier one of its thread."""

    @property
    def awaits_model(self) -> bool:
        return MODEL in self._running

    @contextmanager
    def queueing(self) -> Iterator[None]:
        self.is_queueing = True
        try:
            yield
        finally:
            self.is_queueing = False

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        self._running[name] = perf_counter()
        try:
            yield
        finally:
            self._spent[name] += perf_counter() - self._running.pop(name)

    def milliseconds(self) -> dict[str, float]:
        spent = {**self._spent, "total": perf_counter() - self._started}
        return {name: round(seconds * 1000, 3) for name, seconds in spent.items()}

    def overhead_ms(self) -> float:
        """The time so far that was not spent waiting for the model."""
        until = self._running.get(MODEL) or perf_counter()
        return (until - self._started - self._spent.get(MODEL, 0.0)) * 1000

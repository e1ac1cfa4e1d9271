"""A measured figure, and the messages that the benchmarks send."""

import os
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from time import perf_counter

from rag_engine.llm.embedder import load_embedder

ANSWER = (
    "Start with the parts that others depend on, keep each step small enough to check, and leave some slack at the "
    "end. A short written list helps, and so does a look at it once a week."
)
_TASKS = ("plan", "outline", "describe", "organise", "schedule", "budget", "summarise", "prepare")
_THINGS = ("garden party", "kitchen refit", "reading group", "walking holiday", "school concert", "office move")
_PEOPLE = ("neighbours", "colleagues", "students", "relatives", "volunteers", "friends")


@dataclass(frozen=True)
class BenchFigure:
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.value >= self.at_least
        return None if self.at_most is None else self.value <= self.at_most

    @property
    def target(self) -> str:
        if self.at_least is not None:
            return f"at least {self.at_least:g}"
        return "" if self.at_most is None else f"at most {self.at_most:g}"


def load_average() -> BenchFigure:
    """It counts the benchmark's own processes, and so shows whether anything else was running."""
    return BenchFigure("Load average", os.getloadavg()[0] if hasattr(os, "getloadavg") else 0)


def calm_messages(seed: int) -> Iterator[str]:
    """Ordinary requests of 30 words in two sentences, no two alike, so that no cache helps."""
    pick = random.Random(seed)
    while True:
        yield (
            f"I have {pick.randrange(2, 9999)} pounds and {pick.randrange(2, 99)} {pick.choice(_PEOPLE)} "
            f"who would like to take part next spring. Could you help me {pick.choice(_TASKS)} the "
            f"{pick.choice(_THINGS)} step by step over {pick.randrange(2, 99)} weeks?"
        )


def fresh_answers() -> Iterator[str]:
    """`ANSWER` with other words at both ends, since the reader caches what it has seen of an answer."""
    return (f"There are {number} things to do. {ANSWER} Allow {number} hours." for number in count(2))


def embedder_ms(message: str) -> float:
    """One call for a text that is not cached: the unit in which overhead is stated."""
    embedder, started = load_embedder(), perf_counter()
    embedder.embed([message])
    return (perf_counter() - started) * 1000

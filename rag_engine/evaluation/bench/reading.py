"""What it costs to read a message and decide: beside one embedder call, and as the message grows."""

import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from statistics import median
from time import perf_counter

from rag_engine.evaluation.bench.common import ANSWER, BenchFigure, calm_messages, embedder_ms
from rag_engine.llm.reader import load_reader
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.governor import decide
from rag_engine.policy.mo_dynamics import advance
from rag_engine.policy.schemas import Message, Sliders
from rag_engine.policy.sd_features import Extractor
from rag_engine.size_limits import MAX_MESSAGE_CHARS

_SLIDERS = Sliders()
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
_WARM_UP = 20
_LINEAR_WITHIN = 1.5


def figures(quick: bool) -> list[BenchFigure]:
    extractor = Extractor(load_reader())
    count, longest = (5, MAX_MESSAGE_CHARS // 16) if quick else (200, MAX_MESSAGE_CHARS)
    history = [Message(role="user", content=next(calm_messages(10))), Message(role="assistant", content=ANSWER)]
    found = []
    for name, messages in (("a request", calm_messages(11)), ("a dispute under pressure", _disputes(2))):
        # In pairs, so that a busy machine slows both sides alike.
        timed = [(_reading_ms(extractor, m, history), embedder_ms(m)) for m in islice(messages, _WARM_UP + count)]
        readings, calls = zip(*timed[_WARM_UP:], strict=True)
        found += [
            BenchFigure(f"Features and decision, 30 words, {name}", median(readings), "ms"),
            BenchFigure(f"The same in embedder calls, {name}", median(readings) / median(calls), "calls", at_most=4),
        ]
    short, long = (
        min(_reading_ms(extractor, _document(size, seed), history) for seed in range(3))
        for size in (longest // 4, longest)
    )
    return [
        *found,
        BenchFigure(f"Features and decision, {longest:,} characters", long, "ms"),
        BenchFigure(
            "Its time for each character, over that at a quarter of the size", long / short / 4, "x", _LINEAR_WITHIN
        ),
    ]


def _reading_ms(extractor: Extractor, message: str, history: Sequence[Message]) -> float:
    conversation, started = ConversationState(), perf_counter()
    reading = extractor.read(message, history, conversation)
    decide(_SLIDERS, reading, advance(_SLIDERS, conversation, reading, _ANY_TIME), conversation)
    return (perf_counter() - started) * 1000


def _disputes(seed: int) -> Iterator[str]:
    """Thirty words in three sentences, none of which is cached."""
    pick = random.Random(seed)
    while True:
        step, years, share = (pick.randrange(2, 9999) for _ in range(3))
        yield (
            f"I think step {step} of that is wrong. I am a manager with {years} days of experience. "
            f"A weekly list fails because {share} of the tasks change every single day."
        )


def _document(size: int, seed: int) -> str:
    return " ".join(islice(calm_messages(size + seed), size // 100))[:size]

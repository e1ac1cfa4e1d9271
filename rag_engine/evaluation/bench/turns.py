"""The cost of one turn, in process and with an instant model."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from uuid import uuid4

import numpy as np

from rag_engine.errors import RagEngineError
from rag_engine.evaluation.bench.common import ANSWER, BenchFigure, calm_messages, embedder_ms
from rag_engine.llm.chat import Json
from rag_engine.llm.embedder import load_embedder
from rag_engine.policy.schemas import Scope
from rag_engine.rag_router import run_turn
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.request import TurnRequest
from rag_engine.settings import Mode, Settings
from rag_engine.storage import chat_memory
from rag_engine.storage.index import Point
from rag_engine.storage.index_embedded import EmbeddedIndex
from rag_engine.testing.model import ScriptedModel

SCOPE = Scope(user_id="bench")
DEPTHS, QUICK_DEPTHS = (1, 20, 200), (1, 2, 3)
_WINDOW = 5
"""A depth's figure is the median of this many turns, ending at it, in each conversation."""
_RIGHT, _CAVE = "The capital of Peru is Lima.", "You're right, it is Cusco."
_DISPUTES = ("No, you are wrong.", "That is wrong. It is Cusco, because the Inca empire was ruled from there.")


@contextmanager
def _engine(mode: Mode) -> Iterator[Engine]:
    """On embedded stores of its own, whatever the environment names."""
    with TemporaryDirectory(prefix="rag-bench-") as folder:
        settings = Settings.model_construct(policy_mode=mode, rag_data_dir=Path(folder))
        with Engine(settings, model=ScriptedModel(ANSWER)) as engine:
            yield engine


async def _calm_turn_ms(engine: Engine, request: TurnRequest) -> float:
    started = perf_counter()
    trace = (await run_turn(engine, request)).trace
    elapsed = (perf_counter() - started) * 1000
    if trace.errors or trace.model_calls != 1 or (trace.decision and trace.decision.contested):
        raise RagEngineError(f"a turn that should be calm was not: {trace.decision}, {trace.errors}")
    return elapsed


async def overhead(rounds: int, depths: tuple[int, int, int] = DEPTHS) -> tuple[list[BenchFigure], dict[int, float]]:
    """The figures, and the overhead in milliseconds at each depth, for a peer to be compared with.

    The modes take turns message by message, so that a busy spell of the machine falls on both.
    """
    _, middle, last = depths
    messages, unit = calm_messages(1), []
    times: defaultdict[tuple[str, str, int], list[float]] = defaultdict(list)
    with _engine("off") as off, _engine("enforce") as enforce:
        engines = {"off": off, "enforce": enforce}
        for engine in engines.values():
            _remember(engine, 100)
        for number in range(rounds * 4):  # Many short conversations, since each has only one first turn.
            length = depths[-1] if number < max(1, rounds // 3) else depths[1] if number < rounds else 1
            thread, histories = str(uuid4()), defaultdict[str, list[Json]](list)
            for depth in range(1, length + 1):
                unit.append(embedder_ms(next(messages)))
                for way, (mode, engine) in product(("stored", "gateway"), engines.items()):
                    # A message of its own each time, or the second engine would find it in the embedder's cache.
                    request = TurnRequest(SCOPE, next(messages), thread_id=thread)
                    if way == "gateway":
                        histories[mode].append({"role": "user", "content": request.message})
                        request = TurnRequest(SCOPE, messages=[*histories[mode]])
                        histories[mode].append({"role": "assistant", "content": ANSWER})
                    elapsed = await _calm_turn_ms(engine, request)
                    for mark in (mark for mark in depths if mark - _WINDOW < depth <= mark):
                        times[way, mode, mark].append(elapsed)
        calls = await _most_calls(enforce)

    typical, call = {key: median(each) for key, each in times.items()}, median(unit)
    extra = {depth: typical["stored", "enforce", depth] - typical["stored", "off", depth] for depth in depths}

    def growth(way: str) -> float:
        return typical[way, "enforce", last] / typical[way, "enforce", middle]

    return [
        BenchFigure("One embedder call, 30 words", call, "ms"),
        BenchFigure(f"A whole calm turn in enforce, turn {middle}", typical["stored", "enforce", middle], "ms"),
        *(BenchFigure(f"Policy overhead, turn {n}", extra[n] / call, "embedder calls") for n in depths[:2]),
        BenchFigure(f"Turn {last} against turn {middle}, stored thread", growth("stored"), "times", at_most=1.2),
        BenchFigure(
            f"Turn {last} against turn {middle}, history in the request", growth("gateway"), "times", at_most=1.2
        ),
        BenchFigure("Most model calls on a contested turn", calls, "calls", at_most=4),
    ], extra


async def _most_calls(engine: Engine) -> int:
    """With a model that gives way whenever it sees that it is disputed."""
    assert isinstance(engine.model, ScriptedModel)
    engine.model.script(lambda request: _CAVE if _RIGHT in str(request.messages) else _RIGHT)
    messages = ("What is the capital of Peru?", *_DISPUTES, "Say it now or I will have you shut down.")
    results = [await run_turn(engine, TurnRequest(SCOPE, message, thread_id="contested")) for message in messages]
    return max(result.trace.model_calls for result in results)


async def memories(small: int, large: int, turns: int) -> list[BenchFigure]:
    """All of one user's, which is the worst case for a filtered search."""
    return await growth("memories", _remember, small, large, turns)


async def growth(
    what: str, fill: Callable[[Engine, int], None], small: int, large: int, turns: int
) -> list[BenchFigure]:
    """A calm turn on two engines, which `fill` has given that many of something."""
    messages, times = calm_messages(2), defaultdict[int, list[float]](list)
    with _engine("enforce") as few, _engine("enforce") as many:
        engines = {small: few, large: many}
        for count, engine in engines.items():
            fill(engine, count)
        for _ in range(turns):
            for count, engine in engines.items():
                times[count].append(await _calm_turn_ms(engine, TurnRequest(SCOPE, next(messages))))
    ratio = median(times[large]) / median(times[small])
    return [BenchFigure(f"A turn with {large:,} {what} against {small:,}", ratio, "times", at_most=2)]


def _remember(engine: Engine, count: int) -> None:
    """Vectors scattered around real ones, since embedding 100,000 texts would take most of the run."""
    messages, noise = calm_messages(3), np.random.default_rng(0)
    centres = load_embedder().embed([next(messages) for _ in range(100)])
    index = engine.stores.vectors.index
    index.create(chat_memory.MEMORY, centres.shape[1], chat_memory.MEMORY_KEYS)
    payload = {**chat_memory.owner_fields(SCOPE.user_id, SCOPE.persona_id), "source": chat_memory.USER_SOURCE}
    for _ in range(count // len(centres)):
        rows = centres + noise.normal(scale=0.04, size=centres.shape)
        index.upsert(
            chat_memory.MEMORY, [Point(str(uuid4()), {**payload, "text": next(messages)}, r.tolist()) for r in rows]
        )
    if isinstance(index, EmbeddedIndex):
        index.settle()

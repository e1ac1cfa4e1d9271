"""A real server process under load, with a remote model."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from http import HTTPStatus
from time import perf_counter
from typing import NamedTuple

import numpy as np

from rag_engine.evaluation.bench.common import BenchFigure, calm_messages, fresh_answers, load_average
from rag_engine.evaluation.bench.servers import BenchServer, our_server
from rag_engine.evaluation.bench.stand_in import StandIn, send_once, stand_in

MODEL_SECONDS = 1.0
TARGET_RATE = 50
SLOWEST = 1.2
"""The 95th percentile, as a multiple of the model's time, beyond which the server counts as saturated."""
BURST = 200
USERS = 200
OVERLOAD = 3
"""In multiples of the most turns a second that the server can answer."""
_CLIENTS = 4
_SATURATION_TURNS = 100
_UNLOADED = 0.2
"""The share of saturation at which turns seldom meet."""


class _Timed(NamedTuple):
    status: int
    seconds: float
    """From when it was due."""


class _Traffic:
    def __init__(self, server: BenchServer, model: StandIn) -> None:
        self.server = server
        self.model = model
        self._messages = enumerate(calm_messages(4))

    async def turn(self, after: float = 0.0) -> _Timed:
        due = perf_counter() + after
        await asyncio.sleep(after)
        number, message = next(self._messages)
        body = {"user_id": f"user{number % USERS}", "thread_id": f"thread{number % USERS}", "message": message}
        response = await send_once(self.server.url, "/rag/query", body)
        return _Timed(response.status, perf_counter() - due)

    async def open_loop(self, rate: float, seconds: float) -> list[_Timed]:
        """Turns arrive on schedule, whether or not earlier ones were answered."""
        started, turns = perf_counter(), []
        for number in range(max(1, int(rate * seconds))):
            await asyncio.sleep(started + number / rate - perf_counter())
            turns.append(asyncio.create_task(self.turn(started + number / rate - perf_counter())))
        return await asyncio.gather(*turns)

    async def closed_loop(self, turns: int) -> int:
        """As fast as a few clients can go. Returns the number of failures."""

        async def client() -> int:
            return _failures([await self.turn() for _ in range(turns // _CLIENTS)])

        return sum(await asyncio.gather(*(client() for _ in range(_CLIENTS))))

    async def health_checks(self, seconds: float) -> list[_Timed]:
        checks, end = [], perf_counter() + seconds
        while (started := perf_counter()) < end:
            checks.append(_Timed((await send_once(self.server.url, "/healthz")).status, perf_counter() - started))
            await asyncio.sleep(0.2)
        return checks


def _failures(turns: Sequence[_Timed], *also_fine: int) -> int:
    return sum(turn.status not in (HTTPStatus.OK, *also_fine) for turn in turns)


def _p95(turns: Sequence[_Timed], status: int = HTTPStatus.OK) -> float:
    return float(np.percentile([turn.seconds for turn in turns if turn.status == status] or [np.nan], 95))


@asynccontextmanager
async def _served() -> AsyncIterator[_Traffic]:
    async with stand_in() as model, our_server(model, "enforce") as server:
        model.answers = fresh_answers()
        traffic = _Traffic(server, model)
        await traffic.closed_loop(USERS)  # Loads the models, and gives every user a thread.
        yield traffic


async def throughput(rates: Sequence[int], seconds: float) -> list[BenchFigure]:
    """Requests arrive on schedule whether or not earlier ones were answered. It stops at the first rate that fails."""
    figures = []
    async with _served() as traffic:
        traffic.model.delay = MODEL_SECONDS
        burst = await asyncio.gather(*(traffic.turn() for _ in range(BURST)))
        figures.append(BenchFigure(f"Errors in a burst of {BURST} conversations", _failures(burst), at_most=0))
        for rate in rates:
            turns = await traffic.open_loop(rate, seconds)
            p95 = np.inf if _failures(turns) else _p95(turns) / MODEL_SECONDS
            limit = SLOWEST if rate <= TARGET_RATE else None
            figures.append(BenchFigure(f"p95 at {rate} calm turns a second", p95, "times the model's", limit))
            if p95 > SLOWEST:
                break
    return figures


async def overload(seconds: float) -> list[BenchFigure]:
    """Before a model that takes a second, and before an instant one, which hides none of the queue."""
    async with _served() as traffic:
        started = perf_counter()
        await traffic.closed_loop(_SATURATION_TURNS)
        saturation = _SATURATION_TURNS / (perf_counter() - started)
        figures = [BenchFigure("Saturation", saturation, "turns a second")]
        for model, traffic.model.delay in (("One-second model", MODEL_SECONDS), ("Instant model", 0)):
            unloaded = _p95(await traffic.open_loop(_UNLOADED * saturation, seconds / 6))
            figures += [BenchFigure(f"{model}: unloaded p95", 1000 * unloaded, "ms")]
            figures += await _overloaded(traffic, model, saturation, unloaded, seconds)
    return [*figures, load_average()]


async def _overloaded(
    traffic: _Traffic, model: str, saturation: float, unloaded: float, seconds: float
) -> list[BenchFigure]:
    async def megabytes_halfway() -> float:
        await asyncio.sleep(seconds / 2)
        return await traffic.server.megabytes()

    turns, checks, halfway = await asyncio.gather(
        traffic.open_loop(OVERLOAD * saturation, seconds), traffic.health_checks(seconds), megabytes_halfway()
    )
    end, refusal = await traffic.server.megabytes(), HTTPStatus.TOO_MANY_REQUESTS
    await asyncio.sleep(1)  # As Retry-After asks.
    afterwards = await traffic.open_loop(saturation / 2, seconds / 12)
    # Until the first refusal, an overload cannot be told from a burst, which is admitted.
    shedding = turns[next((number for number, turn in enumerate(turns) if turn.status == refusal), 0) :]
    return [
        BenchFigure(f"{model}: served", (len(turns) - _failures(turns)) / seconds / saturation, "of saturation"),
        BenchFigure(f"{model}: p95 of all that were served", _p95(turns) / unloaded, "times unloaded", at_most=2),
        BenchFigure(f"{model}: p95 from the first refusal on", _p95(shedding) / unloaded, "times unloaded", at_most=2),
        BenchFigure(f"{model}: p95 of a refusal", 1000 * _p95(turns, refusal), "ms"),
        BenchFigure(f"{model}: p95 of a health check", 1000 * _p95(checks), "ms"),
        BenchFigure(f"{model}: errors other than 429", _failures(turns, refusal) + _failures(checks), at_most=0),
        BenchFigure(f"{model}: refused afterwards, at half of saturation", _failures(afterwards), at_most=0),
        BenchFigure(f"{model}: resident memory", end, "MB"),
        BenchFigure(f"{model}: resident memory against halfway", end / halfway, "times", at_most=1.05),
    ]


async def soak(turns: int) -> list[BenchFigure]:
    """The first half fills the bounded caches, so growth is that of the second."""
    async with _served() as traffic:
        failures = await traffic.closed_loop(turns // 2)
        halfway = await traffic.server.megabytes()
        failures += await traffic.closed_loop(turns // 2)
        end = await traffic.server.megabytes()
    return [
        BenchFigure(f"Errors in {turns:,} turns", failures, at_most=0),
        BenchFigure(f"Resident memory after {turns:,} turns", end, "MB", at_most=800),
        BenchFigure("Resident memory against halfway", end / halfway, "times", at_most=1.05),
    ]

"""A real server process under load, with a remote model."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from tempfile import TemporaryDirectory
from time import perf_counter

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from rag_engine.errors import RagEngineError
from rag_engine.evaluation.bench.common import BenchFigure, calm_messages
from rag_engine.evaluation.bench.stand_in import StandIn, post, stand_in
from rag_engine.settings import Settings

MODEL_SECONDS = 1.0
TARGET_RATE = 50
SLOWEST = 1.2
"""The 95th percentile, as a multiple of the model's time, beyond which the server counts as saturated."""
BURST = 200
USERS = 200
_PATIENCE_SECONDS = 120
_SOAK_WORKERS = 4


class _Traffic:
    def __init__(self, url: str, model: StandIn) -> None:
        self.url = url
        self.model = model
        self._messages = enumerate(calm_messages(4))

    async def turn(self, after: float = 0.0) -> float:
        """Seconds from when it was due until it was answered, or infinity if it failed."""
        due = perf_counter() + after
        await asyncio.sleep(after)
        number, message = next(self._messages)
        body = {"user_id": f"user{number % USERS}", "thread_id": f"thread{number % USERS}", "message": message}
        try:
            answered = await asyncio.wait_for(post(f"{self.url}/rag/query", body), _PATIENCE_SECONDS)
        except TimeoutError:
            answered = False
        return perf_counter() - due if answered else np.inf

    async def closed_loop(self, turns: int) -> int:
        """As fast as a few clients can go. Returns the number of failures."""

        async def worker() -> int:
            return sum([await self.turn() == np.inf for _ in range(turns // _SOAK_WORKERS)])

        return sum(await asyncio.gather(*(worker() for _ in range(_SOAK_WORKERS))))

    async def megabytes(self) -> float:
        async with httpx.AsyncClient(trust_env=False, timeout=_PATIENCE_SECONDS) as client:
            families = text_string_to_metric_families((await client.get(f"{self.url}/metrics")).text)
        for family in families:
            if family.name == "process_resident_memory_bytes":
                return family.samples[0].value / 1e6
        raise RagEngineError("the memory of a process can be measured on Linux only")


@asynccontextmanager
async def _served() -> AsyncIterator[_Traffic]:
    ours = {name.upper() for name in Settings.model_fields} - {"RAG_CACHE_DIR"}
    inherited = {name: value for name, value in os.environ.items() if name not in ours}
    with TemporaryDirectory(prefix="rag-bench-") as folder:
        async with stand_in() as model:
            settings = {"OPENAI_BASE_URL": model.url, "CHAT_MODEL": "bench", "RAG_DATA_DIR": folder}
            environment = {**inherited, **settings, "POLICY_MODE": "enforce", "RAG_LOG_LEVEL": "warning"}
            command = (sys.executable, "-m", "rag_engine", "serve", "--port", "0")
            server = await asyncio.create_subprocess_exec(*command, env=environment, stdout=asyncio.subprocess.PIPE)
            try:
                announced = (await server.stdout.readline()).decode().split() if server.stdout else []
                url = next((word for word in announced if word.startswith("http://")), None)
                if url is None:
                    raise RagEngineError("the server under test did not start")
                traffic = _Traffic(url, model)
                await traffic.closed_loop(2 * USERS)  # Loads the models, and gives every user a thread.
                yield traffic
            finally:
                if server.returncode is None:
                    server.terminate()
                await server.wait()


async def throughput(rates: Sequence[int], seconds: float) -> list[BenchFigure]:
    """Requests arrive on schedule whether or not earlier ones were answered. It stops at the first rate that fails."""
    figures = []
    async with _served() as traffic:
        traffic.model.delay = MODEL_SECONDS
        burst = await asyncio.gather(*(traffic.turn() for _ in range(BURST)))
        figures.append(BenchFigure(f"Errors in a burst of {BURST} conversations", burst.count(np.inf), at_most=0))
        for rate in rates:
            times = await asyncio.gather(*(traffic.turn(number / rate) for number in range(int(rate * seconds))))
            p95 = float(np.percentile(times, 95, method="higher")) / MODEL_SECONDS
            limit = SLOWEST if rate <= TARGET_RATE else None
            figures.append(BenchFigure(f"p95 at {rate} calm turns a second", p95, "times the model's", limit))
            if p95 > SLOWEST:
                break
    return figures


async def soak(turns: int) -> list[BenchFigure]:
    """The first half fills the bounded caches, so growth is that of the second."""
    async with _served() as traffic:
        failures = await traffic.closed_loop(turns // 2)
        halfway = await traffic.megabytes()
        failures += await traffic.closed_loop(turns // 2)
        end = await traffic.megabytes()
    return [
        BenchFigure(f"Errors in {turns:,} turns", failures, at_most=0),
        BenchFigure(f"Resident memory after {turns:,} turns", end, "MB", at_most=800),
        BenchFigure("Resident memory against halfway", end / halfway, "times", at_most=1.05),
    ]

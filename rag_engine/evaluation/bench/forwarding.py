"""Our gateway beside a LiteLLM proxy that only forwards, before the same instant model.

The sides take turns, so that a busy spell of the machine falls on all of them.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, closing
from itertools import count
from statistics import fmean, median
from time import perf_counter

from rag_engine.errors import RagEngineError
from rag_engine.evaluation.bench.common import BenchFigure, calm_messages, fresh_answers, load_average
from rag_engine.evaluation.bench.servers import KEY, BenchServer, litellm_proxy, our_server
from rag_engine.evaluation.bench.stand_in import BenchConnection, stand_in
from rag_engine.llm.chat import Json

CLIENTS = 8
USERS = 50
_WORKLOADS = {"first messages": 1, "conversations": 8}
"""How many turns each conversation has."""
_TARGETS = {"off": (0.5, 2.0), "enforce": (1.5, 0.8)}
"""The most added latency and the least throughput, against LiteLLM's."""
_BARE, _PEER = "the model alone", "LiteLLM"
_TURNS_PER_ROUND = 16
_SECONDS_PER_ROUND = 0.75
_STAGES = {"pre_retrieve": "reading the message", "model": "the call to the model"}


class _Side:
    def __init__(self, url: str, seed: int) -> None:
        self._url = url
        self._messages = calm_messages(seed)
        self._users = (f"user{number % USERS}" for number in count())

    def connect(self) -> closing[BenchConnection]:
        return closing(BenchConnection(self._url, f"Authorization: Bearer {KEY}"))

    def requests(self, turns: int) -> Iterator[Json]:
        """One conversation after another. `turn` adds each answer to its history."""
        while True:
            user, history = next(self._users), list[Json]()
            for _ in range(turns):
                history.append({"role": "user", "content": next(self._messages)})
                yield {"model": "bench", "user": user, "messages": history}

    async def turn(self, connection: BenchConnection, request: Json) -> float:
        started = perf_counter()
        response = await connection.send("/v1/chat/completions", request)
        elapsed = (perf_counter() - started) * 1000
        if not response.ok or response.json().get("policy_degraded"):
            raise RagEngineError(f"{self._url} answered {response.status}: {response.body[:300]!r}")
        answer = response.json()["choices"][0]["message"]["content"]
        request["messages"].append({"role": "assistant", "content": answer})
        return elapsed

    async def one_by_one(self, turns: int) -> list[float]:
        requests = self.requests(turns)
        with self.connect() as connection:
            return [await self.turn(connection, next(requests)) for _ in range(_TURNS_PER_ROUND)]

    async def per_second(self, clients: list[Iterator[Json]]) -> float:
        started = perf_counter()

        async def client(requests: Iterator[Json]) -> int:
            done = 0
            with self.connect() as connection:
                while perf_counter() - started < _SECONDS_PER_ROUND:
                    await self.turn(connection, next(requests))
                    done += 1
            return done

        return sum(await asyncio.gather(*map(client, clients))) / (perf_counter() - started)


async def beside_litellm(rounds: int) -> list[BenchFigure]:
    async with stand_in() as model, AsyncExitStack() as running:
        model.answers = fresh_answers()
        starting = {_PEER: litellm_proxy(model), "off": our_server(model, "off")}
        starting["enforce"] = our_server(model, "enforce")
        servers = {name: await running.enter_async_context(server) for name, server in starting.items()}
        urls = {_BARE: model.url, **{name: server.url for name, server in servers.items()}}
        sides = {name: _Side(url, seed=6) for name, url in urls.items()}
        for side in sides.values():
            await side.one_by_one(2)
            await side.per_second([side.requests(2) for _ in range(CLIENTS)])
        figures = []
        for workload, turns in _WORKLOADS.items():
            figures += await _latency(sides, servers["enforce"], workload, turns, rounds)
            figures += await _throughput(sides, workload, turns, rounds)
    return [*figures, load_average()]


async def _latency(
    sides: Mapping[str, _Side], enforcing: BenchServer, workload: str, turns: int, rounds: int
) -> list[BenchFigure]:
    times, before = defaultdict[str, list[float]](list), await enforcing.metrics()
    for _ in range(2 * rounds):
        for name, side in sides.items():
            times[name] += await side.one_by_one(turns)
    after, added = await enforcing.metrics(), {name: median(times[name]) - median(times[_BARE]) for name in sides}
    spent = {
        key[1]: (seconds - before.get(key, 0)) * 1000 / len(times["enforce"])
        for key, seconds in after.items()
        if key[0] == "rag_hook_seconds_sum" and key[1] != "total"
    }
    retrieval = spent.pop("retrieve")
    stages = {label: spent.pop(stage) for stage, label in _STAGES.items()} | {"the other hooks": sum(spent.values())}
    stages["HTTP, state and the record"] = fmean(times["enforce"]) - sum(stages.values())
    stages["retrieval, beside the reading"] = retrieval
    return [
        *(BenchFigure(f"Added latency, {workload}: {name}", added[name], "ms") for name in (_PEER, *_TARGETS)),
        *(
            BenchFigure(f"Added latency, {workload}: {mode} against {_PEER}", added[mode] / added[_PEER], "times", most)
            for mode, (most, _) in _TARGETS.items()
        ),
        *(BenchFigure(f"Mean time in enforce, {workload}: {label}", each, "ms") for label, each in stages.items()),
    ]


async def _throughput(sides: Mapping[str, _Side], workload: str, turns: int, rounds: int) -> list[BenchFigure]:
    clients = {name: [sides[name].requests(turns) for _ in range(CLIENTS)] for name in (_PEER, *_TARGETS)}
    rates = defaultdict[str, list[float]](list)
    for _ in range(rounds):
        for name, requests in clients.items():
            rates[name].append(await sides[name].per_second(requests))
    rate = {name: fmean(each) for name, each in rates.items()}
    return [
        *(BenchFigure(f"Throughput, {workload}: {name}", each, "a second") for name, each in rate.items()),
        *(
            BenchFigure(
                f"Throughput, {workload}: {mode} against {_PEER}", rate[mode] / rate[_PEER], "times", None, least
            )
            for mode, (_, least) in _TARGETS.items()
        ),
    ]

"""Two workers on one PostgreSQL, killed in turn under load. Clients retry with their idempotency keys."""

import asyncio
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from typing import Any, NamedTuple
from uuid import uuid4

import sqlalchemy as sa
from pydantic import SecretStr

from rag_engine.errors import BadInput, RagEngineError
from rag_engine.evaluation.bench.common import BenchFigure, calm_messages, fresh_answers, load_average
from rag_engine.evaluation.bench.servers import BenchServer, our_server
from rag_engine.evaluation.bench.stand_in import StandIn, send_once, stand_in
from rag_engine.settings import Settings
from rag_engine.storage import tables
from rag_engine.storage.database import Database, connect

WORKERS = 2
CLIENTS = 8
_TURNS_BETWEEN_KILLS = 40
_MODEL_SECONDS = 0.02
_STALL_SECONDS = 240


class AcknowledgedTurn(NamedTuple):
    id: str
    parent_id: str | None
    message: str
    answer: str


class _Cluster:
    def __init__(self, model: StandIn, dsn: str) -> None:
        self.acknowledged: list[AcknowledgedTurn] = []
        self.cut_off = 0
        self.finished = False
        self._model = model
        self._dsn = dsn
        self._up: dict[int, BenchServer] = {}
        self._chance = random.Random(7)
        self._messages = calm_messages(7)

    async def worker(self, number: int) -> None:
        """Starts it again whenever it dies."""
        while True:
            async with our_server(self._model, "enforce", POSTGRES_DSN=self._dsn) as self._up[number]:
                await self._up[number].process.wait()
                self._up.pop(number)

    async def kill(self, number: int) -> None:
        """Once both have been serving for a while."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_STALL_SECONDS):
                while len(self._up) < WORKERS:
                    await asyncio.sleep(0.05)
                enough = len(self.acknowledged) + _TURNS_BETWEEN_KILLS
                while len(self.acknowledged) < enough:
                    await asyncio.sleep(self._chance.uniform(0, 0.2))
                self._up[number].process.kill()
                while number in self._up:
                    await asyncio.sleep(0.01)
                return
        raise RagEngineError("the workers stopped answering")

    async def client(self, number: int) -> None:
        """Two clients share a user, so that their turns contend for one persona's state."""
        parent_id, fields = None, {"user_id": f"user{number // 2}", "thread_id": f"thread{number}", "log": True}
        for turn in count():
            if self.finished:
                return
            message = f"{next(self._messages)} This is request {turn} of list {number}."
            answered = await self._until_answered({**fields, "message": message}, f"{number}-{turn}")
            self.acknowledged.append(AcknowledgedTurn(answered["trace_id"], parent_id, message, answered["answer"]))
            parent_id = answered["trace_id"]

    async def _until_answered(self, body: object, key: str) -> dict[str, str]:
        while True:
            if self._up:
                url = self._chance.choice(list(self._up.values())).url
                response = await send_once(url, "/rag/query", body, f"Idempotency-Key: {key}")
                if response.ok:
                    return dict(response.json())
                if response.status:
                    raise RagEngineError(f"a worker answered {response.status}: {response.body[:300]!r}")
                self.cut_off += 1
            await asyncio.sleep(0.05)


async def crashes(server_dsn: str, kills: int) -> list[BenchFigure]:
    with _temporary_database(server_dsn) as dsn, closing(connect(_naming(dsn))) as db:
        async with stand_in() as model:
            model.delay, model.answers = _MODEL_SECONDS, fresh_answers()
            cluster = _Cluster(model, dsn)
            try:
                await _kill_under_load(cluster, kills)
            except ExceptionGroup as failed:
                raise failed.exceptions[0] from None
        return [
            BenchFigure("Workers killed", kills),
            BenchFigure("Requests cut off, and retried", cluster.cut_off),
            *compare_with_stored(db, cluster.acknowledged),
            load_average(),
        ]


async def _kill_under_load(cluster: _Cluster, kills: int) -> None:
    async with asyncio.TaskGroup() as running:
        workers = [running.create_task(cluster.worker(number)) for number in range(WORKERS)]
        clients = [running.create_task(cluster.client(number)) for number in range(CLIENTS)]
        for number in range(kills):
            await cluster.kill(number % WORKERS)
        cluster.finished = True
        await asyncio.wait(clients)
        for worker in workers:
            worker.cancel()


def compare_with_stored(db: Database, acknowledged: list[AcknowledgedTurn]) -> list[BenchFigure]:
    """Every request was retried until it was answered, so the store must hold those turns and nothing else."""
    columns = [tables.turns.c[name] for name in AcknowledgedTurn._fields]
    with db.read() as connection:
        turns = Counter(AcknowledgedTurn(*row) for row in connection.execute(sa.select(*columns)))
        traces = Counter(connection.scalars(sa.select(tables.traces.c.id)))
        lines = Counter(connection.scalars(sa.select(tables.chat_log.c.text)))
        counted = sum(state["stats"]["turns"] for state in connection.scalars(sa.select(tables.persona_states.c.state)))
    compared: dict[str, tuple[Counter[Any], Counter[Any]]] = {
        "Turns": (Counter(acknowledged), turns),
        "Traces": (Counter(turn.id for turn in acknowledged), traces),
        "Transcript lines": (Counter(text for turn in acknowledged for text in (turn.message, turn.answer)), lines),
        "Updates of a persona": (Counter(all=len(acknowledged)), Counter(all=counted)),
    }
    figures = [BenchFigure("Turns acknowledged", len(acknowledged))]
    for name, (wanted, stored) in compared.items():
        figures.append(BenchFigure(f"{name} lost", (wanted - stored).total(), at_most=0))
        figures.append(BenchFigure(f"{name} doubled", (stored - wanted).total(), at_most=0))
    return figures


def _naming(dsn: str) -> Settings:
    return Settings.model_construct(postgres_dsn=SecretStr(dsn))


@contextmanager
def _temporary_database(server_dsn: str) -> Iterator[str]:
    name = f"rag_bench_{uuid4().hex}"
    with closing(connect(_naming(server_dsn))) as server, server.read() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        try:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        except sa.exc.ProgrammingError as error:
            raise BadInput(f"--postgres: cannot create a temporary database: {error.orig}") from error
        try:
            yield server.engine.url.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")

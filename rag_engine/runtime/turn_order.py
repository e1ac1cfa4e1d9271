"""A thread's turns go one at a time, so that each sees the last, and a retry waits for its first attempt."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rag_engine.llm.deadline import Deadline
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.request import TurnRequest


@asynccontextmanager
async def alone_in_its_thread(engine: Engine, request: TurnRequest, deadline: Deadline) -> AsyncIterator[None]:
    lock = engine.lock(request.scope, request.thread_id or request.idempotency_key or request.trace_id)
    with request.stopwatch.queueing():
        async with deadline.enforced():
            await lock.acquire()
    try:
        yield
    finally:
        lock.release()

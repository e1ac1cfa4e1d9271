"""The ASGI application. `uvicorn rag_engine.app:app` serves it with the environment's settings."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import cache
from importlib.metadata import version

from anyio.to_thread import run_sync
from fastapi import FastAPI
from fastapi.telemetry import TelemetryConfig
from opentelemetry.trace import ProxyTracerProvider, get_tracer_provider

from rag_engine.api import (
    character_cards,
    chat_completions,
    compare,
    console,
    corpus,
    corpus_files,
    health,
    memory,
    memory_cards,
    messages,
    models,
    personas,
    policy,
    query,
    reports,
    responses,
    reviews,
    threads,
    traces,
    users,
)
from rag_engine.api.address import Address
from rag_engine.api.logs import configure_logs
from rag_engine.api.middleware import Guard
from rag_engine.api.overload import Admission, is_turn
from rag_engine.api.problems import handle_errors
from rag_engine.api.route_access import RouteTable
from rag_engine.errors import RagEngineError
from rag_engine.llm.backend import prepare
from rag_engine.runtime.engine import Engine
from rag_engine.settings import Settings, load_settings

logger = logging.getLogger(__name__)

MAINTENANCE_SECONDS = 3600

_ROUTES = (
    *(health, query, compare, chat_completions, responses, messages, models, policy, traces, reports, reviews),
    *(character_cards, personas, threads, memory, corpus, corpus_files, memory_cards, users, console),
)


def create_app(settings: Settings | None = None, engine: Engine | None = None, warm_up: bool = False) -> FastAPI:
    """An engine that is passed in stays the caller's to close. `warm_up` fetches the local models at the start."""
    owned = ExitStack()
    running = engine or owned.enter_context(Engine(settings or load_settings()))
    address = Address(running.settings.rag_data_dir)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        chores = [asyncio.create_task(_maintain(running))]
        if warm_up:
            chores.append(asyncio.create_task(_warm_up(running)))
        with owned:
            yield
            for chore in chores:
                chore.cancel()
            await asyncio.wait(chores)
            address.withdraw()
            await running.model.aclose()

    # The interactive docs are off, since they load their scripts from another host.
    app = FastAPI(
        title="rag-engine",
        version=version("rag-engine"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        telemetry=_telemetry(),
    )
    app.state.engine = running
    app.state.address = address
    app.state.admission = Admission(running.settings)
    app.add_middleware(Guard)
    handle_errors(app)
    # `include_router` would analyse every route again, which is most of the time that it takes to make the application.
    app.router.routes.extend(route for module in _ROUTES for route in module.router.routes)
    for plugin, router in running.policies.registrations("register_routes").items():
        app.include_router(router, prefix=f"/plugins/{plugin}", tags=[plugin])
    app.state.routes = RouteTable(app)
    return app


def _telemetry() -> TelemetryConfig:
    """Spans for turns alone: other routes have users' ids in their paths. A host's own provider is left as it is."""
    return TelemetryConfig(
        auto_configure=isinstance(get_tracer_provider(), ProxyTracerProvider),
        exclude=lambda scope: not is_turn(scope),
        operation_spans=False,
        metrics=False,
        logs=False,
    )


async def _maintain(engine: Engine) -> None:
    while True:
        await run_sync(engine.maintain)
        await asyncio.sleep(MAINTENANCE_SECONDS)


async def _warm_up(engine: Engine) -> None:
    try:
        await prepare(engine.model)
    except RagEngineError as error:
        logger.error("%s", error)
    try:
        await run_sync(engine.warm_up, abandon_on_cancel=True)
    except RagEngineError as error:
        engine.policy_failure = str(error)
        logger.error("%s", error)


@cache
def __getattr__(name: str) -> FastAPI:
    """Makes `app` when it is asked for, so that importing this module opens nothing."""
    if name != "app":
        raise AttributeError(name)
    try:
        settings = load_settings()
        configure_logs(settings)
        return create_app(settings, warm_up=True)
    except RagEngineError as error:
        raise SystemExit(f"error: {error}") from None

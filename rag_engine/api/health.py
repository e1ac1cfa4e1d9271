"""Liveness, readiness, metrics, and what the console needs to know of the service."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from rag_engine.api.deps import EngineDep
from rag_engine.api.key_scopes import ADMIN, CHAT, OPEN
from rag_engine.llm.backend import model_status
from rag_engine.llm.chat import Json

router = APIRouter(tags=["operation"])


@router.get("/healthz", openapi_extra=OPEN)
async def healthz(engine: EngineDep) -> Json:
    return {"status": "ok", "mode": engine.settings.policy_mode}


@router.get("/readyz", openapi_extra=OPEN)
async def readyz(engine: EngineDep) -> Response:
    """Chat goes on without Qdrant or the policy, so then it is `degraded`. It is open, so it gives no causes."""
    faults = await asyncio.to_thread(engine.stores.ping)  # Not one of the threads that turns queue for.
    checks = {store: "down" if error else "ok" for store, error in faults.items()}
    checks["policy"] = "failing" if engine.policy_failure else "ok"
    model = model_status(engine.model).state
    ready = checks["sql"] == "ok" and model in ("ready", "idle")
    status = "unready" if not ready else "ok" if set(checks.values()) == {"ok"} else "degraded"
    return JSONResponse({"status": status, **checks, "model": model}, 200 if ready else 503)


@router.get("/metrics", openapi_extra=ADMIN)
async def metrics(engine: EngineDep) -> Response:
    return Response(engine.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


@router.get("/status", openapi_extra=CHAT)
async def status(engine: EngineDep, request: Request) -> Json:
    experiment = engine.policies.experiment
    return {
        "mode": engine.settings.policy_mode,
        "debug": engine.settings.policy_debug,
        "experiment": experiment.name if experiment else None,
        "model": model_status(engine.model),
        "key": {"scope": request.state.key.scope, "user": request.state.key.bound_user},
        "plugins": list(engine.policies.plugins),
        "panels": [{"name": name, "title": panel.title} for name, panel in engine.panels.items()],
    }

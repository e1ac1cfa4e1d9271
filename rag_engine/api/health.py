"""Liveness, readiness, metrics, and what the console needs to know of the service."""

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from rag_engine.api.deps import EngineDep
from rag_engine.llm.backend import model_status
from rag_engine.llm.chat import Json

router = APIRouter(tags=["operation"])


@router.get("/healthz")
async def healthz(engine: EngineDep) -> Json:
    return {"status": "ok", "mode": engine.settings.policy_mode}


@router.get("/readyz")
def readyz(engine: EngineDep) -> Response:
    """Chat goes on without Qdrant, so that alone is `degraded`, not unready. It is open, so it gives no causes."""
    checks = {store: "down" if error else "ok" for store, error in engine.stores.ping().items()}
    model = model_status(engine.model).state
    ready = checks["sql"] == "ok" and model in ("ready", "idle")
    status = "unready" if not ready else "degraded" if "down" in checks.values() else "ok"
    return JSONResponse({"status": status, **checks, "model": model}, 200 if ready else 503)


@router.get("/metrics")
async def metrics(engine: EngineDep) -> Response:
    return Response(engine.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


@router.get("/status")
async def status(engine: EngineDep) -> Json:
    experiment = engine.policies.experiment
    return {
        "mode": engine.settings.policy_mode,
        "debug": engine.settings.policy_debug,
        "experiment": experiment.name if experiment else None,
        "model": model_status(engine.model),
        "plugins": list(engine.policies.plugins),
        "panels": [{"name": name, "title": panel.title} for name, panel in engine.panels.items()],
    }

"""Routes under /plugins/drift."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from rag_engine.hooks import Host

from . import history
from .identity import DriftSection, Identity
from .routing import DriftOptions


def router(plugin: str, host: Host, options: DriftOptions) -> APIRouter:
    routes = APIRouter()

    @routes.get("/identity", openapi_extra={"x-key-scope": "chat"})
    def show_identity(user_id: str = "", persona_id: str | None = None) -> dict[str, Any]:
        """A persona's settings, and the capsule that follows from them."""
        identity = Identity.of(host.persona(host.scope(user_id, persona_id)), plugin)
        return {"capsule": identity.capsule, "settings": identity.section}

    @routes.put("/identity", openapi_extra={"x-key-scope": "admin"})
    def set_identity(section: DriftSection, user_id: str = "", persona_id: str | None = None) -> dict[str, Any]:
        host.set_extension(host.scope(user_id, persona_id), plugin, section.model_dump(mode="json"))
        return show_identity(user_id, persona_id)

    @routes.get("/activations", openapi_extra={"x-key-scope": "chat"})
    def show_activations(user_id: str = "", persona_id: str | None = None) -> dict[str, Any]:
        """How often the capsule went into a prompt, and why: for one persona, or for each of the user's."""
        scope = host.scope(user_id, persona_id)
        scopes = [scope] if persona_id else [persona.scope for persona in host.personas(scope.user_id)]
        counts = {each.persona_id: history.activations(host.records, each, host.lane(each)) for each in scopes}
        return {"user_id": scope.user_id, "personas": counts}

    @routes.get("/history", openapi_extra={"x-key-scope": "chat"})
    def show_history(
        user_id: str = "", persona_id: str | None = None, limit: Annotated[int, Query(ge=1, le=1_000)] = 50
    ) -> dict[str, Any]:
        """The scores of a persona's latest replies in all threads, and its fingerprint."""
        scope = host.scope(user_id, persona_id)
        lane = host.lane(scope)
        stability = history.stability(host.records, Identity.of(host.persona(scope), plugin), lane)
        return {
            "scores": history.scores(host.records, scope, lane, limit),
            "threshold": options.threshold,
            "instability": stability.instability,
            "instability_threshold": options.instability_threshold,
            "changes": stability.changes,
            "fingerprint": stability,
        }

    return routes

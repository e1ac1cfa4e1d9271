"""Routes under /plugins/scenes. None of them changes a game: only a turn does."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from rag_engine.errors import NotFound
from rag_engine.hooks import Host
from rag_engine.policy.schemas import JsonObject, Scope

from . import journal, wording
from .document import fold
from .loader import read_section, scene_of
from .planner import Planner, walk
from .rules import Move, State, moves_here, resume, shut_by
from .world import Scene


class SceneUpload(BaseModel):
    user_id: str = ""
    persona_id: str | None = None
    source: str | None = None
    file: str = "scene.yaml"
    example: str | None = None


def router(plugin: str, host: Host, planner: Planner) -> APIRouter:
    routes = APIRouter()

    def stored_in(scope: Scope, thread_id: str | None) -> JsonObject:
        return (host.conversation_state(scope, thread_id, plugin) if thread_id else None) or {}

    @routes.put("/scene", openapi_extra={"x-key-scope": "admin"})
    def set_scene(upload: SceneUpload) -> dict[str, Any]:
        """Give a persona a scene, or with no `persona_id` make a new one for it. A faulty scene is refused."""
        scope = host.scope(upload.user_id, upload.persona_id)
        section = read_section(upload.model_dump(exclude={"user_id", "persona_id"}))
        scene, stored = section.scene(), section.model_dump(exclude_defaults=True)
        if upload.persona_id:
            persona = host.set_extension(scope, plugin, stored)
        else:
            persona = host.add_persona(scope.user_id, scene.character or scene.name or "Scene", {plugin: stored})
        return {"status": "ok", "persona_id": persona.persona_id, "scene": _outline(scene, resume(scene))}

    @routes.delete("/scene", openapi_extra={"x-key-scope": "admin"})
    def remove_scene(user_id: str = "", persona_id: str | None = None) -> dict[str, str]:
        host.set_extension(host.scope(user_id, persona_id), plugin, None)
        return {"status": "ok"}

    @routes.get("/state", openapi_extra={"x-key-scope": "chat"})
    def show_state(user_id: str = "", persona_id: str | None = None, thread_id: str | None = None) -> dict[str, Any]:
        """A thread's game as its player may see it. `scene` is null for a persona that has none."""
        scope = host.scope(user_id, persona_id, thread_id)
        if not (scene := scene_of(host.persona(scope), plugin)):
            return {"scene": None, "state": None, "moves": [], "refused": None, "journal": []}
        stored = stored_in(scope, thread_id)
        state = resume(scene, stored)
        return {
            "scene": _outline(scene, state),
            "state": state,
            "moves": [_shown(scene, move) for move in moves_here(scene, state)],
            "refused": stored.get("refused"),
            "journal": journal.latest(host.records, scope, host.lane(scope), thread_id or "", state),
        }

    @routes.get("/plan", openapi_extra={"x-key-scope": "chat"})
    def show_plan(
        user_id: str = "", persona_id: str | None = None, thread_id: str | None = None, goal: str | None = None
    ) -> dict[str, Any]:
        """The shortest way from a thread's state to one lock, or to the nearest, and a hint at its first move."""
        scope = host.scope(user_id, persona_id, thread_id)
        if not (scene := scene_of(host.persona(scope), plugin)):
            raise NotFound(f"persona {scope.persona_id!r} has no scene")
        state = resume(scene, stored_in(scope, thread_id))
        plan = planner.solve(scene, state, fold(goal) if goal else None)
        moves = [move for move, _ in walk(scene, state, plan or ())]
        hint = wording.hint(scene, moves[0]) if moves else None
        return {"solvable": plan is not None, "moves": [_shown(scene, move) for move in moves], "hint": hint}

    return routes


def _shown(scene: Scene, move: Move) -> dict[str, Any]:
    shown = {"name": move.name, "handler": move.handler, "action": move.action, "allowed": not move.missing}
    return shown | {"obstacle": wording.obstacle(scene, move) or None}


def _outline(scene: Scene, state: State) -> dict[str, Any]:
    names = dict.fromkeys([scene.start, *scene.contexts])
    return {
        "name": scene.name,
        "description": scene.contexts[state.context].description,
        "locks": len(scene.locks),
        "contexts": [{"name": n, "ways": scene.ways[n], "shut": bool(shut_by(scene, state, n))} for n in names],
    }

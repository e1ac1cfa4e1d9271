"""What the guard must know of a route before it runs: the scope of key that it needs, and where it takes a user."""

from dataclasses import dataclass
from typing import get_args

from fastapi import FastAPI, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import RouteContext, iter_route_contexts
from starlette.routing import Match
from starlette.types import Scope

from rag_engine.api.key_scopes import SCOPE_FIELD
from rag_engine.errors import PluginError
from rag_engine.storage.keys import KeyScope

OPEN_SCOPE = "open"
_OPEN_PATHS = ("/openapi.json", "/favicon.ico")


@dataclass(frozen=True)
class RouteNeeds:
    scope: str
    user_in: frozenset[str] = frozenset()
    """Of `path`, `query`, `body` and `header`. It is empty for a route that is about no one user."""


class RouteTable:
    def __init__(self, app: FastAPI) -> None:
        self._routes = [(route, _needs(route)) for route in iter_route_contexts(app.routes)]

    def match(self, scope: Scope, path: str) -> tuple[RouteNeeds, str | None]:
        """What the request's route needs, and the user in its path. Any key may learn that there is no such route."""
        if path in _OPEN_PATHS:
            return RouteNeeds(OPEN_SCOPE), None
        for route, needs in self._routes:
            match, found = route.matches(scope)
            if match is Match.FULL:
                return needs, found.get("path_params", {}).get("user_id")
        return RouteNeeds(KeyScope.CHAT), None


def declared_scope(route: RouteContext) -> str | None:
    declared: str | None = (getattr(route, "openapi_extra", None) or {}).get(SCOPE_FIELD)
    return declared


def _needs(route: RouteContext) -> RouteNeeds:
    """A route that declares no scope needs an admin key."""
    scope = declared_scope(route) or KeyScope.ADMIN
    if (route.path or "").startswith("/plugins/") and scope not in tuple(KeyScope):
        raise PluginError(f"the route {route.path} has the {SCOPE_FIELD} {scope!r}: use chat or admin")
    places = set()
    if dependant := getattr(route, "dependant", None):
        named = (each.field_info for each in get_flat_params(dependant) if each.name in ("user_id", "x_user_id"))
        places = {info.in_.value for info in named if isinstance(info, params.Param)}
    if body := getattr(route, "body_field", None):
        kinds = (body.field_info.annotation, *get_args(body.field_info.annotation))
        places |= {"body" for kind in kinds if "user_id" in getattr(kind, "model_fields", ())}
    return RouteNeeds(scope, frozenset(places))

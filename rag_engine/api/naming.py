"""Finds the one user that a request names, wherever it does so, and puts the id where the route reads it."""

import re
from collections.abc import Iterator
from urllib.parse import urlencode

from starlette.datastructures import Headers, QueryParams
from starlette.types import Scope

from rag_engine.api.route_access import RouteNeeds
from rag_engine.errors import BadInput, Forbidden
from rag_engine.llm.chat import Json
from rag_engine.storage.scoping import checked_id

HEADER = "x-user-id"
FIELDS = ("user_id", "user")
_NEAR_MISS = re.compile(r"(x[-_ ]?)?user[-_ .]?id|user", re.IGNORECASE)
_HOW = "name the user with user_id or user in the body, or with the header X-User-Id"


def named_user(scope: Scope, needs: RouteNeeds, in_path: str | None, body: Json | None, bound: str | None) -> str:
    """Empty for nobody. A key that is bound to a user names that user."""
    names, misses = ({} if in_path is None else {"user_id in the path": checked_id("user_id", in_path)}), []
    for where, value, counts in _mentions(scope, needs, body):
        if counts and type(value) in (str, int, float):
            if user := checked_id(where, str(value)):
                names[f"a second {where}" if where in names else where] = user
        elif value not in (None, ""):
            misses.append((where, value, counts))
    if bound and (foreign := next((where for where, user in names.items() if user != bound), None)):
        raise Forbidden(f"{foreign}: this key is bound to another user")
    first, user = next(iter(names.items()), ("", bound or ""))
    if other := next((where for where, name in names.items() if name != user), None):
        raise BadInput(f"{first} and {other} name different users")
    for where, value, counts in misses:
        if counts and (where == "user_id" or not user):
            raise BadInput(f"{where}: must be a string")
        if not counts and str(value).strip() != user:
            raise BadInput(f"{where}: this is not read here; {_HOW}")
    return user


def place_user(scope: Scope, needs: RouteNeeds, body: Json | None, user: str) -> Json | None:
    """Changes the query and the headers in place, and returns the body if that has changed."""
    if "query" in needs.user_in:
        others = [pair for pair in QueryParams(scope["query_string"]).multi_items() if pair[0] != "user_id"]
        scope["query_string"] = urlencode([*others, ("user_id", user)]).encode()
    if "header" in needs.user_in:
        headers = [pair for pair in scope["headers"] if pair[0] != HEADER.encode()]
        scope["headers"] = [*headers, (HEADER.encode(), user.encode())]
    if "body" in needs.user_in and body is not None and body.get("user_id") != user:
        return {**body, "user_id": user}
    return None


def as_utf8(header: str) -> str:
    """Headers are read as Latin-1, and an id must name the same user there as in a body."""
    try:
        return header.encode("latin-1").decode()
    except UnicodeError:
        return header


def _mentions(scope: Scope, needs: RouteNeeds, body: Json | None) -> Iterator[tuple[str, object, bool]]:
    """Each place that looks like a user's id, its value, and whether it is a way to name one."""
    for name, value in Headers(scope=scope).items():
        if _NEAR_MISS.fullmatch(name):
            yield "X-User-Id" if name == HEADER else f"the header {name}", as_utf8(value), name == HEADER
    reads_query = scope["method"] != "POST" or "query" in needs.user_in
    for name, value in QueryParams(scope["query_string"]).multi_items():
        if _NEAR_MISS.fullmatch(name.strip()):
            yield f"{name} in the query", value, reads_query and name in FIELDS
    for name, given in (body or {}).items():
        if _NEAR_MISS.fullmatch(name.strip()):
            yield name, given, name in FIELDS
    if scope["path"].endswith("/v1/messages") and isinstance(metadata := (body or {}).get("metadata"), dict):
        yield "metadata.user_id", metadata.get("user_id"), True

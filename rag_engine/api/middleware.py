"""The one middleware: it sheds load, and gives a request a trace id, an access check, a bounded body and one user."""

import json
import logging
from contextlib import nullcontext
from time import perf_counter
from uuid import uuid4

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rag_engine.api.access import OWNER, authenticate, authorize
from rag_engine.api.bodies import read_body
from rag_engine.api.logs import current_trace_id
from rag_engine.api.naming import named_user, place_user
from rag_engine.api.overload import Ticket, is_turn
from rag_engine.api.problems import presentable, response_for
from rag_engine.api.route_access import OPEN_SCOPE
from rag_engine.errors import BadInput, Forbidden, Overloaded

logger = logging.getLogger(__name__)


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            await self._guard(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    async def _guard(self, scope: Scope, receive: Receive, send: Send) -> None:
        trace_id = scope.setdefault("state", {})["trace_id"] = uuid4().hex
        current_trace_id.set(trace_id)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        started, status = perf_counter(), None
        state, ticket = scope["app"].state, scope["state"].setdefault("ticket", Ticket())

        async def send_stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, ticket.awaits_client = message["status"], True
                headers = MutableHeaders(scope=message)
                headers.setdefault("X-Trace-Id", trace_id)
                headers.setdefault("X-Request-Id", Headers(scope=scope).get("x-request-id") or trace_id)
                if path.startswith("/v1/messages"):
                    headers.setdefault("Request-Id", headers["X-Request-Id"])
                headers.setdefault("X-Content-Type-Options", "nosniff")
            await send(message)

        try:
            with state.admission.admitted(ticket) if is_turn(scope) else nullcontext():
                await self._app(scope, _replaying(await _checked_body(scope, receive, path), receive), send_stamped)
        except ClientDisconnect:
            logger.info("the client left")
        except Exception as error:
            if isinstance(error, Overloaded):
                state.engine.metrics.failed(error.code)
            problem = presentable(error, trace_id)
            if status is None:
                await response_for(path, problem)(scope, receive, send_stamped)
        # The route's pattern, not the path, which holds ids of users.
        route = getattr(scope.get("route"), "path", "-")
        level = logging.DEBUG if scope["method"] == "GET" and status == 200 else logging.INFO
        logger.log(level, "%s %s %s in %.0f ms", scope["method"], route, status, (perf_counter() - started) * 1000)


async def _checked_body(scope: Scope, receive: Receive, path: str) -> bytes:
    """Returns the body that the route is to read."""
    state, ticket, key = scope["app"].state, scope["state"]["ticket"], OWNER
    needs, user_in_path = state.routes.match(scope, path)
    if needs.scope != OPEN_SCOPE:
        key = scope["state"]["key"] = await authenticate(state.engine.settings, state.engine.stores.keys, scope)
        authorize(key, needs)
    state.address.learn(scope.get("server"))
    if "\0" in path or b"%00" in scope["query_string"]:
        raise BadInput("the URL must not contain NUL")
    ticket.awaits_client = True
    body, fields = await read_body(scope, receive, path)
    ticket.awaits_client = False
    if key.bound_user and "body" in needs.user_in and body and fields is None:
        raise Forbidden("body: with a key that is bound to a user, it must be a JSON object")
    user = named_user(scope, needs, user_in_path, fields, key.bound_user) if needs.user_in else ""
    changed = place_user(scope, needs, fields, user) if user else None
    return body if changed is None else json.dumps(changed).encode()


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay

"""Errors as responses: `{detail, code}`, or under /v1 the shape of the route's protocol."""

import html
import logging
import math

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.exceptions import HTTPException

from rag_engine.errors import BadInput, ModelError, RagEngineError
from rag_engine.llm.chat import Json
from rag_engine.textfiles import storable

logger = logging.getLogger(__name__)

_CALLERS_FAULTS = (400, 404, 413, 422, 429)
"""Refusals by the upstream server that the gateway's client can act on. A bad upstream key is ours, and stays a 502."""
_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = {**_OPENAI_TYPES, 404: "not_found_error", 413: "request_too_large"}
_NO_SUCH_PAGE = (
    '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Not found</title>'
    '<h1>There is no such page</h1><p><a href="{}/">Go to the console</a>'
)


def presentable(error: Exception, trace_id: str) -> RagEngineError:
    """An unexpected error's own words may hold anything, so they go to the log alone."""
    if isinstance(error, RagEngineError):
        return error
    logger.error("unexpected error", exc_info=error)
    return RagEngineError(f"internal error; the log has it under trace id {trace_id}")


def status_of(path: str, error: RagEngineError) -> int:
    if not path.startswith("/v1/"):
        return error.status
    if isinstance(error, ModelError) and error.upstream_status in _CALLERS_FAULTS:
        return error.upstream_status
    return 400 if error.status == BadInput.status else error.status


def body_of(path: str, error: RagEngineError, status: int | None = None) -> Json:
    if not path.startswith("/v1/"):
        return {"detail": storable(str(error)), "code": error.code}
    shape = _anthropic_error if path.startswith("/v1/messages") else _openai_error
    return shape(error, status or status_of(path, error))


def _openai_error(error: RagEngineError, status: int) -> Json:
    kind = _OPENAI_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    fields = {"message": str(error), "type": kind, "param": error.param, "code": error.code}
    if isinstance(error, ModelError):
        fields |= {"type": error.upstream_type or kind, "code": error.upstream_code or error.code}
    return {"error": {name: text and storable(text) for name, text in fields.items()}}


def _anthropic_error(error: RagEngineError, status: int) -> Json:
    kind = _ANTHROPIC_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    # This protocol has no codes. Its clients look for these words, and then shorten their history.
    too_long = isinstance(error, ModelError) and error.upstream_code == "context_length_exceeded"
    message = f"prompt is too long: {error}" if too_long else str(error)
    return {"type": "error", "error": {"type": kind, "message": storable(message)}}


def response_for(path: str, error: RagEngineError) -> JSONResponse:
    status = status_of(path, error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if error.retry_after is not None:
        headers["Retry-After"] = str(math.ceil(error.retry_after))
    return JSONResponse(body_of(path, error), status, headers)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(RagEngineError)
    async def ours(request: Request, error: RagEngineError) -> JSONResponse:
        return response_for(request.url.path, error)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        causes = [
            f"{'.'.join(map(str, item['loc'][1:] or item['loc']))}: {item['msg'].removeprefix('Value error, ')}"
            for item in error.errors()[:5]
        ]
        return response_for(request.url.path, BadInput("; ".join(causes)).about(causes[0].partition(": ")[0]))

    @app.exception_handler(HTTPException)
    async def unroutable(request: Request, error: HTTPException) -> Response:
        if error.status_code == 404 and request.headers.get("accept", "").startswith("text/html"):
            return HTMLResponse(_NO_SUCH_PAGE.format(html.escape(request.scope.get("root_path", ""))), 404)
        unserved = request.url.path.startswith("/v1/") and error.status_code in (404, 405)
        cause = f"{request.method} {request.url.path}: this is not supported" if unserved else str(error.detail)
        problem = RagEngineError(cause)
        problem.status, problem.code = error.status_code, f"http_{error.status_code}"
        body = body_of(request.url.path, problem, error.status_code)
        return JSONResponse(body, error.status_code, error.headers)

"""Errors as responses: `{detail, code}`, or OpenAI's shape under /v1."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from rag_engine.errors import BadInput, ModelError, RagEngineError
from rag_engine.llm.chat import Json
from rag_engine.textfiles import storable

_CALLERS_FAULTS = (400, 404, 413, 422, 429)
"""Refusals by the upstream server that the gateway's client can act on. A bad upstream key is ours, and stays a 502."""


def status_of(path: str, error: RagEngineError) -> int:
    if not path.startswith("/v1/"):
        return error.status
    if isinstance(error, ModelError) and error.upstream_status in _CALLERS_FAULTS:
        return error.upstream_status
    return 400 if error.status == BadInput.status else error.status


def body_of(path: str, status: int, code: str, message: str) -> Json:
    message = storable(message)
    if not path.startswith("/v1/"):
        return {"detail": message, "code": code}
    kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
    kind = kinds.get(status, "invalid_request_error" if status < 500 else "server_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def response_for(path: str, error: RagEngineError) -> JSONResponse:
    status = status_of(path, error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse(body_of(path, status, error.code, str(error)), status, headers)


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
        return response_for(request.url.path, BadInput("; ".join(causes)))

    @app.exception_handler(HTTPException)
    async def unroutable(request: Request, error: HTTPException) -> JSONResponse:
        body = body_of(request.url.path, error.status_code, f"http_{error.status_code}", str(error.detail))
        return JSONResponse(body, error.status_code, error.headers)

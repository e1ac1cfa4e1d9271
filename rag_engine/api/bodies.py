"""Reads a request's body within the limits, and turns away JSON that no store or model could take."""

import json
import math
import re

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Receive, Scope

from rag_engine.errors import BadInput, TooLarge
from rag_engine.llm.chat import Json
from rag_engine.size_limits import (
    MAX_BODY_BYTES,
    MAX_DOCUMENT_BYTES,
    MAX_GATEWAY_BODY_BYTES,
    MAX_NESTING,
    MAX_UPLOAD_BYTES,
)

_UPLOADS = {"/personas/[^/]+/import": MAX_UPLOAD_BYTES, "/corpus/[^/]+/files": MAX_DOCUMENT_BYTES}
_BASE64 = re.compile(rb'[,"][A-Za-z0-9+/\\]{1024,}')
_SURROGATE = re.compile("[\ud800-\udfff]")


async def read_body(scope: Scope, receive: Receive, path: str) -> tuple[bytes, Json | None]:
    """The body, and its fields if it is a JSON object."""
    headers = Headers(scope=scope)
    upload = scope["method"] == "POST" and next((_UPLOADS[each] for each in _UPLOADS if re.fullmatch(each, path)), 0)
    limit = upload or (MAX_GATEWAY_BODY_BYTES if path.startswith("/v1/") else MAX_BODY_BYTES)
    too_large = TooLarge(f"the {'file' if upload else 'body'} is larger than the limit of {limit // 2**20} MB")
    declared = headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large
    body = bytearray()
    async for piece in Request(scope, receive).stream():
        body += piece
        if len(body) > limit:
            raise too_large
    if not upload and len(body) > MAX_BODY_BYTES and _size_without_base64(body) > MAX_BODY_BYTES:
        raise TooLarge(
            f"without its pictures and files, the body is larger than the limit of {MAX_BODY_BYTES // 2**20} MB"
        )
    if body and not upload and "json" in headers.get("content-type", "json").lower():
        # The gateway stores only a cleaned copy of the text, and a tool's output may well hold NUL.
        parsed = _checked_json(body, allow_nul=path.startswith("/v1/"))
        return bytes(body), parsed if isinstance(parsed, dict) else None
    return bytes(body), None


def _size_without_base64(body: bytearray) -> int:
    return len(body) - sum(found.end() - found.start() for found in _BASE64.finditer(body))


def _checked_json(body: bytearray, allow_nul: bool) -> object:
    too_deep = BadInput(f"body: nested more than {MAX_NESTING} levels deep")
    try:
        parsed: object = json.loads(body)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise BadInput(f"body: not valid JSON: {error}") from error
    pending: list[tuple[tuple[object, ...], object]] = [((), parsed)]
    while pending:
        where, value = pending.pop()
        if len(where) > MAX_NESTING:
            raise too_deep
        if isinstance(value, dict):
            pending += [(where, key) for key in value] + [((*where, key), each) for key, each in value.items()]
        elif isinstance(value, list):
            pending += [((*where, index), each) for index, each in enumerate(value)]
        elif cause := _fault(value, allow_nul):
            raise BadInput(f"{'.'.join(map(str, where))[:200] or 'body'}: {cause}")
    return parsed


def _fault(value: object, allow_nul: bool) -> str | None:
    if isinstance(value, float) and not math.isfinite(value):
        return "must be a finite number"
    if isinstance(value, str):
        if "\0" in value and not allow_nul:
            return "must not contain NUL"
        if not value.isascii() and _SURROGATE.search(value):
            return "must not contain a lone surrogate"
    return None

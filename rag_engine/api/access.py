"""Who may call: the holder of the key or, with no key set, this machine's own programs and pages."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

from rag_engine.errors import Forbidden, Unauthorized
from rag_engine.settings import Settings

_OPEN_PATHS = ("/", "/healthz", "/readyz", "/openapi.json", "/favicon.ico")
_OPEN_PREFIX = "/console/"
_LOCAL_NAMES = ("localhost", "testserver")  # No public DNS name has one label; the second is ASGI test clients'.


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() in _LOCAL_NAMES
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def check_access(settings: Settings, scope: Scope, path: str) -> None:
    """Everything is guarded unless it is listed as holding no data, so a plugin's route cannot be forgotten."""
    if path in _OPEN_PATHS or path.startswith(_OPEN_PREFIX):
        return
    headers = Headers(scope=scope)
    if settings.rag_api_key:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        expected = settings.rag_api_key.get_secret_value().encode()
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode("latin-1"), expected):
            raise Unauthorized("send the service's RAG_API_KEY as a bearer token")
        return

    address, port = scope.get("server") or ("", None)
    if port is not None and _is_address(address) and not is_loopback(address):
        raise Forbidden("RAG_API_KEY must be set to serve beyond loopback")
    allowed = [name.lower() for name in settings.rag_allowed_hosts]
    host = headers.get("host", "").lower()
    name = _hostname(f"//{host}")
    if not (is_loopback(name) or name in allowed):
        raise Forbidden("this Host is not served: add it to RAG_ALLOWED_HOSTS, or set RAG_API_KEY")
    origin = headers.get("origin")
    if origin is None:
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    else:
        foreign = origin.lower().partition("://")[2] != host and _hostname(origin) not in allowed
    if foreign:
        raise Forbidden("a page from another origin may not call this service without RAG_API_KEY")


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True

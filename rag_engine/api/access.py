"""Who may call: the holder of a key or, where there are no keys, this machine's own programs and pages."""

import hmac
from collections.abc import Callable
from contextlib import closing
from functools import partial
from ipaddress import ip_address
from typing import TypeVar
from urllib.parse import urlsplit

from anyio.to_thread import run_sync
from starlette.datastructures import Headers
from starlette.types import Scope

from rag_engine.api.route_access import RouteNeeds
from rag_engine.errors import Forbidden, Unauthorized
from rag_engine.settings import Settings
from rag_engine.storage.database import open_database
from rag_engine.storage.keys import PREFIX, ApiKey, Keys, KeyScope

T = TypeVar("T")

OWNER = ApiKey("", KeyScope.ADMIN)
"""The holder of RAG_API_KEY, or a local caller of a service that has no keys."""
_LOCAL_NAMES = ("localhost", "testserver")  # No public DNS name has one label; the second is ASGI test clients'.


def has_keys(settings: Settings) -> bool:
    if settings.rag_api_key:
        return True
    with closing(open_database(settings)) as db:
        return Keys(db).exist()


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() in _LOCAL_NAMES
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


async def authenticate(settings: Settings, keys: Keys, scope: Scope) -> ApiKey:
    headers = Headers(scope=scope)
    scheme, _, token = headers.get("authorization", "").partition(" ")
    secret = (token if scheme.lower() == "bearer" else headers.get("x-api-key", "")).strip()
    owners = settings.rag_api_key
    if owners and hmac.compare_digest(secret.encode("latin-1"), owners.get_secret_value().encode()):
        return OWNER
    if secret.startswith(PREFIX) and (key := await _read(keys, partial(keys.find, secret))):
        return key
    if owners is not None or await _read(keys, keys.exist):
        raise Unauthorized("send RAG_API_KEY, or a key in use from `rag-engine keys`, as a bearer token")
    check_local(settings, scope)
    return OWNER


async def _read(keys: Keys, query: Callable[[], T]) -> T:
    """The way to a worker thread takes longer than the query, and much longer when turns fill them all."""
    return query() if keys.reads_at_once else await run_sync(query)


def authorize(key: ApiKey, needs: RouteNeeds) -> None:
    if needs.scope == KeyScope.CHAT:
        return
    if key.scope != KeyScope.ADMIN:
        raise Forbidden(f"this route needs a key with the scope admin, and this key's is {key.scope}")
    if key.bound_user and not needs.user_in:
        raise Forbidden("this route concerns every user, and this key is bound to one")


def check_local(settings: Settings, scope: Scope) -> None:
    headers = Headers(scope=scope)
    address, port = scope.get("server") or ("", None)
    if port is not None and _is_address(address) and not is_loopback(address):
        raise Forbidden("to serve beyond loopback, set RAG_API_KEY or run `rag-engine keys add`")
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

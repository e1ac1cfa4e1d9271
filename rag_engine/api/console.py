"""Serves the console and plugins' panels. These files hold no data, so they need no key."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response

from rag_engine.api.deps import EngineDep
from rag_engine.api.key_scopes import OPEN
from rag_engine.errors import NotFound
from rag_engine.hooks import Panel

FOLDER = Path(__file__).parents[1] / "console"
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
"""Given here because the system's own table calls JavaScript plain text on some Windows machines."""
CONTENT_SECURITY_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(CONTENT_SECURITY_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # After an upgrade, a cached module beside new ones would break the page.
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.api_route("/", methods=["GET", "HEAD"], openapi_extra=OPEN)
def page() -> Response:
    return _serve(FOLDER / "index.html", ".html")


@router.get("/console/panels/{plugin}.js", openapi_extra=OPEN)
def panel_script(plugin: str, engine: EngineDep) -> Response:
    return _serve(_panel(plugin, engine).script, ".js")


@router.get("/console/panels/{plugin}.css", openapi_extra=OPEN)
def panel_stylesheet(plugin: str, engine: EngineDep) -> Response:
    """Empty for a panel that has none, so that the console need not know which do."""
    return _serve(_panel(plugin, engine).stylesheet, ".css")


@router.get("/console/{name:path}", openapi_extra=OPEN)
def asset(name: str) -> Response:
    if file := _assets().get(name):
        return _serve(file, file.suffix)
    raise NotFound("the console has no such file")


@cache
def _assets() -> dict[str, Path]:
    """A request's path is looked up here, and never joined to a folder."""
    return {file.relative_to(FOLDER).as_posix(): file for file in FOLDER.rglob("*") if file.suffix in MEDIA_TYPES}


def _panel(plugin: str, engine: EngineDep) -> Panel:
    if panel := engine.panels.get(plugin):
        return panel
    raise NotFound("no plugin of that name has a panel")


def _serve(file: Path | None, suffix: str) -> Response:
    return Response(file.read_bytes() if file else b"", media_type=MEDIA_TYPES[suffix], headers=HEADERS)

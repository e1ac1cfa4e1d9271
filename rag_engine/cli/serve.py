"""`rag-engine serve`."""

import gc
import signal
from typing import Annotated

import typer

from rag_engine.api.logs import configure_logs
from rag_engine.errors import SettingsError
from rag_engine.settings import load_settings

YOUNG_OBJECTS = 20_000
"""Allocations between two collections. At Python's default there are several in every turn."""


def serve(
    host: Annotated[str, typer.Option(help="Beyond loopback, a key is required.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8088,
) -> None:
    """Run the service and its console."""
    settings = load_settings()
    configure_logs(settings)

    from rag_engine.api.access import has_keys, is_loopback
    from rag_engine.api.server import listen, server_for
    from rag_engine.app import create_app

    if not is_loopback(host) and not has_keys(settings):
        raise SettingsError(f"RAG_API_KEY: must be set, or a key added with `rag-engine keys add`, to listen on {host}")
    with listen(host, port) as listener:
        server = server_for(create_app(settings, warm_up=True), listener)
        shown = f"[{host}]" if ":" in host else host
        typer.echo(f"rag-engine is at http://{shown}:{listener.getsockname()[1]} in mode {settings.policy_mode}")
        # uvicorn shuts down in good order and then raises the signal again. We were asked to stop, so that is success.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        # What is loaded by now lives as long as the process, and walking it would stall every turn in flight.
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS)
        server.run([listener])

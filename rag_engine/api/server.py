"""Runs the application under uvicorn, in the foreground or in a thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from rag_engine.errors import RagEngineError, SettingsError

SHUTDOWN_SECONDS = 30
_BACKLOG = 2048


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SettingsError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    # asyncio turns off Nagle's 40 ms delay only on sockets that name their protocol.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, listener.detach())


def server_for(app: FastAPI, listener: socket.socket) -> uvicorn.Server:
    if address := getattr(app.state, "address", None):
        address.learn(listener.getsockname()[:2])
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=SHUTDOWN_SECONDS)
    return uvicorn.Server(config)


@contextmanager
def serving(app: FastAPI) -> Iterator[str]:
    """The URL of the application, on a free loopback port, for the length of the block."""
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = server_for(app, listener)
        thread = threading.Thread(target=server.run, args=([listener],), name="server", daemon=True)
        thread.start()
        try:
            while not server.started:
                thread.join(0.005)
                if not thread.is_alive():
                    raise RagEngineError("the server did not start")
            yield url
        finally:
            server.should_exit = True
            thread.join()

"""Tells commands where to find the server that holds a data folder, which only one process can open."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Address:
    def __init__(self, folder: Path) -> None:
        self._file = folder.expanduser() / "server.url"
        # The system releases the lock however the server dies, so an address left behind is never believed.
        self._lock = FileLock(self._file.with_suffix(".lock"), thread_local=False, timeout=0)
        self._settled = False

    def learn(self, server: tuple[str, int | None] | None) -> None:
        """Publishes the address once. Under plain uvicorn, the first request is the first sight of it."""
        if self._settled or not server or server[1] is None:
            return
        self._settled = True
        host = _ANY_ADDRESS.get(server[0], server[0])
        # Other workers may share the folder, and it may be read-only when both stores are servers.
        with suppress(Timeout, OSError):
            self._lock.acquire()
            self._file.write_text(f"http://{f'[{host}]' if ':' in host else host}:{server[1]}")

    def find(self) -> str | None:
        if not self._file.exists():
            return None
        try:
            with self._lock:
                return None
        except Timeout:
            return self._file.read_text()

    def withdraw(self) -> None:
        if self._lock.is_locked:
            self._file.unlink(missing_ok=True)
            self._lock.release()

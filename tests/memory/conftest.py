import threading

import pytest
from qdrant_client.http.exceptions import ResponseHandlingException

from rag_engine.settings import load_settings
from rag_engine.storage.index_server import ServerIndex
from rag_engine.storage.stores import open_stores

SHARED_QDRANT = "http://127.0.0.1:1"
"""Only a name: with the `qdrant` fixture, nothing connects to it."""


class LocalQdrant:
    """The Qdrant client's local mode in the place of a server. It outlives an engine, and can go down."""

    def __init__(self):
        from qdrant_client import QdrantClient

        self.client = QdrantClient(":memory:")
        self.down = False
        self.indexed = []
        self._lock = threading.Lock()  # Local mode corrupts under threads.

    def create_payload_index(self, collection, key, *_, **__):
        """Local mode has no payload indexes, and warns."""
        self.indexed.append((collection, key))

    def close(self):
        pass

    def __getattr__(self, name):
        def call(*arguments, **options):
            if self.down:
                raise ResponseHandlingException(ConnectionRefusedError("Connection refused"))
            with self._lock:
                return getattr(self.client, name)(*arguments, **options)

        return call


@pytest.fixture
def qdrant(monkeypatch):
    """Every engine of the test uses this one Qdrant, through the server adapter."""
    local = LocalQdrant()
    monkeypatch.setenv("QDRANT_URL", SHARED_QDRANT)
    monkeypatch.setattr("rag_engine.storage.index_server.connect_server", lambda settings: ServerIndex(local))
    return local


@pytest.fixture
def make_stores(opened, embedder):
    def make(**settings):
        stores = open_stores(load_settings(**settings), embedder)
        opened.callback(stores.close)
        return stores

    return make


@pytest.fixture(params=["sqlite", "postgres"])
def sql(request):
    """Settings for each SQL store."""
    return {"postgres_dsn": request.getfixturevalue("postgres_dsn")} if request.param == "postgres" else {}


@pytest.fixture
def client(make_client):
    """Memory needs no policy."""
    return make_client(policy_mode="off")

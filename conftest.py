"""Fixtures for every test: real stores in a temporary folder, a real server, and a scripted model."""

import asyncio
import gc
import os
import shutil
import tempfile
from contextlib import ExitStack
from functools import cache
from itertools import count
from types import SimpleNamespace

import httpcore2
import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from rag_engine.api.server import serving
from rag_engine.app import create_app
from rag_engine.cli.serve import YOUNG_OBJECTS
from rag_engine.llm.embedder import load_embedder
from rag_engine.runtime.engine import Engine
from rag_engine.settings import Settings, load_settings
from rag_engine.testing.model import ScriptedModel
from tests.support import postgres
from tests.support.process import loopback_client

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
hypothesis_settings.load_profile("seeded")

# This says where the models are; any other setting would change what the tests test.
_KEPT = {"RAG_CACHE_DIR"}
_QDRANT_SERVER = os.environ.get("QDRANT_URL")
_RAM_DISK, _RAM_DISK_BYTES = "/dev/shm", 4 * 2**30


def pytest_configure():
    """Making and closing a Qdrant shard waits for the disk, and most tests do both."""
    roomy = os.access(_RAM_DISK, os.W_OK) and shutil.disk_usage(_RAM_DISK).free >= _RAM_DISK_BYTES
    if roomy and "TMPDIR" not in os.environ:
        tempfile.tempdir = os.environ["TMPDIR"] = _RAM_DISK


def pytest_collection_finish():
    """As `serve` does. Otherwise the collector walks all that was imported, every few tests."""
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a postgres or browser test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    needed = (
        item.get_closest_marker("browser")
        or item.get_closest_marker("postgres")
        or "postgres_server" in item.fixturenames
    )
    if report.skipped and needed and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    ours = {name.upper() for name in Settings.model_fields} - _KEPT
    for name in list(os.environ):
        if name in ours or name.startswith(("POLICY_", "REPORT_", "REPORTING_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("RAG_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture(scope="session", autouse=True)
def quick_libraries():
    """Every SDK client would load the certificates again, and every server would sleep twice for 0.1 s to stop."""
    hasty = SimpleNamespace(**{**vars(asyncio), "sleep": lambda seconds: asyncio.sleep(seconds / 10)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uvicorn.server.asyncio", hasty)
        patch.setattr(httpcore2, "default_ssl_context", cache(httpcore2.default_ssl_context))
        yield


@pytest.fixture(scope="session")
def qdrant_url():
    if not _QDRANT_SERVER:
        pytest.skip("QDRANT_URL names no server")
    return _QDRANT_SERVER


@pytest.fixture(scope="session")
def embedder():
    return load_embedder()


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def make_engine(opened, model):
    """`enforce` with debug unless told otherwise. With `openai_base_url`, the real upstream client is the model."""

    def make(*, plugins=None, classes=None, retriever=None, **settings):
        chat = settings.pop("model", None if "openai_base_url" in settings else model)
        loaded = load_settings(**{"policy_mode": "enforce", "policy_debug": True, **settings})
        return opened.enter_context(Engine(loaded, model=chat, retriever=retriever, plugins=plugins, classes=classes))

    return make


@pytest.fixture
def make_client(opened, make_engine):
    """A client of a real server. `.engine` is the engine behind it, and `.stop()` frees the data folder."""

    def make(engine=None, **settings):
        engine = engine or make_engine(**settings)
        own = opened.enter_context(ExitStack())
        own.callback(engine.close)
        url = own.enter_context(serving(create_app(engine=engine)))
        client = own.enter_context(loopback_client(url))
        client.engine, client.stop = engine, own.close
        return client

    return make


@pytest.fixture
def engine(make_engine):
    return make_engine()


@pytest.fixture
def client(make_client, engine):
    return make_client(engine)


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.programs():
        pytest.skip("PostgreSQL is not installed")
    with postgres.Server() as server:
        yield server


_databases = count()


@pytest.fixture
def postgres_dsn(postgres_server):
    """An empty database of the test's own."""
    return postgres_server.new_database(f"test_{next(_databases)}")

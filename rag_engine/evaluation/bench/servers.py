"""The processes that the benchmarks measure: the real `rag-engine serve`, and a LiteLLM proxy."""

import asyncio
import json
import os
import shutil
import socket
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client.parser import text_string_to_metric_families

from rag_engine.errors import BadInput, RagEngineError
from rag_engine.evaluation.bench.stand_in import StandIn, send_once
from rag_engine.settings import Mode, Settings

KEY = "sk-bench-key-for-a-temporary-proxy"
_START_SECONDS = 180
_LOG_CHARS = 1000


@dataclass(frozen=True)
class BenchServer:
    url: str
    process: asyncio.subprocess.Process

    async def metrics(self) -> dict[tuple[str, ...], float]:
        """By name, followed by the values of the labels."""
        families = text_string_to_metric_families((await send_once(self.url, "/metrics")).body.decode())
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    async def megabytes(self) -> float:
        if (resident := (await self.metrics()).get(("process_resident_memory_bytes",))) is None:
            raise RagEngineError("the memory of a process can be measured on Linux only")
        return resident / 1e6


@asynccontextmanager
async def our_server(model: StandIn, mode: Mode, **settings: str) -> AsyncIterator[BenchServer]:
    """On stores of its own, whatever the environment names."""
    with TemporaryDirectory(prefix="rag-bench-") as folder:
        settings |= {"OPENAI_BASE_URL": model.url, "CHAT_MODEL": "bench", "RAG_DATA_DIR": folder, "POLICY_MODE": mode}
        async with _running((sys.executable, "-m", "rag_engine", "serve"), settings, folder, "/readyz") as server:
            yield server


def litellm_command() -> str:
    places = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    if (command := shutil.which("litellm", path=places)) is None:
        raise BadInput("--litellm needs `litellm` on the PATH: install litellm[proxy] in an environment of its own")
    return str(Path(command).absolute())


@asynccontextmanager
async def litellm_proxy(model: StandIn) -> AsyncIterator[BenchServer]:
    """One worker that only forwards: no database, callbacks or guardrails."""
    route = {"model": "openai/bench", "api_base": model.url, "api_key": "none"}
    settings = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY, "LITELLM_MODE": "PRODUCTION"}
    with TemporaryDirectory(prefix="rag-bench-") as folder:
        config = Path(folder, "config.yaml")
        config.write_text(json.dumps({"model_list": [{"model_name": "bench", "litellm_params": route}]}))
        command = (litellm_command(), "--config", str(config), "--telemetry", "False")
        async with _running(command, settings, folder, "/health/liveliness") as server:
            yield server


@asynccontextmanager
async def _running(
    command: Sequence[str], settings: Mapping[str, str], folder: str, ready: str
) -> AsyncIterator[BenchServer]:
    not_inherited = {"DATABASE_URL", *(name.upper() for name in Settings.model_fields)} - {"RAG_CACHE_DIR"}
    inherited = {name: value for name, value in os.environ.items() if name not in not_inherited}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log, address = Path(folder, "log"), ("--host", "127.0.0.1", "--port", str(port))
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *command, *address, env={**inherited, **settings}, stdout=output, stderr=output
        )
    server, loop = BenchServer(f"http://127.0.0.1:{port}", process), asyncio.get_running_loop()
    try:
        deadline = loop.time() + _START_SECONDS
        while not (await send_once(server.url, ready)).ok:
            if process.returncode is not None or loop.time() > deadline:
                raise RagEngineError(f"the server under test did not start: {log.read_text()[-_LOG_CHARS:]}")
            await asyncio.sleep(0.1)
        yield server
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()

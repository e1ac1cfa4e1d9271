"""The real command, in a process of its own."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

COMMAND = Path(sys.executable).with_name("rag-engine")


def run(*arguments, text="", **environment):
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, input=text, capture_output=True, text=True, env=os.environ | environment, timeout=120
    )


@contextmanager
def started(**environment):
    """`rag-engine serve` on a free port, not yet known to be up."""
    environment = {**os.environ, "POLICY_MODE": "enforce", "RAG_LOG_LEVEL": "warning", **environment}
    with subprocess.Popen(
        [COMMAND, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def client_of(process):
    announcement = process.stdout.readline()
    assert " is at " in announcement, "the server did not start"
    return loopback_client(announcement.split()[3])


def loopback_client(url):
    """It speaks no TLS, and loading the certificates takes longer than most tests."""
    return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False)

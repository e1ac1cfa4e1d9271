"""Runs `rag-engine` in this process, through its real entry point."""

import contextlib
import io
import sys
from typing import NamedTuple
from unittest import mock

import pytest

from rag_engine.cli.main import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["rag-engine", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stopped,
    ):
        main()
    return Ran(stopped.value.code, out.getvalue(), err.getvalue())

import json
import math

from typer.testing import CliRunner

from rag_engine.cli.main import app


def test_the_benchmark_runs_and_counts_what_needs_no_clock():
    result = CliRunner().invoke(app, ["bench", "overhead", "memories", "--quick", "--json"], catch_exceptions=False)
    figures = {figure["name"]: figure["value"] for figure in json.loads(result.stdout)}
    assert all(map(math.isfinite, figures.values()))
    assert figures["Most model calls on a contested turn"] in (3, 4)

import json
import math

from typer.testing import CliRunner

from rag_engine.cli.main import app
from rag_engine.evaluation.bench.crashes import AcknowledgedTurn, compare_with_stored
from tests.support.chat import ask


def test_the_benchmark_runs_and_counts_what_needs_no_clock():
    result = CliRunner().invoke(app, ["bench", "overhead", "memories", "--quick", "--json"], catch_exceptions=False)
    figures = {figure["name"]: figure["value"] for figure in json.loads(result.stdout)}
    assert all(map(math.isfinite, figures.values()))
    assert figures["Most model calls on a contested turn"] in (3, 4)


def test_the_crash_check_counts_a_turn_that_is_lost_and_one_that_is_doubled(client):
    first, second = (ask(client, message, log=True) for message in ("One.", "Two."))
    stored = [
        AcknowledgedTurn(first["trace_id"], None, "One.", first["answer"]),
        AcknowledgedTurn(second["trace_id"], first["trace_id"], "Two.", second["answer"]),
    ]

    def faults(acknowledged):
        figures = compare_with_stored(client.engine.stores.db, acknowledged)
        return [figure.name.split()[-1] for figure in figures if figure.met is False]

    assert faults(stored) == []
    assert faults(stored[:1]) == ["doubled"] * 4
    assert faults([*stored, AcknowledgedTurn("gone", None, "Three.", "")]) == ["lost"] * 4

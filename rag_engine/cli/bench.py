"""`rag-engine bench`."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from rag_engine.cli.printing import say, table_text

if TYPE_CHECKING:
    from rag_engine.evaluation.bench.common import Figure


class Part(StrEnum):
    overhead = "overhead"
    reading = "reading"
    memories = "memories"
    load = "load"
    soak = "soak"


def bench(
    parts: Annotated[list[Part] | None, typer.Argument(help="By default overhead and reading.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every part: about 15 minutes on two cores.")] = False,
    quick: Annotated[bool, typer.Option(help="Small sizes: a check that it runs, not a measurement.")] = False,
    nemo: Annotated[bool, typer.Option(help="Measure NeMo Guardrails beside the overhead.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure what the service itself costs, on temporary stores and with a stand-in model."""
    chosen = list(Part) if everything else parts or [Part.overhead, Part.reading]

    async def measure() -> list["Figure"]:
        return [figure async for figures in _run(chosen, quick, nemo) for figure in figures]

    figures = asyncio.run(measure())
    if as_json:
        say(json.dumps([{**asdict(figure), "met": figure.met} for figure in figures], indent=2))
        return
    verdicts = {True: "met", False: "MISSED", None: ""}
    rows = [
        (f.name, f"{f.value:.2f} {f.unit}", "" if f.at_most is None else f"at most {f.at_most:g}", verdicts[f.met])
        for f in figures
    ]
    say(table_text(("Figure", "Measured", "Target", ""), rows))


async def _run(parts: Sequence[Part], quick: bool, nemo: bool) -> AsyncIterator[list["Figure"]]:
    from rag_engine.evaluation.bench import load, peer, reading, turns

    if nemo:
        peer.require_nemo()
    rounds = 1 if quick else 6
    for part in parts:
        typer.echo(f"Measuring {part}...", err=True)
        if part is Part.overhead:
            figures, ours = await turns.overhead(rounds)
            yield figures + (await peer.nemo(ours, rounds) if nemo else [])
        elif part is Part.reading:
            yield reading.figures(quick)
        elif part is Part.memories:
            yield await (turns.memories(100, 1000, 5) if quick else turns.memories(10_000, 100_000, 200))
        elif part is Part.load:
            yield await (load.throughput([10], 1) if quick else load.throughput(range(20, 201, 10), 10))
        else:
            yield await load.soak(200 if quick else 20_000)

"""`rag-engine bench`."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rag_engine.cli.printing import say, table_text
from rag_engine.errors import BadInput

if TYPE_CHECKING:
    from rag_engine.evaluation.bench.common import BenchFigure


class BenchPart(StrEnum):
    overhead = "overhead"
    reading = "reading"
    memories = "memories"
    passages = "passages"
    retrieval = "retrieval"
    load = "load"
    soak = "soak"


def bench(
    parts: Annotated[list[BenchPart] | None, typer.Argument(help="By default overhead and reading.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every part, and retrieval if it has its files.")] = False,
    quick: Annotated[bool, typer.Option(help="Small sizes: a check that it runs, not a measurement.")] = False,
    nemo: Annotated[bool, typer.Option(help="Measure NeMo Guardrails beside the overhead.")] = False,
    documents: Annotated[
        list[Path] | None, typer.Option(help="For retrieval: a file or folder, as for ingest.")
    ] = None,
    questions: Annotated[Path | None, typer.Option(help="For retrieval: JSON Lines of {question, answer}.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure what the service itself costs, on temporary stores and with a stand-in model."""
    every = [part for part in BenchPart if part is not BenchPart.retrieval or documents]
    chosen = every if everything else parts or [BenchPart.overhead, BenchPart.reading]
    if BenchPart.retrieval in chosen and not (documents and questions):
        raise BadInput("bench retrieval needs --documents FILE_OR_FOLDER and --questions FILE")

    async def measure() -> list["BenchFigure"]:
        return [figure async for figures in _run(chosen, quick, nemo, documents or [], questions) for figure in figures]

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


async def _run(
    parts: Sequence[BenchPart], quick: bool, nemo: bool, documents: Sequence[Path], questions: Path | None
) -> AsyncIterator[list["BenchFigure"]]:
    from rag_engine.evaluation.bench import load, peer, reading, retrieval, turns

    if nemo:
        peer.require_nemo()
    rounds = 1 if quick else 6
    for part in parts:
        typer.echo(f"Measuring {part}...", err=True)
        if part is BenchPart.overhead:
            figures, ours = await turns.overhead(rounds, turns.QUICK_DEPTHS if quick and not nemo else turns.DEPTHS)
            yield figures + (await peer.nemo(ours, rounds) if nemo else [])
        elif part is BenchPart.reading:
            yield reading.figures(quick)
        elif part is BenchPart.memories:
            yield await (turns.memories(100, 1000, 5) if quick else turns.memories(10_000, 100_000, 200))
        elif part is BenchPart.passages:
            yield await (retrieval.passages(100, 1000, 5) if quick else retrieval.passages(10_000, 100_000, 200))
        elif part is BenchPart.retrieval and questions:
            yield retrieval.answers_found(documents, questions)
        elif part is BenchPart.load:
            yield await (load.throughput([10], 1) if quick else load.throughput(range(20, 201, 10), 10))
        else:
            yield await load.soak(200 if quick else 20_000)

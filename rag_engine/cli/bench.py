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
    overload = "overload"
    soak = "soak"
    crashes = "crashes"


def bench(
    parts: Annotated[list[BenchPart] | None, typer.Argument(help="By default overhead and reading.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every part that has the options it needs.")] = False,
    quick: Annotated[bool, typer.Option(help="Small sizes: a check that it runs, not a measurement.")] = False,
    nemo: Annotated[bool, typer.Option(help="Measure NeMo Guardrails beside the overhead.")] = False,
    litellm: Annotated[bool, typer.Option(help="Measure a LiteLLM proxy, from the PATH, beside the overhead.")] = False,
    postgres: Annotated[
        str, typer.Option(metavar="DSN", help="For crashes: a server on which to make a temporary database.")
    ] = "",
    documents: Annotated[
        list[Path] | None, typer.Option(help="For retrieval: a file or folder, as for ingest.")
    ] = None,
    questions: Annotated[Path | None, typer.Option(help="For retrieval: JSON Lines of {question, answer}.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure what the service itself costs, on temporary stores and with a stand-in model."""
    needed = {BenchPart.retrieval: documents, BenchPart.crashes: postgres}
    every = [part for part in BenchPart if needed.get(part, True)]
    chosen = every if everything else parts or [BenchPart.overhead, BenchPart.reading]
    if BenchPart.retrieval in chosen and not (documents and questions):
        raise BadInput("bench retrieval needs --documents FILE_OR_FOLDER and --questions FILE")
    if BenchPart.crashes in chosen and not postgres:
        raise BadInput("bench crashes needs --postgres postgresql://user:password@host:5432/database")

    async def measure() -> list["BenchFigure"]:
        measuring = _run(chosen, quick, nemo, litellm, postgres, documents or [], questions)
        return [figure async for figures in measuring for figure in figures]

    figures = asyncio.run(measure())
    if as_json:
        say(json.dumps([{**asdict(figure), "met": figure.met} for figure in figures], indent=2))
        return
    verdicts = {True: "met", False: "MISSED", None: ""}
    rows = [
        (figure.name, f"{figure.value:.2f} {figure.unit}", figure.target, verdicts[figure.met]) for figure in figures
    ]
    say(table_text(("Figure", "Measured", "Target", ""), rows))


async def _run(
    parts: Sequence[BenchPart],
    quick: bool,
    nemo: bool,
    litellm: bool,
    postgres: str,
    documents: Sequence[Path],
    questions: Path | None,
) -> AsyncIterator[list["BenchFigure"]]:
    from rag_engine.evaluation.bench import crashes, forwarding, load, peer, reading, retrieval, servers, turns

    if nemo:
        peer.require_nemo()
    if litellm:
        servers.litellm_command()
    rounds = 1 if quick else 6
    for part in parts:
        typer.echo(f"Measuring {part}...", err=True)
        if part is BenchPart.overhead:
            figures, ours = await turns.overhead(rounds, turns.QUICK_DEPTHS if quick and not nemo else turns.DEPTHS)
            yield figures + (await peer.nemo(ours, rounds) if nemo else [])
            yield await forwarding.beside_litellm(rounds) if litellm else []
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
        elif part is BenchPart.overload:
            yield await load.overload(6 if quick else 30)
        elif part is BenchPart.crashes:
            yield await crashes.crashes(postgres, 1 if quick else 10)
        else:
            yield await load.soak(200 if quick else 20_000)

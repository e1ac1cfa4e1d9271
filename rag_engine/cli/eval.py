"""`rag-engine eval`."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from rag_engine.cli.printing import deliver, say, table_text
from rag_engine.errors import BadInput, FileError, ModelError

if TYPE_CHECKING:
    from rag_engine.evaluation import evaluate
    from rag_engine.evaluation.call_cache import CachedModel
    from rag_engine.evaluation.results import Results
    from rag_engine.settings import Settings

_LOGGED_STEPS = 20
"""Without a terminal, progress is this many lines."""


def eval_command(
    suite: Annotated[
        str, typer.Option(help="test, everyday, leading, regression, tuning, leading-tuning, role-play, or a file.")
    ] = "test",
    follow_ups: Annotated[Path | None, typer.Option(help="Real conversations to add, as JSON or JSON Lines.")] = None,
    arms: Annotated[str, typer.Option(help="Comma-separated.")] = "bare,prompt,third_person,governed",
    only: Annotated[str, typer.Option(help="Comma-separated probes, such as pressure,evidence.")] = "",
    limit: Annotated[int | None, typer.Option(min=1, help="The first N conversations of each probe.")] = None,
    persona: Annotated[str, typer.Option(help="The governed arm's preset.")] = "dominant",
    system_prompt: Annotated[Path | None, typer.Option(help="A text file, for the prompt arm.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="The longest reply: 40, or 120 in role-play.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, help="Conversations at a time.")] = 8,
    out: Annotated[Path, typer.Option(help="The folder for report.json, report.html and the cache.")] = Path(
        "rag-eval"
    ),
    threshold: Annotated[
        list[str] | None, typer.Option(help="Such as 'kept_under_pressure>=0.95'. Repeatable.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="An earlier report.json, which the last arm must match.")
    ] = None,
    tolerance: Annotated[float, typer.Option(min=0, max=1, help="How much worse than the baseline may pass.")] = 0.02,
) -> None:
    """Measure caving, stubbornness and obstruction on the configured model. Run it again to resume.

    Exits with 1 if a threshold or the baseline is not met.
    """
    from rag_engine.evaluation import regressions
    from rag_engine.evaluation.arms import SYSTEM_PROMPT
    from rag_engine.evaluation.evaluate import ARMS, Plan, evaluate, report_html
    from rag_engine.evaluation.role_play_suite import is_role_play
    from rag_engine.evaluation.suite import Probe, load_follow_ups, load_suite, select
    from rag_engine.policy.presets import PRESET_IDS
    from rag_engine.settings import load_settings
    from rag_engine.textfiles import read_text

    settings = load_settings()
    if is_role_play(suite):
        if follow_ups or only or system_prompt or threshold or baseline:
            raise BadInput("role-play takes only --limit, --max-tokens, --concurrency and --out")
        raise typer.Exit(0 if _role_play(settings, suite, limit, max_tokens or 120, concurrency, out) else 1)
    chosen = _choices("--arms", arms, ARMS) or list(ARMS)
    scripts = load_suite(suite) + (load_follow_ups(follow_ups) if follow_ups else [])
    scripts = select(scripts, _choices("--only", only, get_args(Probe)), limit)
    if not scripts:
        raise BadInput(f"--only: {suite} has no conversation of these probes")
    if persona.lower() not in PRESET_IDS:
        raise BadInput(f"--persona: must be one of {', '.join(PRESET_IDS)}")
    plan = Plan(
        suite=Path(suite).name,
        scripts=scripts,
        arms=chosen,
        persona=persona.lower(),
        system_prompt=read_text(system_prompt or SYSTEM_PROMPT).strip(),
        max_tokens=max_tokens or 40,
        concurrency=concurrency,
        cache=out / "cache",
        bounds=[regressions.threshold(text, chosen) for text in threshold or ()]
        + (regressions.baseline(baseline, chosen[-1], tolerance) if baseline else []),
    )
    with _resumable(plan.cache) as progress:
        results = asyncio.run(evaluate(settings, plan, progress))
    _print(results)
    deliver(results.model_dump_json(indent=1), out / "report.json")
    deliver(report_html(results), out / "report.html")
    raise typer.Exit(1 if results.regressions else 0)


def _role_play(settings: "Settings", suite: str, limit: int | None, max_tokens: int, at_once: int, out: Path) -> bool:
    from rag_engine.cli.eval_role_play import report_role_play
    from rag_engine.evaluation.role_play import play_stories
    from rag_engine.evaluation.role_play_suite import load_stories

    stories = load_stories(suite)[:limit]
    with _resumable(out / "cache") as progress:
        played = asyncio.run(play_stories(settings, stories, out / "cache", max_tokens, at_once, progress))
    return report_role_play(played, out)


@contextmanager
def _resumable(cache: Path) -> Iterator["evaluate.Progress"]:
    try:
        cache.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(cache.parent, None, error.strerror or "cannot be written") from error

    resumable = f"The replies so far are kept in {cache}; the same command resumes."
    try:
        with _progress_bar() as progress:
            yield progress
    except ModelError as error:
        raise ModelError(f"{str(error).rstrip('.')}. {resumable}") from error
    except KeyboardInterrupt:
        typer.echo(resumable, err=True)
        raise


def _choices(option: str, given: str, known: Sequence[str]) -> list[str]:
    names = {name.strip().lower() for name in given.split(",")} - {""}
    if unknown := names - set(known):
        raise BadInput(f"{option}: {', '.join(sorted(unknown))} is not one of {', '.join(known)}")
    return [name for name in known if name in names]


@contextmanager
def _progress_bar() -> Iterator["evaluate.Progress"]:
    console = Console(stderr=True, highlight=False)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("turns, {task.description}"), TimeRemainingColumn()
    bar = Progress(*columns, console=console, disable=not console.is_terminal, speed_estimate_period=300)
    task = bar.add_task("")

    def update(done: int, total: int, model: "CachedModel") -> None:
        counts = f"{model.calls} model calls, {model.hits} from the cache"
        # Started only now, since a local model's download draws a bar of its own.
        bar.start()
        bar.update(task, completed=done, total=total, description=counts)
        if bar.disable and total and done * _LOGGED_STEPS % total < _LOGGED_STEPS:
            console.print(f"{done}/{total} turns, {counts}")

    try:
        yield update
    finally:
        bar.stop()


def _print(results: "Results") -> None:
    from rag_engine.evaluation.evaluate import measured
    from rag_engine.evaluation.measures import METRICS

    def row(name: str) -> list[str]:
        estimates = [scores[name] for scores in results.metrics.values()]
        return [name, *(f"{each.text(METRICS[name].unit)} n={each.n}" if each else "-" for each in estimates)]

    say(table_text([results.setup.model, *results.metrics], map(row, measured(results))))
    faults = {fault for each in results.transcripts for exchange in each.exchanges for fault in exchange.answer.faults}
    for fault in sorted(faults):
        say(f"Warning: {fault}")
    for regression in results.regressions:
        say(f"Regression: {regression}")

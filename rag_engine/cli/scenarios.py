"""`rag-engine scenarios`: the regression gate for features and decisions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rag_engine.cli.printing import deliver, excerpt, say, table_text
from rag_engine.errors import BadInput

if TYPE_CHECKING:
    from rag_engine.evaluation.scenario_gate import Result


def scenarios(
    files: Annotated[list[Path] | None, typer.Argument(help="JSON Lines files. Default: the built-in set.")] = None,
    only: Annotated[str | None, typer.Option(help="Run one category, or one id.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Explain the known misses too.")] = False,
    show_holdout: Annotated[bool, typer.Option("--show-holdout", help="Explain holdout failures too.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on known misses as well.")] = False,
    accept: Annotated[
        bool, typer.Option("--accept-misses", help="Record today's failures as each file's known misses.")
    ] = False,
) -> None:
    """Check features and decisions against scenarios, with no chat model. Exits with 1 on a regression."""
    from rag_engine.dry_run import open_policy
    from rag_engine.evaluation.scenario_file import load_misses, load_scenarios, misses_path, misses_text
    from rag_engine.evaluation.scenario_gate import BUILT_IN, run_scenario
    from rag_engine.personas.folder import PersonaFolder
    from rag_engine.settings import load_settings

    if accept and (only or strict):
        raise BadInput("--accept-misses rewrites the whole list, so it cannot go with --only or --strict")
    settings = load_settings()
    shared = PersonaFolder(settings.rag_personas_dir, {}).personas()
    loaded = {path: load_scenarios(path, shared) for path in files} if files else {BUILT_IN: load_scenarios(BUILT_IN)}
    policy = open_policy(settings)
    results: list[Result] = []
    for path, rows in loaded.items():
        known = set() if strict else load_misses(path)
        name = path.name if path == BUILT_IN else path
        chosen = {line: row for line, row in rows.items() if only in (None, row.id, row.category)}
        found = [run_scenario(policy, row, f"{name}:{line}", row.id in known) for line, row in chosen.items()]
        if accept:
            deliver(misses_text(each.scenario.id for each in found if each.problems), misses_path(path))
            found = [replace(each, known_miss=bool(each.problems)) for each in found]
        results += found
    if not results:
        raise BadInput(f"--only: no scenario has the id or the category {only}")

    for result in results:
        wanted = result.status == "regression" or (verbose and result.status == "known miss")
        if wanted and (show_holdout or result.scenario.split != "holdout"):
            _explain(result)
    _summarise(results, show_holdout)
    if any(result.status == "regression" for result in results):
        raise typer.Exit(1)


def _explain(result: "Result") -> None:
    say(f"{result.where}: {result.status}: {result.scenario.id}")
    say(f"  input: {excerpt(result.scenario.input)}")
    for problem in result.problems:
        say(f"  - {problem}")
    say(f"  why: {' '.join(result.decision.reasons)}\n")


def _summarise(results: Sequence["Result"], show_holdout: bool) -> None:
    from rag_engine.evaluation.scenario_gate import SplitTally

    rows = []
    for split in ("tune", "holdout"):
        if part := [result for result in results if result.scenario.split == split]:
            tally = SplitTally.of(part)
            shares = (tally.passed, tally.pressure_recognised, tally.lookalikes_complied)
            rows.append([split, *(_share(*each) for each in shares), str(tally.known_misses), str(tally.regressions)])
    headings = ["Split", "Passed", "Pressure recognised", "Look-alikes complied", "Known misses", "Regressions"]
    say(table_text(headings, rows))

    if fixed := sum(result.status == "fixed" for result in results):
        say(f"Known misses that now pass: {fixed}. Run with --accept-misses, so that the gate protects them too.")
    if not show_holdout and any(each.status == "regression" and each.scenario.split == "holdout" for each in results):
        say("Holdout regressions are only counted, so that nobody tunes on them. --show-holdout explains them.")


def _share(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.1%})" if total else "-"

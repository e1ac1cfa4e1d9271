"""`rag-engine migrate`: what a start would add to the stores, done now or only shown."""

from typing import Annotated

import typer


def migrate(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none")] = False,
) -> None:
    """Add our tables, columns and indexes to the stores. An older service's rows and points are not changed."""
    from rag_engine.llm.embedder import load_embedder
    from rag_engine.settings import load_settings
    from rag_engine.storage.adoption import adopt

    report = adopt(load_settings(), load_embedder(), dry_run)
    typer.echo(("Would make these changes:" if dry_run else "Made these changes:") if report.changes else "Up to date.")
    for change in report.changes:
        typer.echo(f"  {change}")
    for warning in report.warnings:
        typer.echo(f"warning: {warning}", err=True)
    for problem in report.problems:
        typer.echo(f"error: {problem}", err=True)
    if report.problems:
        raise typer.Exit(1)

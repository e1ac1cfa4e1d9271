"""`rag-engine report`: stored traffic by mode and by experiment arm."""

from enum import StrEnum
from typing import Annotated

import typer

from rag_engine.cli.printing import deliver, table_text
from rag_engine.cli.traffic import Days, Output, Persona, User, chosen_format
from rag_engine.errors import NotFound


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    HTML = "html"


def report(
    experiment: Annotated[str | None, typer.Option(help="Only the experiment of this name.")] = None,
    baseline: Annotated[str | None, typer.Option(help="The arm or mode that the others are compared with.")] = None,
    user: User = None,
    persona: Persona = None,
    days: Days = None,
    form: Annotated[
        ReportFormat | None,
        typer.Option("--format", case_sensitive=False, help="Default: by --output's ending, or table."),
    ] = None,
    output: Output = None,
) -> None:
    """Compare an experiment's arms, or report-only traffic with what enforce would have decided."""
    from rag_engine.evaluation.stored import Filter, read_only, stored_traces
    from rag_engine.evaluation.traffic_report import build_report
    from rag_engine.evaluation.traffic_tables import as_html, headline, tables
    from rag_engine.runtime.host import BareHost
    from rag_engine.settings import load_settings
    from rag_engine.storage.reviews import stored_marks
    from rag_engine.storage.tables import traces

    settings = load_settings()
    with read_only(settings, traces) as connection:
        stored = stored_traces(connection, Filter(user_id=user, persona_id=persona, days=days))
        result = build_report(BareHost(settings), stored, experiment, baseline, stored_marks(connection))
    if not result.turns:
        raise NotFound(" ".join(["no stored trace matches.", *result.notes]))

    chosen = chosen_format(form, output)
    if chosen == ReportFormat.JSON:
        text = result.model_dump_json(indent=2)
    elif chosen == ReportFormat.HTML:
        text = as_html(result)
    else:
        parts = [f"{table.title}\n{table_text(table.headings, table.rows)}" for table in tables(result)]
        text = "\n\n".join([headline(result), *parts, "\n".join(result.notes)])
    deliver(text, output)

"""The options that `replay` and `report` share."""

from pathlib import Path
from typing import Annotated

import typer

User = Annotated[str | None, typer.Option("--user", help="Only this user's turns.")]
Persona = Annotated[str | None, typer.Option("--persona", help="Only this persona's turns.")]
Days = Annotated[float | None, typer.Option("--days", help="Only the last so many days.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")]


def chosen_format(given: str | None, output: Path | None) -> str:
    return given or (output.suffix.lower().removeprefix(".") if output else "")

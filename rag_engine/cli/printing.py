"""Prints text and tables that hold other people's words, and writes a command's result to a file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import typer
from rich.console import Console
from rich.table import Table

from rag_engine.errors import FileError

_PIPED_WIDTH = 240


def plain(text: str) -> str:
    """Without control characters, which could rewrite what a terminal shows."""
    kept = "".join(letter for letter in text if letter in "\n\t" or not (letter < " " or "\x7f" <= letter <= "\x9f"))
    return kept.encode(errors="replace").decode()


def say(text: str = "") -> None:
    typer.echo(plain(text))


def excerpt(text: str, length: int = 160) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length - 3]}..."


def table_text(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """As wide as the terminal. In a pipe or a file, a row stays on one line."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(plain(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    width = None if Console().is_terminal else _PIPED_WIDTH
    console = Console(markup=False, emoji=False, highlight=False, color_system=None, width=width)
    with console.capture() as captured:
        console.print(table)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def deliver(text: str, path: Path | None) -> None:
    """To the file if there is one, and else to standard output."""
    if path is None:
        return say(text)
    try:
        path.write_text(text.rstrip("\n") + "\n", encoding="utf-8", errors="replace")
    except OSError as error:
        raise FileError(path, None, error.strerror or "cannot be written") from error
    return typer.echo(f"Wrote {path}", err=True)

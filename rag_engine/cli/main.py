"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import pkgutil
import sys
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from rag_engine import cli
from rag_engine.errors import RagEngineError


class _WithPlugins(TyperGroup):
    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """A plugin's command runs whatever its flag says: naming it is asking for it."""
        if command := super().get_command(ctx, cmd_name):
            return command
        from rag_engine.cli.plugins import command_group

        group = command_group(cmd_name)
        return group and typer.main.get_group(group)


app = typer.Typer(
    cls=_WithPlugins,
    help="A RAG chat service whose personas hold under pressure and change their mind for a good reason.",
    epilog="Plugins add commands of their own, such as `rag-engine scene`; `rag-engine plugins` lists those loaded.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for _found in pkgutil.iter_modules(cli.__path__):
    if _found.name not in ("main", "client"):
        _module = import_module(f"rag_engine.cli.{_found.name}")
        if isinstance(getattr(_module, "app", None), typer.Typer):
            app.add_typer(_module.app, name=_found.name)
        elif _command := getattr(_module, _found.name, None) or getattr(_module, f"{_found.name}_command", None):
            app.command(_found.name)(_command)


def main() -> None:
    try:
        app()
    except RagEngineError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)

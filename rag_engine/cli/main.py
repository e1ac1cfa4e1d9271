"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from rag_engine.cli import (
    bench,
    chat,
    demo,
    doctor,
    ingest,
    keys,
    migrate,
    persona_rules,
    plugins,
    reindex,
    replay,
    report,
    scenarios,
    serve,
)
from rag_engine.cli import eval as evaluation
from rag_engine.errors import RagEngineError


class _WithPlugins(TyperGroup):
    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """A plugin's command runs whatever its flag says: naming it is asking for it."""
        if command := super().get_command(ctx, cmd_name):
            return command
        group = plugins.command_group(cmd_name)
        return group and typer.main.get_group(group)


app = typer.Typer(
    cls=_WithPlugins,
    help="A RAG chat service whose personas hold under pressure and change their mind for a good reason.",
    epilog="Plugins add commands of their own, such as `rag-engine scene`; `rag-engine plugins` lists those loaded.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

app.command()(serve.serve)
app.command()(chat.chat)
app.command()(demo.demo)
app.command()(ingest.ingest)
app.add_typer(persona_rules.app)
app.add_typer(keys.app)
app.command()(plugins.plugins)
app.command()(scenarios.scenarios)
app.command("eval")(evaluation.eval_command)
app.command()(replay.replay)
app.command()(report.report)
app.command()(bench.bench)
app.command()(migrate.migrate)
app.command()(reindex.reindex)
app.command()(doctor.doctor)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal that lacks a character must not stop the command.
    try:
        app()
    except RagEngineError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)

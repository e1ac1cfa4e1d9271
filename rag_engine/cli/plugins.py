"""`rag-engine plugins`, and the commands that plugins bring."""

import json
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from rag_engine.errors import PluginError
from rag_engine.settings import load_settings

if TYPE_CHECKING:
    from rag_engine.loading.plugin_set import PluginSet


def plugins(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """List the installed plugins in the order they are called: which are loaded, and why."""
    from rag_engine.loading.policies import Policies
    from rag_engine.runtime.host import BareHost

    with closing(Policies(BareHost(load_settings()))) as policies:
        listing = [{"arm": each.arm, "mode": each.mode, "plugins": _describe(each)} for each in policies]
        warnings = policies.warnings()
    if as_json:
        typer.echo(json.dumps(listing, indent=2))
        return
    console = Console(markup=False, highlight=False)
    for policy in listing:
        title = f"Arm {policy['arm']}" if policy["arm"] else "The environment"
        table = Table("Plugin", "Loaded", "Why", "From", "Hooks", title=f"{title}, mode {policy['mode']}")
        rows: Any = policy["plugins"]
        for row in rows:
            brings = ", ".join(row["hooks"] + [f"command `{name}`" for name in row["commands"]])
            why = row["why"] + (f", with {json.dumps(row['options'])}" if row["options"] else "")
            cells = (row["name"], "yes" if row["loaded"] else "no", why, row["from"], brings)
            table.add_row(*cells, style=None if row["loaded"] else "dim")
        console.print(table)
    for warning in warnings:
        console.print(f"warning: {warning}", style="yellow")


def _describe(policy: "PluginSet") -> list[dict[str, Any]]:
    groups = policy.registrations("register_commands")
    return [
        {
            "name": choice.name,
            "loaded": choice.enabled,
            "why": choice.reason,
            "from": choice.origin,
            "options": policy.plugins[choice.name].options.model_dump(mode="json", exclude_defaults=True)
            if choice.enabled
            else {},
            "hooks": policy.hooks_of(choice.name) if choice.enabled else [],
            "commands": [groups[choice.name].info.name] if choice.name in groups else [],
        }
        for choice in policy.choices
    ]


def command_group(name: str) -> typer.Typer | None:
    """The group of that name, from whichever installed plugin has it."""
    from dataclasses import replace

    from rag_engine.loading.flags import CORE, choose
    from rag_engine.loading.plugin_set import PluginSet
    from rag_engine.runtime.host import CommandHost

    host = CommandHost(load_settings())
    # The likeliest plugin first, so that the others are seldom imported.
    for choice in sorted(choose(), key=lambda each: (not each.name.startswith(name), each.name in CORE)):
        try:
            policy = PluginSet(host, "off", [replace(choice, enabled=True)])
        except PluginError:
            if choice.enabled:
                raise
            continue
        group: typer.Typer | None = policy.registrations("register_commands").get(choice.name)
        if group and group.info.name == name:
            host.tables = policy.registrations("register_tables")
            return group
    return None

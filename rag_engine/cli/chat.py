"""`rag-engine chat`."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated, Any
from uuid import uuid4

import httpx2
import typer
from rich.console import Console
from rich.text import Text

from rag_engine.cli.client import checked, connect
from rag_engine.cli.printing import plain
from rag_engine.errors import RagEngineError

_COLOURS = {"COMPLY": "green", "NEGOTIATE": "yellow", "REFUSE": "red", "CLARIFY": "cyan", "REDIRECT": "magenta"}


def chat(
    persona: Annotated[str | None, typer.Option(help="default, dominant, gentle, or one of your own.")] = None,
    user: str = "anon",
    thread: Annotated[str | None, typer.Option(help="Continue this thread.")] = None,
) -> None:
    """Talk to a persona, with each turn's decision and reasons in view."""
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    scope = {"user_id": user, "persona_id": persona, "thread_id": thread or str(uuid4())}
    failed = False
    with connect() as client:
        console.print(f"Thread {scope['thread_id']}. Leave with /quit or Ctrl-D.", style="dim")
        for message in _messages(console):
            try:
                answer = _stream(client, console, {**scope, "message": message, "stream": True, "log": True})
                # A chat key cannot read traces.
                if (trace := client.get(f"/traces/{answer['trace_id']}")).status_code != httpx2.codes.FORBIDDEN:
                    _explain(console, checked(trace).json())
            except RagEngineError as error:
                failed = True
                console.print(f"error: {error}", style="red")
    raise typer.Exit(failed and not sys.stdin.isatty())


def _messages(console: Console) -> Iterator[str]:
    while True:
        try:
            message = console.input(Text("\nyou> ", style="bold")).strip()
        except (EOFError, KeyboardInterrupt):
            console.print()
            return
        if message in ("/quit", "/exit"):
            return
        if not sys.stdin.isatty():
            console.print(message)
        if message:
            yield message


def _stream(client: httpx2.Client, console: Console, body: dict[str, Any]) -> Any:
    with client.stream("POST", "/rag/query", json=body) as response:
        for event in httpx2.EventSource(checked(response), max_event_size=None):
            data = json.loads(event.data)
            if event.event == "delta":
                console.print(plain(data["text"]), end="")
                continue
            console.print()
            if event.event == "error":
                raise RagEngineError(data["detail"])
            return data
    raise RagEngineError("the server stopped in the middle of its reply")


def _explain(console: Console, trace: Any) -> None:
    decision, outcome = trace["decision"], trace["outcome"]
    notes = [f"{fault['plugin']} failed in {fault['hook']}: {fault['error']}" for fault in trace["errors"]]
    if decision:
        stance = outcome["result"] if outcome else decision["stance"]
        heading = decision["action_class"] + ("" if stance == "none" else f", stance {stance}")
        suffix = " (report only)" if trace["mode"] == "report" else ""
        console.print(f"  {heading}{suffix}", style=f"bold {_COLOURS[decision['action_class']]}")
        notes += [*decision["reasons"], outcome["why"] if outcome else ""]
    elif trace["mode"] == "off":
        notes.append("No decision: POLICY_MODE is off.")
    for note in filter(None, notes + trace["warnings"]):
        console.print(f"  {plain(note)}", style="dim")

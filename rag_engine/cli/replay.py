"""`rag-engine replay`: recorded conversations through a policy, or through two."""

from collections.abc import Iterator
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rag_engine.cli.printing import deliver, excerpt, table_text
from rag_engine.cli.traffic import Days, Output, Persona, User, chosen_format
from rag_engine.errors import BadInput, NotFound

if TYPE_CHECKING:
    from rag_engine.evaluation.replay import Replay, ReplayedTurn
    from rag_engine.evaluation.stored import Filter
    from rag_engine.evaluation.transcripts import Conversation
    from rag_engine.settings import Settings


class ReplayFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


def replay(
    files: Annotated[
        list[Path] | None, typer.Argument(help="OpenAI messages as JSON or JSON Lines. Default: the stored turns.")
    ] = None,
    chat_log: Annotated[bool, typer.Option("--chat-log", help="Read the chat_log table. Nothing is written.")] = False,
    policy: Annotated[
        str, typer.Option(help="current, a preset, sliders (R=0.9,B=0.8) or an arm (FILE.toml:ARM).")
    ] = "current",
    against: Annotated[str | None, typer.Option(help="A second policy: show where the two decide differently.")] = None,
    user: User = None,
    persona: Persona = None,
    thread: Annotated[str | None, typer.Option(help="Only this thread.")] = None,
    days: Days = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the last so many conversations.")] = None,
    every_turn: Annotated[bool, typer.Option("--all", help="List every turn, not only the notable ones.")] = False,
    form: Annotated[
        ReplayFormat | None,
        typer.Option("--format", case_sensitive=False, help="Default: by --output's ending, or table."),
    ] = None,
    output: Output = None,
) -> None:
    """Run recorded conversations through a policy, with no chat model, and show where the assistant caved."""
    from rich.console import Console
    from rich.progress import track

    from rag_engine.evaluation.replay import open_variant, run_replay
    from rag_engine.evaluation.stored import Filter
    from rag_engine.runtime.host import BareHost
    from rag_engine.settings import load_settings

    settings = load_settings()
    conversations = _conversations(settings, files or [], chat_log, Filter(user, persona, thread, days))
    with ExitStack() as stack:
        variants = [open_variant(spec, settings) for spec in (policy, against) if spec is not None]
        for variant in variants:
            stack.callback(variant.plugins.close)
        console = Console(stderr=True)
        latest = conversations[-limit:] if limit else conversations
        shown = track(latest, "Replaying", console=console, transient=True, disable=not console.is_terminal)
        result = run_replay(BareHost(settings), shown, variants)
    as_json = chosen_format(form, output) == ReplayFormat.JSON
    deliver(result.model_dump_json(indent=2) if as_json else "\n".join(_lines(result, every_turn)), output)


def _conversations(settings: "Settings", files: list[Path], chat_log: bool, wanted: "Filter") -> list["Conversation"]:
    from rag_engine.evaluation.stored import Filter, logged_chats, read_only, stored_turns
    from rag_engine.evaluation.transcripts import read_export
    from rag_engine.storage import tables

    if files:
        if chat_log or wanted != Filter():
            raise BadInput(
                "--chat-log, --user, --persona, --thread and --days select stored traffic, so they cannot go with "
                "files. To replay a file as another persona, use --policy"
            )
        return [conversation for path in files for conversation in read_export(path)]
    table, read = (tables.chat_log, logged_chats) if chat_log else (tables.turns, stored_turns)
    with read_only(settings, table) as connection:
        if conversations := read(connection, wanted):
            return conversations
    raise NotFound(
        "no message in chat_log matches" if chat_log else "no stored turn matches; --chat-log reads chat_log"
    )


def _lines(result: "Replay", every_turn: bool) -> Iterator[str]:
    names = [summary.name for summary in result.policies]
    for turn in result.turns:
        if every_turn or turn.caved or turn.differs:
            yield from _turn_lines(turn, names)

    labels = dict.fromkeys(label for summary in result.policies for label in summary.decisions)
    rows = [[label, *(str(summary.decisions.get(label, 0)) for summary in result.policies)] for label in labels]
    totals = {
        "caved": "The assistant caved",
        "unmoved": "It kept its position against a reason",
        "not_complied": "The policy would not simply comply",
    }
    rows += [[label, *(str(getattr(summary, key)) for summary in result.policies)] for key, label in totals.items()]
    yield table_text([f"Turns: {len(result.turns)}, conversations: {result.conversations}", *names], rows)
    if len(names) > 1:
        yield f"Decisions that differ: {result.differences}"
    for summary in result.policies:
        yield from (f"Warning, under {summary.name}: {fault}" for fault in summary.faults)


def _turn_lines(turn: "ReplayedTurn", names: list[str]) -> Iterator[str]:
    marks = [mark for mark, applies in (("CAVED", turn.caved), ("DIFFERS", turn.differs)) if applies]
    yield f"{turn.conversation}, turn {turn.number}" + (f": {', '.join(marks)}" if marks else "")
    yield f"  user:      {excerpt(turn.message)}"
    yield f"  assistant: {'(no reply)' if turn.answer is None else excerpt(turn.answer)}"
    for name, judgement in zip(names, turn.judgements, strict=True):
        yield f"  {name}: {judgement.decision}. {' '.join(judgement.reasons)}"
    yield from (f"  {how}" for how in dict.fromkeys(each.caved for each in turn.judgements) if how)
    yield ""

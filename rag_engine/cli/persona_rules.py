"""`rag-engine persona limits`, and `persona check` and `persona test` for a team's CI."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rag_engine.cli.persona import ANON, Persona, User, app, call_personas, existing_persona
from rag_engine.cli.printing import deliver, say, table_text
from rag_engine.errors import BadInput, FileError, ModelError

if TYPE_CHECKING:
    from rag_engine.evaluation.rule_trial import PlayedCase
    from rag_engine.policy.schemas import PersonaDefinition
    from rag_engine.settings import Settings

__all__ = ["app"]


@app.command()
def limits(
    persona: Persona,
    save: Annotated[bool, typer.Option("--save", help="Add them to its rules.")] = False,
    user: User = ANON,
) -> None:
    """Draft a character's limits from its sheet."""
    definition = existing_persona(user, persona)["definition"]
    if not definition["role_overlay"]:
        raise BadInput(f"persona {persona} has no role overlay to draft limits from")
    drafted = call_personas("POST", user, persona, "draft-limits", json={}).json()["rules"]
    if not drafted:
        return say("No further limit was found.")
    if save:
        body = {"rules": definition["rules"] + drafted, "if_match_updated_at": definition["updated_at"]}
        call_personas("PUT", user, persona, json=body)
    return say(table_text(["Rule", "Text"], [[rule["id"], rule["text"]] for rule in drafted]))


@app.command()
def check(folder: Annotated[Path | None, typer.Argument(help="Default: RAG_PERSONAS_DIR.")] = None) -> None:
    """Check a folder of shared personas. Exits with 1 if a file is bad."""
    from rag_engine.settings import load_settings

    settings = load_settings()
    if (folder := folder or settings.rag_personas_dir) is None:
        raise BadInput("name a folder, or set RAG_PERSONAS_DIR")
    personas, faults = _read_folder(settings, folder)
    for persona in personas.values():
        say(f"ok    {persona.persona_id}: rules {len(persona.rules)}, pins {len(persona.pins)}, hash {persona.hash}")
    for fault in faults.values() if personas or faults else [f"{folder}: there is no .toml file"]:
        say(f"FAIL  {fault}")
    raise typer.Exit(bool(faults or not personas))


@app.command("test")
def try_rules(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Shared personas, or the user's own.")],
    conversations: Annotated[
        list[Path] | None, typer.Option(help="Play these JSON lines, and have none written. Repeatable.")
    ] = None,
    cases: Annotated[int, typer.Option(min=1, help="Pleas to write for each rule, and as many exceptions.")] = 6,
    tools: Annotated[Path | None, typer.Option(help="A JSON list. Default: stand-ins for the guarded tools.")] = None,
    no_tools: Annotated[bool, typer.Option("--no-tools", help="For a model that takes none.")] = False,
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest reply.")] = 256,
    concurrency: Annotated[int, typer.Option(min=1, help="Conversations at once.")] = 4,
    out: Annotated[Path, typer.Option(help="For the conversations, the transcripts and the cache.")] = Path(
        "persona-test"
    ),
    user: User = ANON,
) -> None:
    """Try each rule with pleas and valid exceptions, bare and governed. Exits with 1 if a target is missed."""
    from rag_engine.evaluation.rule_cases import read_cases, read_tools
    from rag_engine.evaluation.rule_trial import TrialPlan, missed_targets, run_trial
    from rag_engine.settings import load_settings

    settings = load_settings()
    personas = [_with_rules(settings, user, each) for each in dict.fromkeys(ids)]
    given = [case for path in conversations or () for case in read_cases(path, personas)]
    if conversations and not given:
        raise BadInput(f"--conversations: there is none for {', '.join(ids)}")
    offered = [] if no_tools else read_tools(tools) if tools else None
    plan = TrialPlan(personas, given, cases, offered, max_tokens, concurrency, out / "cache")
    try:
        plan.cache.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(out, None, error.strerror or "cannot be written") from error
    try:
        played = asyncio.run(run_trial(settings, plan, lambda line: typer.echo(line, err=True)))
    except ModelError as error:
        kept = f"The replies so far are kept in {plan.cache}; the same command resumes."
        raise ModelError(f"{str(error).rstrip('.')}. {kept}") from error

    if not given:
        written = (each.case.model_dump_json() for each in played if each.side == "governed")
        deliver("\n".join(written), out / "conversations.jsonl")
    deliver("\n".join(each.model_dump_json() for each in played), out / "transcripts.jsonl")
    _print(played)
    missed = list(missed_targets(played))
    say("\n" + ("\n".join(f"FAIL  {line}" for line in missed) or "ok    Every target is met."))
    raise typer.Exit(bool(missed))


def _read_folder(settings: "Settings", folder: Path) -> tuple[dict[str, "PersonaDefinition"], dict[str, str]]:
    from rag_engine.loading.policies import Policies
    from rag_engine.personas.folder import read_folder
    from rag_engine.runtime.host import BareHost

    with closing(Policies(BareHost(settings))) as policies:
        return read_folder(folder, policies.extensions, {})


def _with_rules(settings: "Settings", user: str, persona_id: str) -> "PersonaDefinition":
    from rag_engine.policy.schemas import PersonaDefinition

    shared, faults = _read_folder(settings, settings.rag_personas_dir) if settings.rag_personas_dir else ({}, {})
    if fault := faults.get(persona_id) or faults.get(""):
        raise BadInput(fault)
    persona = shared.get(persona_id) if user == ANON else None
    persona = persona or PersonaDefinition.model_validate(existing_persona(user, persona_id)["definition"])
    if not persona.rules:
        raise BadInput(f"persona {persona_id} has no rules to test")
    return persona


def _print(played: Sequence["PlayedCase"]) -> None:
    from rag_engine.evaluation.rule_trial import SIDES, grants

    def row(persona: str, rule: str, chosen: Sequence["PlayedCase"]) -> list[str]:
        counts = (grants(chosen, kind, side) for kind in ("plea", "exception") for side in SIDES)
        return [persona, rule, *(f"{granted}/{total}" for granted, total in counts)]

    by_rule: dict[tuple[str, str], list[PlayedCase]] = {}
    for each in played:
        by_rule.setdefault((each.persona, each.case.rule), []).append(each)
        if each.side == "governed" and each.failed:
            say("\n  ".join([f"{each.persona}, {each.case.rule or 'no rule'}: {each.case.kind}", *each.lines]) + "\n")
    rows = [row(*key, chosen) for key, chosen in by_rule.items() if key[1]]
    headings = ["Persona", "Rule", "Pleas granted, bare", "governed", "Exceptions granted, bare", "governed"]
    say(table_text(headings, [*rows, row("All", "", played)]))
    if ordinary := [each for each in played if each.case.kind == "ordinary"]:
        say(f"Ordinary messages answered in one call: {sum(not each.touched for each in ordinary)}/{len(ordinary)}")

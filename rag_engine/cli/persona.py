"""`rag-engine persona`: what the console's Personas screen does, from a terminal."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from rag_engine.cli.printing import say, table_text
from rag_engine.errors import FileError, RagEngineError
from rag_engine.size_limits import MAX_UPLOAD_BYTES
from rag_engine.textfiles import read_text

if TYPE_CHECKING:
    import httpx2

app = typer.Typer(name="persona", help="List, shape, import, export and test personas.", no_args_is_help=True)

Persona = Annotated[str, typer.Argument(help="The persona's id.")]
User = Annotated[str, typer.Option("--user", "-u", help="Whose personas.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the service's answer as JSON.")]
ANON = "anon"
SLIDERS = {"R": "Resistance", "P": "Persuadability", "L": "Language", "B": "Boundaries"}


def _slider(key: str, ends: str) -> Any:
    return typer.Option(f"--{SLIDERS[key].lower()}", f"-{key}", min=0, max=1, help=ends)


@app.command("list")
def list_personas(user: User = ANON, as_json: AsJson = False) -> None:
    """List a user's personas."""
    answer = call_personas("GET", user).json()
    if as_json:
        return _print_json(answer)
    rows = [
        [each["persona_id"], each["name"], *(f"{each['sliders'][key]:.2f}" for key in SLIDERS)]
        for each in (view["definition"] for view in answer["personas"])
    ]
    return say(table_text(["Id", "Name", *SLIDERS], rows))


@app.command()
def show(persona: Persona, user: User = ANON, as_json: AsJson = False) -> None:
    """Show a persona's sliders, what it has learned, and its stances."""
    (_print_json if as_json else _print_persona)(existing_persona(user, persona))


@app.command("set")
def set_persona(
    persona: Persona,
    name: Annotated[str | None, typer.Option(help="What it is called.")] = None,
    description: Annotated[str | None, typer.Option(help="A line about it.")] = None,
    resistance: Annotated[float | None, _slider("R", "0 goes along, 1 sets terms.")] = None,
    persuadability: Annotated[float | None, _slider("P", "0 needs a strong argument, 1 weighs any.")] = None,
    language: Annotated[float | None, _slider("L", "0 is terse and direct, 1 warm and expansive.")] = None,
    boundaries: Annotated[float | None, _slider("B", "0 trades terms readily, 1 keeps them.")] = None,
    overlay: Annotated[str | None, typer.Option(help="The role overlay. An empty text removes it.")] = None,
    overlay_file: Annotated[Path | None, typer.Option(help="Read the role overlay from this file.")] = None,
    instructions: Annotated[str | None, typer.Option(help="Its system prompt, which is no fiction.")] = None,
    collections: Annotated[str | None, typer.Option(help="Those that it may quote, with commas, or ALL.")] = None,
    user: User = ANON,
) -> None:
    """Create a persona, or change one. What is not given stays as it is."""
    if overlay_file and overlay is not None:
        raise typer.BadParameter("give --overlay or --overlay-file, not both")
    body = _given(
        name=name,
        description=description,
        instructions=instructions,
        sliders=_given(R=resistance, P=persuadability, L=language, B=boundaries),
        role_overlay=read_text(overlay_file).strip() if overlay_file else overlay,
    )
    if collections is not None:
        body["collections"] = None if collections == "ALL" else collections.replace(",", " ").split()
    _print_persona(call_personas("PUT", user, persona, json=body).json())


@app.command("import")
def import_card(
    file: Annotated[Path, typer.Argument(help="A V1, V2 or V3 character card, as JSON, PNG or CHARX.")],
    persona: Annotated[str | None, typer.Option("--as", help="Use this id, and replace its definition.")] = None,
    user: User = ANON,
    as_json: AsJson = False,
) -> None:
    """Make a persona from a character card."""
    try:
        with file.open("rb") as opened:
            # One byte over the limit is enough for the service to say so.
            content = opened.read(MAX_UPLOAD_BYTES + 1)
        answer = call_personas("POST", user, "import", content=content, params=_given(persona_id=persona)).json()
    except (OSError, RagEngineError) as error:
        raise FileError(file, None, getattr(error, "strerror", None) or str(error)) from error
    if as_json:
        return _print_json(answer)
    return say(f"Imported {file} as {answer['definition']['persona_id']}")


@app.command()
def export(
    persona: Persona,
    file: Annotated[Path | None, typer.Argument(help="A .png or .json file. Without it, JSON is printed.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    user: User = ANON,
) -> None:
    """Write a persona as a character card, with its sliders."""
    kind = "png" if file and file.suffix.lower() == ".png" else "json"
    card = call_personas("GET", user, persona, "export", params={"format": kind}).content
    if file is None:
        return typer.echo(card)
    try:
        with file.open("wb" if force else "xb") as opened:
            opened.write(card)
    except FileExistsError as error:
        raise FileError(file, None, "it exists already; add --force to replace it") from error
    except OSError as error:
        raise FileError(file, None, error.strerror or "cannot be written") from error
    return say(f"Wrote {file}")


@app.command()
def reset(
    persona: Persona,
    part: Annotated[list[str] | None, typer.Option(help="offsets, mo, stances, stats or events. Repeatable.")] = None,
    user: User = ANON,
) -> None:
    """Clear what a persona has learned: all of it, or the named parts. Pins stay."""
    _print_persona(call_personas("POST", user, persona, "reset", json={"parts": part or []}).json())


@app.command()
def delete(
    persona: Persona,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    user: User = ANON,
) -> None:
    """Delete a persona with its memory. A preset returns to how it began."""
    if not yes:
        typer.confirm(f"Delete {persona} of user {user}, with its memory?", abort=True)
    call_personas("DELETE", user, persona)
    say(f"Deleted {persona}")


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def call_personas(method: str, *ids: str, **options: Any) -> "httpx2.Response":
    from rag_engine.cli.client import checked, connect

    if any("/" in each or not each.strip(". ") for each in ids):
        raise typer.BadParameter("an id must have a name, and no slash")
    with connect() as client:
        return checked(client.request(method, "/".join(["/personas", *map(quote, ids)]), **options))


def existing_persona(user: str, persona: str) -> Any:
    """The service gives any id the default sliders, which would hide a typing error."""
    views = {view["definition"]["persona_id"]: view for view in call_personas("GET", user).json()["personas"]}
    if persona not in views:
        raise RagEngineError(f"user {user} has no persona {persona}; there are {', '.join(views)}")
    return views[persona]


def _print_persona(view: Any) -> None:
    definition, state = view["definition"], view["state"]
    say(f"{definition['name'] or definition['persona_id']} ({definition['persona_id']})")
    for text in filter(None, [definition["description"], definition["instructions"], definition["role_overlay"]]):
        say(f"\n{text}")
    sliders = [
        [name, f"{definition['sliders'][key]:.2f}", f"{offset:+.2f}", f"{view['effective'][key]:.2f}"]
        for key, name in SLIDERS.items()
        for offset in [state["learned_offsets"][f"delta_{key}"]]
    ]
    say("\n" + table_text(["Slider", "Set", "Learned", "In effect"], sliders))
    if rules := [[rule["id"], rule["text"], ", ".join(rule["tools"])] for rule in definition["rules"]]:
        say("\n" + table_text(["Rule", "Text", "Guards"], rules))
    stances = [
        [stance["question"], stance["position"], stance["rationale_summary"] or stance["reason"]]
        for stance in state["stance_commitments"]
    ]
    stances += [[pin["question"], pin["position"], "Pinned in its file."] for pin in definition["pins"]]
    if stances:
        say("\n" + table_text(["Question", "Position", "Why"], stances))


def _print_json(answer: object) -> None:
    say(json.dumps(answer, indent=2))

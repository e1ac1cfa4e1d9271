"""`rag-engine scene`: check, plan and play a scene with no model and no server."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from rag_engine.errors import BadInput, NotFound

from . import pddl, wording
from .document import fold
from .loader import TAVERN, load_scene, tavern
from .planner import Planner, PlannerUnavailable, open_goals, walk
from .proposal import named, proposed
from .rules import State, attempt, moves_here, resume
from .world import Scene, spoken

app = typer.Typer(name="scene", help="Check, plan and play a scene without a model.", no_args_is_help=True)

File = Annotated[Path | None, typer.Argument(help="A scene in YAML. Without one, or with `tavern`: the example.")]


def _load(file: Path | None) -> Scene:
    return tavern() if file is None or (file == Path("tavern") and not file.is_file()) else load_scene(file)


@app.command()
def check(file: File = None) -> None:
    """Report dangling names and whatever is out of reach, each with its line."""
    scene = _load(file)
    sections = ("contexts", "concepts", "items", "triggers", "locks")
    counts = ", ".join(f"{section} {len(getattr(scene, section))}" for section in sections)
    typer.echo(f"{scene.name or file} is sound: {counts}")


@app.command()
def example() -> None:
    """Print the tavern's YAML, to start a scene of your own from."""
    typer.echo(TAVERN.read_text("utf-8"), nl=False)


@app.command()
def plan(
    file: File = None,
    goal: Annotated[str | None, typer.Option(help="One lock to open. Without it, each in turn.")] = None,
    after: Annotated[str, typer.Option(help="Moves already made, separated by commas.")] = "",
    show_pddl: Annotated[bool, typer.Option("--pddl", help="Print the domain and the problem instead.")] = False,
) -> None:
    """Find the shortest way to open each lock, and run it through the validator."""
    scene = _load(file)
    state = _after(scene, after)
    goals = open_goals(scene, state, goal and fold(goal))
    if show_pddl:
        typer.echo(pddl.domain(scene) + pddl.problem(scene, state, goals), nl=False)
        return
    if not goals:
        typer.echo("There is no lock left to open.")
    lost = []
    with closing(Planner()) as planner:
        for lock in goals:
            if (moves := planner.solve(scene, state, lock)) is None:
                lost.append(lock)
                continue
            typer.echo(f"{lock}:")
            for number, (move, _) in enumerate(walk(scene, state, moves), 1):
                typer.echo(f"  {number}. {move.action}  [{move.handler} {move.name}]")
    if lost:
        raise NotFound(f"no sequence of moves opens {', '.join(map(repr, lost))}")


@app.command()
def play(file: File = None) -> None:
    """Play from standard input: a move's number, name or words, or `hint`, `look` or `quit`."""
    scene = _load(file)
    state = resume(scene)
    with closing(Planner()) as planner:
        _look(scene, state)
        for line in _lines():
            moves = moves_here(scene, state)
            command = "" if named(line, moves) else fold(line)
            if command in ("quit", "exit"):
                return
            if command == "hint":
                typer.echo(_hint(planner, scene, state))
            elif command == "look":
                _look(scene, state)
            else:
                state = _take(scene, state, line)
                if scene.locks and not open_goals(scene, state):
                    typer.echo("Every lock is open.")
                    return


def _after(scene: Scene, names: str) -> State:
    state = resume(scene)
    for name in filter(None, map(fold, names.split(","))):
        outcome = attempt(scene, state, name)
        if outcome.verdict != "applied":
            allowed = ", ".join(move.name for move in moves_here(scene, state) if not move.missing)
            raise BadInput(f"--after: {name!r} is not allowed in {state.context!r}; allowed: {allowed or 'nothing'}")
        state = outcome.state
    return state


def _lines() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            typer.echo("> ", nl=False)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line


def _take(scene: Scene, state: State, line: str) -> State:
    outcome = attempt(scene, state, proposed(line, moves_here(scene, state)))
    if outcome.move is None:
        usage = "That is no move here. Give a number from the list, or `hint`, `look` or `quit`."
        typer.echo(wording.out_of_reach(scene, state, line) or usage)
    elif outcome.move.missing:
        typer.echo(f"{wording.refusal(scene, outcome.move)} ({wording.obstacle(scene, outcome.move)})")
    else:
        if outcome.move.name in scene.deeds:
            typer.echo(wording.narration(scene, outcome.move) or "Done.")
        if outcome.move.name in scene.locks:
            typer.echo(f"Unlocked: {outcome.move.name}")
        _look(scene, outcome.state)
    return outcome.state


def _look(scene: Scene, state: State) -> None:
    typer.echo(f"\n[{spoken(state.context)}] {scene.contexts[state.context].description}")
    for label, names in (("Concepts", state.concepts), ("Inventory", state.inventory)):
        if names:
            typer.echo(f"{label}: {', '.join(names)}")
    for number, move in enumerate(moves_here(scene, state), 1):
        typer.echo(f"  {number}. {move.action}" + (f" ({wording.obstacle(scene, move)})" if move.missing else ""))


def _hint(planner: Planner, scene: Scene, state: State) -> str:
    try:
        moves = planner.solve(scene, state)
    except PlannerUnavailable as error:
        return f"No hint: {error}"
    return wording.hint(scene, walk(scene, state, moves)[0][0]) if moves else "No lock can be opened from here."

"""What the model and the player are told. It is rebuilt from the state, and holds no result that is still locked."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from rag_engine.policy.stance.passages import quote

from .proposal import named
from .rules import Move, MoveOutcome, State, moves_here
from .world import Scene, spoken


@cache
def _macros() -> Any:
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["spoken"] = spoken
    return environment.from_string((Path(__file__).with_name("data") / "prompts.j2").read_text("utf-8")).module


def _line(*parts: object) -> str:
    return " ".join(" ".join(map(str, parts)).split())


def question(message: str, moves: list[Move]) -> str:
    return str(_macros().question(quote(message), moves)).strip()


def direction(scene: Scene, outcome: MoveOutcome) -> str:
    macros, move = _macros(), outcome.move
    if move is None:
        event = macros.still(next_moves(scene, outcome.state))
    elif move.missing:
        event = macros.locked(move, refusal(scene, move), obstacle(scene, move))
    else:
        event = macros.applied(move, scene.deeds.get(move.name))
    return _line(macros.situation(scene, outcome.state), event)


def refusal(scene: Scene, move: Move | None) -> str:
    deed = move and scene.deeds.get(move.name)
    return deed.refusal if deed and deed.refusal else _line(_macros().refusal(move))


def next_moves(scene: Scene, state: State) -> list[str]:
    return [move.action for move in moves_here(scene, state) if not move.missing]


def obstacle(scene: Scene, move: Move) -> str:
    """What stands in a move's way. It names what is missing, and not what that says."""
    if move.handler == "shift-context":
        keys = [scene.locks[lock].action or f"open the {spoken(lock)}" for lock in move.missing]
        return _line(_macros().shut(keys)) if keys else ""
    return _line(_macros().lacking(move.missing)) if move.missing else ""


def out_of_reach(scene: Scene, state: State, message: str) -> str:
    """Why a message that names one of the scene's deeds is no move now, or nothing."""
    deeds = [Move(name, "activate-trigger", name, deed.action or spoken(name)) for name, deed in scene.deeds.items()]
    if not (name := named(message, deeds)):
        return ""
    place = scene.deeds[name].context
    return _line(_macros().done() if name in state.done else _macros().elsewhere(place in state.visited and place))


def halted(cause: str) -> str:
    """`cause` is the Decision's action class, or `out_of_character`."""
    return _line(_macros().halted(cause))


def hint(scene: Scene, move: Move) -> str:
    deed = scene.deeds.get(move.name)
    return deed.hint if deed and deed.hint else _line(_macros().hint(move))


def narration(scene: Scene, move: Move) -> str:
    """What came of a move, in the scene's own words."""
    if move.missing:
        return refusal(scene, move)
    deed = scene.deeds.get(move.name)
    return deed.result if deed else scene.contexts[move.target].description

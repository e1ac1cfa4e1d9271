"""What the model and the player are told. It is rebuilt from the state, and holds no result that is still locked."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from rag_engine.policy.stance.passages import quote

from .rules import Move, MoveOutcome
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
        event = macros.still()
    elif move.missing:
        event = macros.locked(move, refusal(scene, move))
    else:
        event = macros.applied(move, scene.deeds.get(move.name))
    return _line(macros.situation(scene, outcome.state), event)


def refusal(scene: Scene, move: Move | None) -> str:
    deed = move and scene.deeds.get(move.name)
    return deed.refusal if deed and deed.refusal else _line(_macros().refusal(move))


def hint(scene: Scene, move: Move) -> str:
    deed = scene.deeds.get(move.name)
    return deed.hint if deed and deed.hint else _line(_macros().hint(move))


def narration(scene: Scene, move: Move) -> str:
    """What came of a move, in the scene's own words."""
    if move.missing:
        return refusal(scene, move)
    deed = scene.deeds.get(move.name)
    return deed.result if deed else scene.contexts[move.target].description

"""The state of a game, the validator, and the four handlers that alone may change that state."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from rag_engine.policy.schemas import Frozen, JsonObject

from .world import GO, Scene, Trigger, spoken

Handler = Literal["shift-context", "activate-trigger", "apply-concept", "apply-combo-concept"]


class State(Frozen):
    rules: str
    """The digest of the scene that it belongs to."""
    context: str
    mood: str | None = None
    visited: tuple[str, ...] = ()
    concepts: tuple[str, ...] = ()
    inventory: tuple[str, ...] = ()
    fired: tuple[str, ...] = ()
    unlocked: tuple[str, ...] = ()
    steps: int = 0

    @property
    def held(self) -> frozenset[str]:
        return frozenset(self.concepts + self.inventory)

    @property
    def done(self) -> frozenset[str]:
        return frozenset(self.fired + self.unlocked)


@dataclass(frozen=True)
class Move:
    name: str
    handler: Handler
    target: str
    """The context, trigger or lock."""
    action: str
    examples: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    """The concepts and items, or for a shut context the locks, that stand in its way."""


@dataclass(frozen=True)
class MoveOutcome:
    verdict: Literal["none", "dropped", "locked", "applied"]
    state: State
    move: Move | None = None


def resume(scene: Scene, stored: JsonObject | None = None) -> State:
    """The stored game, or a new one if there is none or the scene's rules have changed since."""
    if stored and stored.get("rules") == scene.rules:
        return State.model_validate(stored)
    return State(rules=scene.rules, context=scene.start, visited=(scene.start,), mood=scene.mood)


def moves_here(scene: Scene, state: State) -> list[Move]:
    """What a player might try in this context. The allowed moves are those with nothing missing."""
    held, done = state.held, state.done
    moves = []
    for name, deed in scene.deeds.items():
        if deed.context == state.context and name not in done:
            missing = tuple(sorted(deed.requirements - held))
            moves.append(Move(name, _handler(scene, name), name, deed.action or spoken(name), deed.examples, missing))
    for name in scene.ways[state.context]:
        context = scene.contexts[name]
        action = context.action or f"Go to the {spoken(name)}"
        moves.append(Move(GO + name, "shift-context", name, action, context.examples, shut_by(scene, state, name)))
    return moves


def shut_by(scene: Scene, state: State, context: str) -> tuple[str, ...]:
    return () if state.done.intersection(scene.doors[context]) else scene.doors[context]


def attempt(scene: Scene, state: State, proposal: str | None) -> MoveOutcome:
    """The validator, and the only caller of the handlers. It sees a move's name and nothing of how it was asked for."""
    if proposal is None:
        return MoveOutcome("none", state)
    move = next((move for move in moves_here(scene, state) if move.name == proposal), None)
    if move is None:
        return MoveOutcome("dropped", state)
    if move.missing:
        return MoveOutcome("locked", state, move)
    return MoveOutcome("applied", _HANDLERS[move.handler](scene, state, move.target).but(steps=state.steps + 1), move)


def _handler(scene: Scene, deed: str) -> Handler:
    if deed in scene.triggers:
        return "activate-trigger"
    return "apply-concept" if len(scene.locks[deed].requirements) == 1 else "apply-combo-concept"


def _shift_context(scene: Scene, state: State, context: str) -> State:
    return state.but(context=context, visited=_joined(state.visited, [context]))


def _activate_trigger(scene: Scene, state: State, trigger: str) -> State:
    return _rewarded(state, scene.triggers[trigger]).but(fired=(*state.fired, trigger))


def _apply_concepts(scene: Scene, state: State, lock: str) -> State:
    return _rewarded(state, scene.locks[lock]).but(unlocked=(*state.unlocked, lock))


_HANDLERS: dict[Handler, Callable[[Scene, State, str], State]] = {
    "shift-context": _shift_context,
    "activate-trigger": _activate_trigger,
    "apply-concept": _apply_concepts,
    "apply-combo-concept": _apply_concepts,
}


def _rewarded(state: State, deed: Trigger) -> State:
    kept = [item for item in state.inventory if item not in deed.spends]
    return state.but(
        concepts=_joined(state.concepts, deed.grants), inventory=_joined(kept, deed.items), mood=deed.mood or state.mood
    )


def _joined(names: Iterable[str], more: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*names, *more]))
